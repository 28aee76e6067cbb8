"""Actions in a tuple or a dict, whose parts may be discrete or real."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.products import Product
from jaxpoac.networks.distributions.base import Flags, Legal, Likelihood, Outputs


@dataclasses.dataclass(frozen=True)
class Independent:
    """A distribution for each part of `space`. Their outputs lie side by side. It takes no mask."""

    space: Product
    parts: tuple[Any, ...]

    @property
    def heads_alike(self) -> bool:
        return all(part.heads_alike for part in self.parts)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def marks(self) -> int:
        return sum(part.marks for part in self.parts)

    def act(self, key: PRNGKeyArray, outputs: Outputs, legal: Legal, greedy: Flags) -> Any:
        keys = jax.random.split(key, len(self.parts))
        each = zip(self.parts, keys, self._split(outputs), strict=True)
        return self.space.build(part.act(key, own, None, greedy) for part, key, own in each)

    def picks(self, action: Any) -> Bool[Array, "N P"]:
        return jnp.concatenate([part.picks(own) for part, own in self._paired(action)], axis=1)

    def likelihood(self, outputs: Outputs, legal: Legal, action: Any) -> Likelihood:
        each = zip(self._paired(action), self._split(outputs), strict=True)
        found = (part.likelihood(own, None, taken) for (part, taken), own in each)
        return jax.tree.map(lambda *terms: sum(terms), *found)

    def encode(self, action: Any) -> Float[Array, " A"]:
        return jnp.concatenate([part.encode(own) for part, own in self._paired(action)])

    def marked(self, outputs: Float[Array, "K P"]) -> Float[Array, "K P+marks"]:
        each = zip(self.parts, _columns(outputs, [part.size for part in self.parts]), strict=True)
        return jnp.concatenate([part.marked(own) for part, own in each], axis=1)

    def _split(self, marked: Outputs) -> list[Array]:
        return _columns(marked, [part.size + part.marks for part in self.parts])

    def _paired(self, action: Any) -> list[tuple[Any, Any]]:
        fields = (own for _, own in self.space.fields(action))
        return list(zip(self.parts, fields, strict=True))


def _columns(rows: Outputs, widths: list[int]) -> list[Array]:
    return jnp.split(rows, list(itertools.accumulate(widths[:-1])), axis=1)
