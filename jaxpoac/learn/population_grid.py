"""The grid search where windows are vectors, so that samples cannot be reduced to counts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.classes.actors import ActorPolicy
from jaxpoac.classes.populations import Population
from jaxpoac.classes.vector_windows import VectorWindows, width
from jaxpoac.learn import feasible
from jaxpoac.learn.bellman import matmul
from jaxpoac.learn.episodes import Transitions, probed_transitions
from jaxpoac.learn.probes import UniformProbe
from jaxpoac.learn.radii import Radius, within_radius
from jaxpoac.learn.results import margin
from jaxpoac.learn.search import Finding, Round
from jaxpoac.learn.status import Status
from jaxpoac.pytrees import pytree_dataclass, static, take

_CRITIC_TILE = 256


class PopulationState(NamedTuple):
    mask: feasible.Mask
    playing: Int[Array, ""]
    promises: Float[Array, " G"]
    """Each critic's mean at the first step, over all rounds."""
    record: Float[Array, "3 P"]
    """Each policy's rounds played, and their sums of mean returns and squared standard errors."""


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
        return UniformProbe(width(self.windows.actions))

    def default_rounds(self) -> int:
        return 2 * self.horizon + 8

    def init(self, key: PRNGKeyArray) -> PopulationState:
        policies, critics = len(self.policies), len(self.critics)
        return PopulationState(
            feasible.full_mask(policies, critics),
            jax.random.randint(key, (), 0, policies, jnp.int32),
            jnp.zeros(critics, jnp.float32),
            jnp.zeros((3, policies), jnp.float32),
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
        record = state.record.at[:, state.playing].add(
            jnp.stack([jnp.float32(1), returns.mean, returns.standard_error**2])
        )
        hopes = feasible.best_feasible(mask, promises, len(self.policies))
        survives = (hopes > -jnp.inf).any()
        # Returns bound a policy's value far more tightly than H separate radii do.
        plays, sums, squared_errors = record
        error, episodes = jnp.sqrt(squared_errors) / plays, plays * now.shape[2]
        above = margin(error, episodes, returns.bounds, self.radius.delta / evidence.total)
        hopes = jnp.where(plays > 0, jnp.minimum(hopes, sums / plays + above), hopes)

        lots = jax.random.uniform(key, hopes.shape, jnp.float32)
        playing = jnp.where(hopes == hopes.max(), lots, -1).argmax().astype(jnp.int32)
        status = jnp.select(
            [~finite, ~survives],
            [jnp.int32(Status.NONFINITE_ESTIMATE), jnp.int32(Status.EMPTY_FEASIBLE_SET)],
            jnp.int32(Status.OK),
        )
        promise = jnp.where(survives, hopes.max(), jnp.nan)
        state = PopulationState(mask, jnp.where(survives, playing, state.playing), promises, record)
        return state, Finding(promise, feasible.count_pairs(mask), status)

    def finalists(self, state: PopulationState) -> ActorPolicy:
        """The policies with the best measured returns."""
        plays, sums, _ = state.record
        order = jnp.argsort(jnp.where(plays > 0, -sums / plays, jnp.inf))
        return self._member(jnp.resize(order[: self.finalist_count], (self.finalist_count,)))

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

        def passes(weights: Float[Array, "Pt H m"], prepared: tuple[Array, Array]) -> Array:
            def test_step(alive: Array, step: tuple[Array, ...]) -> tuple[Array, None]:
                weights, residuals, slack = step
                mean, square = matmul(weights, residuals), matmul(weights**2, residuals**2)
                fits = within_radius(mean / count, square / count, count, multiple, slack)
                return alive & fits, None

            everyone = jnp.ones((len(weights), prepared[0].shape[-1]), bool)
            return jax.lax.scan(test_step, everyone, (weights.swapaxes(0, 1), *prepared))[0]

        finite = jnp.isfinite(count * loss_bound**2).all() & jnp.isfinite(weights).all()
        return feasible.eliminate(mask, weights, prepare, passes, _CRITIC_TILE), finite
