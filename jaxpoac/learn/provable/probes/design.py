"""Probing real actions with a G-optimal design, as in Appendix C of the paper."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.sampling import draw, thresholds
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.collection.episodes import at_probe
from jaxpoac.learn.collection.probes import Strata
from jaxpoac.policies.quadratics import products, with_one

MOST_ACTIONS = 8
_CANDIDATES_PER_FEATURE = 40
_ITERATIONS = 200
_NEGLIGIBLE = 1e-9


class ActionDesign(NamedTuple):
    """Actions in the unit ball and their probabilities. The first is the zero action."""

    points: Float[np.ndarray, "N A"]
    chances: Float[np.ndarray, " N"]
    inverse_gram: Float[np.ndarray, "F F"]


def action_features(actions: Any) -> Any:
    """1, a and the upper triangle of `a aᵀ`. The whole of `a ⊗ a` would repeat entries."""
    return products(with_one(actions))


@functools.cache
def optimal_design(actions: int) -> ActionDesign:
    """The design under which no quadratic's value in the ball is estimated much worse than another.

    By Kiefer and Wolfowitz, the largest leverage is then the number of features.
    """
    if actions > MOST_ACTIONS:
        raise InputError(f"Actions have {actions} dimensions; the limit is {MOST_ACTIONS}.")
    count = (actions + 1) * (actions + 2) // 2
    sphere = np.random.default_rng(0).normal(size=(_CANDIDATES_PER_FEATURE * count, actions))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    # The optimum lies on the centre and the sphere.
    points = np.vstack([np.zeros(actions), np.unique(sphere, axis=0)])
    features, chances = action_features(points), np.full(len(points), 1 / len(points))
    for _ in range(_ITERATIONS):
        inverse = np.linalg.inv(features.T * chances @ features)
        chances *= (features @ inverse * features).sum(axis=1) / count
    # Carathéodory: a few of the points have the same Gram matrix.
    moments = products(features).T
    _, strengths, axes = np.linalg.svd(moments @ moments.T, hermitian=True)
    moments = axes[strengths > 1e-12 * strengths[0]] @ moments
    chances = scipy.optimize.nnls(moments, moments @ chances, maxiter=30 * len(points))[0]
    kept = chances > _NEGLIGIBLE
    features, chances = features[kept], chances[kept] / chances[kept].sum()
    return ActionDesign(points[kept], chances, np.linalg.inv(features.T * chances @ features))


@pytree_dataclass
class DesignProbe:
    """Roll in, take one of the design's actions, then the zero action while the future lasts."""

    radius: Float[Array, ""] | None
    """None stretches the design, in each dimension, to the size of the actions planned."""
    actions: int = static()
    future: int = static()

    def strata(self, horizon: int) -> Strata:
        switch = np.arange(horizon + 1)
        return Strata(switch, np.where(switch < horizon, switch + self.future, horizon))

    def act(
        self, key: PRNGKeyArray, ahead: Int[Array, " N"], window: Any, planned: Float[Array, "N A"]
    ) -> Float[Array, "N A"]:
        design = optimal_design(self.actions)
        uniform = jax.random.uniform(key, ahead.shape, jnp.float32)
        index = draw(thresholds(design.chances), jnp.zeros_like(ahead), uniform)
        point = jnp.asarray(design.points, jnp.float32)[jnp.where(ahead == 0, index, 0)]
        radius = self.radius
        if radius is None:
            squares = (planned**2).mean(axis=0, keepdims=True, where=ahead[:, None] >= 0)
            radius = jnp.sqrt(self.actions * jnp.nan_to_num(squares))
        return jnp.where(ahead[:, None] > 0, planned, radius * point)

    def weights(
        self, wanted: Float[Array, "*policies m A"], taken: Float[Array, "m A"]
    ) -> Float[Array, "*policies m"]:
        """Weights under which any quadratic of the action `taken` has its mean at `wanted`."""
        assert self.radius is not None, "weights need a design of fixed size"
        inverse = jnp.asarray(optimal_design(self.actions).inverse_gram, jnp.float32)
        duals = jnp.matmul(action_features(taken / self.radius), inverse, precision="highest")
        features = action_features(wanted / self.radius)
        return (features * jnp.broadcast_to(duals, features.shape)).sum(axis=-1)


class Probed(NamedTuple):
    """Step h of stratum h, for every h."""

    pairs: Float[Array, "H m U"]
    """The latest observation-action pairs, oldest first, ending with the probe's."""
    reward: Float[Array, "H m"]
    later: Float[Array, "H m K*O"]
    """The K observations after the probe."""
    kept: Bool[Array, "H m"]
    """False for samples that truncation drops, or that follow an end. Their entries are zero."""
    continues: Bool[Array, "H m"]


def probed(
    episodes: Trajectory,
    width: int,
    horizon: int,
    pairs: int,
    future: int,
    truncation: Float[Array, ""],
) -> Probed:
    """The probed steps. Samples past `truncation` times their step's usual size are dropped.

    `width` is that of an observation, which ends each window.
    """
    steps = np.arange(horizon)[:, None]

    def at(values: Array, offsets: np.ndarray) -> Array:
        by_stratum = values.reshape(len(values), horizon + 1, -1, values.shape[-1])
        times = steps + offsets
        chosen = jnp.where((times >= 0)[..., None, None], by_stratum[times.clip(0), steps], 0)
        return chosen.swapaxes(1, 2).reshape(horizon, chosen.shape[2], -1)

    seen = episodes.carry[..., -width:]
    history = at(jnp.concatenate([seen[:-1], episodes.action], axis=-1), np.arange(1 - pairs, 1))
    reward = at(episodes.reward[..., None], np.arange(1))
    later = at(seen, np.arange(1, future + 1))
    # A reward is of second degree already.
    sizes = jnp.stack([(history**2).sum(-1), jnp.abs(reward[..., 0]), (later**2).sum(-1)])
    kept = ~(sizes > truncation**2 * sizes.mean(axis=-1, keepdims=True)).any(axis=0)
    kept &= at_probe(episodes.live, horizon)
    history, reward, later = (jnp.where(kept[..., None], x, 0) for x in (history, reward, later))
    return Probed(history, reward[..., 0], later, kept, ~at_probe(episodes.ended, horizon, 1))
