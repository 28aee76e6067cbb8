"""Optimism over finite classes: play the policy of the most optimistic surviving pair."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.learn.collection.probes import Probe
from jaxpoac.learn.provable.finite.records import BY_RETURN, Records, draw_lot, no_records, report
from jaxpoac.learn.provable.losses import feasible
from jaxpoac.learn.provable.losses.base import Loss
from jaxpoac.learn.search import Finding, Round, Search
from jaxpoac.policies.base import Policy


class GridState(NamedTuple):
    mask: feasible.Mask
    playing: Int[Array, ""]
    statistics: Any
    duplicates: Bool[Array, " P"]
    """Copies of a policy already played, which would only waste rounds."""
    records: Records


@pytree_dataclass
class GridSearch(Search):
    loss: Loss

    candidate_names = BY_RETURN

    @property
    def name(self) -> str:
        return f"{self.loss.name}-grid"

    @property
    def probe(self) -> Probe:
        return self.loss.probe

    def default_rounds(self) -> int:
        return self.loss.default_rounds()

    def init(self, key: PRNGKeyArray) -> GridState:
        policies = len(self.loss.policies)
        return GridState(
            mask=feasible.full_mask(policies, len(self.loss.critics)),
            # No critic can be ranked before first observations have been seen.
            playing=jax.random.randint(key, (), 0, policies, jnp.int32),
            statistics=self.loss.init(),
            duplicates=jnp.zeros(policies, bool),
            records=no_records(policies),
        )

    def policy(self, state: GridState) -> Policy:
        return self.loss.member(state.playing)

    def candidates(self, state: GridState) -> Policy:
        return self.loss.member(state.records.best(self.candidate_count))

    def update(
        self, state: GridState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[GridState, Finding]:
        loss, returns = self.loss, evidence.returns
        statistics, samples = loss.observe(state.statistics, evidence)
        mask, promises, finite = loss.eliminate(state.mask, statistics, samples, evidence.total)
        survivors = feasible.count_pairs(mask)

        records = state.records.after(state.playing, returns)
        values = records.capped(
            feasible.best_feasible(mask, promises, len(loss.policies)),
            evidence.episodes.reward.shape[1] // (loss.horizon + 1),
            # Without a bound, one unstable policy's range would loosen every ceiling.
            returns.bounds if loss.bounded_returns else jnp.zeros_like(returns.bounds),
            loss.radius.delta / evidence.total,
        )
        duplicates = (state.duplicates | self._same_as(state.playing)).at[state.playing].set(False)
        values = jnp.where(duplicates, -jnp.inf, values)

        playing = jnp.where(survivors > 0, self.choose(key, values, state.playing), state.playing)
        statistics = loss.carry_over(statistics, playing == state.playing)
        state = GridState(mask, playing, statistics, duplicates, records)
        return state, report(values.max(), survivors, finite)

    def choose(
        self, key: PRNGKeyArray, values: Float[Array, " P"], playing: Int[Array, ""]
    ) -> Int[Array, ""]:
        """In a tie the policy in play stays, so that its samples pool; otherwise lots are drawn."""
        leading = values == values.max()
        return jnp.where(leading[playing], playing, draw_lot(key, leading))

    def stages(self, before: GridState, after: GridState, evidence: Round) -> dict[str, Any]:
        return {"statistics": self.loss.observe(before.statistics, evidence), "loss": after.mask}

    def flops(self) -> int | None:
        return self.loss.flops()

    def _same_as(self, index: Int[Array, ""]) -> Bool[Array, " P"]:
        rows = [leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(self.loss.policies)]
        return jnp.stack([(row == row[index][None]).all(axis=1) for row in rows]).all(axis=0)
