"""Importance-weighted Bellman errors of every policy-critic pair, as matrix products."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.arithmetic import matmul, short_sum, sum_by_cell
from jaxpoac.core.checks import check_shape
from jaxpoac.core.errors import InputError
from jaxpoac.core.trajectories import Transitions
from jaxpoac.learn.provable.tallies import Tallies
from jaxpoac.memory.windows import Windows, at_next_window


@jax.jit
def bellman_errors(
    policies: Float[Array, "P W A"],
    critics: Float[Array, "G W"],
    next_critics: Float[Array, "G W"],
    batch: Transitions,
) -> Float[Array, "P G"]:
    """The mean of `A·π(a|w)·(r + g_next(w_next)) - g(w)`, for uniformly drawn actions.

    The samples are first summed per (window, action), so the product's inner size is W·A
    whatever their number. It is differentiable in policies, critics and rewards. A window or
    action out of range makes every error NaN.

    Args:
        policies: Each policy's action probabilities in each window.
        critics: Each critic's value of each window.
        next_critics: The same at the next step, already discounted.
        batch: Samples of one step, with windows by number.

    Examples:
        >>> window, action = np.array([0, 1]), np.array([0, 1])
        >>> batch = jaxpoac.Transitions(window, action, np.ones(2), window)
        >>> policies, critics = np.full((1, 2, 2), 0.5), np.zeros((1, 2))
        >>> jaxpoac.bellman_errors(policies, critics, critics, batch).tolist()
        [[1.0]]
    """
    sums, counts, scale = target_sums(policies, critics, next_critics, batch)
    _, windows, actions = policies.shape
    baseline = matmul(critics.astype(sums.dtype), counts(windows))
    # A column of ones carries the baseline, so that the [P,G] result is written only once.
    targets = jnp.concatenate([actions * sums, -baseline[None]])
    weights = jnp.pad(
        policies.reshape(len(policies), -1).astype(sums.dtype), ((0, 0), (0, 1)), constant_values=1
    )
    return matmul(weights, targets * scale)


def target_sums(
    policies: Float[Array, "P W A"],
    critics: Float[Array, "G W"],
    next_critics: Float[Array, "G W"],
    batch: Transitions,
) -> tuple[Float[Array, "W*A G"], Callable[[int], Float[Array, " C"]], Float[Array, ""]]:
    """Check a kernel's arguments, and sum `r + g_next(w_next)` per (window, action).

    Also return a function that counts the samples in C equal runs of those pairs, and 1/m, which
    is NaN if a window or action is out of range.
    """
    column: Any
    sizes: dict[str, int] = {}
    for field, column, layout in (
        ("policies", policies, "P W A"),
        ("critics", critics, "G W"),
        ("next_critics", next_critics, "G W"),
    ):
        sizes = check_shape(field, column, sizes, layout)
    for field, column in zip(batch._fields, batch, strict=True):
        sizes = check_shape(f"batch.{field}", column, sizes, "m")
        if field != "reward" and not jnp.issubdtype(column.dtype, jnp.integer):
            raise InputError(f"batch.{field} must hold integers, not {column.dtype}.")
    windows, actions, samples = sizes["W"], sizes["A"], sizes["m"]
    dtype = jnp.result_type(float, critics)
    window, action, next_window = (
        column.astype(jnp.int32) for column in (batch.window, batch.action, batch.next_window)
    )
    pair = window * actions + action
    later = next_critics.T.astype(dtype)

    def counts(cell: Array, *shape: int) -> Array:
        return sum_by_cell(jnp.ones_like(cell)[None], cell[None], shape)[0].astype(dtype)

    if windows * windows * actions <= 32 * samples:
        arrivals = matmul(counts(pair * windows + next_window, windows * actions, windows), later)
    else:
        # With this many windows, a table of arrivals would be mostly zeros.
        arrivals = jax.ops.segment_sum(later[next_window], pair, windows * actions)
    rewards = sum_by_cell(batch.reward.astype(dtype)[None], pair[None], (windows * actions, 1))[0]

    in_range = (jnp.minimum(jnp.minimum(window, next_window), action).min() >= 0) & (
        (jnp.maximum(window, next_window).max() < windows) & (action.max() < actions)
    )
    return (
        rewards + arrivals,
        lambda runs: counts(pair // (windows * actions // runs), runs),
        jnp.where(in_range, 1 / samples, jnp.nan).astype(dtype),
    )


def residual_sums(
    tallies: Tallies,
    critics: Float[Array, "W G"],
    next_critics: Float[Array, "W G"],
    windows: Windows,
) -> tuple[Float[Array, "W*A G"], Float[Array, "W*A G"]]:
    """Per (window, action), the sums of `r + g_next(w_next) - g(w)` and of its square.

    The grid search weights this whole residual by A·π(a|w). That has the expectation of
    `bellman_errors`, and a variance that does not grow with the size of the critic itself.
    """
    change = at_next_window(next_critics, windows) - critics[:, None, None]
    count, reward = tallies.count.astype(jnp.float32)[..., None], tallies.reward[..., None]
    first = short_sum(reward + count * change, axis=2)
    second = short_sum((2 * reward + count * change) * change, axis=2)
    second += tallies.reward_squared[..., None]
    return first.reshape(-1, first.shape[-1]), second.reshape(-1, first.shape[-1])
