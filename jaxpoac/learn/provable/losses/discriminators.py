"""DISPROVABLE's loss: how well the best discriminator predicts a pair's Bellman residual."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.checks import check_shape
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.linalg import unbatched
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.trajectories import Transitions
from jaxpoac.learn.provable.losses.bellman import target_sums

_TILE = 256
_TILE_FLOATS = 2**19
_RANK_TOLERANCE = 1e-5


@pytree_dataclass
class Discriminators:
    """Functions of a cell: the window, its past, or any other run of equally many windows.

    Without a `table` the class holds every such function. With one it holds the table's rows
    and zero or, if `span` is set, all their linear combinations.
    """

    table: Float[Array, "*H F C"] | None
    cells: int = static()
    span: bool = static(default=False)

    @property
    def finite_count(self) -> int:
        """How many members a finite class has; zero for a closed form."""
        return 0 if self.table is None or self.span else self.table.shape[-2]

    @property
    def floats_per_pair(self) -> int:
        return max(self.cells, min(self.finite_count, _TILE))

    def loss(self, moments: Float[Array, "P G C"], mass: Float[Array, " C"]) -> Float[Array, "P G"]:
        """The greatest `E[f·residual - f²/2]`, from each cell's part of `E[residual]`, and mass."""
        if self.table is None:
            return (moments**2 / jnp.where(mass > 0, mass, 1)[None, None]).sum(axis=-1) / 2
        if self.span:
            fitted = matmul(moments, self.table.T)
            return (matmul(fitted, _inverse_gram(self.table, mass)) * fitted).sum(axis=-1) / 2
        return _finite_loss(self.table, moments, mass)

    def leverage(self, mass: Float[Array, " C"]) -> Float[Array, " C"]:
        """For a closed form, how much of each cell's noise the best discriminator fits."""
        if self.table is None:
            return jnp.ones_like(mass)
        return mass * (matmul(_inverse_gram(self.table, mass), self.table) * self.table).sum(axis=0)


def discriminator_losses(
    policies: Float[Array, "P W A"],
    critics: Float[Array, "G W"],
    next_critics: Float[Array, "G W"],
    discriminators: Float[Array, "F C"] | int,
    batch: Transitions,
    *,
    span: bool = False,
) -> Float[Array, "P G"]:
    """The greatest mean of `A·π(a|w)·f·(g(w) - r - g_next(w_next)) - f²/2`, for uniform actions.

    A discriminator sees the cell `w // (W / C)`: the window if C is W, and its past if C is W/O.
    `discriminators` is a table of them, to which zero is added, or the number C, which stands
    for all functions of the cell. With `span`, the class is the span of the table's rows.

    No array has all three of the axes P, G and F. The result is differentiable in policies,
    critics, discriminators and rewards. A window or action out of range makes every loss NaN.

    Args:
        policies: Each policy's action probabilities in each window.
        critics: Each critic's value of each window.
        next_critics: The same at the next step, already discounted.
        discriminators: A table, or the number of cells.
        batch: Samples of one step, with windows by number.
        span: Whether to take all linear combinations of the table's rows.

    Examples:
        >>> window, action = np.array([0, 1]), np.array([0, 1])
        >>> batch = jaxpoac.Transitions(window, action, np.ones(2), window)
        >>> policies, critics = np.full((1, 2, 2), 0.5), np.zeros((1, 2))
        >>> jaxpoac.discriminator_losses(policies, critics, critics, 2, batch).tolist()
        [[0.5]]
    """
    if jnp.ndim(discriminators):
        table = jnp.asarray(discriminators)
        cells = check_shape("discriminators", table, {}, "F C")["C"]  # type: ignore[arg-type]
        family = Discriminators(table, cells, span)
    else:
        family = Discriminators(None, check_count("discriminators", discriminators))
    return _losses(policies, critics, next_critics, family, batch)


