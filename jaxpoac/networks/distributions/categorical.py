"""Discrete actions."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.digits import shortened
from jaxpoac.core.spaces import flattened
from jaxpoac.networks.distributions.base import Flags, Legal, Likelihood, Outputs

BARRED = -1e9


@dataclasses.dataclass(frozen=True)
class Categorical:
    """A softmax over the members of `space`, or one for each entry if it is `factored`."""

    space: Any
    factored: bool

    heads_alike, marks = True, 0

    @property
    def counts(self) -> tuple[int, ...]:
        return self.space.counts if self.factored else (self.space.count,)

    @property
    def size(self) -> int:
        return len(self.counts) * max(self.counts)

    def act(self, key: PRNGKeyArray, outputs: Outputs, legal: Legal, greedy: Flags) -> Any:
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

    def likelihood(self, outputs: Outputs, legal: Legal, action: Any) -> Likelihood:
        """The barrier is the mean log probability of the legal actions."""
        logits, allowed = self._logits(outputs, legal)
        # An axis of length 1 makes a CPU's sums several times slower.
        logits, allowed = (own.reshape(-1, max(self.counts)) for own in (logits, allowed))
        logs = jax.nn.log_softmax(logits)
        barrier = logs.mean(axis=1, where=allowed).reshape(len(outputs), -1).sum(axis=1)
        logs = logs.reshape(outputs.shape)
        entropy = -(jnp.exp(logs) * logs).sum(axis=1)
        return Likelihood(logs.sum(axis=1, where=self.picks(action)), entropy, barrier, entropy)

    def marked(self, outputs: Float[Array, "K P"]) -> Float[Array, "K P"]:
        return outputs

    def encode(self, action: Any) -> Float[Array, " A"]:
        return shortened(self.space).encode(action)

    def _logits(self, outputs: Outputs, legal: Legal) -> tuple[Array, Array]:
        logits = outputs.reshape(len(outputs), len(self.counts), -1)
        exists = np.arange(max(self.counts)) < np.array(self.counts)[:, None]
        allowed = jnp.broadcast_to(exists if legal is None else legal[:, None], logits.shape)
        return jnp.where(allowed, logits, BARRED), allowed
