"""What a policy is shown in a fitted model: logged observations that suit the symbol and state."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxpoac.core.compiling import QuickProgram
from jaxpoac.logs import hidden
from jaxpoac.logs.fitting import Fitted

_DRAWS, _TURNS, _MOST_CHUNKS = 2048, 200, 32


def readings(model: Fitted) -> Int[np.ndarray, "#S O R"]:
    """Labels to draw from evenly. Within a symbol, a real observation still tells of the state."""
    steps, seen = model.steps, model.steps.log.observation
    if steps.cells is None:
        return np.arange(steps.symbols)[None, :, None]
    lanes = jax.tree.map(lambda own: own[:_MOST_CHUNKS], model.lanes)
    points = np.asarray(seen.numbers)[seen.codes] @ steps.cells[0] - steps.cells[1][steps.symbol]
    points = (points / (points.std() or 1)).astype(np.float32)
    levels, slopes = jax.device_get(_regressed(_TURNS, model.tables, lanes, points[lanes.row]))
    order = np.argsort(steps.symbol, kind="stable")
    logits = levels[steps.symbol[order]] + points[order] @ slopes
    chances = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=float) + 1e-6
    sums = np.cumsum((chances / chances.sum(axis=1, keepdims=True)).T)
    stops = len(order) * np.arange(slopes.shape[1])[:, None] + np.cumsum(np.bincount(steps.symbol))
    edges = np.append(0, sums[stops.ravel() - 1])
    marks = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(_DRAWS) + 0.5) / _DRAWS
    return seen.codes[order[np.searchsorted(sums, marks) % len(order)]].reshape(*stops.shape, -1)


@QuickProgram
def _regressed(
    turns: int, tables: hidden.Laws, chunks: hidden.Lanes, points: Float[Array, "chunks L N P"]
) -> tuple[Float[Array, "O S"], Float[Array, "P S"]]:
    """A logistic regression of the state on a symbol and the place within it.

    The state is known only through the steps around, so it makes those likeliest.
    """
    (_, states, symbols), optimizer = tables.emission.shape, optax.adam(0.05)

    def posterior(lanes: hidden.Lanes) -> Float[Array, "L N S"]:
        ones = jnp.ones((*lanes.row.shape, states), jnp.float32)
        return jax.grad(lambda own: hidden.filtered(tables, lanes, own).whole.sum())(ones)

    known, symbol = jax.lax.map(posterior, chunks).reshape(-1, states), chunks.symbol.ravel()
    usual = jax.ops.segment_sum(known, symbol, symbols) + 1e-6
    usual /= usual.sum(axis=1, keepdims=True)
    around, points = known / usual[symbol], points.reshape(len(symbol), -1)

    def loss(own: tuple[Array, Array]) -> Float[Array, ""]:
        chances = jax.nn.softmax(own[0][symbol] + points @ own[1])
        return -jnp.log((chances * around).sum(axis=1) + 1e-6).mean()

    def turn(now: tuple, _: None) -> tuple[tuple, None]:
        with jax.numpy_dtype_promotion("standard"):
            updates, state = optimizer.update(jax.grad(loss)(now[0]), now[1])
        return (optax.apply_updates(now[0], updates), state), None

    first = jnp.log(usual), jnp.zeros((points.shape[1], states), jnp.float32)
    return jax.lax.scan(turn, (first, optimizer.init(first)), length=turns)[0][0]
