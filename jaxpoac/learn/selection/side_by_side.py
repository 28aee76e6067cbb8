"""For parallel environments: the candidates play side by side, and then the winner alone."""

import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import pytree_dataclass, static, take
from jaxpoac.core.trajectories import discounted_steps, episode_sums
from jaxpoac.learn.collection.base import Assignment, Played
from jaxpoac.learn.intervals import approximate, widest_gap
from jaxpoac.learn.search import Measurement
from jaxpoac.learn.selection.base import Choice
from jaxpoac.learn.selection.parallel_budget import ParallelBudget
from jaxpoac.learn.selection.scores import CLIPPED, TRUE, UNSHIFTED, VIEWS, Scores, winner
from jaxpoac.learn.states import LearnerState

_ALLOWANCES = 8
"""An episode counts only if it began with a certain number of steps left, its *allowance*. Counting
all that finish would favour short ones. Scores are kept for `reach`, half of it, and so on."""
_UNSEEN = 3
"""An event that N episodes did not show has a chance below 3/N, with 95% confidence."""


class WithHeads(Protocol):
    """An algorithm whose policy has several heads."""

    candidate_names: Any
    candidate_count: Any

    def policy(self, state: Any, head: Any, deterministic: Any) -> Any: ...

    def assign(self, state: Any, progress: Float[Array, ""]) -> Int[Array, " N"]:
        """Each environment's head in a learning round."""

    def penalties(self, state: Any) -> Float[Array, "F 2"]:
        """What each candidate's head lost to outliers in training: per episode, and at worst."""

    def reward_span(self, state: Any) -> Any:
        """The rewards' `top`, `least`, `low` with outliers clipped, and common `shift`."""


class Evaluation(NamedTuple):
    scores: Scores
    """`[_ALLOWANCES,VIEWS,F+1]`: of each candidate in the comparison, and then of the winner."""
    longest: Int[Array, " F+1"]
    """The most steps that an episode of each has lasted, finished or not."""
    earned: Float[Array, " N"]
    """The discounted sum of each environment's episode so far."""
    return_bounds: Float[Array, " 2"]
    """Of every head's episodes, in training too."""
    reward_gap: Float[Array, ""]

    def counted(self, reach: int) -> Scores:
        """`[VIEWS,F+1]`: those with the least allowance that is twice the longest episode."""
        level = (_allowances(reach)[1:, None] >= 2 * self.longest[None]).sum(axis=0)
        return jax.tree.map(
            lambda leaf: jnp.take_along_axis(leaf, level[None, None], axis=0)[0], self.scores
        )


