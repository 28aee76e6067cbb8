"""The average Bellman error of tables over windows, under the uniform probe."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.collection.episodes import probed_samples
from jaxpoac.learn.collection.probes import Probe, UniformProbe
from jaxpoac.learn.provable.losses import feasible
from jaxpoac.learn.provable.losses.base import Elimination, Loss
from jaxpoac.learn.provable.losses.pool import Pool, StepTest, empty_pool
from jaxpoac.learn.provable.losses.radii import Radius
from jaxpoac.learn.search import Round
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy

_CRITIC_TILE = 1024
_TILE_FLOATS = 2**24


@pytree_dataclass
class WindowLoss(Loss):
    policies: Float[Array, "P H W A"]
    critics: Float[Array, "G H W"]
    radius: Radius
    discount: Float[Array, ""]
    windows: Windows = static()
    can_end: bool = static()

    @property
    def name(self) -> str:
        return "window"

    @property
    def probe(self) -> Probe:
        return UniformProbe(self.windows.actions)

    @property
    def horizon(self) -> int:
        return self.policies.shape[1]

    def member(self, index: Int[Array, "*batch"]) -> TablePolicy:
        return TablePolicy(self.policies[index], self.windows)

    def init(self) -> Pool:
        return empty_pool(self.critics, self.windows, self.can_end)

    def observe(self, pool: Pool, evidence: Round) -> tuple[Pool, None]:
        samples = probed_samples(evidence.episodes, self.horizon)
        return pool.add(samples, evidence.episodes.carry[:1], self.windows), None

    def eliminate(self, mask: feasible.Mask, pool: Pool, _: None, rounds: int) -> Elimination:
        pairs = len(self.policies) * len(self.critics)

        def step_test(step: Array, critics: Array, later: Array) -> StepTest:
            return pool.step_test(step, critics, later, self.windows, self.radius, rounds, pairs)

        def prepare(chosen: Int[Array, " Gt"]) -> StepTest:
            steps = jnp.arange(self.horizon, dtype=jnp.int32)
            return jax.vmap(step_test)(steps, *self.by_step(chosen))

        tile = min(_CRITIC_TILE, max(1, _TILE_FLOATS // pool.tallies.count.size))
        mask = feasible.eliminate(mask, self.policies, prepare, StepTest.passes, tile)
        return Elimination(mask, self.promises(pool), pool.fits_float32(self.windows.actions))

    def promises(self, pool: Pool, weights: Float[Array, " W"] | float = 1.0) -> Float[Array, " G"]:
        visits = weights * pool.first_windows.astype(jnp.float32)
        return matmul(self.critics[:, 0], visits / visits.sum())

    def carry_over(self, pool: Pool, same_policy: Bool[Array, ""]) -> Pool:
        return pool.kept_if(same_policy)

    def flops(self) -> int | None:
        """Means and squares are a product each."""
        return 4 * self.policies.size * len(self.critics)

    def by_step(self, chosen: Int[Array, " Gt"]) -> tuple[Float[Array, "H W Gt"], ...]:
        """These critics at each step, and discounted at the next."""
        critics = jnp.moveaxis(self.critics[chosen], 0, -1)
        return critics, self.discount * jnp.pad(critics[1:], ((0, 1), (0, 0), (0, 0)))
