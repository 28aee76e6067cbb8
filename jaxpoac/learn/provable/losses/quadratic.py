"""The average Bellman error of linear policies and quadratic critics."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.provable.losses import feasible
from jaxpoac.learn.provable.losses.base import Elimination, Loss
from jaxpoac.learn.provable.losses.radii import Radius, within_radius
from jaxpoac.learn.provable.probes.design import DesignProbe, Probed, optimal_design, probed
from jaxpoac.learn.search import Round
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.gains import LinearPolicy
from jaxpoac.policies.quadratics import products, with_one

_CRITIC_TILE = 128
_TILE_FLOATS = 2**23


class LossTerms(NamedTuple):
    """A sample's loss is `weight(π) * (reward + change · θ) - idle · θ`.

    θ joins the coefficients of a step's critic and the next one's.
    """

    window: Float[Array, "*H m D"]
    action: Float[Array, "*H m A"]
    reward: Float[Array, "*H m"]
    change: Float[Array, "*H m 2*F"]
    idle: Float[Array, "*H m 2*F"]
    first_features: Float[Array, "*H F"]
    """The mean of the features that this step's critic sees."""


@pytree_dataclass
class QuadraticLoss(Loss):
    policies: Float[Array, "P H A D"]
    critics: Float[Array, "G H F"]
    """Coefficients of the products of (1, past, future)."""
    radius: Radius
    discount: Float[Array, ""]
    truncation: Float[Array, ""]
    probe: DesignProbe
    windows: VectorWindows = static()

    name = "quadratic"
    bounded_returns = False

    @property
    def horizon(self) -> int:
        return self.policies.shape[1]

    def default_rounds(self) -> int:
        return 16

    def init(self) -> Float[Array, " F"]:
        """The statistics are the mean of the features that the first critic sees."""
        return jnp.zeros(self.critics.shape[-1], jnp.float32)

    def observe(self, first: Float[Array, " F"], evidence: Round) -> tuple[Array, LossTerms]:
        terms, rounds = self.loss_terms(evidence.episodes), (evidence.index + 1).astype(jnp.float32)
        return first + (terms.first_features[0] - first) / rounds, terms

    def loss_terms(self, episodes: Trajectory) -> LossTerms:
        sizes = self.windows.observation_width, self.horizon, self.windows.memory + 1
        samples = probed(episodes, *sizes, self.probe.future, self.truncation)
        return jax.vmap(self._loss_terms)(samples)

    def _loss_terms(self, samples: Probed) -> LossTerms:
        size, past = self.windows.size, self.windows.past_size
        window, action = samples.pairs[:, :size], samples.pairs[:, size:]
        kept = samples.kept.astype(jnp.float32)[:, None]

        def features(*parts: Array) -> Array:
            return kept * products(with_one(jnp.concatenate(parts, axis=1)))

        # Only the probes that took the zero action show this step's own future. The others stand
        # in zeros for it; as weights have mean one, that cancels and only lowers the variance.
        rest = samples.later[:, : samples.later.shape[1] - (size - past)]
        blind, idle = features(window, jnp.zeros_like(rest)), (action == 0).all(axis=1)
        chance = float(optimal_design(self.probe.actions).chances[0])
        idle = jnp.where(idle[:, None], features(window, rest) - blind, 0) / chance
        later = features(samples.pairs[:, samples.pairs.shape[1] - past :], samples.later)
        later = jnp.where(samples.continues[:, None], later, 0)
        return LossTerms(
            window,
            action,
            samples.reward,
            change=jnp.concatenate([-blind, self.discount * later], axis=1),
            idle=jnp.concatenate([idle, jnp.zeros_like(idle)], axis=1),
            first_features=(blind + idle).mean(axis=0),
        )

    def loss_moments(
        self, gains: Float[Array, "P A D"], critics: Float[Array, "G 2*F"], terms: LossTerms
    ) -> tuple[Float[Array, "P G"], Float[Array, "P G"], Float[Array, " G"]]:
        """One step's mean loss and mean squared loss, and each critic's largest residual."""
        wanted = jnp.einsum("pad,md->pma", gains, terms.window, precision="highest")
        weights, samples = self.probe.weights(wanted, terms.action), len(terms.reward)
        residual = terms.reward[:, None] + matmul(terms.change, critics.T)
        mean, square = matmul(weights, residual), matmul(weights**2, residual**2)
        if self.probe.future > 1:
            idle = matmul(terms.idle, critics.T)
            mean -= idle.sum(axis=0, keepdims=True)
            square += (idle**2).sum(axis=0, keepdims=True) - 2 * matmul(weights, residual * idle)
        return mean / samples, square / samples, jnp.abs(residual).max(axis=0)

    def eliminate(
        self, mask: feasible.Mask, first: Array, terms: LossTerms, rounds: int
    ) -> Elimination:
        horizon, batch = terms.reward.shape
        samples, features = jnp.float32(batch), len(optimal_design(self.probe.actions).inverse_gram)

        def prepare(chosen: Int[Array, " Gt"]) -> tuple[Float[Array, "H Gt 2*F"], LossTerms]:
            critics = self.critics[chosen].swapaxes(0, 1)
            later = jnp.pad(critics[1:], ((0, 1), (0, 0), (0, 0)))
            return jnp.concatenate([critics, later], axis=-1), terms

        def passes(prepared: tuple[Array, LossTerms], gains: Float[Array, "Pt A D"]) -> Array:
            mean, square, largest = self.loss_moments(gains, *prepared)
            radius = self.radius.terms(
                samples,
                tests=jnp.float32(rounds * horizon),
                pairs=len(self.policies) * len(self.critics),
                loss_bound=largest,
                # In the design's ball, no weight exceeds the number of features.
                class_bound=features * largest.max(),
            )
            return within_radius(mean, square, samples, *radius)

        tile = min(_CRITIC_TILE, max(1, _TILE_FLOATS // batch))
        return Elimination(
            feasible.eliminate(mask, self.policies, prepare, passes, tile),
            matmul(self.critics[:, 0], first),
            jnp.isfinite((terms.change**2).sum() * (self.critics**2).max()),
        )

    def member(self, index: Int[Array, "*batch"]) -> LinearPolicy:
        gains = self.policies[index]
        return LinearPolicy(gains, jnp.zeros_like(gains[..., 0, :, 0]), self.windows)
