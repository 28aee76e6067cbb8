"""An NNX module behind Linen's `init` and `apply`, which is how every learner calls a module."""

import sys
from typing import Any

import flax.linen as nn
import jax


def _nnx() -> Any:
    """None unless the user has imported it. NNX reads JAX's internals, so its import can fail."""
    return sys.modules.get("flax.nnx")


class _Snapshot:
    """An NNX module as it is now, opaque to Linen.

    Compilations are shared by equal snapshots, so one taken after the module has changed differs.
    """

    def __init__(self, module: Any) -> None:
        self.module = _nnx().clone(module)
        self.graph, state = _nnx().split(self.module)
        self.leaves = [id(leaf) for leaf in jax.tree.leaves(state)]

    def changes_on(self, *inputs: Any) -> bool:
        """Whether a call writes to any variable, as running averages and random envs do."""
        module = _nnx().merge(*_nnx().split(self.module), copy=True)
        before = jax.tree.leaves(_nnx().state(module))
        module(*inputs)
        return [*map(id, before)] != [*map(id, jax.tree.leaves(_nnx().state(module)))]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Snapshot)
            and other.leaves == self.leaves
            and other.graph == self.graph
        )

    def __hash__(self) -> int:
        return hash(tuple(self.leaves))


class FromNNX(nn.Module):
    """Its parameters start at the instance's own values. The instance is never changed."""

    source: _Snapshot

    @nn.compact
    def __call__(self, *inputs: Any, method: str = "__call__") -> Any:
        parts: Any = _nnx().split(self.source.module, _nnx().Param, ...)
        graph, params, rest = parts
        params = jax.tree.map_with_path(
            lambda path, leaf: self.param(_name(path), lambda _: leaf), params
        )
        return getattr(_nnx().merge(graph, params, rest, copy=True), method)(*inputs)

    @property
    def unrolls(self) -> bool:
        return hasattr(self.source.module, "unroll")

    def unroll(self, *inputs: Any) -> Any:
        return self(*inputs, method="unroll")

    @nn.nowrap
    def initialize_carry(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        cell: Any = self.source.module
        return cell.initialize_carry(shape, _nnx().Rngs(key))


def as_linen(module: Any) -> Any:
    """Anything but an NNX module is returned as it is."""
    return FromNNX(_Snapshot(module)) if _nnx() and isinstance(module, _nnx().Module) else module


def as_linen_variables(variables: Any) -> Any:
    """An NNX state of parameters as the variables of `FromNNX`. Anything else stays as it is."""
    if not (_nnx() and isinstance(variables, _nnx().State)):
        return variables
    return {"params": {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(variables)}}


def module_name(module: nn.Module) -> str:
    """That of the user's own class."""
    return type(module.source.module if isinstance(module, FromNNX) else module).__name__


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