@jax.jit
def _losses(
    policies: Float[Array, "P W A"],
    critics: Float[Array, "G W"],
    next_critics: Float[Array, "G W"],
    family: Discriminators,
    batch: Transitions,
) -> Float[Array, "P G"]:
    targets, counts, scale = target_sums(policies, critics, next_critics, batch)
    _, windows, actions = policies.shape
    if windows % family.cells:
        raise InputError(
            f"discriminators has {family.cells} cells, which do not divide the {windows} windows."
        )
    dtype = targets.dtype
    family = jax.tree.map(lambda table: table.astype(dtype), family)
    baselines = counts(windows * actions)[:, None] * critics.T.astype(dtype).repeat(actions, axis=0)
    residuals = (baselines - targets) * (actions * scale)
    mass = counts(family.cells) * scale

    # Recomputing a tile for its gradient keeps the backward pass as small as the forward one.
    @jax.checkpoint
    def of_policy(policy: Float[Array, "W A"]) -> Float[Array, " G"]:
        return family.loss(by_cell(policy.reshape(1, -1), residuals, family.cells), mass)[0]

    tile = max(_TILE_FLOATS // (len(critics) * family.floats_per_pair), 1)
    return jax.lax.map(of_policy, policies.astype(dtype), batch_size=tile)


def by_cell(
    weights: Float[Array, "P W*A"], sums: Float[Array, "W*A G"], cells: int
) -> Float[Array, "P G C"]:
    """`weights @ sums`, with each cell's share kept apart."""
    weights, sums = weights.reshape(len(weights), cells, -1), sums.reshape(cells, -1, sums.shape[1])
    if sums.shape[1] > 4:
        return jnp.einsum("pck,ckg->pgc", weights, sums, precision="highest")
    # Products this thin run faster as fused multiply-adds.
    terms = (weights[:, None, :, k] * sums[:, k].T[None] for k in range(sums.shape[1]))
    return functools.reduce(jnp.add, terms)


def _finite_loss(
    table: Float[Array, "F C"], moments: Float[Array, "P G C"], mass: Float[Array, " C"]
) -> Float[Array, "P G"]:
    """A running maximum over tiles of discriminators, one matrix product each."""
    size = min(len(table), _TILE)
    tiles = jnp.pad(table, ((0, -len(table) % size), (0, 0))).reshape(-1, size, len(mass))
    flat = moments.reshape(-1, len(mass))

    @jax.checkpoint
    def challenge(best: Float[Array, " N"], tile: Float[Array, "Ft C"]) -> tuple[Array, None]:
        losses = matmul(flat, tile.T) - matmul(tile**2, mass)[None] / 2
        return jnp.maximum(best, losses.max(axis=1)), None

    best, _ = jax.lax.scan(challenge, jnp.zeros_like(flat[:, 0]), tiles)
    # A vectorised maximum may skip NaNs, and zero would then pass for a perfect fit.
    valid = jnp.isfinite(flat).all(axis=1) & jnp.isfinite(table).all()
    return jnp.where(valid, best, jnp.nan).reshape(moments.shape[:2])


def _inverse_gram(features: Float[Array, "F C"], mass: Float[Array, " C"]) -> Float[Array, "F F"]:
    """A generalised inverse that does not depend on the units of the features."""
    gram = matmul(features * mass[None], features.T)
    lengths = jax.lax.stop_gradient(jnp.sqrt(jnp.where(gram.diagonal() > 0, gram.diagonal(), 1)))
    units = jnp.outer(lengths, lengths)
    return _pseudoinverse(gram / units) / units


@jax.custom_jvp
def _pseudoinverse(gram: Float[Array, "F F"]) -> Float[Array, "F F"]:
    tolerance = np.asarray(_RANK_TOLERANCE, gram.dtype)
    return unbatched(functools.partial(jnp.linalg.pinv, rtol=tolerance, hermitian=True))(gram)


@_pseudoinverse.defjvp
def _pseudoinverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Of a symmetric matrix whose rank stays the same (Golub and Pereyra, 1973)."""
    (gram,), (change,) = primals, tangents
    inverse = _pseudoinverse(gram)
    moved = matmul(inverse, change)
    outside = matmul(inverse, moved - matmul(matmul(moved, gram), inverse))
    return inverse, outside + outside.T - matmul(moved, inverse)
