"""A policy's optimistic value over all critics that are linear in features, in closed form.

The samples of a round and step form a group, and share a distribution over the hidden state. A
link function must fit the groups' means, not the samples, so the least squares is on those means.
Its solution weights the samples to stand for any other mean of the features; carrying that mean
from step to step under a policy gives the policy's value, and its leverage gives the bonus.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.linalg import inverse_root
from jaxpoac.core.trajectories import Transitions


class Design(NamedTuple):
    """What is common to all policies: J groups of m samples for each step."""

    features: Float[Array, "H J m d"]
    """Centred, and zero in the groups that are not filled yet."""
    next_features: Float[Array, "H J m d"]
    """Less the next step's centre."""
    action: Int[Array, "H J m"]
    reward: Float[Array, "H J m"]
    live: Bool[Array, "H J m"]
    """False after an episode's end, where the action changes nothing."""
    importance: Float[Array, "H J m"]
    """One over the action's frequency in its group, among the samples where it was legal."""
    share: Float[Array, "H J 1"]
    """Each sample's weight in a plain mean."""
    pooling: Float[Array, " H"]
    root: Float[Array, "H d d"]
    """`root @ root.T` is the inverse of the regression's normal matrix."""
    legal: Bool[Array, "H J m A"] | None = None
    penalised: Bool[Array, "H J m"] | None = None
    """Samples whose rewards lie far below the rest."""


class Forecast(NamedTuple):
    value: Float[Array, ""]
    spread: Float[Array, ""]
    """The root of the leverage summed over steps: one ellipsoid for the whole critic."""
    weights: Float[Array, "H J m"]
    """They sum to one at each step, and some may be negative."""
    means: Float[Array, "H d"]

    def optimistic(self, optimism: Float[ArrayLike, ""]) -> Float[Array, ""]:
        return self.value + optimism * self.spread


def make_design(
    samples: Transitions,
    present: Bool[Array, " J"],
    actions: int,
    ridge: Float[ArrayLike, ""],
    pooling: Float[Array, " H"],
    live: Bool[Array, "H J m"] | None = None,
    legal: Bool[Array, "H J m A"] | None = None,
) -> Design:
    """`samples` are `[H,J,m]`, with centred features for windows.

    `pooling` is the weight of the differences within groups. At zero only the means count; at one
    the regression takes windows for states. A little of it settles the directions in which the
    means differ by sampling noise alone.
    """
    horizon, _, batch, size = samples.window.shape
    features = jnp.where(present[None, :, None, None], samples.window, 0)
    filled = present.astype(jnp.float32)[None, :, None]
    share = jnp.tile(filled / (batch * filled.sum()), (horizon, 1, 1))
    importance = _importance(jax.nn.one_hot(samples.action, actions, dtype=jnp.float32), legal)
    within = pooling[:, None, None]
    normal = (1 - within) * batch * gram(features.mean(axis=2))
    normal += within * gram(features.reshape(horizon, -1, size))
    root = inverse_root(normal, ridge)
    return Design(
        features,
        samples.next_window,
        samples.action,
        samples.reward,
        jnp.ones(importance.shape, bool) if live is None else live,
        importance,
        share,
        pooling,
        root,
        legal,
    )


def _importance(
    taken: Float[Array, "H J m A"], legal: Bool[Array, "H J m A"] | None
) -> Float[Array, "H J m"]:
    def in_group(values: Float[Array, "H J m A"]) -> Float[Array, "H J m"]:
        return (taken * values.mean(axis=2, keepdims=True)).sum(axis=-1)

    if legal is None:
        return 1 / in_group(taken)
    # A probe that is uniform over the legal actions takes each with one over their number. The
    # ratio makes an action's weights add up to the samples in which it was legal.
    offered = legal.astype(jnp.float32)
    number = offered.sum(axis=-1)
    return number * in_group(offered) / in_group(taken * number[..., None])


def forecast(design: Design, chosen: Float[Array, "H J m"]) -> Forecast:
    """For the policy that gives each sample's action the probability `chosen`."""

    def advance(mean: Float[Array, " d"], step: tuple[Design, Array]) -> tuple[Array, tuple]:
        data, chosen = step
        whitened = matmul(mean, data.root)
        weights = data.share + blend(matmul(data.features, matmul(data.root, whitened)), data)
        # Where importance weights fall short of one, the group's mean outcome makes up the rest.
        carried = weights * jnp.where(data.live, chosen * data.importance, 1)
        carried += group_mean(weights - carried) * baseline_weights(data)
        later = jnp.tensordot(carried, data.next_features, 2, precision="highest")
        leverage = data.share.max() + (whitened**2).sum()
        if data.penalised is not None:
            # A negative weight would turn a penalty into a prize.
            carried = jnp.where(data.penalised & (weights < 0), -carried, carried)
        return later, ((carried * data.reward).sum(), leverage, weights, mean)

    first = jnp.zeros(design.root.shape[-1], jnp.float32)
    _, (values, leverages, weights, means) = jax.lax.scan(advance, first, (design, chosen))
    return Forecast(values.sum(), jnp.sqrt(leverages.sum()), weights, means)


def baseline_weights(step: Design) -> Float[Array, "J m"] | float:
    """Weights of mean 1 for a group's typical outcome.

    Any baseline leaves the estimates unbiased. One that held the penalties would add their size
    to the noise of every policy, even of those that avoid them.
    """
    if step.penalised is None:
        return 1.0
    usual = (~step.penalised | step.penalised.all(axis=1, keepdims=True)).astype(jnp.float32)
    return usual / group_mean(usual)


def group_mean(values: Float[Array, "J m"]) -> Float[Array, "J 1"]:
    return values.mean(axis=1, keepdims=True)


def blend(values: Float[Array, "J m"], step: Design) -> Float[Array, "J m"]:
    return step.pooling * values + (1 - step.pooling) * group_mean(values)


def gram(rows: Float[Array, "H N d"]) -> Float[Array, "H d d"]:
    return jnp.einsum("hnd,hne->hde", rows, rows, precision="highest")
