"""What the searches over finite classes share: measured returns, lots, and their report."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.status import Status
from jaxpoac.learn.intervals import margin
from jaxpoac.learn.search import Finding, Measurement

BY_RETURN = ("best-played", "second-played", "third-played", "fourth-played")


class Records(NamedTuple):
    """Each policy's rounds played, and their sums of mean returns and squared standard errors."""

    plays: Float[Array, " P"]
    sums: Float[Array, " P"]
    squared_errors: Float[Array, " P"]

    def after(self, played: Int[Array, ""], returns: Measurement) -> "Records":
        terms = 1, returns.mean, returns.standard_error**2
        return Records(*(sums.at[played].add(term) for sums, term in zip(self, terms, strict=True)))

    def capped(
        self, values: Float[Array, " P"], batch: int, bounds: Float[Array, " 2"], delta: Array
    ) -> Float[Array, " P"]:
        """Returns bound a played policy's value far more tightly than H separate radii do."""
        error = jnp.sqrt(self.squared_errors) / self.plays
        ceilings = self.sums / self.plays + margin(error, self.plays * batch, bounds, delta)
        # An unplayed policy's ceiling is NaN, which `fmin` passes over.
        return jnp.fmin(values, ceilings)

    def best(self, count: int) -> Int[Array, " count"]:
        """The policies with the best measured returns, repeated if there are too few."""
        order = jnp.argsort(jnp.where(self.plays > 0, -self.sums / self.plays, jnp.inf))
        return jnp.resize(order[:count], (count,))


def no_records(policies: int) -> Records:
    return Records(*jnp.zeros((3, policies), jnp.float32))


def draw_lot(key: PRNGKeyArray, allowed: Bool[Array, "..."]) -> Int[Array, ""]:
    """The flat index of an allowed entry, drawn uniformly."""
    lots = jnp.where(allowed, jax.random.uniform(key, allowed.shape, jnp.float32), -1)
    return lots.argmax().astype(jnp.int32)


def report(
    promise: Float[Array, ""], survivors: Float[Array, ""], finite: Bool[Array, ""]
) -> Finding:
    """`promise` is -inf if no pair is feasible. `finite` says whether float32 held the losses."""
    empty = promise == -jnp.inf
    status = jnp.select(
        [~finite, empty],
        [jnp.int32(Status.NONFINITE_ESTIMATE), jnp.int32(Status.EMPTY_FEASIBLE_SET)],
        jnp.int32(Status.OK),
    )
    return Finding(jnp.where(empty, jnp.nan, promise), survivors, status)
