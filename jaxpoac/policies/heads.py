"""From a network's outputs to a law of actions. Methods take one row of outputs for each state."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Box, Space, flattened

_MOST_CHOICES = 4096
_BARRED = -1e9

Legal = Bool[Array, "N A"] | None


class Likelihood(NamedTuple):
    log_chance: Float[Array, " N"]
    spread: Float[Array, " N"]
    """What training rewards so that the policy keeps trying things."""


@dataclasses.dataclass(frozen=True)
class Choices:
    """A softmax over the members of `space`, or one for each entry if it is `factored`."""

    space: Any
    factored: bool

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
        """The spread is the entropy plus the mean log chance.

        Entropy alone lets a chance fall exponentially, and an action that pays only once its
        moment has been learned is then never tried again.
        """
        logits, allowed = self._logits(outputs, legal)
        logs = jax.nn.log_softmax(logits)
        spread = logs.mean(axis=-1, where=allowed) - (jnp.exp(logs) * logs).sum(axis=-1)
        taken = self.picks(action).reshape(logs.shape)
        return Likelihood(logs.sum(axis=(1, 2), where=taken), spread.sum(axis=-1))

    def _logits(self, outputs: Float[Array, "N P"], legal: Legal) -> tuple[Array, Array]:
        logits = outputs.reshape(len(outputs), len(self.counts), -1)
        exists = np.arange(max(self.counts)) < np.array(self.counts)[:, None]
        allowed = jnp.broadcast_to(exists if legal is None else legal[:, None], logits.shape)
        return jnp.where(allowed, logits, _BARRED), allowed


@dataclasses.dataclass(frozen=True)
class Gaussian:
    """A normal law for each entry, clipped to the bounds. Those, if finite, are -1 and 1."""

    space: Box

    @property
    def size(self) -> int:
        return 2 * self.space.width

    def act(
        self,
        key: PRNGKeyArray,
        outputs: Float[Array, "N P"],
        legal: None,
        greedy: Bool[Array, " N"],
    ) -> Float[Array, "N ..."]:
        (mean, log_deviation), (low, high, centre, unit) = self._law(outputs), self._frame()
        noise = jnp.exp(log_deviation) * jax.random.normal(key, mean.shape, jnp.float32)
        action = centre + unit * (mean + jnp.where(greedy[:, None], 0, noise))
        return action.clip(low, high).reshape(len(mean), *self.space.shape)

    def picks(self, action: Float[Array, "N ..."]) -> Bool[Array, "N P"]:
        return jnp.zeros((len(action), self.size), bool)

    def likelihood(self, outputs: Float[Array, "N P"], legal: None, action: Array) -> Likelihood:
        """An action at a bound has the chance of the whole tail beyond it."""
        (mean, log_deviation), (low, high, centre, unit) = self._law(outputs), self._frame()
        action = flattened(action, self.space.shape)
        score = ((action - centre) / unit - mean) * jnp.exp(-log_deviation)
        tail = log_ndtr(jnp.where(action <= low, score, -score))
        logs = jnp.where((action <= low) | (action >= high), tail, -(score**2) / 2 - log_deviation)
        outside = mean - mean.clip((low - centre) / unit, (high - centre) / unit)
        return Likelihood(logs.sum(axis=-1), (0.3 * log_deviation - outside**2).sum(axis=-1))

    def _law(self, outputs: Float[Array, "N P"]) -> tuple[Array, Array]:
        mean, log_deviation = jnp.split(outputs, 2, axis=-1)
        return mean, (log_deviation - 0.5).clip(-4, 0.5)

    def _frame(self) -> tuple[Float[np.ndarray, "1 A"], ...]:
        low, high = (bound.reshape(1, -1) for bound in self.space.bounds)
        bounded = (np.maximum(-low, high) < 1e30) & (low < high)
        least, most = np.where(bounded, low, -1), np.where(bounded, high, 1)
        return low, high, (least + most) / 2, (most - least) / 2


Head = Choices | Gaussian


def head_for(actions: Space, masked: bool) -> Head:
    if isinstance(actions, Box):
        return Gaussian(actions)
    factored = isinstance(actions, MultiDiscrete) and not masked
    if not factored and not 0 < (actions.count or 0) <= _MOST_CHOICES:
        raise InputError(
            f"The actions must be real, MultiDiscrete, or at most {_MOST_CHOICES:,} in all, "
            f"not {actions}."
        )
    return Choices(actions, factored)
