"""The grid search where windows are vectors, so that samples cannot be reduced to counts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static, take
from jaxpoac.core.trajectories import Transitions
from jaxpoac.learn.arithmetic import matmul
from jaxpoac.learn.episodes import probed_transitions
from jaxpoac.learn.finite import feasible
from jaxpoac.learn.finite.radii import Radius, within_radius
from jaxpoac.learn.finite.records import Records, draw_lot, no_records, report
from jaxpoac.learn.probes.base import UniformProbe
from jaxpoac.learn.search import Finding, Round
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.actors import ActorPolicy
from jaxpoac.policies.populations import Population

_CRITIC_TILE = 256


class PopulationState(NamedTuple):
    mask: feasible.Mask
    playing: Int[Array, ""]
    promises: Float[Array, " G"]
    """Each critic's mean at the first step, over all rounds."""
    records: Records


@pytree_dataclass
class PopulationGrid:
    """Each round is tested by itself: pooling would need a float for every pair and step."""

    policies: Population
    critics: Population
    radius: Radius
    discount: Float[Array, ""]
    windows: VectorWindows = static()
    horizon: int = static()

    finalist_count = 4

    @property
    def probe(self) -> UniformProbe:
        return UniformProbe(self.windows.action_width)

    def default_rounds(self) -> int:
        return 2 * self.horizon + 8

    def init(self, key: PRNGKeyArray) -> PopulationState:
        policies, critics = len(self.policies), len(self.critics)
        return PopulationState(
            feasible.full_mask(policies, critics),
            jax.random.randint(key, (), 0, policies, jnp.int32),
            jnp.zeros(critics, jnp.float32),
            no_records(policies),
        )

    def policy(self, state: PopulationState) -> ActorPolicy:
        return self._member(state.playing)

    def update(
        self, state: PopulationState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[PopulationState, Finding]:
        samples, returns = probed_transitions(evidence.episodes, self.horizon), evidence.returns
        # The critics of step h also weigh the windows that step h - 1 led to.
        seen = jnp.concatenate([samples.window, jnp.roll(samples.next_window, 1, axis=0)], axis=1)
        now, arrived = jnp.split(self.critics.outputs(seen)[..., 0], 2, axis=2)
        later = self.discount * jnp.pad(arrived[:, 1:], ((0, 0), (0, 1), (0, 0)))
        mask, finite = self._eliminate(state.mask, samples, now, later, evidence.total)

        rate = 1 / (evidence.index + 1).astype(jnp.float32)
        promises = state.promises + rate * (now[:, 0].mean(axis=1) - state.promises)
        records = state.records.after(state.playing, returns)
        hopes = feasible.best_feasible(mask, promises, len(self.policies))
        delta = self.radius.delta / evidence.total
        hopes = records.capped(hopes, now.shape[2], returns.bounds, delta)
        survivors = feasible.count_pairs(mask)
        playing = jnp.where(survivors > 0, draw_lot(key, hopes == hopes.max()), state.playing)
        state = PopulationState(mask, playing, promises, records)
        return state, report(hopes.max(), survivors, finite)

    def finalists(self, state: PopulationState) -> ActorPolicy:
        return self._member(state.records.best(self.finalist_count))

    def _member(self, index: Int[Array, "*batch"]) -> ActorPolicy:
        variables = take(self.policies.variables, index)
        module = self.policies.module
        return ActorPolicy(variables, None, module, self.windows, self.horizon, greedy=False)

    def _eliminate(
        self,
        mask: feasible.Mask,
        samples: Transitions,
        now: Float[Array, "G H m"],
        later: Float[Array, "G H m"],
        rounds: int,
    ) -> tuple[feasible.Mask, Bool[Array, ""]]:
        """Test `A·π(a|w)·(r + g_next - g)`. Also say whether float32 held the losses."""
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
        return feasible.eliminate(mask, weights, prepare, passes, _CRITIC_TILE), finite
