"""From a network's outputs to a distribution of actions. Methods take a row for each state."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Box, Space, flattened

_MOST_CHOICES = 4096
_BARRED = -1e9
_WIDE = 16
"""Past this half-range, a linear map could not place an action finely."""
_LARGEST_EXPONENT = 60
_LOG_DEVIATIONS = (-4.0, 0.5)

Legal = Bool[Array, "N A"] | None


class Likelihood(NamedTuple):
    log_prob: Float[Array, " N"]
    entropy: Float[Array, " N"]
    barrier: Float[Array, " N"]
    """It falls without limit as the policy gives up an action altogether."""


@dataclasses.dataclass(frozen=True)
class Categorical:
    """A softmax over the members of `space`, or one for each entry if it is `factored`."""

    space: Any
    factored: bool

    entropy_weight, heads_alike = 1.0, True

    @property
    def counts(self) -> tuple[int, ...]:
        return self.space.counts if self.factored else (self.space.count,)

    @property
    def size(self) -> int:
        return len(self.counts) * max(self.counts)

    def act(
        self,
        key: PRNGKeyArray,
        outputs: Float[Array, "N P"],
        legal: Legal,
        greedy: Bool[Array, " N"],
    ) -> Any:
        logits, allowed = self._logits(outputs, legal)
        totals = jnp.cumsum(jax.nn.softmax(logits), axis=-1)
        point = jax.random.uniform(key, totals[..., :1].shape, jnp.float32) * totals[..., -1:]
        # Rounding must never pick an action that is not allowed.
        scores = jnp.where(greedy[:, None, None], logits, (totals > point).astype(jnp.float32))
        picks = jnp.where(allowed, scores, -jnp.inf).argmax(axis=-1).astype(jnp.int32)
        if not self.factored:
            return self.space.member(picks[:, 0])
        return picks.reshape(len(picks), *self.space.shape) + self.space.blank()[None]

    def picks(self, action: Any) -> Bool[Array, "N P"]:
        """Which outputs the actions stand for."""
        if self.factored:
            digits = flattened(action - self.space.blank()[None], self.space.shape)
        else:
            digits = self.space.index(action)[:, None]
        return jax.nn.one_hot(digits, max(self.counts), dtype=bool).reshape(len(digits), -1)

    def likelihood(self, outputs: Float[Array, "N P"], legal: Legal, action: Any) -> Likelihood:
        """The barrier is the mean log probability of the legal actions."""
        logits, allowed = self._logits(outputs, legal)
        logs = jax.nn.log_softmax(logits)
        entropy, barrier = -(jnp.exp(logs) * logs).sum((1, 2)), logs.mean(-1, where=allowed).sum(-1)
        taken = self.picks(action).reshape(logs.shape)
        return Likelihood(logs.sum(axis=(1, 2), where=taken), entropy, barrier)

    def marked(self, outputs: Float[Array, "K P"]) -> Float[Array, "K P"]:
        return outputs

    def encode(self, action: Any) -> Float[Array, " A"]:
        return self.space.encode(action)

    def _logits(self, outputs: Float[Array, "N P"], legal: Legal) -> tuple[Array, Array]:
        logits = outputs.reshape(len(outputs), len(self.counts), -1)
        exists = np.arange(max(self.counts)) < np.array(self.counts)[:, None]
        allowed = jnp.broadcast_to(exists if legal is None else legal[:, None], logits.shape)
        return jnp.where(allowed, logits, _BARRED), allowed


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


@dataclasses.dataclass(frozen=True)
class Gaussian:
    """A normal z for each entry, mapped to an action and clipped to the bounds.

    Finite bounds lie at z = ±1. With `sinh`, an entry without bounds instead starts at the allowed
    value nearest zero, and moves exponentially with z. So does one with wide bounds, in the second
    head or the only one: that is finer near zero, while the other heads cover the whole range.
    """

    space: Box
    sinh: bool

    entropy_weight = 0.3
    """A deviation has no ceiling of its own, as a softmax's entropy has."""

    @property
    def heads_alike(self) -> bool:
        """Whether equal outputs mean the same in every head."""
        return not self.sinh

    @property
    def size(self) -> int:
        return 2 * self.space.width

    def act(
        self,
        key: PRNGKeyArray,
        outputs: Float[Array, "N P"],
        legal: Legal,
        greedy: Bool[Array, " N"],
    ) -> Float[Array, "N ..."]:
        mean, log_deviation = self._law(outputs)
        noise = jnp.exp(log_deviation) * jax.random.normal(key, mean.shape, jnp.float32)
        action = self._frame(outputs).outward(mean + jnp.where(greedy[:, None], 0, noise))
        return action.reshape(len(mean), *self.space.shape)

    def picks(self, action: Float[Array, "N ..."]) -> Bool[Array, "N P"]:
        return jnp.zeros((len(action), self.size), bool)

    def likelihood(self, outputs: Float[Array, "N P"], legal: Legal, action: Array) -> Likelihood:
        """An action at a bound has the probability of the whole tail beyond it.

        The log density leaves out a constant. The barrier keeps the mean within the bounds.
        """
        (mean, log_deviation), frame = self._law(outputs), self._frame(outputs)
        action = flattened(action, self.space.shape)
        score = (frame.inward(action) - mean) * jnp.exp(-log_deviation)
        tail = log_ndtr(jnp.where(action <= frame.low, score, -score))
        at_bound = (action <= frame.low) | (action >= frame.high)
        logs = jnp.where(at_bound, tail, -(score**2) / 2 - log_deviation)
        outside = mean - mean.clip(frame.inward(frame.low), frame.inward(frame.high))
        entropy = log_deviation + math.log(2 * math.pi * math.e) / 2
        return Likelihood(logs.sum(axis=-1), entropy.sum(axis=-1), -(outside**2).sum(axis=-1))

    def encode(self, action: Float[Array, "..."]) -> Float[Array, " A"]:
        """Near zero, wherever the bounds lie."""
        frame = self._frame(np.ones((1, 1), np.float32))
        return (frame.inward(action.reshape(1, -1)) * jnp.minimum(frame.unit, _WIDE))[0]

    def marked(self, outputs: Float[Array, "K P"]) -> Float[Array, "K P+1"]:
        """Each head's outputs, and then whether it is the fine one."""
        fine = np.arange(len(outputs)) == min(1, len(outputs) - 1)
        return jnp.concatenate([outputs, np.float32(fine[:, None])], axis=1)

    def _law(self, outputs: Float[Array, "N P"]) -> tuple[Array, Array]:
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
        curved = ~finite | (_is_wide(low, high) & (outputs[:, -1:] > 0))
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


Distribution = Categorical | Gaussian


def has_wide_bounds(actions: Space) -> bool:
    return isinstance(actions, Box) and bool(_is_wide(*actions.bounds).any())


def _is_wide(low: np.ndarray, high: np.ndarray) -> Bool[np.ndarray, "..."]:
    return high / 2 - low / 2 > _WIDE


def distribution_for(actions: Space, joint: bool, action_map: str) -> Distribution:
    """With `joint`, each combination of a MultiDiscrete's entries has a logit of its own."""
    if isinstance(actions, Box):
        return Gaussian(actions, action_map == "sinh")
    if action_map != "linear":
        raise InputError("`action_map` has no effect on discrete actions. Leave it out.")
    factored = isinstance(actions, MultiDiscrete) and not joint
    if not factored and not 0 < (actions.count or 0) <= _MOST_CHOICES:
        raise InputError(
            f"The actions must be real, MultiDiscrete, or at most {_MOST_CHOICES:,} in all, "
            f"not {actions}."
        )
    return Categorical(actions, factored)
