import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.comparison import plan, probed_ucbvi, recurrent_ppo, training, worker
from benchmarks.comparison.stacked import StackedWindows
from jaxpoac.core.errors import InputError
from jaxpoac.memory.windows import Windows
from jaxpoac.models.tabular import make_tabular


def test_the_recurrent_ppo_opens_five_step_locks_within_the_budget():
    task = plan.TASKS["lock-5"]
    job = plan.job(task, plan.METHODS["recurrent"].settings[:1], seeds=2)
    for run in worker.learn(recurrent_ppo.TRAINER, job):
        assert run["value"] == 1
        assert 0.98 * task.steps < run["env_steps"] == run["curve"]["steps"][-1] <= task.steps
        assert run["curve"]["return"][0] < 0.05 and run["curve"]["return"][-1] > 0.9


def test_probed_ucbvi_opens_twelve_step_locks_within_the_budget():
    job = plan.job(plan.TASKS["lock-12"], [{"bonus": 0.1}], seeds=2)
    for run in worker.learn(probed_ucbvi.TRAINER, job):
        assert run["value"] > 0.85
        assert run["env_steps"] == 60 * 32 * sum(range(1, 13)) <= 150_000


def test_a_budget_below_one_round_is_refused():
    with pytest.raises(InputError, match="one PPO round takes 640"):
        training.ppo_rounds(639, horizon=5)


_advantages = jax.jit(recurrent_ppo.advantages)


@given(st.integers(0, 999), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_discounted_sums_of_temporal_differences(seed, discount, decay):
    rewards, values = np.random.default_rng(seed).normal(size=(2, 4, 3))
    errors = rewards + discount * np.vstack([values[1:], np.zeros(3)]) - values
    expected = [(discount * decay) ** np.arange(4 - h) @ errors[h:] for h in range(4)]
    np.testing.assert_allclose(_advantages(rewards, values, discount, decay), expected, atol=1e-5)


def test_features_spell_out_the_history_that_each_window_stands_for():
    windows = Windows(observations=2, actions=3, memory=2)
    table = np.asarray(jax.jit(StackedWindows(windows, horizon=4).all_features)())
    sizes = (2, 3, 2, 3, 2, 4)
    for history in itertools.product(*map(range, sizes)):
        o0, a0, o1, a1, o2, step = history
        window = windows.advance(windows.advance(windows.first(o0), a0, o1), a1, o2)
        codes = [np.eye(size)[index] for size, index in zip(sizes, history, strict=True)]
        np.testing.assert_array_equal(table[step, window], np.concatenate(codes))


def test_stacked_episodes_restart_and_keep_their_discounted_return():
    # The state copies the last action and is seen; the reward is 1 + 2 * state + action.
    copy = np.broadcast_to(np.eye(2), (2, 2, 2))
    model = make_tabular(copy, np.eye(2), [[1, 2], [3, 4]], [1, 0], discount=0.5, horizon=2)
    env, view = model.simulator(), StackedWindows(Windows(2, 2, memory=1), horizon=2)
    key, step = jax.random.key(0), jax.jit(view.step)

    first, episode = jax.jit(view.reset)(key, env)
    seen, episode, reward, done, _ = step(key, episode, 1, env)
    assert (seen.tolist(), reward, done) == ([1, 0, 0, 1, 0, 1, 0, 1], 2, False)
    seen, episode, reward, done, _ = step(key, episode, 0, env)
    assert (seen.tolist(), reward, done) == (first.tolist(), 3, True)
    assert (episode.earned, episode.last_return) == (0, 2 + 0.5 * 3)
