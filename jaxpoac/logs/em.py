"""Expectation-maximisation (EM): quick and rough from many starts, and then exact from the best."""

import functools
from typing import Any, NamedTuple

import jax
import jax.flatten_util
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.compiling import QuickProgram
from jaxpoac.core.pytrees import select, take
from jaxpoac.logs.hidden import Lanes, Laws, expected_counts, filtered, normalised, over_chunks

_STILL = 0.02
"""A gain in the whole log-likelihood that no answer would show."""


@QuickProgram
def trained(
    turns: int, priors: Laws, training: Lanes, testing: Lanes, key: PRNGKeyArray
) -> tuple[Laws, Float[Array, "starts 2 lanes"]]:
    """Stepwise EM (Cappé and Moulines, 2009), a chunk at each turn, from a start for each prior.

    Also the log chance of each lane of `testing`, and that of its actions.
    """
    chunks = len(training.row)

    def one(prior: Laws, key: PRNGKeyArray) -> tuple[Laws, Array]:
        def turn(counts: Laws, index: Int[Array, ""]) -> tuple[Laws, None]:
            tables = normalised(optax.tree.add(counts, prior))
            fresh = expected_counts(tables, take(training, index % chunks))[0]
            # The last turns are averaged, which takes their noise away.
            rate = 1 / (1.25 + 0.5 * (jnp.float32(index) - 0.75 * turns).clip(0))
            counts = jax.tree.map(lambda old, new: old + rate * (chunks * new - old), counts, fresh)
            return counts, None

        flat, unravel = jax.flatten_util.ravel_pytree(prior)
        first = unravel(1000 * flat * jnp.exp(jax.random.normal(key, flat.shape, jnp.float32)))
        counts = jax.lax.scan(turn, first, jnp.arange(turns, dtype=jnp.int32))[0]
        tables = normalised(optax.tree.add(counts, prior))
        scores = jax.lax.map(lambda own: jnp.stack(filtered(tables, own)[:2]).sum(axis=1), testing)
        return tables, scores.swapaxes(0, 1).reshape(2, -1)

    return jax.vmap(one)(priors, jax.random.split(key, len(priors.start)))


class _Ascent(NamedTuple):
    tables: Laws
    earlier: Laws
    run: Any = 0.0
    """The passes since the likelihood last fell."""
    best: Any = -jnp.inf
    moving: Any = True
    passes: Any = 0


@QuickProgram
def polished(passes: int, tables: Laws, prior: Laws, chunks: Lanes) -> Laws:
    """Plain EM on every episode, with Nesterov's momentum, until the likelihood stands still."""

    def again(now: _Ascent) -> _Ascent:
        def pushed(new: Array, old: Array) -> Array:
            return new * (new / old.clip(1e-30)).clip(0.1, 10) ** (now.run / (now.run + 3))

        ahead = normalised(jax.tree.map(pushed, now.tables, now.earlier))
        counts, total = over_chunks(functools.partial(expected_counts, ahead), chunks)
        later = _Ascent(normalised(optax.tree.add(counts, prior)), now.tables, now.run + 1, total)
        later = later._replace(moving=(now.run < 5) | (total > now.best + _STILL))
        after = select((total >= now.best) | (now.run == 0), later, now._replace(run=0.0))
        return after._replace(passes=now.passes + 1)

    first = _Ascent(tables, tables, *jnp.float32([0, -jnp.inf]))
    return jax.lax.while_loop(lambda now: now.moving & (now.passes < passes), again, first).tables
