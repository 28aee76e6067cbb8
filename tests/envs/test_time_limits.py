"""A horizon past an adapter's time limit is played in full, or refused."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, from_gymnasium, from_gymnax
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.identity import identity
from jaxpoac.runs.methods import prepare

gymnasium, gymnax = pytest.importorskip("gymnasium"), pytest.importorskip("gymnax")
pytestmark = pytest.mark.usefixtures("quick_compilation")
CAR, OWN = "MountainCar-v0", f"python:{__file__}"


def made():
    return gymnasium.make(CAR)


def adapted(limit=200):
    return from_gymnasium(gymnasium.make(CAR, max_episode_steps=limit))


def adapted_gymnax(limit=200):
    env, params = gymnax.make(CAR)
    return from_gymnax(env, params.replace(max_steps_in_episode=limit), horizon=50)


@pytest.mark.parametrize(
    "name", [f"gymnasium:{CAR}", f"gymnax:{CAR}", f"{OWN}:made", f"{OWN}:adapted"]
)
def test_the_registered_limit_is_raised(name):
    played = jaxpoac.play(jaxpoac.load(name, horizon=230), None, episodes=2)
    assert played.returns.tolist() == [-230] * 2 and played.truncated.all()


def test_a_gymnax_limit_is_raised_after_adapting_and_from_the_base_default():
    env = jaxpoac.load(f"{OWN}:adapted_gymnax", horizon=230)
    assert env.with_horizon(300).params.max_steps_in_episode == env.horizon + 70

    class Unlimited(type(env.inner)):
        default_params = dataclasses.replace(env.params, max_steps_in_episode=1)

    if hasattr(Unlimited, "is_truncated"):
        assert from_gymnax(Unlimited(), horizon=5).params.max_steps_in_episode == 5


def test_the_users_own_environment_keeps_its_limit():
    from_gymnasium(env := made(), horizon=230).source()
    assert env._max_episode_steps == 200


@pytest.mark.parametrize(
    "build",
    [
        lambda: jaxpoac.load(f"gymnasium:{CAR}:max_episode_steps=200", horizon=230),
        lambda: jaxpoac.load(f"gymnax:{CAR}:max_steps_in_episode=200", horizon=230),
        lambda: jaxpoac.load(f"{OWN}:adapted:limit=210", horizon=230),
        lambda: jaxpoac.load(f"{OWN}:adapted_gymnax:limit=210", horizon=230),
        lambda: from_gymnasium(gymnasium.wrappers.TimeLimit(made(), 210), horizon=230),
        lambda: from_gymnasium(gymnasium.wrappers.TimeAwareObservation(made()), horizon=230),
        lambda: from_gymnasium(gymnasium.make_vec(CAR, 2), horizon=230),
        lambda: from_gymnax(*jaxpoac.to_gymnax(jaxpoac.load("lock:horizon=3")), horizon=230),
    ],
)
def test_any_other_limit_is_refused(build):
    with pytest.raises(InputError, match=r"horizon is 230.* (2[01]0|3), .*lower `horizon`"):
        build()


def test_a_traced_limit_goes_unchecked():
    env, params = gymnax.make(CAR)
    build = lambda n: from_gymnax(env, params.replace(max_steps_in_episode=n), horizon=9)  # noqa: E731
    assert jax.eval_shape(build, np.int32(3)).horizon == 9


def test_only_a_raised_limit_renames_a_run():
    short, long = (
        identity(prepare(Settings(f"gymnasium:{CAR}", horizon=steps))) for steps in (200, 230)
    )
    assert long.keys() - short.keys() == {"time_limit"}
