"""For streams: a heat in which the finalists play side by side, and then the winner's measure."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import pytree_dataclass, static, take
from jaxpoac.core.trajectories import discounted_steps
from jaxpoac.learn.actor_critic.search import ActorCritic
from jaxpoac.learn.collection.base import Assignment, Played
from jaxpoac.learn.intervals import approximate
from jaxpoac.learn.search import Measurement
from jaxpoac.learn.selection.base import Choice
from jaxpoac.learn.selection.scores import TRUE, VIEWS, Scores, winner
from jaxpoac.learn.states import LearnerState
from jaxpoac.learn.stream_budget import StreamBudget


class HeatState(NamedTuple):
    scores: Scores
    """`[VIEWS,F+1]`: of each finalist in the heat, and then of the winner."""
    return_bounds: Float[Array, " 2"]


@pytree_dataclass
class Heat:
    """Finalist 2k draws the actions of head k, and finalist 2k+1 takes its likeliest."""

    discount: Float[Array, ""]
    budget: StreamBudget = static()

    history_shows_choice = True

    def init(self, search: ActorCritic, search_state: Any) -> HeatState:
        scores = Scores(*jnp.zeros((3, len(VIEWS), search.finalist_count + 1), jnp.float32))
        return HeatState(scores, jnp.array([jnp.inf, -jnp.inf], jnp.float32))

    def assign(self, search: ActorCritic, state: LearnerState) -> Assignment:
        budget, raced = self.budget, state.round - self.budget.learning_rounds
        rivals = jnp.arange(budget.batch, dtype=jnp.int32) % search.finalist_count
        finalist = jnp.where(raced < budget.race_rounds, rivals, self._winner(search, state))
        progress = state.round.astype(jnp.float32) / budget.learning_rounds
        head, likeliest = _finalist(finalist)
        head = jnp.where(raced < 0, search.assign(state.search, progress), head)
        return Assignment(
            jax.random.fold_in(state.key, 2 * state.round),
            search.policy(state.search, head, likeliest & (raced >= 0)),
            jnp.where(raced < 0, budget.batch, budget.racers).astype(jnp.int32),
            measures=raced >= 0,
            afresh=(raced == 0) | (raced == budget.race_rounds),
        )

    def observe(
        self, search: ActorCritic, state: LearnerState, played: Played
    ) -> tuple[HeatState, Measurement]:
        returns, (time, policy) = played.returns, (played.evidence.time, played.evidence.policy)
        own = jax.lax.cond(
            state.round < self.budget.learning_rounds,
            lambda: state.selection,
            lambda: self._scored(search, state, played),
        )
        head, likeliest = _finalist(self._winner(search, state))
        shown = played.whole & ((policy.head == head) & (policy.greedy == likeliest))[None]
        found, lengths = take(Scores.of(returns, shown[None]), 0), time.astype(jnp.float32) + 1
        mean = jnp.where(found.episodes > 0, found.mean, jnp.nan)
        length = lengths.mean(where=shown)
        finished = shown & ~(played.evidence.cut & (time + 1 < self.budget.reach))
        return own, Measurement(mean, found.standard_error, own.return_bounds, length, finished)

    def after_learning(self, search: ActorCritic, state: LearnerState, played_by: Any) -> HeatState:
        return state.selection

    def after_measuring(self, state: LearnerState, returns: Measurement) -> HeatState:
        return state.selection

    def choice(
        self, env: Env, search: ActorCritic, state: LearnerState, delta: Float[Array, ""]
    ) -> Choice:
        own, won = state.selection, self._winner(search, state)
        final = take(take(own.scores, TRUE), -1)
        mean = jnp.where(final.episodes > 0, final.mean, jnp.nan)
        # How many episodes a stream finishes depends on them, so no bound is proven for them.
        found = approximate(
            mean, final.standard_error, final.episodes, own.return_bounds, delta, self.budget.reach
        )
        policy = search.policy(state.search, *_finalist(won))
        return Choice(policy, found, won, search.finalist_names)

    def _scored(self, search: ActorCritic, state: LearnerState, played: Played) -> HeatState:
        budget, own, count = self.budget, state.selection, search.finalist_count
        returns, time, raced = played.returns, played.evidence.time, state.round
        raced, length = raced - budget.learning_rounds, len(time)
        # Only episodes that had time for any length count, or short ones would be favoured.
        step = raced % budget.race_rounds * length + jnp.arange(length, dtype=jnp.int32)[:, None]
        counted = played.whole & (step - time + budget.reach <= budget.race_rounds * length)
        rivals = jnp.arange(budget.batch, dtype=jnp.int32) % count
        group = jnp.where(raced < budget.race_rounds, rivals, count)
        groups = jax.nn.one_hot(group, count + 1, dtype=bool).T[:, None] & counted[None]

        span, steps = search.reward_span(state.search), discounted_steps(self.discount, time + 1)
        unshifted = returns - span.shift * steps
        views = jnp.stack([returns, unshifted, unshifted.clip((span.low - span.shift) * steps)])
        scores = own.scores.joined(jax.vmap(Scores.of, (0, None))(views, groups))
        low = returns.min(where=counted, initial=own.return_bounds[0])
        high = returns.max(where=counted, initial=own.return_bounds[1])
        return HeatState(scores, jnp.stack([low, high]))

    def _winner(self, search: ActorCritic, state: LearnerState) -> Int[Array, ""]:
        """Until the heat is over, the policy whose returns the history shows."""
        count, span = search.finalist_count, search.reward_span(state.search)
        scores = jax.tree.map(lambda leaf: leaf[:, :count], state.selection.scores)
        # Drawing actions risks a huge penalty that the heat may not show, so it is charged one.
        draws = ~_finalist(jnp.arange(count, dtype=jnp.int32))[1]
        handicaps = jnp.where(draws, (span.low - span.least) / scores.episodes[TRUE].clip(1), 0)
        order = (*range(1, count, 2), *range(0, count, 2))
        won = winner(scores, handicaps, span.top - span.least, order)
        over = state.round >= self.budget.learning_rounds + self.budget.race_rounds
        return jnp.where(over, won, 0)


def _finalist(index: Int[Array, "*N"]) -> tuple[Int[Array, "*N"], Bool[Array, "*N"]]:
    return index // 2, index % 2 == 1
