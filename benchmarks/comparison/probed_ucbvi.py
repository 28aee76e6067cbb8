"""UCBVI's planning on PROVABLE's data: roll in, try one uniform action, and keep only that step.

It opens locks that plain UCBVI cannot, so it shows how much the probes alone are worth.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from benchmarks.comparison.training import Trained, Trainer
from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.exact.evaluation import value
from jaxpoac.memory.windows import Windows, make_windows
from jaxpoac.models.tabular import Tabular

_PROBES_PER_STEP = 32


@pytree_dataclass
class _ProbedUCBVI:
    env: Env
    bonus: float
    windows: Windows = static()
    steps: int = static()


class _Tallies(NamedTuple):
    arrivals: Int[Array, "H W A O"]
    rewards: Float[Array, "H W A"]


def _build(model: Tabular, memory: int, steps: int, bonus: float) -> _ProbedUCBVI:
    windows = make_windows(model.observations, model.actions, memory, horizon_of(model))
    return _ProbedUCBVI(model.simulator(), bonus, windows, steps)


def _plan(ucbvi: _ProbedUCBVI, tallies: _Tallies, bonus: float) -> Int[Array, "H W"]:
    """Greedy actions with `bonus / sqrt(visits)` added, in units of the range of mean rewards."""
    windows = ucbvi.windows
    visits = tallies.arrivals.sum(axis=-1)
    divisor = jnp.maximum(visits, 1)
    means = tallies.rewards / divisor
    spread = jnp.where(jnp.ptp(means) > 0, jnp.ptp(means), 1)
    untried = jnp.where(bonus > 0, means.max() + spread, means.min())
    rewards = jnp.where(visits > 0, means, untried) + bonus * spread / jnp.sqrt(divisor)
    frequencies = tallies.arrivals / divisor[..., None]
    frequencies = jnp.where(visits[..., None] > 0, frequencies, 1 / windows.observations)
    following = windows.advance(*np.indices(tallies.arrivals.shape[1:]))

    def back(later: Float[Array, " W"], step: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, frequency = step
        values = reward + ucbvi.env.discount * (frequency * later[following]).sum(axis=-1)
        return values.max(axis=-1), values.argmax(axis=-1)

    return jax.lax.scan(back, jnp.zeros(windows.count), (rewards, frequencies), reverse=True)[1]


def _train(ucbvi: _ProbedUCBVI, key: PRNGKeyArray) -> Trained:
    env, windows, horizon = ucbvi.env, ucbvi.windows, ucbvi.env.horizon
    # The last group never probes. It only draws the curve, so its steps are not charged.
    probed_step = np.repeat(np.arange(horizon + 1), _PROBES_PER_STEP)
    round_steps = _PROBES_PER_STEP * horizon * (horizon + 1) // 2

    def one_round(tallies: _Tallies, key: PRNGKeyArray) -> tuple[_Tallies, Float[Array, ""]]:
        choices = _plan(ucbvi, tallies, ucbvi.bonus)
        for_reset, for_probes, for_steps = jax.random.split(key, 3)
        probes = jax.random.randint(for_probes, probed_step.shape, 0, windows.actions)

        def act(carry: tuple, step: Int[Array, ""]) -> tuple[tuple, Float[Array, ""]]:
            state, window, tallies = carry
            probing = probed_step == step
            action = jnp.where(probing, probes, choices[step, window])
            state, seen, reward = env.step_batch(jax.random.fold_in(for_steps, step), state, action)
            tallies = _Tallies(
                tallies.arrivals.at[step, window, action, seen].add(probing.astype(jnp.int32)),
                tallies.rewards.at[step, window, action].add(probing * reward),
            )
            earned = env.discount**step * reward[-_PROBES_PER_STEP:].mean()
            return (state, windows.advance(window, action, seen), tallies), earned

        state, seen = env.reset_batch(for_reset, len(probed_step))
        start = (state, windows.first(seen), tallies)
        (*_, tallies), earned = jax.lax.scan(act, start, jnp.arange(horizon))
        return tallies, earned.sum()

    rounds = ucbvi.steps // round_steps
    shape = (horizon, windows.count, windows.actions, windows.observations)
    empty = _Tallies(jnp.zeros(shape, jnp.int32), jnp.zeros(shape[:3]))
    tallies, returns = jax.lax.scan(one_round, empty, jax.random.split(key, rounds))
    used = round_steps * jnp.arange(1, rounds + 1)
    last = jnp.stack([_plan(ucbvi, tallies, bonus) for bonus in (0.0, ucbvi.bonus)])
    return Trained(jax.nn.one_hot(last, windows.actions), used[-1], used, returns)


def _judge(model: Tabular, policies: Float[np.ndarray, "2 H W A"], key: PRNGKeyArray) -> float:
    """The better of the last greedy and the last optimistic policy."""
    return float(value(model, policies).max())


TRAINER = Trainer(_build, _train, _judge)
