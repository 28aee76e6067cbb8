"""The default optimisers. Their real settings are leaves, so that a sweep can trace them."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.devices import scan_steps
from jaxpoac.core.pytrees import flattened, pytree_dataclass, static

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


@pytree_dataclass
class DefaultOptimizer:
    """Clipping, then Adam or Muon, at a rate that falls linearly over `updates`."""

    learning_rate: Float[Array, ""]
    max_grad_norm: Float[Array, ""]
    last_rate: Float[Array, ""]
    """As a share of the first."""
    updates: int = static()
    muon: bool = static()
    """Whether the trunk's kernels get Muon (Jordan et al., 2024)."""

    def build(self) -> optax.GradientTransformationExtraArgs:
        # As one vector, its moments take two kernels in place of two for each leaf.
        direction: Any = optax.flatten(optax.scale_by_adam(eps=1e-6 if self.muon else 1e-5))
        if self.muon:
            direction = optax.partition({"muon": _muon(), "adam": direction}, _kinds)
        share = optax.linear_schedule(1.0, self.last_rate, self.updates)
        return optax.chain(
            optax.stateless(lambda gradient, _: _clipped(gradient, self.max_grad_norm)),
            direction,
            optax.scale_by_learning_rate(lambda count: self.learning_rate * share(count)),
        )


@pytree_dataclass
class OwnOptimizer:
    own: optax.GradientTransformation = static()

    def build(self) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(self.own)


def _clipped(gradient: Any, most: Float[Array, ""]) -> Any:
    """As `optax.clip_by_global_norm`, whose norm takes a kernel for each leaf."""
    norm = jnp.linalg.norm(flattened(gradient))
    return optax.tree.scale(jnp.where(norm > most, most / norm, 1), gradient)


def _kinds(params: Any) -> Any:
    def kind(path: tuple, leaf: Any) -> str:
        return "muon" if leaf.ndim == 2 and "'trunk'" in jax.tree_util.keystr(path) else "adam"

    return jax.tree.map_with_path(kind, params)


def _muon() -> optax.GradientTransformation:
    """Optax keeps the momentum and normalises it, and takes none of the iterations."""

    def axes(kernels: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), kernels)

    momentum = optax.contrib.scale_by_muon(
        ns_steps=0, beta=0.9, nesterov=False, weight_dimension_numbers=axes
    )
    return optax.chain(momentum, optax.stateless_with_tree_map(lambda step, _: _muon_step(step)))


def _muon_step(kernel: Float[Array, "I O"]) -> Float[Array, "I O"]:
    """About a fifth of Adam's first steps in size, whatever the kernel's shape."""
    tall = len(kernel) >= kernel.shape[1]
    return (
        0.2
        * max(kernel.shape) ** 0.5
        * (orthogonalized(kernel) if tall else orthogonalized(kernel.T).T)
    )


def orthogonalized(tall: Float[Array, "I O"]) -> Float[Array, "I O"]:
    """Three Newton-Schulz iterations `X ← X p(XᵀX)`, from a norm of at most one."""
    identity, (a, b, c) = jnp.eye(tall.shape[1], dtype=tall.dtype), _NEWTON_SCHULZ

    def polynomial(gram: Float[Array, "O O"]) -> Float[Array, "O O"]:
        return a * identity + b * gram + c * matmul(gram, gram)

    if len(tall) < 2 * tall.shape[1]:
        return scan_steps(lambda x, _: (x @ polynomial(x.T @ x), None), tall, jnp.zeros(3), turn=3)[
            0
        ]
    # The factors commute with XᵀX, so the long side takes two products in place of six.
    # Rounding would grow along the small ones, which therefore keep the highest precision.
    gram = tall.T @ tall
    product = factor = polynomial(gram)
    for _ in range(2):
        gram = matmul(factor, matmul(gram, factor))
        factor = polynomial(gram)
        product = matmul(product, factor)
    return tall @ product
