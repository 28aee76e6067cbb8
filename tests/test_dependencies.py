"""The least that any allowed set of dependencies must do. scripts/test-matrix varies the set."""

import tomllib
from pathlib import Path

import jax
import pytest

import jaxpoac


def test_whatever_users_install_has_a_floor():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    # The others are the developers' own, or a build of JAX.
    mains = [own[0] for name, own in extras.items() if name not in ("dev", "test", "cuda")]
    assert [own for own in project["dependencies"] + mains if ">=" not in own] == []


@pytest.mark.usefixtures("quick_compilation")
def test_the_default_optimiser_trains_an_nnx_module():
    from flax import nnx

    def reset(key):
        return (jax.random.randint(key, (), 0, 2),) * 2

    def step(key, cue, action):
        return cue, cue, 1.0 * (action == cue)

    env = jaxpoac.make_env(reset, step, horizon=1, actions=2, observations=2)
    actor = nnx.Linear(2, 16, rngs=nnx.Rngs(0))
    learner = jaxpoac.actor_critic(env, steps=8000, batch=8, memory=0, actor=actor, bonus=None)
    assert learner.run(jax.random.key(0)).estimate == 1
