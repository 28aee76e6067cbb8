"""UCBVI's planning on PROVABLE's data: roll in, try one uniform action, and keep only that step.

It opens locks that plain UCBVI cannot, so it shows how much the probes alone are worth.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.memory.windows import Windows, make_windows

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


def train(
    model: Env, key: PRNGKeyArray, memory: int, steps: int, bonus: float
) -> list[Float[np.ndarray, "H W A"]]:
    """The last greedy policy, and the last optimistic one."""
    windows = make_windows(model.observations, model.actions, memory, model.horizon)
    return list(np.asarray(_train(_ProbedUCBVI(model.simulator(), bonus, windows, steps), key)))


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


@jax.jit
def _train(ucbvi: _ProbedUCBVI, key: PRNGKeyArray) -> Float[Array, "2 H W A"]:
    env, windows, horizon = ucbvi.env, ucbvi.windows, ucbvi.env.horizon
    probed_step = np.repeat(np.arange(horizon), _PROBES_PER_STEP)
    # An episode is charged up to its probe.
    round_steps = _PROBES_PER_STEP * horizon * (horizon + 1) // 2

    def one_round(tallies: _Tallies, key: PRNGKeyArray) -> tuple[_Tallies, None]:
        choices = _plan(ucbvi, tallies, ucbvi.bonus)
        for_reset, for_probes, for_steps = jax.random.split(key, 3)
        probes = jax.random.randint(for_probes, probed_step.shape, 0, windows.actions)

        def act(carry: tuple, step: Int[Array, ""]) -> tuple[tuple, None]:
            state, window, tallies = carry
            probing = probed_step == step
            action = jnp.where(probing, probes, choices[step, window])
            state, seen, reward = env.step_batch(jax.random.fold_in(for_steps, step), state, action)
            tallies = _Tallies(
                tallies.arrivals.at[step, window, action, seen].add(probing.astype(jnp.int32)),
                tallies.rewards.at[step, window, action].add(probing * reward),
            )
            return (state, windows.advance(window, action, seen), tallies), None

        state, seen = env.reset_batch(for_reset, len(probed_step))
        start = (state, windows.first(seen), tallies)
        (*_, tallies), _ = jax.lax.scan(act, start, jnp.arange(horizon))
        return tallies, None

    rounds = ucbvi.steps // round_steps
    shape = (horizon, windows.count, windows.actions, windows.observations)
    empty = _Tallies(jnp.zeros(shape, jnp.int32), jnp.zeros(shape[:3]))
    tallies, _ = jax.lax.scan(one_round, empty, jax.random.split(key, rounds))
    last = jnp.stack([_plan(ucbvi, tallies, bonus) for bonus in (0.0, ucbvi.bonus)])
    return jax.nn.one_hot(last, windows.actions)
