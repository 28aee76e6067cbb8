"""A model of rare rewards: the chance that a step pays one of each sign and power of 8.

Clipped gradients seek the median, and lose what happens once in many rounds. The model keeps it. It
is a logistic regression on the trunk's features and the action, for each *class* of reward.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.octaves import octaves_reached
from jaxpoac.core.projections import gaussian_planes
from jaxpoac.learn.actor_critic.constants import Constants

_ORDERS, _OCTAVES_EACH = 32, 3
"""Of each sign. They lie around the first round's largest, and the outer two take the rest."""
CLASSES = 2 * _ORDERS


class RareRewards(NamedTuple):
    weights: Float[Array, "F C"]
    squares: Float[Array, "F C"]
    """Adagrad's sums. Its steps shrink with the evidence, so a quiet spell undoes little."""
    intercept: Float[Array, " C"]
    events: Float[Array, " C"]
    """How many rewards of each class are remembered."""
    size: Float[Array, " C"]
    """Their mean."""
    foreseen: Float[Array, " C"]
    """The mean chance that the model had given them."""
    total: Float[Array, " C"]
    steps: Float[Array, ""]
    """How many of each class, and of all, the whole run has met."""
    middle: Int[Array, ""]
    """The octave that the classes lie around, or 0 while no reward has left its baseline."""

    @classmethod
    def blank(cls, inputs: int) -> "RareRewards":
        zeros = jnp.zeros((inputs, CLASSES), jnp.float32)
        none = zeros[0]
        return cls(zeros, zeros, none, none, none, none, none, jnp.float32(0), jnp.int32(0))

    def class_of(self, reward: Float[Array, "..."]) -> Int[Array, "..."]:
        octave = octaves_reached(jnp.abs(reward))
        order = jnp.where(octave > 0, (octave - self.middle) // _OCTAVES_EACH + _ORDERS // 2, 0)
        return order.clip(0, _ORDERS - 1) + _ORDERS * jnp.int32(jnp.signbit(reward))

    def chances(self, inputs: Float[Array, "B F"]) -> Float[Array, "B C"]:
        return jax.nn.sigmoid(matmul(inputs, self.weights) + self.intercept[None])

    def expected(
        self, chances: Float[Array, "B C"], sizes: Float[Array, " C"], constants: Constants
    ) -> Float[Array, " B"]:
        """Of a reward that is worth `sizes` in each class.

        A huge size would magnify the small chance that a regression leaves everywhere, so chances
        far below the foreseen one count as none. Nor does a class's first reward count.
        """
        chances = jnp.where(chances > constants.rare_floor * self.foreseen[None], chances, 0)
        return matmul(chances, sizes * (1 - 1 / self.events.clip(1)))

    def after(
        self,
        inputs: Float[Array, "B F"],
        reward: Float[Array, " B"],
        acted: int,
        constants: Constants,
    ) -> tuple["RareRewards", Float[Array, "B C"]]:
        """The next model, and this one's chances. The first `acted` inputs are the action."""
        middle = jnp.where(self.middle > 0, self.middle, octaves_reached(jnp.abs(reward).max()))
        classes = self._replace(middle=middle).class_of(reward)
        happened = jax.nn.one_hot(classes, CLASSES, dtype=jnp.float32)
        count, steps = happened.sum(axis=0), self.steps + len(reward)
        intercept = jnp.where(self.events > 0, self.intercept, jnp.log(count.clip(1) / steps))
        events = self.events + count
        chances = jnp.where(events[None] > 0, self._replace(intercept=intercept).chances(inputs), 0)

        gradient = matmul(inputs.T, happened - chances)
        squares = self.squares + gradient**2
        # The features move together, so they share one step.
        shares = np.where(np.arange(len(squares)) < acted, 1, 1 / (len(squares) - acted))
        step = constants.rare_rate * jnp.float32(shares)[:, None] * gradient
        weights = self.weights + step * jax.lax.rsqrt(squares + 1e-12)
        # Bayes' rule for a Poisson rate: the events, over those that were expected.
        intercept += jnp.log(events.clip(1e-9) / (self.events + chances.sum(axis=0)).clip(1e-9))

        def joined(mean: Float[Array, " C"], own: Float[Array, "B #C"]) -> Float[Array, " C"]:
            return mean + ((own - mean[None]) * happened).sum(axis=0) / events.clip(1)

        means = joined(self.size, reward[:, None]), joined(self.foreseen, chances)
        kept = jnp.minimum(events, constants.rare_events)
        return RareRewards(
            weights, squares, intercept, kept, *means, self.total + count, steps, middle
        ), chances


def model_inputs(
    features: Float[Array, "B W"], action: Float[Array, "B A"]
) -> Float[Array, "B A+W"]:
    """The action, and the features with weights that are half shared and half the action's own."""
    features -= features.mean(axis=0, keepdims=True)
    features *= jax.lax.rsqrt((features**2).mean() + 1e-12)
    planes = np.sign(gaussian_planes(action.shape[1], features.shape[1], 1, seed=2))
    own = matmul(action, planes) * jax.lax.rsqrt((action**2).sum(axis=1).mean() + 1e-12)
    return jnp.concatenate([action, features * (1 + own)], axis=1)
