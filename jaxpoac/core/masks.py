"""The two ways in which an observation says which actions are legal: a field, or a function."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.products import MASK_FIELD, MultiDiscrete, Product
from jaxpoac.core.pytrees import over_batch
from jaxpoac.core.spaces import Sizes, Space

OBSERVATION_FIELD = "observation"


@dataclasses.dataclass(frozen=True)
class MaskField(Space):
    """The `action_mask` part of a `Product`. It adds nothing to an encoding or to a count."""

    actions: int

    count, width = 1, 0

    def blank(self) -> Bool[Array, " A"]:
        return jnp.ones(self.actions, bool)

    def cast(self, values: ArrayLike) -> Bool[Array, "*batch A"]:
        return jnp.asarray(values, bool)

    def contains(self, values: Any) -> Bool[Array, "*batch"]:
        return jnp.ones(self.cast(values).shape[:-1], bool)

    def encode(self, values: ArrayLike) -> Float[Array, "*batch 0"]:
        return self.cast(values)[..., :0].astype(jnp.float32)

    def index(self, values: ArrayLike) -> Int[Array, "*batch"]:
        return jnp.zeros(self.cast(values).shape[:-1], jnp.int32)

    def member(self, index: Int[ArrayLike, "*batch"]) -> Bool[Array, "*batch A"]:
        return jnp.ones((*jnp.shape(index), self.actions), bool)


@dataclasses.dataclass(frozen=True)
class EntryMasks(MaskField):
    """A mask for each entry of an action, which has `counts[i]` choices. `actions` is their sum.

    A member is the masks joined. They may also be given in a tuple, or in a dict for dict actions.
    """

    counts: tuple[int, ...]

    def cast(self, values: Any) -> Bool[Array, "*batch A"]:
        return jnp.asarray(_joined(values), bool)

    def check(self, field: str, values: Any, axes: dict[str, int]) -> Any:
        return super().check(field, _joined(values), axes)

    def legal(self, observation: Any) -> Bool[Array, "*batch combinations"]:
        """A combination is legal if each of its entries is."""
        ends = list(itertools.accumulate(self.counts))[:-1]
        legal, *later = jnp.split(self.cast(observation), ends, axis=-1)
        for entry in later:
            pairs = legal[..., None] & entry[..., None, :]
            legal = pairs.reshape(*pairs.shape[:-2], -1)
        return legal


def entry_counts(actions: Space) -> tuple[int, ...]:
    """The choices of each entry of an action, in the order of `index`. Empty if any is real."""
    if isinstance(actions, Product):
        each = [entry_counts(part) for part in actions.parts]
        return tuple(itertools.chain(*each)) if all(each) else ()
    if isinstance(actions, MultiDiscrete):
        return actions.counts
    return () if actions.count is None else (actions.count,)


def _joined(masks: Any) -> Any:
    if isinstance(masks, dict):
        masks = tuple(masks[key] for key in sorted(masks))
    if not isinstance(masks, tuple) or jnp.isscalar(masks[0]):
        return masks
    return jnp.concatenate([jnp.asarray(_joined(part), bool) for part in masks], axis=-1)


@dataclasses.dataclass(frozen=True)
class Masked(Space):
    """`space`, with a function from one of its members to the legal actions."""

    space: Space
    function: Callable[[Any], Bool[ArrayLike, " A"]]

    masked = True

    def legal(self, observation: Any) -> Bool[Array, "*batch A"]:
        observation = self.cast(observation)
        function = over_batch(self.function, self.batch_shape(observation))
        return jnp.asarray(function(observation), bool)

    @property
    def sizes(self) -> Sizes:
        return self.space.sizes

    @property
    def count(self) -> int | None:
        return self.space.count

    @property
    def width(self) -> int:
        return self.space.width

    def blank(self) -> Any:
        return self.space.blank()

    def cast(self, values: Any) -> Any:
        return self.space.cast(values)

    def contains(self, values: Any) -> Bool[Array, "*batch"]:
        return self.space.contains(values)

    def encode(self, values: Any) -> Float[Array, "*batch width"]:
        return self.space.encode(values)

    def index(self, values: Any) -> Int[Array, "*batch"]:
        return self.space.index(values)

    def member(self, index: Int[ArrayLike, "*batch"]) -> Any:
        return self.space.member(index)

    def check(self, field: str, values: Any, axes: dict[str, int]) -> Any:
        return self.space.check(field, values, axes)


def unmasked(space: Space) -> Space:
    return space.space if isinstance(space, Masked) else space


def beside_mask(space: Space) -> Space | None:
    """The environment's own observations, if an adapter has set a mask beside them."""
    beside = isinstance(space, Product) and space.keys == (MASK_FIELD, OBSERVATION_FIELD)
    return cast(Product, space).parts[1] if beside else None


def choices(observations: Space, observation: Any) -> Bool[Array, "*batch A"] | None:
    """The legal actions, or all of them where none is: an ended episode still draws actions."""
    legal = observations.legal(observation)
    return None if legal is None else legal | ~legal.any(axis=-1, keepdims=True)


def only_legal(
    scores: Float[Array, "*batch A"], legal: Bool[Array, "*batch A"] | None
) -> Float[Array, "*batch A"]:
    """Scores or logits in which an illegal action can never win."""
    return scores if legal is None else jnp.where(legal, scores, -jnp.inf)


def uniform_legal(key: PRNGKeyArray, legal: Bool[Array, "*batch A"]) -> Int[Array, "*batch"]:
    ranks = jnp.cumsum(legal, axis=-1, dtype=jnp.int32)
    total = ranks[..., -1:]
    passed = jax.random.randint(key, total.shape, 0, total, jnp.int32)
    return (ranks <= passed).sum(axis=-1, dtype=jnp.int32)
