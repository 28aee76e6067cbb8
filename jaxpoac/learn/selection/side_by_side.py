"""For parallel environments: the candidates play side by side, and then the winner alone."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import pytree_dataclass, static, take
from jaxpoac.core.trajectories import discounted_steps
from jaxpoac.learn.collection.base import Assignment, Played
from jaxpoac.learn.intervals import approximate
from jaxpoac.learn.search import Measurement
from jaxpoac.learn.selection.base import Choice
from jaxpoac.learn.selection.parallel_budget import ParallelBudget
from jaxpoac.learn.selection.scores import TRUE, VIEWS, Scores, winner
from jaxpoac.learn.states import LearnerState


class WithHeads(Protocol):
    """An algorithm whose policy has several heads."""

    candidate_names: Any
    candidate_count: Any

    def policy(self, state: Any, head: Any, deterministic: Any) -> Any: ...

    def assign(self, state: Any, progress: Float[Array, ""]) -> Int[Array, " N"]:
        """Each environment's head in a learning round."""

    def reward_span(self, state: Any) -> Any:
        """The rewards' `top`, `least`, `low` with outliers clipped, and common `shift`."""


class Evaluation(NamedTuple):
    scores: Scores
    """`[VIEWS,F+1]`: of each candidate in the comparison, and then of the winner."""
    return_bounds: Float[Array, " 2"]


@pytree_dataclass
class SideBySide:
    """Candidate 2k draws the actions of head k, and candidate 2k+1 takes their mode."""

    discount: Float[Array, ""]
    budget: ParallelBudget = static()

    history_shows_choice = True

    def init(self, search: WithHeads, search_state: Any) -> Evaluation:
        scores = Scores(*jnp.zeros((3, len(VIEWS), search.candidate_count + 1), jnp.float32))
        return Evaluation(scores, jnp.array([jnp.inf, -jnp.inf], jnp.float32))

    def assign(self, search: WithHeads, state: LearnerState) -> Assignment:
        budget, since = self.budget, state.round - self.budget.learning_rounds
        rivals = jnp.arange(budget.batch, dtype=jnp.int32) % search.candidate_count
        candidate = jnp.where(since < budget.evaluation_rounds, rivals, self._winner(search, state))
        progress = state.round.astype(jnp.float32) / budget.learning_rounds
        head, deterministic = _head_and_mode(candidate)
        head = jnp.where(since < 0, search.assign(state.search, progress), head)
        return Assignment(
            jax.random.fold_in(state.key, 2 * state.round),
            search.policy(state.search, head, deterministic & (since >= 0)),
            jnp.where(since < 0, budget.batch, budget.evaluated).astype(jnp.int32),
            measures=since >= 0,
            afresh=(since == 0) | (since == budget.evaluation_rounds),
        )

    def observe(
        self, search: WithHeads, state: LearnerState, played: Played
    ) -> tuple[Evaluation, Measurement]:
        returns, (time, policy) = played.returns, (played.evidence.time, played.evidence.policy)
        own = jax.lax.cond(
            state.round < self.budget.learning_rounds,
            lambda: state.selection,
            lambda: self._scored(search, state, played),
        )
        head, deterministic = _head_and_mode(self._winner(search, state))
        shown = played.whole & ((policy.head == head) & (policy.greedy == deterministic))[None]
        found, lengths = take(Scores.of(returns, shown[None]), 0), time.astype(jnp.float32) + 1
        mean = jnp.where(found.episodes > 0, found.mean, jnp.nan)
        length = lengths.mean(where=shown)
        finished = shown & ~(played.evidence.cut & (time + 1 < self.budget.reach))
        return own, Measurement(mean, found.standard_error, own.return_bounds, length, finished)

    def after_learning(self, search: WithHeads, state: LearnerState, played_by: Any) -> Evaluation:
        return state.selection

    def after_measuring(self, state: LearnerState, returns: Measurement) -> Evaluation:
        return state.selection

    def choice(
        self, env: Env, search: WithHeads, state: LearnerState, delta: Float[Array, ""]
    ) -> Choice:
        own, won = state.selection, self._winner(search, state)
        final = take(take(own.scores, TRUE), -1)
        mean = jnp.where(final.episodes > 0, final.mean, jnp.nan)
        # How many episodes finish depends on their lengths, so no bound is proven for them.
        found = approximate(
            mean, final.standard_error, final.episodes, own.return_bounds, delta, self.budget.reach
        )
        policy = search.policy(state.search, *_head_and_mode(won))
        return Choice(policy, found, won, search.candidate_names)

    def _scored(self, search: WithHeads, state: LearnerState, played: Played) -> Evaluation:
        budget, own, count = self.budget, state.selection, search.candidate_count
        returns, time, since = played.returns, played.evidence.time, state.round
        since, length = since - budget.learning_rounds, len(time)
        # Only episodes that had time for any length count, or short ones would be favoured.
        step = (
            since % budget.evaluation_rounds * length + jnp.arange(length, dtype=jnp.int32)[:, None]
        )
        counted = played.whole & (step - time + budget.reach <= budget.evaluation_rounds * length)
        rivals = jnp.arange(budget.batch, dtype=jnp.int32) % count
        group = jnp.where(since < budget.evaluation_rounds, rivals, count)
        groups = jax.nn.one_hot(group, count + 1, dtype=bool).T[:, None] & counted[None]

        span, steps = search.reward_span(state.search), discounted_steps(self.discount, time + 1)
        unshifted = returns - span.shift * steps
        views = jnp.stack([returns, unshifted, unshifted.clip((span.low - span.shift) * steps)])
        scores = own.scores.joined(jax.vmap(Scores.of, (0, None))(views, groups))
        low = returns.min(where=counted, initial=own.return_bounds[0])
        high = returns.max(where=counted, initial=own.return_bounds[1])
        return Evaluation(scores, jnp.stack([low, high]))

    def _winner(self, search: WithHeads, state: LearnerState) -> Int[Array, ""]:
        """Until the comparison is over, the policy whose returns the history shows."""
        count, span = search.candidate_count, search.reward_span(state.search)
        scores = jax.tree.map(lambda leaf: leaf[:, :count], state.selection.scores)
        # Drawing actions risks a huge penalty that few episodes may not show, so it is charged one.
        draws = ~_head_and_mode(jnp.arange(count, dtype=jnp.int32))[1]
        handicaps = jnp.where(draws, (span.low - span.least) / scores.episodes[TRUE].clip(1), 0)
        order = (*range(1, count, 2), *range(0, count, 2))
        won = winner(scores, handicaps, span.top - span.least, order)
        over = state.round >= self.budget.learning_rounds + self.budget.evaluation_rounds
        return jnp.where(over, won, 0)


def _head_and_mode(index: Int[Array, "*N"]) -> tuple[Int[Array, "*N"], Bool[Array, "*N"]]:
    return index // 2, index % 2 == 1
