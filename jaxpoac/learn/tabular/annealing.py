"""Policy improvement from measured returns alone, which needs no link function.

Soft policy iteration under a falling temperature. While it is hot, every action that is nearly
as good stays in play, so it can find policies that carry information in their own actions.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpoac.core.arithmetic import sum_by_cell
from jaxpoac.core.trajectories import Samples
from jaxpoac.memory.windows import Windows

# Temperatures, as shares of the standard deviation of a round's returns.
_HOT, _COLD = 0.3, 0.02
# How much of the older rounds is kept: little while the policy moves, most once it has settled.
_KEPT_HOT, _KEPT_COLD = 0.2, 0.9


class Returns(NamedTuple):
    """Fading sums over the visits to each (step, window, action), of the return from there on."""

    visits: Float[Array, "H W A"]
    sums: Float[Array, "H W A"]
    deviation: Float[Array, ""]
    lowest: Float[Array, ""]
    """The least return of the run."""
    informative: Bool[Array, ""]
    """Whether the last round saw any return above that."""

    def advantages(self) -> Float[Array, "H W A"]:
        total = self.visits.sum(axis=-1, keepdims=True)
        mean = self.sums.sum(axis=-1, keepdims=True) / jnp.maximum(total, 1e-9)
        # One extra visit at the window's mean draws faded and untried actions back into play.
        return (self.sums - self.visits * mean) / (self.visits + 1)

    def soft_policy(self, progress: Float[Array, ""]) -> Float[Array, "H W A"]:
        temperature = self.deviation * _HOT * (_COLD / _HOT) ** progress
        advantages = self.advantages()
        regret = advantages.max(axis=-1, keepdims=True) - advantages
        return jax.nn.softmax(jnp.where(regret > 0, -regret / temperature, 0))


def no_returns(windows: Windows, horizon: int) -> Returns:
    zeros = jnp.zeros((horizon, windows.count, windows.actions), jnp.float32)
    return Returns(zeros, zeros, jnp.float32(0), jnp.float32(jnp.inf), jnp.bool_(False))


def add_returns(
    returns: Returns,
    steps: Samples,
    visits: Float[Array, "H W A"],
    progress: Float[Array, ""],
) -> Returns:
    """`steps` holds whole episodes with discounted rewards, and `visits` their counts."""
    _, to_go = jax.lax.scan(
        lambda later, reward: (later + reward,) * 2,
        jnp.zeros_like(steps.reward[0]),
        steps.reward,
        reverse=True,
    )
    sums = sum_by_cell(to_go, steps.window * visits.shape[-1] + steps.action, visits.shape[1:])
    kept = _KEPT_HOT + (_KEPT_COLD - _KEPT_HOT) * progress
    lowest, highest = jnp.minimum(returns.lowest, to_go[0].min()), to_go[0].max()
    # Dividing first keeps the squares of very large or very small returns within float32.
    size = jnp.maximum(jnp.abs(to_go[0]).max(), jnp.finfo(jnp.float32).tiny)
    deviation = size * (to_go[0] / size).std()
    return Returns(
        kept * returns.visits + visits,
        kept * returns.sums + sums,
        deviation,
        lowest,
        highest > lowest,
    )
