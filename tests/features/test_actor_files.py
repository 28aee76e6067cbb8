import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxpoac import InputError
from jaxpoac.envs.tasks.vectors import hse, rich_lock
from jaxpoac.formats.archives import read_arrays, write_arrays
from jaxpoac.formats.policies.actors import actor_arrays, actor_from_arrays
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.networks.actors import ActorPolicy, DefaultActor, InputMap
from jaxpoac.networks.modules import variable_shapes

ENV = hse(horizon=2)


def make_policy(module, size=5, lead=(2,), observations=(8,)):
    rng = np.random.default_rng(0)

    def random(*shape):
        return rng.uniform(0.5, 1, (*lead, *shape)).astype(np.float32)

    variables = jax.tree.map(lambda leaf: random(*leaf.shape), variable_shapes(module, size))
    projection = random(19, size) if size < 19 else None
    inputs = InputMap(random(19), random(19), projection, random(size), random(size))
    return ActorPolicy(variables, inputs, module, VectorWindows(observations, 3, 1), 2, True)


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (make_policy(DefaultActor(3)), {}),
        (make_policy(DefaultActor(3), observations=8), {}),
        (make_policy(DefaultActor(3), lead=(4, 2)), {"batch": "N "}),
        (make_policy(nn.Dense(3), size=19), {"actor": nn.Dense(3)}),
    ],
)
def test_a_policy_survives_its_file(tmp_path, policy, options):
    arrays = actor_arrays(policy, options.get("batch", ""))
    write_arrays(tmp_path / "policy.npz", arrays, overwrite=False)
    loaded = actor_from_arrays(read_arrays(tmp_path / "policy.npz"), None, **options)
    # Mapping over both also compares the module, the windows and the other static fields.
    jax.tree.map(np.testing.assert_array_equal, loaded, policy)


def test_a_users_module_must_be_passed_again_and_must_fit():
    arrays = actor_arrays(make_policy(nn.Dense(3), size=19))
    with pytest.raises(InputError, match=r"'Dense' module.*actor=module"):
        actor_from_arrays(arrays, ENV)
    with pytest.raises(InputError, match="Unknown array 'variables/params/bias'"):
        actor_from_arrays(arrays, ENV, actor=nn.Dense(3, use_bias=False))


def test_damaged_or_mismatched_files_are_refused():
    arrays, bias = actor_arrays(make_policy(DefaultActor(3))), "variables/params/Dense_0/bias"
    with pytest.raises(InputError, match="for actions 3, but the environment has 4"):
        actor_from_arrays(arrays, rich_lock())
    for key in arrays:
        with pytest.raises(InputError):
            actor_from_arrays({other: arrays[other] for other in arrays if other != key}, ENV)
    for key, damaged in ((bias, np.nan), ("inputs/scale", 0), ("horizon", 0)):
        with pytest.raises(InputError, match=key):
            actor_from_arrays(arrays | {key: arrays[key] * damaged}, ENV)


def test_a_batch_of_seeds_is_refused_when_saved():
    with pytest.raises(InputError, match=r"has shape \(4, 2, 19\)"):
        actor_arrays(make_policy(DefaultActor(3), lead=(4, 2)))
