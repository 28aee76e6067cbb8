"""The average Bellman error where windows are vectors, which cannot be reduced to counts."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import pytree_dataclass, static, take
from jaxpoac.learn.collection.episodes import probed_samples
from jaxpoac.learn.collection.probes import UniformProbe
from jaxpoac.learn.provable.losses import feasible
from jaxpoac.learn.provable.losses.base import Elimination, Loss
from jaxpoac.learn.provable.losses.radii import Radius, within_radius
from jaxpoac.learn.search import Round
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.networks.actors import ActorPolicy
from jaxpoac.networks.populations import Population

_CRITIC_TILE = 256


@pytree_dataclass
class PopulationLoss(Loss):
    """Each round is tested by itself: pooling would need a float for every pair and step."""

    policies: Population
    critics: Population
    radius: Radius
    discount: Float[Array, ""]
    windows: VectorWindows = static()
    horizon: int = static()

    name = "population"

    @property
    def probe(self) -> UniformProbe:
        return UniformProbe(self.windows.action_width)

    def init(self) -> Float[Array, " G"]:
        """The statistics are each critic's mean at the first step."""
        return jnp.zeros(len(self.critics), jnp.float32)

    def observe(self, promises: Float[Array, " G"], evidence: Round) -> tuple[Array, tuple]:
        samples = probed_samples(evidence.episodes, self.horizon)
        # The critics of step h also weigh the windows that step h - 1 led to.
        seen = jnp.concatenate([samples.window, jnp.roll(samples.next_window, 1, axis=0)], axis=1)
        now, arrived = jnp.split(self.critics.outputs(seen)[..., 0], 2, axis=2)
        later = self.discount * jnp.pad(arrived[:, 1:], ((0, 0), (0, 1), (0, 0)))
        now = jnp.where(samples.live[None], now, 0)
        later = jnp.where(samples.continues[None], later, 0)
        rate = 1 / (evidence.index + 1).astype(jnp.float32)
        return promises + rate * (now[:, 0].mean(axis=1) - promises), (samples, now, later)

    def member(self, index: Int[Array, "*batch"]) -> ActorPolicy:
        variables = take(self.policies.variables, index)
        module = self.policies.module
        return ActorPolicy(variables, None, module, self.windows, self.horizon, greedy=False)

    def eliminate(
        self, mask: feasible.Mask, promises: Array, observed: tuple, rounds: int
    ) -> Elimination:
        """Test `A·π(a|w)·(r + g_next - g)`, with the critics' values as `[G,H,m]`."""
        samples, now, later = observed
        actions, count = self.probe.actions, jnp.float32(now.shape[2])
        probs = jax.nn.softmax(self.policies.outputs(samples.window))
        weights = actions * jnp.take_along_axis(probs, samples.action[None, ..., None], 3)[..., 0]
        residuals = samples.reward[None] + later - now
        loss_bound = actions * jnp.abs(residuals).max(axis=2)
        multiple, allowance = self.radius.terms(
            count,
            tests=jnp.float32(rounds * self.horizon),
            pairs=len(weights) * len(residuals),
            loss_bound=loss_bound,
            class_bound=actions * jnp.maximum(jnp.abs(now).max(), jnp.abs(samples.reward).max()),
        )

        def prepare(chosen: Int[Array, " Gt"]) -> tuple[Array, Array]:
            return jnp.moveaxis(residuals[chosen], 0, -1), allowance[chosen].T

        def passes(prepared: tuple[Array, Array], weights: Float[Array, "Pt m"]) -> Array:
            residuals, slack = prepared
            mean, square = matmul(weights, residuals), matmul(weights**2, residuals**2)
            return within_radius(mean / count, square / count, count, multiple, slack)

        finite = jnp.isfinite(count * loss_bound**2).all() & jnp.isfinite(weights).all()
        mask = feasible.eliminate(mask, weights, prepare, passes, _CRITIC_TILE)
        return Elimination(mask, promises, finite)
