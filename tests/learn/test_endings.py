"""Every search takes an ended episode for ended, although it looks like a live one."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.env import EndingEnv, Outcome
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.collection.episodes import play

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY, H = jax.random.key(0), 4


@pytree_dataclass
class Stop(EndingEnv):
    """Action 1 pays `cash` and ends. Waiting pays `wage` a step, and 1 more at the horizon."""

    cash: float = 0.6
    wage: float = 0.0
    seen: int | tuple = static(default=2)

    horizon, discount, actions = H, 1.0, 2
    observations = property(lambda self: self.seen)

    def reset(self, key):
        return (jnp.int32(0), jnp.bool_(False)), self.observation_space.blank()

    def play(self, key, state, action):
        time, over = state[0] + 1, state[1]
        reward = jnp.where(action == 1, self.cash, self.wage + (time == H))
        ends = (action == 1) | (time == H)
        outcome = self.observation_space.blank(), jnp.where(over, jnp.nan, reward), ends, over
        return (time, over | ends), Outcome(*outcome)


@pytest.mark.parametrize(
    ("build", "seen", "settings"),
    [
        (jaxpoac.ucbvi, 2, {}),
        (jaxpoac.provable, 2, {"memory": 1}),
        (jaxpoac.provable, 2, {"future": 2}),
        (jaxpoac.disprovable, 2, {}),
        (jaxpoac.provable, (1,), {}),
    ],
)
def test_it_waits_or_leaves_whichever_pays(build, seen, settings):
    for cash, wage in [(0.6, 0.0), (1.4, 0.0), (3.0, 1.0), (-2.0, -1.0), (-2.0, -0.5)]:
        learner = build(Stop(cash, wage, seen), batch=64, rounds=40, **settings)
        result = learner.run(KEY)
        best = max(H * wage + 1, cash, (H - 1) * wage + cash)
        assert result.status == jaxpoac.Status.OK
        assert result.estimate == pytest.approx(best), (cash, wage)
        # Optimism may overrate the task, but not by the worth of a second life.
        promised = result.history.optimistic_value[learner.budget.learning_rounds - 1]
        assert promised == pytest.approx(best, abs=0.45 * max(abs(cash), 1 + abs(wage)))


def constant(values):
    values = np.float32(values)
    parameters = {"kernel": np.zeros((len(values), 1, values.shape[1]), np.float32), "bias": values}
    return jaxpoac.Population(nn.Dense(values.shape[1]), {"params": parameters})


@pytest.mark.parametrize("loss", ["window", "probed", "discriminator", "population"])
def test_a_grid_keeps_just_the_true_pairs(loss):
    """Always waiting is worth 1 at every step, and always leaving 0.6."""
    classes = {"policies": np.eye(2)[:, None].repeat(2, 1), "critics": [[1, 1], [0.6, 0.6]]}
    env, build = Stop(), jaxpoac.disprovable if loss == "discriminator" else jaxpoac.provable
    if loss == "probed":
        classes["estimation_policy"] = [0.6, 0.4]
    if loss == "population":
        env = Stop(seen=(1,))
        classes = {"policies": constant(40 * np.eye(2)), "critics": constant([[1], [0.6]])}
    learner = build(env, **classes, batch=2000, rounds=9)
    state = learner.advance(learner.init(KEY), 9)
    assert state.search.mask[0].tolist() == [0b01, 0b10]
    assert (learner.result(state).algorithm, learner.result(state).estimate) == (f"{loss}-grid", 1)


@pytree_dataclass
class Aim(EndingEnv):
    """One shot at a target on show, at a cost of 1 plus the squared miss."""

    horizon, discount, actions, observations = 3, 1.0, (1,), (1,)

    def reset(self, key):
        return (jax.random.normal(key, (1,)),) * 2

    def play(self, key, state, action):
        reward = -1 - ((action - state) ** 2).sum()
        return state, Outcome(state, reward, jnp.bool_(True), jnp.bool_(False))


def test_real_actions():
    result = jaxpoac.provable(Aim(), batch=500, rounds=8).run(KEY)
    assert result.policy.gains[0, 0, 0] == pytest.approx(1, abs=0.02)
    assert result.history.optimistic_value[4] == pytest.approx(-1, abs=0.1)

    critics = np.float32([[[-1, 0], [0, 0]], [[-3, 0], [0, 0]]])
    grid = jaxpoac.provable(
        Aim(), policies=np.ones((1, 1, 1)), critics=critics, batch=4000, rounds=1
    )
    assert grid.step(grid.init(KEY))[0].search.mask[0].tolist() == [1, 0]


def test_only_steps_before_the_end_count_and_tell_agrees():
    inside = jaxpoac.ucbvi(Stop(), batch=64, rounds=40)
    outside = jaxpoac.outside_env(horizon=H, actions=2, observations=2, can_end=True)
    outside = jaxpoac.ucbvi(outside, batch=64, rounds=40)
    request = outside.ask(first := outside.init(KEY))
    played = play(inside.env, request.probe, request.plan, H)
    left = np.asarray(played.action) == 1
    lengths = np.where(left.any(axis=0), left.argmax(axis=0) + 1, H)
    time = np.arange(H)[:, None]
    told, _ = outside.tell(
        first,
        np.where(np.arange(H + 1)[:, None] <= lengths, played.observation, 99),
        np.where(time < lengths, played.action, -1),
        np.where(time < lengths, played.reward, np.nan),
        terminated=time == lengths - 1,
    )
    assert told.env_steps == lengths.sum() < 64 * H
    stepped, _ = inside.step(inside.init(KEY))
    jax.tree.map(np.testing.assert_array_equal, *(s._replace(key=None) for s in (told, stepped)))


def test_endings_must_be_declared():
    learner = jaxpoac.ucbvi(
        jaxpoac.outside_env(horizon=1, actions=2, observations=2), batch=2, rounds=1
    )
    zeros = np.zeros((1, 2), int)
    with pytest.raises(jaxpoac.InputError, match=r"terminated does not apply.*can_end=True"):
        learner.tell(learner.init(KEY), zeros.repeat(2, 0), zeros, zeros, terminated=zeros)
