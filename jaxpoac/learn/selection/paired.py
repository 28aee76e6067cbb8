"""For parallel environments: the candidates play in turn on the same luck, and then the winner."""

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core import scopes
from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import packed, pytree_dataclass, select_whole, static, take, unpacked
from jaxpoac.core.trajectories import episode_sums
from jaxpoac.learn.collection.base import Assignment, Played
from jaxpoac.learn.history import HistoryRows
from jaxpoac.learn.intervals import approximate, widest_gap
from jaxpoac.learn.search import Best, Measurement
from jaxpoac.learn.selection.base import Choice
from jaxpoac.learn.selection.parallel_budget import ParallelBudget
from jaxpoac.learn.selection.scores import Scores
from jaxpoac.learn.states import LearnerState

_ALLOWANCES = 8
"""An episode counts only if it began with a certain number of steps left, its *allowance*. Counting
all that finish would favour short ones. Scores are kept for `reach`, half of it, and so on."""


class WithHeads(Protocol):
    """An algorithm whose policy has several heads."""

    candidate_names: Any

    def policy(self, state: Any, head: Any = ..., deterministic: Any = ...) -> Any: ...

    def assign(self, state: Any, key: Any, progress: Float[Array, ""]) -> tuple[Array, Any]:
        """Each environment's head in a learning round, and its `Assignment.probe`."""

    def luck(self, state: Any, rollout: Any) -> Float[Array, "L N"]:
        """What each step's reward owes to a rare event, or to the lack of one."""


def candidate_names(heads: tuple[str, ...]) -> tuple[str, ...]:
    """Each head, and the first as it was at its best: by its likeliest actions, then drawing."""
    return tuple(name + way for way in ("-likeliest", "") for name in (*heads, "earlier"))


@pytree_dataclass
class Evaluation:
    span: Scores
    """Of the first head's latest episodes in training. A *span* closes past half a batch."""
    opened: Bool[Array, ""]
    opener: dict[str, Array]
    """The policy of the span's first round, once that is played."""
    earlier: Best
    """The opener of the best span. Both are `packed`, since each leaf would cost kernels."""
    trials: Scores
    """`[F+1,_ALLOWANCES,N]`: of each candidate and then of the winner, in each environment."""
    longest: Int[Array, " F+1"]
    """The most steps that an episode of each has lasted, finished or not."""
    winner: Int[Array, ""]
    earned: Float[Array, "N 2"]
    """The discounted sum of each environment's episode so far, and that of its luck."""
    return_bounds: Float[Array, " 2"]
    """Of every head's episodes, in training too."""
    reward_gap: Float[Array, ""]
    rows: HistoryRows = static()
    """For migrations, which have only a state to tell them where learning ends."""


