"""The default optimisers. Their real settings are leaves, so that a sweep can trace them."""

from typing import Any

import jax
import optax
from jaxtyping import Array, Float

from jaxpoac.core.pytrees import pytree_dataclass, static

_LAST_RATE = 1 / 20


@pytree_dataclass
class DefaultOptimizer:
    """Clipping, then Adam or Muon, at a rate that falls linearly over `updates`."""

    learning_rate: Float[Array, ""]
    max_grad_norm: Float[Array, ""]
    updates: int = static()
    muon: bool = static()
    """Whether the trunk's kernels get Muon (Jordan et al., 2024)."""

    def build(self) -> optax.GradientTransformationExtraArgs:
        direction = optax.scale_by_adam(eps=1e-6 if self.muon else 1e-5)
        if self.muon:
            direction = optax.partition({"muon": _muon(), "adam": direction}, _kinds)
        share = optax.linear_schedule(1.0, _LAST_RATE, self.updates)
        return optax.chain(
            optax.clip_by_global_norm(self.max_grad_norm),
            direction,
            optax.scale_by_learning_rate(lambda count: self.learning_rate * share(count)),
        )


@pytree_dataclass
class OwnOptimizer:
    own: optax.GradientTransformation = static()

    def build(self) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(self.own)


def _kinds(params: Any) -> Any:
    def kind(path: tuple, leaf: Any) -> str:
        return "muon" if leaf.ndim == 2 and "'trunk'" in jax.tree_util.keystr(path) else "adam"

    return jax.tree.map_with_path(kind, params)


def _muon() -> optax.GradientTransformation:
    """With steps about a fifth of Adam's first ones in size, whatever the kernel's shape."""

    def axes(kernels: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), kernels)

    muon = optax.contrib.scale_by_muon(
        ns_steps=3, beta=0.9, nesterov=False, weight_dimension_numbers=axes
    )
    return optax.chain(
        muon, optax.stateless_with_tree_map(lambda step, _: 0.2 * max(step.shape) ** 0.5 * step)
    )
