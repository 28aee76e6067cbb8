"""What the samples say about every quadratic critic at once, one step at a time.

Let u be the latest pairs, ending with a step's action, and x what the next critic sees. In a
linear-Gaussian system the mean of x given u is linear and its covariance constant. So the mean of
every quadratic of x follows from one linear regression, and the reward's from a quadratic one.
These functions factorise, so they are mapped over steps as `linalg.unbatched`.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.learn.provable.probes.design import Probed
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.quadratics import as_form, products

_RIDGE_PER_COLUMN = 1e-6
"""About the least that keeps a float32 Cholesky factorisation from failing."""


class Moments(NamedTuple):
    """Sums of products. Each round is weighted by its own costs, so that none drowns the rest."""

    samples: Float[Array, "*H"]
    weight: Float[Array, "*H"]
    linear: Float[Array, "*H U+K*O U+K*O"]
    """Of (u, later observations)."""
    quadratic: Float[Array, "*H F+2 F+2"]
    """Of (1, products of u, reward)."""
    endings: Float[Array, "*H"]
    """How many of the samples ended their episode."""


class Fit(NamedTuple):
    """One step's regressions."""

    reward: Float[Array, "*H U U"]
    reward_constant: Float[Array, "*H"]
    predictor: Float[Array, "*H O U"]
    """u to the mean of the next observation."""
    surprise: Float[Array, "*H O O"]
    """That observation's covariance given u."""
    visible: Float[Array, "*H U U"]
    """Projects u on what the mean of x reveals: all that a critic's mean can depend on."""
    hidden: Float[Array, "*H U U"]
    """The covariance, in the data, of the rest of u."""
    survival: Float[Array, "*H"]
    """The chance that the episode goes on. A quadratic critic cannot make it depend on u."""


def empty_moments(horizon: int, history: int, later: int) -> Moments:
    sizes = history + later, history * (history + 1) // 2 + 2
    count = jnp.zeros(horizon, jnp.float32)
    linear, quadratic = (jnp.zeros((horizon, n, n), jnp.float32) for n in sizes)
    return Moments(count, count, linear, quadratic, count)


def moments(samples: Probed) -> Moments:
    """Of one step's samples."""
    kept = samples.kept.astype(jnp.float32)
    cost = jnp.abs(samples.reward).mean()
    weight = 1 / jnp.where(cost > 0, cost, 1)
    linear = jnp.sqrt(weight) * jnp.concatenate([samples.pairs, samples.later], axis=1)
    squares = products(linear[:, : samples.pairs.shape[1]])
    quadratic = jnp.column_stack([weight * kept, squares, weight * samples.reward])
    linear, quadratic = (matmul(rows.T, rows) for rows in (linear, quadratic))
    return Moments(
        kept.sum(), weight * kept.sum(), linear, quadratic, kept.sum(where=~samples.continues)
    )


def fits(
    sums: Moments, key: PRNGKeyArray, optimism: Float[Array, " starts"], windows: VectorWindows
) -> Fit:
    """One step's fit for each start, moved at random by `optimism` standard errors."""
    observations = windows.size - windows.past_size
    size = int((2 * (len(sums.quadratic) - 2)) ** 0.5)
    linear = sums.linear / sums.weight
    history = linear[:size, :size]
    slopes, surprise, slope_error = _regress(linear, size)
    payoffs, misfit, payoff_error = _regress(sums.quadratic / sums.samples, len(sums.quadratic) - 1)

    past = jnp.eye(windows.past_size, size, size - windows.past_size, jnp.float32)
    means = jnp.concatenate([past, slopes.T])
    visible = matmul(solve(sandwich(means, history), matmul(means, history)).T, means)
    hidden = sandwich(jnp.eye(size, dtype=jnp.float32) - visible, history)

    def moved(key: PRNGKeyArray, step: Float[Array, ""]) -> Fit:
        slope_key, payoff_key = jax.random.split(key)
        step = step / jnp.sqrt(sums.samples)
        payoff = (payoffs + step * payoff_error(payoff_key, misfit))[:, 0]
        predictor = (slopes + step * slope_error(slope_key, surprise)).T[:observations]
        noise = surprise[:observations, :observations]
        survival = 1 - sums.endings / sums.samples
        fit = Fit(as_form(payoff[1:], size), payoff[0], predictor, noise, visible, hidden, survival)
        # A step that no episode has reached pays nothing.
        return jax.tree.map(lambda leaf: jnp.where(sums.samples > 0, leaf, 0), fit)

    return jax.vmap(moved)(jax.random.split(key, len(optimism)), optimism)


def sandwich(outer: Float[Array, "M N"], inner: Float[Array, "N N"]) -> Float[Array, "M M"]:
    return matmul(matmul(outer, inner), outer.T)


def solve(gram: Float[Array, "N N"], right: Float[Array, "N K"]) -> Float[Array, "N K"]:
    """Least squares in each entry's own units. Entries that are always zero get zero."""
    root, unit = _factor(gram)
    return unit * cho_solve((root, True), unit * right)


def inverse_of(gram: Float[Array, "N N"]) -> Float[Array, "N N"]:
    return solve(gram, jnp.eye(len(gram), dtype=jnp.float32))


def _factor(gram: Float[Array, "N N"]) -> tuple[Float[Array, "N N"], Float[Array, "N 1"]]:
    variances = gram.diagonal()[:, None]
    unit = jnp.where(variances > 0, jax.lax.rsqrt(variances), 0)
    ridge = _RIDGE_PER_COLUMN * len(gram) * jnp.eye(len(gram), dtype=jnp.float32)
    return jnp.linalg.cholesky(unit * gram * unit.T + ridge), unit


def _regress(gram: Float[Array, "N N"], inputs: int) -> tuple[Array, Array, functools.partial]:
    """Coefficients of the later columns on the first, the residuals' covariance, and a sampler."""
    root, unit = _factor(gram[:inputs, :inputs])
    coefficients = unit * cho_solve((root, True), unit * gram[:inputs, inputs:])
    residual = jnp.concatenate([-coefficients.T, jnp.eye(len(gram) - inputs, dtype=gram.dtype)], 1)
    return coefficients, sandwich(residual, gram), functools.partial(_error, root, unit)


def _error(root: Array, unit: Array, key: PRNGKeyArray, residual: Array) -> Array:
    """A draw of the coefficients' error, were there one sample."""
    draws = jax.random.normal(key, (len(root), len(residual)), jnp.float32)
    deviations = jnp.sqrt(jnp.abs(residual.diagonal()))[None]
    return unit * solve_triangular(root, draws * deviations, lower=True, trans=1)