@pytree_dataclass
class Paired:
    discount: Float[Array, ""]
    budget: ParallelBudget = static()

    history_shows_choice = True

    def init(self, search: WithHeads, search_state: Any) -> Evaluation:
        budget, zero = self.budget, jnp.float32(0)
        shape = budget.candidates + 1, _ALLOWANCES, budget.batch
        first = packed(search.policy(search_state))
        return Evaluation(
            Scores(zero, zero, zero),
            jnp.bool_(False),
            first,
            Best(first, zero - jnp.inf),
            Scores(*jnp.zeros((3, *shape), jnp.float32)),
            jnp.zeros(budget.candidates + 1, jnp.int32),
            jnp.int32(0),
            jnp.zeros((budget.batch, 2), jnp.float32),
            jnp.float32([jnp.inf, -jnp.inf]),
            zero,
            HistoryRows.of(budget),
        )

    def assign(self, search: WithHeads, state: LearnerState) -> Assignment:
        budget, (turn, played) = self.budget, self._turn(state)
        learns, compares = turn < 0, turn < budget.candidates
        candidate = jnp.where(compares, turn, state.selection.winner).clip(0)
        policy = self._policy(search, state, candidate)
        progress = state.round.astype(jnp.float32) / budget.learning_rounds
        key = jax.random.fold_in(state.key, 2 * (budget.rounds + state.round))
        heads, probe = search.assign(state.search, key, progress)
        policy = dataclasses.replace(
            policy,
            head=jnp.where(learns, heads, policy.head),
            greedy=jnp.full(budget.batch, policy.greedy & ~learns),
        )
        # Every candidate's turn has the keys of the first.
        round = jnp.where(compares & ~learns, budget.learning_rounds + played, state.round)
        return Assignment(
            jax.random.fold_in(state.key, 2 * round),
            policy,
            jnp.where(learns, budget.batch, budget.measured).astype(jnp.int32),
            measures=~learns,
            afresh=~learns & (played == 0),
            probe=None if probe is None else jnp.where(learns, probe, -1),
            round=state.round,
        )

    def observe(
        self, search: WithHeads, state: LearnerState, played: Played
    ) -> tuple[Evaluation, Measurement]:
        budget, turn, rollout = self.budget, self._turn(state)[0], played.evidence

        @jax.named_scope(scopes.MEASURING)
        def compared() -> Float[Array, "L N"]:
            luck = search.luck(state.search, rollout.first(budget.measured))
            return jnp.pad(luck, ((0, 0), (0, budget.batch - budget.measured)))

        compares = (turn >= 0) & (turn < budget.candidates)
        luck = jax.lax.cond(compares, compared, lambda: jnp.zeros_like(played.returns))
        # `played.returns` are weighted for the episodes that were dropped, and these are plain.
        weights = self.discount ** rollout.time.astype(jnp.float32)
        parts = weights[..., None] * jnp.stack([played.steps.reward, luck], axis=-1)
        earned, sums = episode_sums(state.selection.earned, played.steps.ended[:-1, :, None], parts)
        own = jax.lax.cond(
            turn < 0,
            lambda: state.selection,
            lambda: self._scored(state, played, sums[..., 0] - sums[..., 1]),
        )
        # The history shows the first head's draws, and then the winner.
        drawn = (rollout.policy.head == 0) & ~rollout.policy.greedy & ~rollout.probing
        drawn &= turn != budget.candidates - 1
        shown = played.whole & (drawn | (turn == budget.candidates))[None]
        found = take(Scores.of(played.returns, shown[None]), 0)
        kept = played.whole & ~(rollout.cut & (rollout.time + 1 < budget.reach))
        own = self._with_extremes(
            dataclasses.replace(own, earned=earned), played, sums[..., 0], kept
        )
        return dataclasses.replace(own, span=own.span.joined(found)), Measurement(
            jnp.where(found.episodes > 0, found.mean, jnp.nan),
            found.standard_error,
            own.return_bounds,
            (rollout.time.astype(jnp.float32) + 1).mean(where=shown),
            shown & kept,
        )

    def after_learning(self, search: WithHeads, state: LearnerState, played_by: Any) -> Evaluation:
        """A span is credited to its first policy. The faults of its last have yet to show."""
        own = state.selection
        opener = select_whole(own.opened, own.opener, packed(played_by))
        score = own.span.mean - own.span.standard_error
        closes = 2 * own.span.episodes > self.budget.batch
        better = closes & (score > own.earlier.measured_return)
        return dataclasses.replace(
            own,
            span=jax.tree.map(lambda figure: jnp.where(closes, 0, figure), own.span),
            opened=~closes,
            opener=opener,
            earlier=select_whole(better, Best(opener, score), own.earlier),
        )

    def after_measuring(self, state: LearnerState, returns: Measurement) -> Evaluation:
        own, budget = state.selection, self.budget
        over = state.round + 1 == budget.learning_rounds + budget.comparing_rounds
        trials = take(self._counted(own), (slice(-1), slice(budget.measured)))
        return dataclasses.replace(own, winner=jnp.where(over, winner(trials), own.winner))

    def choice(
        self, env: Env, search: WithHeads, state: LearnerState, delta: Float[Array, ""]
    ) -> Choice:
        own = state.selection
        final = take(self._counted(own), -1).pooled()
        mean = jnp.where(final.episodes > 0, final.mean, jnp.nan)
        # How many episodes finish depends on their lengths, so no bound is proven for them.
        seen = own.return_bounds, own.reward_gap
        found = approximate(
            mean, final.standard_error, final.episodes, *seen, delta, self.budget.reach
        )
        # Until the comparison is over, it is the policy whose returns the history shows.
        over = self._turn(state)[0] == self.budget.candidates
        won = jnp.where(over, own.winner, self.budget.candidates // 2)
        return Choice(self._policy(search, state, won), found, won, search.candidate_names)

    def _turn(self, state: LearnerState) -> tuple[Int[Array, ""], Int[Array, ""]]:
        """Whose turn it is, and how many of its rounds have been played.

        It is negative in learning, then each candidate's, and then the winner's.
        """
        budget, since = self.budget, state.round - self.budget.learning_rounds
        turn = jnp.minimum(since // budget.trial_rounds, budget.candidates)
        return turn, since - turn * budget.trial_rounds

    def _policy(self, search: WithHeads, state: LearnerState, candidate: Int[Array, ""]) -> Any:
        sources, earlier = self.budget.candidates // 2, state.selection.earlier
        source, likeliest = candidate % sources, candidate < sources
        is_earlier = source == sources - 1
        policy = search.policy(state.search, jnp.where(is_earlier, 0, source))
        kept = is_earlier & jnp.isfinite(earlier.measured_return)
        policy = select_whole(kept, unpacked(earlier.policy, policy), policy)
        return dataclasses.replace(policy, greedy=likeliest)

    def _counted(self, own: Evaluation) -> Scores:
        """`[F+1,N]`: those with the least allowance that is twice the longest episode."""
        enough = _allowances(self.budget.reach)[None, 1:] >= 2 * own.longest[:, None]
        return jax.vmap(take)(own.trials, enough.sum(axis=1, dtype=jnp.int32))

    def _scored(
        self, state: LearnerState, played: Played, returns: Float[Array, "L N"]
    ) -> Evaluation:
        budget, own, time = self.budget, state.selection, played.evidence.time
        turn, done = self._turn(state)
        compares = turn < budget.candidates
        rounds = jnp.where(compares, budget.trial_rounds, budget.winner_rounds) - done
        left = rounds * len(time) - jnp.arange(len(time), dtype=jnp.int32)[:, None] + time
        counted = played.whole[None] & (left[None] >= _allowances(budget.reach)[:, None, None])
        by_env = jax.vmap(Scores.of, (1, 2), 1)(returns[..., None], counted[..., None])
        joined = take(own.trials, turn).joined(by_env)
        return dataclasses.replace(
            own,
            trials=jax.tree.map(lambda old, new: old.at[turn].set(new), own.trials, joined),
            longest=own.longest.at[turn].max(jnp.where(played.taken, time + 1, 0).max()),
        )

    def _with_extremes(
        self,
        own: Evaluation,
        played: Played,
        returns: Float[Array, "L N"],
        kept: Bool[Array, "L N"],
    ) -> Evaluation:
        low = returns.min(where=kept, initial=own.return_bounds[0])
        high = returns.max(where=kept, initial=own.return_bounds[1])
        # Only a discounted episode is dropped, and then its rewards stand in for its return.
        gap = widest_gap(played.steps.reward.reshape(1, -1), played.taken.reshape(1, -1))[0]
        gap = jnp.maximum(own.reward_gap, jnp.where(self.discount < 1, gap, 0))
        return dataclasses.replace(own, return_bounds=jnp.stack([low, high]), reward_gap=gap)


def winner(trials: Scores) -> Int[Array, ""]:
    """The candidate with the greatest lead over the first, less that lead's standard error.

    `trials` is `[F,N]`. The luck of an environment is the same for all, and so cancels in a lead.
    The later half draw their actions. Where those seldom differ, they may have missed a large
    reward and show no error, so they must also make up for one episode's deviation.
    """
    shares = trials.episodes / trials.episodes.sum(axis=1, keepdims=True).clip(1)
    # Differences keep the digits of returns that are large and alike.
    returns = trials.mean - trials.mean[0, 0]
    means = (shares * returns).sum(axis=1)
    residuals = shares * (returns - means[:, None])
    gaps, count = residuals - residuals[:1], shares.shape[1]
    size = jnp.abs(gaps).max(axis=1).clip(1e-30)
    errors = size * jnp.sqrt(((gaps / size[:, None]) ** 2).sum(axis=1) * count / max(count - 1, 1))
    first, draws = take(trials, 0).pooled(), np.arange(len(means)) >= (len(means) + 1) // 2
    unseen = jnp.nan_to_num(jnp.sqrt(first.squares / first.episodes) / first.episodes)
    return (means - means[0] - errors - jnp.where(draws, unseen, 0)).argmax().astype(jnp.int32)


def _allowances(reach: int) -> Int[Array, " _ALLOWANCES"]:
    return jnp.int32([reach >> halvings for halvings in range(_ALLOWANCES)])