@pytree_dataclass
class SideBySide:
    """Candidate 2k draws the actions of head k, and candidate 2k+1 takes their mode."""

    discount: Float[Array, ""]
    budget: ParallelBudget = static()

    history_shows_choice = True

    def init(self, search: WithHeads, search_state: Any) -> Evaluation:
        groups, zero = search.candidate_count + 1, jnp.float32(0)
        scores = Scores(*jnp.zeros((3, _ALLOWANCES, len(VIEWS), groups), jnp.float32))
        earned, bounds = jnp.full(self.budget.batch, zero), jnp.float32([jnp.inf, -jnp.inf])
        return Evaluation(scores, jnp.zeros(groups, jnp.int32), earned, bounds, zero)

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
        kept = played.whole & ~(played.evidence.cut & (time + 1 < self.budget.reach))
        own = self._with_extremes(own, played, kept)
        return own, Measurement(mean, found.standard_error, own.return_bounds, length, shown & kept)

    def after_learning(self, search: WithHeads, state: LearnerState, played_by: Any) -> Evaluation:
        return state.selection

    def after_measuring(self, state: LearnerState, returns: Measurement) -> Evaluation:
        return state.selection

    def choice(
        self, env: Env, search: WithHeads, state: LearnerState, delta: Float[Array, ""]
    ) -> Choice:
        own, won = state.selection, self._winner(search, state)
        final = take(take(own.counted(self.budget.reach), TRUE), -1)
        mean = jnp.where(final.episodes > 0, final.mean, jnp.nan)
        # How many episodes finish depends on their lengths, so no bound is proven for them.
        seen = own.return_bounds, own.reward_gap
        found = approximate(
            mean, final.standard_error, final.episodes, *seen, delta, self.budget.reach
        )
        policy = search.policy(state.search, *_head_and_mode(won))
        return Choice(policy, found, won, search.candidate_names)

    def _scored(self, search: WithHeads, state: LearnerState, played: Played) -> Evaluation:
        budget, own, count = self.budget, state.selection, search.candidate_count
        returns, time, since = played.returns, played.evidence.time, state.round
        since, length = since - budget.learning_rounds, len(time)
        step = since % budget.evaluation_rounds * length + jnp.arange(length, dtype=jnp.int32)
        left = budget.evaluation_rounds * length - (step[:, None] - time)
        counted = played.whole[None] & (left[None] >= _allowances(budget.reach)[:, None, None])
        rivals = jnp.arange(budget.batch, dtype=jnp.int32) % count
        group = jnp.where(since < budget.evaluation_rounds, rivals, count)
        groups = jax.nn.one_hot(group, count + 1, dtype=bool).T[:, None] & played.taken[None]

        span, steps = search.reward_span(state.search), discounted_steps(self.discount, time + 1)
        unshifted = returns - span.shift * steps
        views = jnp.stack([returns, unshifted, unshifted.clip((span.low - span.shift) * steps)])
        of_views = functools.partial(jax.vmap(Scores.of, (0, None)), views)
        fresh = jax.vmap(of_views)(groups[None] & counted[:, None])
        longest = jnp.where(groups, time[None] + 1, 0).max(axis=(1, 2))
        return own._replace(
            scores=own.scores.joined(fresh), longest=jnp.maximum(own.longest, longest)
        )

    def _with_extremes(
        self, own: Evaluation, played: Played, kept: Bool[Array, "L N"]
    ) -> Evaluation:
        """`played.returns` are weighted for the episodes that were dropped, so these are plain."""
        steps, time = played.steps, played.evidence.time.astype(jnp.float32)
        earned, returns = episode_sums(
            own.earned, steps.ended[:-1], self.discount**time * steps.reward
        )
        low = returns.min(where=kept, initial=own.return_bounds[0])
        high = returns.max(where=kept, initial=own.return_bounds[1])
        # Only a discounted episode is dropped, and then its rewards stand in for its return.
        gap = widest_gap(steps.reward.reshape(1, -1), played.taken.reshape(1, -1))[0]
        gap = jnp.maximum(own.reward_gap, jnp.where(self.discount < 1, gap, 0))
        return own._replace(earned=earned, return_bounds=jnp.stack([low, high]), reward_gap=gap)

    def _winner(self, search: WithHeads, state: LearnerState) -> Int[Array, ""]:
        """Until the comparison is over, the policy whose returns the history shows."""
        count, span = search.candidate_count, search.reward_span(state.search)
        scores = jax.tree.map(
            lambda leaf: leaf[:, :count], state.selection.counted(self.budget.reach)
        )
        episodes, (usual, worst) = scores.episodes[TRUE].clip(1), search.penalties(state.search).T
        # A candidate answers for its head's outliers, as far as its few episodes could miss them.
        shown = scores.mean[CLIPPED] - scores.mean[UNSHIFTED]
        missed = (jnp.minimum(usual, _UNSEEN * worst / episodes) - shown).clip(0)
        # Drawing actions risks any outlier that was ever met, so it is charged at least one.
        draws = ~_head_and_mode(jnp.arange(count, dtype=jnp.int32))[1]
        handicaps = jnp.maximum(missed, jnp.where(draws, (span.low - span.least) / episodes, 0))
        order = (*range(1, count, 2), *range(0, count, 2))
        won = winner(scores, handicaps, span.top - span.least, order)
        over = state.round >= self.budget.learning_rounds + self.budget.evaluation_rounds
        return jnp.where(over, won, 0)


def _head_and_mode(index: Int[Array, "*N"]) -> tuple[Int[Array, "*N"], Bool[Array, "*N"]]:
    return index // 2, index % 2 == 1


def _allowances(reach: int) -> Int[Array, " _ALLOWANCES"]:
    return jnp.int32([reach >> halvings for halvings in range(_ALLOWANCES)])
