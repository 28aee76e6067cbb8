"""Policy improvement from measured returns alone, which needs no link function.

Soft policy iteration under a falling temperature. While it is hot, every action that is nearly
as good stays in play, so it can find policies that carry information in their own actions.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpoac.core.arithmetic import sum_by_cell
from jaxpoac.core.masks import only_legal
from jaxpoac.core.trajectories import Samples, discounts
from jaxpoac.memory.windows import Windows

# Temperatures, as shares of the standard deviation of a round's returns.
_HOT, _COLD = 0.3, 0.02
# How much of the older rounds is kept: little while the policy moves, most once it has settled.
_KEPT_HOT, _KEPT_COLD = 0.2, 0.9
# How many visits the mean over the steps can be worth to one step.
_MOST_BORROWED = 100


class Returns(NamedTuple):
    """Fading sums over the visits to each (step, window, action), of the return from there on."""

    visits: Float[Array, "H W A"]
    sums: Float[Array, "H W A"]
    deviation: Float[Array, ""]
    lowest: Float[Array, ""]
    """The least return of the run."""
    informative: Bool[Array, ""]
    """Whether the rounds since the last plan saw any return above that."""

    def advantages(self, discount: Float[Array, ""]) -> Float[Array, "H W A"]:
        """Each is drawn towards its mean over the steps, by as much as the steps agree."""
        visits, weight = (
            self.visits,
            discounts(discount, len(self.visits))[:, None, None].clip(1e-20),
        )
        total = visits.sum(axis=-1, keepdims=True)
        mean = self.sums.sum(axis=-1, keepdims=True) / jnp.maximum(total, 1e-9)
        gains = (self.sums - visits * mean) / weight
        pooled = gains.sum(axis=0, keepdims=True) / (visits.sum(axis=0, keepdims=True) + 1)
        # In units of one return's variance, noise gives each cell a misfit of about 1.
        misfit = ((gains - visits * pooled) / self.deviation.clip(1e-30)).clip(-1e12, 1e12) ** 2 / (
            visits + 1
        )
        noise = (visits / (visits + 1) * (1 - visits / total.clip(1e-9))).sum()
        contrast = (visits * (1 - visits / total.clip(1e-9))).sum()
        variance = (misfit.sum() - noise) / contrast.clip(1)
        borrowed = 1 / jnp.maximum(variance, 1 / _MOST_BORROWED)
        # One extra visit at the window's mean draws faded and untried actions back into play.
        return weight * (gains + borrowed * pooled) / (visits + 1 + borrowed)

    def soft_policy(
        self, progress: Float[Array, ""], discount: Float[Array, ""], among: Bool[Array, "H W A"]
    ) -> Float[Array, "H W A"]:
        temperature = self.deviation * _HOT * (_COLD / _HOT) ** progress
        advantages = only_legal(self.advantages(discount), among)
        regret = advantages.max(axis=-1, keepdims=True) - advantages
        return jax.nn.softmax(jnp.where(regret > 0, -regret / temperature, 0))

    def faded(self, progress: Float[Array, ""]) -> "Returns":
        kept = _KEPT_HOT + (_KEPT_COLD - _KEPT_HOT) * progress
        return self._replace(
            visits=kept * self.visits, sums=kept * self.sums, informative=jnp.bool_(False)
        )


def no_returns(windows: Windows, horizon: int) -> Returns:
    zeros = jnp.zeros((horizon, windows.count, windows.actions), jnp.float32)
    return Returns(zeros, zeros, jnp.float32(0), jnp.float32(jnp.inf), jnp.bool_(False))


def add_returns(returns: Returns, steps: Samples, visits: Float[Array, "H W A"]) -> Returns:
    """`steps` holds whole episodes with discounted rewards, and `visits` their counts."""
    to_go = jax.lax.cumsum(steps.reward, reverse=True)
    sums = sum_by_cell(to_go, steps.window * visits.shape[-1] + steps.action, visits.shape[1:])
    lowest, highest = jnp.minimum(returns.lowest, to_go[0].min()), to_go[0].max()
    # Dividing first keeps the squares of very large or very small returns within float32.
    size = jnp.maximum(jnp.abs(to_go[0]).max(), jnp.finfo(jnp.float32).tiny)
    deviation = size * (to_go[0] / size).std()
    return Returns(
        returns.visits + visits,
        returns.sums + sums,
        deviation,
        lowest,
        returns.informative | (highest > lowest),
    )
