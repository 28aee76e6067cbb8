import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import stack
from jaxpoac.envs.tasks.locks import lock
from jaxpoac.envs.users.functions import make_env
from jaxpoac.models.tabular import Names, make_tabular

EPISODES = 40_000
GOOD = {
    "transition": np.full((2, 3, 2), 0.5),
    "emission": np.eye(2),
    "reward": np.zeros((2, 3)),
    "start": [1, 0],
}


def assert_frequencies(samples, probs):
    counts = np.zeros(probs.shape)
    np.add.at(counts, samples, 1)
    deviation = np.sqrt(EPISODES * probs * (1 - probs))
    assert (np.abs(counts - EPISODES * probs) <= 5 * deviation + 2 * (probs > 0)).all()


@jax.jit
def play(env, actions):
    def step(state, inputs):
        state, observation, reward = env.step_batch(inputs[0], state, inputs[1])
        return state, (state.index, observation, reward)

    state, observation = env.reset_batch(jax.random.key(0), actions.shape[1])
    keys = jax.random.split(jax.random.key(1), len(actions))
    return state.index, observation, *jax.lax.scan(step, state, (keys, actions))[1]


@pytest.mark.parametrize(
    ("states", "emission_axes", "bulk"), [(3, (), True), (18, (2,), True), (3, (2,), False)]
)
def test_episodes_follow_time_varying_tables(states, emission_axes, bulk):
    rng = np.random.default_rng(0)
    transition = rng.dirichlet(np.ones(states), (2, states, 2))
    emission = rng.dirichlet(np.ones(4), (*emission_axes, states))
    reward, start = rng.random((2, states, 2)), rng.dirichlet(np.ones(states))
    model = make_tabular(transition, emission, reward, start)
    actions = rng.integers(2, size=(3, EPISODES))
    state, seen, *later = map(np.asarray, play(model.simulator() if bulk else model, actions))

    first = np.eye(4)[[0] * states] if emission_axes else emission
    assert_frequencies((state, seen), start[:, None] * first)
    belief, emission = start, np.broadcast_to(emission, (2, states, 4))
    # The third step is past the tables, and repeats the last.
    for time, action, arrival, seen, paid in zip([0, 1, 1], actions, *later, strict=True):
        joint = np.einsum("s,sat,ato->sato", belief, transition[time], emission) / 2
        assert_frequencies((state, action, arrival, seen), joint)
        np.testing.assert_allclose(paid, reward[time, state, action], rtol=1e-6)
        state, belief = arrival, joint.sum(axis=(0, 1, 3))


def test_one_vmap_covers_model_variants():
    locks = [lock(horizon=4, seed=seed) for seed in range(3)]
    codes = np.stack([model.transition[:, 1, :, 1].argmax(axis=1) for model in locks], axis=1)
    rewards = jax.vmap(lambda model: play(model.simulator(), codes)[-1])(stack(*locks))
    np.testing.assert_array_equal(rewards.sum(axis=1), np.eye(3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transition": np.ones((2, 3, 2))}, r"transition\[0, 0\] sum to 2"),
        ({"transition": np.ones((2, 3))}, "transition has shape"),
        ({"emission": np.eye(3)}, "emission has shape.*S=2"),
        ({"reward": [[0, 0, 0], [0, np.inf, 0]]}, r"reward\[1, 1\] is inf"),
        ({"reward": [[0], [0, 0]]}, "reward must be a rectangular"),
        ({"start": [1.5, -0.5]}, r"start\[1\] is -0.5"),
        ({"discount": 1.1}, "discount"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 5, "reward": np.zeros((4, 2, 3))}, "cover 4 steps"),
        ({"names": Names(states=("a", "a"))}, "names of the states"),
    ],
)
def test_bad_tables_are_refused_by_field(changes, message):
    with pytest.raises(InputError, match=message):
        make_tabular(**GOOD | changes)


def test_a_users_functions_step_in_batches():
    functions = (lambda key: (0, False), lambda key, total, a: (total + a, a > 0, total + a))
    env = make_env(*functions, horizon=2, actions=3, observations=2)
    states, first = env.reset_batch(jax.random.key(0), 3)
    _, seen, reward = env.step_batch(jax.random.key(1), states, jnp.arange(3))
    assert (first.tolist(), seen.tolist(), reward.tolist()) == ([0] * 3, [0, 1, 1], [0, 1, 2])
    assert (seen.dtype, reward.dtype) == (jnp.int32, jnp.float32)
    with pytest.raises(InputError, match="actions"):
        make_env(*functions, horizon=2, actions=0, observations=2)
