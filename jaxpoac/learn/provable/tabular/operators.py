"""The statistics of the link regression: least squares for every link function at once.

Episodes that share a round, a step and a past `z` share a belief over the latent state, and
their mix `c` of current observations is linear in it. So is the mass that flows from
observation o under action a to each next observation, and its reward. Regressing those flows on
`c` gives an operator per (step, window, action) that backs up any critic. It is the paper's
Bellman constraints, summed in squares, with one constraint per action so that every step of
every episode counts.

With K-step futures, the axes marked O run over futures instead of observations.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpoac.core.arithmetic import short_sum
from jaxpoac.learn.provable.tabular.sketches import WholeMix
from jaxpoac.learn.provable.tabular.window_model import Outcomes, WindowModel
from jaxpoac.memory.windows import Windows

RIDGE = 1.0


class Regression(NamedTuple):
    """Recursive least squares in square-root form: a round costs no factorisation."""

    root: Float[Array, "H W A O O"]
    """`root @ root.T` is the inverse of `RIDGE·I + Σ n c cᵀ`."""
    coefficients: Float[Array, "H W A O O+1"]
    """From the mix of observations to the flow into each next observation, then the reward."""


class Operators(NamedTuple):
    flow: Float[Array, "H W A O O"]
    reward: Float[Array, "H W A O"]
    root: Float[Array, "H W A O O"]
    ending: Float[Array, "H W A O"] | None
    """The flow out of the episode: whatever reaches no next observation."""
    allowed: Bool[Array, "H W A"] | None = None
    """False for the actions that a mask has always forbidden."""


def empty_regression(windows: Windows, horizon: int, futures: int | None = None) -> Regression:
    size = futures or windows.observations
    shape = (horizon, windows.count, windows.actions, size)
    root = jnp.broadcast_to(jnp.eye(size, dtype=jnp.float32) * RIDGE**-0.5, (*shape, size))
    return Regression(root, jnp.zeros((*shape, size + 1), jnp.float32))


def regress(
    regression: Regression,
    fresh: Outcomes,
    windows: Windows,
    mix: Float[Array, "H Z O"] | None = None,
) -> Regression:
    """Add one round: a rank-one update of every cell (Potter's form).

    `mix` is the round's law of the future given each past; by default, of the observation.
    """
    visits = fresh.visits
    if mix is None:
        seen = visits.sum(axis=-1).reshape(len(visits), windows.pasts, windows.observations)
        mix = seen / jnp.maximum(seen.sum(axis=-1, keepdims=True), 1)
    share = mix.reshape(len(visits), windows.count, -1).sum(axis=-1, keepdims=True)
    mix = jnp.repeat(mix, windows.observations, axis=1)[:, :, None]
    # The group's size times the action's observed frequency at this observation.
    weight = jnp.where(share > 0, visits / share, 0)[..., None]
    totals = jnp.concatenate([fresh.continuing, fresh.reward[..., None]], -1)

    root, coefficients = regression
    whitened = short_sum(root * mix[..., None], axis=-2)
    direction = short_sum(root * whitened[..., None, :], axis=-1)
    leverage = 1 + weight * short_sum(whitened**2, axis=-1)[..., None]
    surprise = totals - weight * short_sum(coefficients * mix[..., None], axis=-2)
    shrink = weight / (leverage + jnp.sqrt(leverage))
    return Regression(
        root - (shrink * direction)[..., None] * whitened[..., None, :],
        coefficients + (direction / leverage)[..., None] * surprise[..., None, :],
    )


def operators(regression: Regression, model: WindowModel, windows: Windows) -> Operators:
    """In directions that the data has not reached, these treat windows as states."""
    root, coefficients = regression
    own = WholeMix(windows, root.shape[-1]).own()
    own_row = short_sum(root * own[None, :, None, :, None], axis=-2)[..., None, :]
    unexplained = RIDGE * short_sum(root * own_row, axis=-1)
    frequency, reward = model.means()
    flow = coefficients[..., :-1] + unexplained[..., None] * frequency[..., None, :]
    return Operators(
        flow,
        model.in_units(coefficients[..., -1]) + unexplained * reward[..., None],
        root,
        None if model.outcomes.endings is None else own[None, :, None] - flow.sum(axis=-1),
        model.allowed,
    )
