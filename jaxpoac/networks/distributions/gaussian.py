"""Real actions."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jaxpoac.core.spaces import Box, flattened
from jaxpoac.networks.distributions.base import Flags, Legal, Likelihood, Outputs

_WIDE = 16
"""Past this half-range, a linear map could not place an action finely."""
_LARGEST_EXPONENT = 60
_LOG_DEVIATIONS = (-4.0, 0.5)
_ENTROPY_WEIGHT = 0.3
"""A deviation has no ceiling of its own, as a softmax's entropy has."""


class _Frame(NamedTuple):
    """The action is `centre + unit * z`, or `centre + unit * sinh(z)` where `curved`."""

    low: Float[np.ndarray, "1 A"]
    high: Float[np.ndarray, "1 A"]
    centre: Float[ArrayLike, "#N A"]
    unit: Float[ArrayLike, "#N A"]
    curved: Bool[ArrayLike, "#N A"] | None

    def outward(self, z: Float[Array, "N A"]) -> Float[Array, "N A"]:
        if self.curved is not None:
            z = jnp.where(self.curved, jnp.sinh(z.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)), z)
        return jnp.clip(self.centre + self.unit * z, self.low, self.high)

    def inward(self, action: Any) -> Float[Array, "N A"]:
        z: Any = (action - self.centre) / self.unit
        return z if self.curved is None else jnp.where(self.curved, jnp.arcsinh(z), z)

    def log_slope(self, z: Float[Array, "N A"]) -> Float[Array, "N A"]:
        """Of the action, by z."""
        slope = jnp.log(jnp.float32(self.unit))
        if self.curved is None:
            return slope
        return slope + jnp.where(self.curved, jnp.logaddexp(z, -z) - math.log(2), 0)


@dataclasses.dataclass(frozen=True)
class Gaussian:
    """A normal z for each entry, mapped to an action and clipped to the bounds.

    Finite bounds lie at z = ±1. With `sinh`, an entry without bounds instead starts at the allowed
    value nearest zero, and moves exponentially with z. So does one with wide bounds, in the second
    head or the only one: that is finer near zero, while the other heads cover the whole range.
    """

    space: Box
    sinh: bool

    marks = 1
    """How many columns `marked` adds."""

    @property
    def heads_alike(self) -> bool:
        """Whether equal outputs mean the same in every head."""
        return not self.sinh

    @property
    def size(self) -> int:
        return 2 * self.space.width

    def act(
        self, key: PRNGKeyArray, outputs: Outputs, legal: Legal, greedy: Flags
    ) -> Float[Array, "N ..."]:
        mean, log_deviation = self._law(outputs)
        noise = jnp.exp(log_deviation) * jax.random.normal(key, mean.shape, jnp.float32)
        action = self._frame(outputs).outward(mean + jnp.where(greedy[:, None], 0, noise))
        return action.reshape(len(mean), *self.space.shape)

    def picks(self, action: Float[Array, "N ..."]) -> Bool[Array, "N P"]:
        return jnp.zeros((len(action), self.size), bool)

    def likelihood(self, outputs: Outputs, legal: Legal, action: Array) -> Likelihood:
        """An action at a bound has the probability of the whole tail beyond it.

        The barrier keeps the mean within the bounds.
        """
        (mean, log_deviation), frame = self._law(outputs), self._frame(outputs)
        action = flattened(action, self.space.shape)
        z = frame.inward(action)
        score = (z - mean) * jnp.exp(-log_deviation)
        tail = log_ndtr(jnp.where(action <= frame.low, score, -score))
        at_bound = (action <= frame.low) | (action >= frame.high)
        density = -(score**2 + math.log(2 * math.pi)) / 2 - log_deviation - frame.log_slope(z)
        logs = jnp.where(at_bound, tail, density)
        outside = mean - mean.clip(frame.inward(frame.low), frame.inward(frame.high))
        entropy = (log_deviation + math.log(2 * math.pi * math.e) / 2).sum(axis=-1)
        barrier = -(outside**2).sum(axis=-1)
        return Likelihood(logs.sum(axis=-1), entropy, barrier, _ENTROPY_WEIGHT * entropy)

    def encode(self, action: Float[Array, "..."]) -> Float[Array, " A"]:
        """Near zero, wherever the bounds lie."""
        frame = self._frame(np.ones((1, 1), np.float32))
        return (frame.inward(action.reshape(1, -1)) * jnp.minimum(frame.unit, _WIDE))[0]

    def marked(self, outputs: Float[Array, "K P"]) -> Float[Array, "K P+1"]:
        """Each head's outputs, and then whether it is the fine one."""
        fine = np.arange(len(outputs)) == min(1, len(outputs) - 1)
        return jnp.concatenate([outputs, np.float32(fine[:, None])], axis=1)

    def _law(self, outputs: Outputs) -> tuple[Array, Array]:
        mean, log_deviation = jnp.split(outputs[:, : self.size], 2, axis=-1)
        raw, curved = log_deviation - 0.5, self._frame(outputs).curved
        # A linear entry may stay at its widest, which was measured to suit control tasks. A curved
        # one must narrow again, or its mean could never reach a distant value.
        clipped = raw.clip(*_LOG_DEVIATIONS)
        return mean, clipped if curved is None else jnp.where(curved, _bounded(raw), clipped)

    def _frame(self, outputs: Any) -> _Frame:
        low, high = (bound.reshape(1, -1) for bound in self.space.bounds)
        finite = np.maximum(-low, high) < 1e30
        least, most = (
            np.where(finite & (low < high), low, -1),
            np.where(finite & (low < high), high, 1),
        )
        centre, unit = (least + most) / 2, (most - least) / 2
        if not self.sinh:
            return _Frame(low, high, centre, unit, None)
        curved = ~finite | (is_wide(low, high) & (outputs[:, -1:] > 0))
        # Far from zero, float32 has no room for steps of 1.
        nearest = np.float32(0).clip(low, high)
        step = np.maximum(np.abs(nearest) * 2**-18, 1)
        return _Frame(
            low, high, jnp.where(curved, nearest, centre), jnp.where(curved, step, unit), curved
        )


@jax.custom_vjp
def _bounded(log_deviation: Array) -> Array:
    """A clip that passes the gradients which lead back inside, so nothing sticks at a bound."""
    return log_deviation.clip(*_LOG_DEVIATIONS)


_bounded.defvjp(
    lambda raw: (_bounded(raw), raw - _bounded(raw)),
    lambda excess, gradient: (jnp.where(excess * gradient < 0, 0, gradient),),
)


def is_wide(low: np.ndarray, high: np.ndarray) -> Bool[np.ndarray, "..."]:
    return high / 2 - low / 2 > _WIDE
