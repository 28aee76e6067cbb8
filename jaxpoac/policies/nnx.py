"""An NNX module behind Linen's `init` and `apply`, which is how every learner calls a module."""

from typing import Any

import flax.linen as nn
import jax
from flax import nnx


class _Same:
    """Compared by identity, and opaque to Linen."""

    def __init__(self, module: nnx.Module) -> None:
        self.module = module

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.module is self.module

    def __hash__(self) -> int:
        return id(self.module)


class FromNNX(nn.Module):
    """Its parameters start at the instance's own values. The instance is never changed."""

    source: _Same

    @nn.compact
    def __call__(self, *inputs: Any) -> Any:
        parts: Any = nnx.split(self.source.module, nnx.Param, ...)
        graph, params, rest = parts
        params = jax.tree.map_with_path(
            lambda path, leaf: self.param(
                jax.tree_util.keystr(path, simple=True, separator="."), lambda _: leaf
            ),
            params,
        )
        return nnx.merge(graph, params, rest, copy=True)(*inputs)

    @nn.nowrap
    def initialize_carry(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        cell: Any = self.source.module
        return cell.initialize_carry(shape, nnx.Rngs(key))


def as_linen(module: Any) -> Any:
    """Anything but an NNX module is returned as it is."""
    return FromNNX(_Same(module)) if isinstance(module, nnx.Module) else module
