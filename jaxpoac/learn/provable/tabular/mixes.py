"""Estimating a group's mix of observations, on which the link regression regresses.

Sampling noise left in it makes an old belief look new and a new one look half explored, and
flattens the fitted slopes. So it is shrunk towards the run's usual mix (James and Stein).
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.learn.provable.tabular.window_model import Outcomes
from jaxpoac.memory.windows import Windows


def steady_mixes(
    group: Outcomes, run: Outcomes, windows: Windows, doubt: Float[Array, ""]
) -> Float[Array, "H Z O"]:
    """Given each past. A change counts past what noise gives, plus `doubt` deviations of that."""
    seen, ever = (
        own.visits.sum(axis=-1).reshape(-1, windows.pasts, windows.observations)
        for own in (group, run)
    )
    usual = _shares(ever + windows.observations * _shares(ever.sum(axis=1, keepdims=True)))
    if windows.pasts > 1:
        # A change that all pasts share can show in their total, and in none of them alone.
        expected = _shares((seen.sum(axis=-1, keepdims=True) * usual).sum(axis=1, keepdims=True))
        overall = _shrunk(seen.sum(axis=1, keepdims=True), expected, doubt)
        usual = _shares(usual * (overall / expected.clip(1e-12)))
    return _shrunk(seen, usual, doubt)


def _shrunk(
    counts: Float[Array, "*groups O"], usual: Float[Array, "*groups O"], doubt: Float[Array, ""]
) -> Array:
    mix, size = _shares(counts), counts.sum(axis=-1, keepdims=True)
    distance = size * ((mix - usual) ** 2 / usual.clip(1e-12)).sum(axis=-1, keepdims=True)
    freedom = ((usual > 0).sum(axis=-1, keepdims=True, dtype=jnp.float32) - 1).clip(0)
    noise = freedom + doubt * jnp.sqrt(2 * freedom)
    return usual + (1 - noise / distance.clip(1e-12)).clip(0, 1) * (mix - usual)


def _shares(counts: Float[Array, "*groups O"]) -> Float[Array, "*groups O"]:
    return counts / counts.sum(axis=-1, keepdims=True).clip(1e-20)
