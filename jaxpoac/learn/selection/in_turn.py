"""For whole episodes: the best of a search's candidates, or the mixture of all it played."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import pytree_dataclass, select, static, take
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.learn.collection.base import Assignment, Played
from jaxpoac.learn.intervals import Limits, estimate_from_rounds, mean_and_error, widest_gap
from jaxpoac.learn.search import Measurement, Search
from jaxpoac.learn.selection.base import Choice
from jaxpoac.learn.selection.episode_budget import Budget
from jaxpoac.learn.selection.halving import Standings, first_standings
from jaxpoac.learn.states import LearnerState
from jaxpoac.policies.base import Mixture, Policy


class Contest(NamedTuple):
    kept: Policy
    """The candidates or, for a mixture, every policy played."""
    standings: Standings
    return_bounds: Float[Array, " 2"]
    reward_gap: Float[Array, ""]
    """The widest between two rewards of one step. Probes count, though they have no return."""


@pytree_dataclass
class BestInTurn:
    budget: Budget = static()
    limits: Limits | None = None
    """Only the interval reads them."""

    history_shows_choice = False

    def init(self, search: Search, search_state: Any) -> Contest:
        count = self.budget.rounds if self.history_shows_choice else search.candidate_count
        kept = jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), search.policy(search_state)
        )
        bounds = jnp.array([jnp.inf, -jnp.inf], jnp.float32)
        return Contest(kept, first_standings(search.candidate_count), bounds, jnp.float32(0))

    def assign(self, search: Search, state: LearnerState) -> Assignment:
        learning_rounds, own = self.budget.learning_rounds, state.selection
        learning = state.round < learning_rounds
        stage, _, place = self.budget.halving.stage(state.round - learning_rounds)
        candidate = take(own.kept, own.standings.order[place])
        key = jax.random.fold_in(
            state.key, 2 * jnp.where(learning, state.round, learning_rounds + stage)
        )
        policy = select(learning, search.policy(state.search), candidate)
        return Assignment(key, policy, jnp.int32(MAX_COUNT), ~learning, jnp.bool_(True))

    def observe(
        self, search: Search, state: LearnerState, played: Played
    ) -> tuple[Contest, Measurement]:
        returns, whole, (low, high) = played.returns, played.whole, state.selection.return_bounds
        ends = returns.min(where=whole, initial=low), returns.max(where=whole, initial=high)
        measured = Measurement(*mean_and_error(returns, whole), jnp.stack(ends))
        gap = widest_gap(played.steps.reward, played.taken).max(initial=state.selection.reward_gap)
        return state.selection._replace(return_bounds=measured.bounds, reward_gap=gap), measured

    def after_learning(self, search: Search, state: LearnerState, played_by: Any) -> Contest:
        own = state.selection
        if (plans := search.plans_after(state.round, self.budget.learning_rounds)) is True:
            return own._replace(kept=search.candidates(state.search))
        kept = jax.lax.cond(plans, lambda: search.candidates(state.search), lambda: own.kept)
        return own._replace(kept=kept)

    def after_measuring(self, state: LearnerState, returns: Measurement) -> Contest:
        index, own = state.round - self.budget.learning_rounds, state.selection
        return own._replace(standings=self.budget.halving.record(own.standings, index, returns))

    def choice(
        self, env: Env, search: Search, state: LearnerState, delta: Float[Array, ""]
    ) -> Choice:
        budget, own = self.budget, state.selection
        index, winner = jnp.arange(budget.rounds, dtype=jnp.int32), own.standings.order[0]
        weights = (index >= budget.rounds - budget.halving.measuring_rounds).astype(jnp.float32)
        episodes = budget.batch * len(search.probe.strata(env.horizon).switch)
        found = estimate_from_rounds(
            state.history,
            weights,
            episodes,
            own.return_bounds,
            own.reward_gap,
            self.limits,
            delta,
            env.horizon,
            one_policy=True,
        )
        return Choice(take(own.kept, winner), found, winner, search.candidate_names)


@pytree_dataclass
class MixtureOfPlayed(BestInTurn):
    """The paper's output. No round evaluates a candidate."""

    history_shows_choice = True

    def after_learning(self, search: Search, state: LearnerState, played_by: Any) -> Contest:
        own = state.selection
        kept = jax.tree.map(lambda rows, row: rows.at[state.round].set(row), own.kept, played_by)
        return own._replace(kept=kept)

    def choice(
        self, env: Env, search: Search, state: LearnerState, delta: Float[Array, ""]
    ) -> Choice:
        index, own = jnp.arange(self.budget.rounds, dtype=jnp.int32), state.selection
        # A run that stopped early fills the mixture by repeating the policies it did play.
        played = (~jnp.isnan(state.history.measured_return)).sum(dtype=jnp.int32)
        chosen = index % jnp.maximum(played, 1)
        found = estimate_from_rounds(
            state.history,
            jnp.zeros_like(index).at[chosen].add(1).astype(jnp.float32),
            self.budget.batch,
            own.return_bounds,
            own.reward_gap,
            self.limits,
            delta,
            env.horizon,
            one_policy=False,
        )
        return Choice(Mixture(take(own.kept, chosen)), found, own.standings.order[0], ("mixture",))
