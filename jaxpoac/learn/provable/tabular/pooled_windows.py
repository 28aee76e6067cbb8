"""What `linear` runs where even a sketch of the link regression would not fit.

It takes windows for states, and keeps one table of where they lead for all the steps.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.masks import only_legal
from jaxpoac.core.pytrees import pytree_dataclass, static, take
from jaxpoac.learn.collection.probes import NoProbe
from jaxpoac.learn.provable.tabular import annealing, phases, window_model
from jaxpoac.learn.provable.tabular.shifted_endings import favourite_scores
from jaxpoac.learn.provable.tallies import count_arrivals
from jaxpoac.learn.search import Finding, Round, Search
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy, uniform_policy


class PooledState(NamedTuple):
    model: window_model.WindowModel
    """It counts visits, and not the observations that follow."""
    flows: Int[Array, "W A O"]
    """The next observations of the episodes that went on."""
    returns: annealing.Returns
    playing: Float[Array, "H W A"]
    phase: phases.Phase


@pytree_dataclass
class PooledWindows(Search):
    discount: Float[Array, ""]
    optimism: Float[Array, ""]
    estimation: Float[Array, "W A"]
    windows: Windows = static()
    horizon: int = static()
    can_end: bool = static()
    masked: bool = static(default=False)

    name, version = "pooled-windows", 4
    probe = NoProbe()
    candidate_names = ("pooled-steps", "returns", "latest", "incautious")

    def default_rounds(self) -> int:
        return 2 * self.horizon + 256

    def init(self, key: PRNGKeyArray) -> PooledState:
        windows, horizon = self.windows, self.horizon
        return PooledState(
            window_model.empty_window_model(windows, horizon, self.can_end, 1, self.masked),
            jnp.zeros((windows.count, windows.actions, windows.observations), jnp.int32),
            annealing.no_returns(windows, horizon),
            uniform_policy(windows, horizon).probs,
            phases.first_phase(),
        )

    def policy(self, state: PooledState) -> TablePolicy:
        fallback = state.returns.advantages(self.discount) if self.masked else None
        return TablePolicy(state.playing, self.windows, fallback)

    def update(
        self, state: PooledState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[PooledState, Finding]:
        model, group, steps = window_model.observe(
            state.model, evidence.episodes.samples(), self.discount, self.windows
        )
        together = jax.tree.map(lambda by_step: by_step.reshape(1, -1), steps._replace(legal=None))
        flows = state.flows + count_arrivals(together, together.continues, self.windows)[0]
        returns = annealing.add_returns(state.returns, model.without_penalties(steps), group.visits)
        pooled = model.pooled(self.discount)
        visits, prudent = pooled.outcomes.visits, pooled.prudent
        reached_new = ((visits[0] > 0) & (visits[0] == group.visits.sum(axis=0))).any()
        elapsed = (evidence.index + 1).astype(jnp.float32) / evidence.total
        phase, curiosity = phases.after_plan(state.phase, reached_new, elapsed)

        # An untried action outbids any reward. The root's share is what noise over a route needs.
        doubt = 1 / visits + jax.lax.rsqrt(visits) / self.horizon
        bonus = jnp.where(
            visits > 0, jnp.where(curiosity, self.horizon, 1) * doubt, 2 * self.horizon
        )
        values = window_model.action_values(
            pooled, self.optimism * bonus, self.windows, _onward(flows)
        )
        intended = window_model.evenly_best(values, prudent)
        optimistic = phases.straying(intended, self.estimation, pooled)
        phase, anneals, returns, soft = phases.annealed(
            phase, elapsed, returns, state.playing, self.discount, prudent
        )
        first = window_model.best_on_offer(*take((values, pooled.availability), 0))
        promise = (model.first_windows() * first).sum()
        state = PooledState(model, flows, returns, jnp.where(anneals, soft, optimistic), phase)
        return state, model.finding(promise, self.discount)

    def candidates(self, state: PooledState) -> TablePolicy:
        pooled = state.model.pooled(self.discount)
        onward = _onward(state.flows)
        cautious = window_model.cautious_values(pooled, self.windows, onward)
        plain = window_model.action_values(pooled, 0 * cautious, self.windows, onward)
        cautious = favourite_scores(cautious, state.model, self.discount, self.windows, onward)
        advantages = state.returns.advantages(self.discount)
        scores = jnp.stack([cautious, advantages, state.playing, plain])
        actions = only_legal(scores, pooled.prudent[None]).argmax(axis=-1)
        probs = jax.nn.one_hot(actions, self.windows.actions, dtype=jnp.float32)
        return TablePolicy(probs, self.windows, scores if self.masked else None)

    def stages(self, before: PooledState, after: PooledState, evidence: Round) -> dict[str, Any]:
        return {"statistics": (after.model, after.flows)}


def _onward(flows: Int[Array, "W A O"]) -> Float[Array, "W A O"]:
    counts = flows.astype(jnp.float32)
    total = counts.sum(axis=-1, keepdims=True)
    return jnp.where(total > 0, counts / total, 1 / counts.shape[-1])
