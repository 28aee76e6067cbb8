"""Frozen dataclasses as pytrees, and the tree operations that the package repeats."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

Tree = TypeVar("Tree")


def static(**options: Any) -> Any:
    """A field that is part of the compiled program, not one of its inputs."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
def pytree_dataclass(cls: type[Tree]) -> type[Tree]:
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


class ByIdentity:
    """Any object of a user's, as part of a compiled program. It has that object's attributes."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other._own is self._own

    def __hash__(self) -> int:
        return id(self._own)


def named_leaves(tree: Any) -> dict[str, Any]:
    """Each leaf by its path, as in `search/model/origin`."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def select(condition: Bool[Array, ""], if_true: Tree, if_false: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def select_whole(condition: Bool[Array, ""], if_true: Tree, if_false: Tree) -> Tree:
    """`select` for many leaves. On a CPU a branch spares compiling a kernel for each of them."""
    return jax.lax.platform_dependent(
        cpu=lambda: jax.lax.cond(condition, lambda: if_true, lambda: if_false),
        default=lambda: select(condition, if_true, if_false),
    )


def select_rows(condition: Bool[Array, "*batch"], if_true: Tree, if_false: Tree) -> Tree:
    """`select` with a condition for each entry of the leaves' leading axes."""

    def choose(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)

    return jax.tree.map(choose, if_true, if_false)


def as_float32(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), tree)


def take(stacked: Tree, index: int | slice | tuple | Int[Array, "*batch"] | None) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], stacked)


def stack(*trees: Tree) -> Tree:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def flattened(tree: Any) -> Array:
    """Every number in one vector, so that what is done to all of them takes one kernel."""
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def packed(tree: Any) -> dict[str, Array]:
    """The leaves of each dtype, `flattened`."""
    leaves = [jnp.asarray(leaf) for leaf in jax.tree.leaves(tree)]
    kinds = {str(leaf.dtype) for leaf in leaves}
    return {kind: flattened([own for own in leaves if str(own.dtype) == kind]) for kind in kinds}


def unpacked(vectors: dict[str, Array], like: Tree) -> Tree:
    starts = dict.fromkeys(vectors, 0)

    def following(leaf: Array) -> Array:
        start = starts[kind := str(leaf.dtype)]
        starts[kind] += leaf.size
        return vectors[kind][start : starts[kind]].reshape(leaf.shape)

    return jax.tree.map(lambda leaf: following(jnp.asarray(leaf)), like)


def over_batch(function: Callable[..., Tree], shape: tuple[int, ...]) -> Callable[..., Tree]:
    """`function`, mapped over leading axes of this `shape` in all of its arguments."""
    for _ in shape:
        function = jax.vmap(function)
    return function


def first_difference(wanted: dict[str, Any], found: dict[str, Any]) -> str | None:
    """The first name that one of two layouts lacks, or describes in another way."""
    return next((name for name in wanted | found if wanted.get(name) != found.get(name)), None)


def tree_bytes(tree: Any) -> int:
    """Of arrays, or of their shapes."""
    leaves = (leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "shape"))
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)
