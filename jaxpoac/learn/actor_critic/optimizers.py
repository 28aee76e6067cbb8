"""The default optimisers. Their real settings are leaves, so that a sweep can trace them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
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
    share = jnp.where(norm > most, most / norm, 1)
    return jax.tree.map(lambda leaf: leaf * share.astype(leaf.dtype), gradient)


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
    return optax.chain(momentum, optax.stateless(lambda kernels, _: _muon_steps(kernels)))


def _muon_steps(kernels: Any) -> Any:
    """About a fifth of Adam's first steps in size, whatever a kernel's shape."""
    leaves, structure = jax.tree.flatten(kernels)

    def apart(*kernels: Array) -> list[Array]:
        return [orthogonalized(kernel) for kernel in kernels]

    steps = leaves and jax.lax.platform_dependent(*leaves, cpu=apart, default=together)
    return jax.tree.unflatten(structure, [0.2 * max(step.shape) ** 0.5 * step for step in steps])


def together(*kernels: Float[Array, "I O"]) -> list[Array]:
    """Each `orthogonalized`, in one batch for each width. Rows of zeros change nothing."""
    steps = list(kernels)
    for width in sorted({kernel.shape[1] for kernel in kernels}):
        alike = {at: own for at, own in enumerate(kernels) if own.shape[1] == width}
        most = max(map(len, alike.values()))
        padded = [jnp.pad(own, ((0, most - len(own)), (0, 0))) for own in alike.values()]
        for at, step in zip(alike, orthogonalized(jnp.stack(padded)), strict=True):
            steps[at] = step[: len(kernels[at])]
    return steps


def orthogonalized(kernel: Float[Array, "*batch I O"]) -> Float[Array, "*batch I O"]:
    """Three Newton-Schulz iterations `X ← X p(XᵀX)`, from a norm of at most one."""
    (*batch, height, width), (a, b, c) = kernel.shape, _NEWTON_SCHULZ
    if height < width:
        return orthogonalized(kernel.mT).mT
    # At this scale p is a square plus a constant, and a library adds constants as it multiplies.
    scale, shift = c**0.25, b / (2 * c**0.5)
    identity, kernel = np.tile(np.eye(width, dtype=kernel.dtype), (*batch, 1, 1)), scale * kernel

    def polynomial(gram: Float[Array, "*batch O O"]) -> Float[Array, "*batch O O"]:
        shifted = gram + shift * identity
        return matmul(shifted, shifted) + (a - shift**2) * identity

    def iterated(x: Array, _: Array) -> tuple[Array, None]:
        return x @ polynomial(x.mT @ x), None

    if height < 2 * width:
        return scan_steps(iterated, kernel, jnp.zeros(3), turn=3)[0] / scale
    # The factors commute with XᵀX, so the long side takes two products in place of six.
    # Rounding would grow along the small ones, which therefore keep the highest precision.
    gram = kernel.mT @ kernel
    product = factor = polynomial(gram)
    for _ in range(2):
        gram = matmul(factor, matmul(gram, factor))
        factor = polynomial(gram)
        product = matmul(product, factor)
    return kernel @ product / scale
