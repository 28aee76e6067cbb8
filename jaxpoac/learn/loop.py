"""The one learning loop: plan a round, play it, and hand the episodes to the search."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from jaxpoac.core.env import Env
from jaxpoac.core.errors import check_count
from jaxpoac.core.pytrees import pytree_dataclass, select, static, take
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.core.status import Status
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.asking import Request, told_episodes
from jaxpoac.learn.budget import Budget
from jaxpoac.learn.episodes import RoundPlan, fault, play
from jaxpoac.learn.intervals import Limits, estimate_from_rounds, mean_and_error
from jaxpoac.learn.race import Standings, first_standings
from jaxpoac.learn.results import Result, RoundInfo, empty_history
from jaxpoac.learn.search import Finding, Measurement, Round, Search
from jaxpoac.learn.states import State
from jaxpoac.policies.base import Mixture, Policy


@pytree_dataclass
class LearnerState(State):
    key: PRNGKeyArray
    round: Int[Array, ""]
    status: Int[Array, ""]
    env_steps: Int[Array, ""]
    search: Any
    kept: Policy
    """The finalists or, for a mixture, every policy played."""
    standings: Standings
    return_bounds: Float[Array, " 2"]
    history: RoundInfo


class Loop:
    """What every learner does with its `init`, `step` and `result`, whatever a round collects."""

    budget: Any
    init: Any
    step: Any
    result: Any

    @property
    def rounds(self) -> int:
        """The number of rounds, the final race included."""
        return self.budget.rounds

    @property
    def batch(self) -> int:
        """Episodes per round, or per probed step and round. For the actor-critic, its streams."""
        return self.budget.batch

    @jax.jit
    def advance(self, state: Any, count: Int[ArrayLike, ""]) -> Any:
        """Up to `count` more rounds, with one compilation for every count.

        Args:
            state: From `init`, `step` or `tell`.
            count: How many.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> int(learner.advance(state, 5).round)
            5
        """
        count = jnp.minimum(jnp.asarray(count, jnp.int32), self.rounds - state.round)
        return jax.lax.fori_loop(0, count, lambda _, state: self.step(state)[0], state)

    @jax.jit
    def run(self, key: PRNGKeyArray) -> Result:
        """All rounds, as one compiled program.

        Args:
            key: A JAX random key.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> keys = jax.random.split(jax.random.key(0), 3)
            >>> jax.vmap(learner.run)(keys).estimate.shape
            (3,)
        """
        state, _ = jax.lax.scan(
            lambda state, _: (self.step(state)[0], None), self.init(key), length=self.rounds
        )
        return self.result(state)

    def _active(self, state: Any) -> Bool[Array, ""]:
        """A failed search leaves the race to run; a failed environment stops everything."""
        learning = state.round < self.budget.learning_rounds
        stopped = jnp.where(learning, Status.EMPTY_FEASIBLE_SET, Status.NONFINITE_REWARD)
        return (state.round < self.rounds) & (state.status < stopped.astype(jnp.int32))

    def _close_round(
        self, state: Any, updated: Any, figures: tuple, cost: Array, fault: Array, status: Array
    ) -> tuple[Any, RoundInfo]:
        """Record a round. It teaches nothing if it was not needed, or the environment failed."""
        active = self._active(state)
        used = active & (fault == Status.OK)
        # The total stops at the largest int32, where it would wrap.
        cost = jnp.minimum(cost, MAX_COUNT - state.env_steps)
        env_steps = state.env_steps + jnp.where(active, cost, 0)
        info = RoundInfo(env_steps, *(jnp.where(used, figure, jnp.nan) for figure in figures))
        changes = {
            name: select(used, new, old)
            for name, old in vars(state).items()
            if (new := getattr(updated, name)) is not old
        }
        state = state._replace(**changes)._replace(
            round=jnp.minimum(state.round + 1, self.rounds),
            status=jnp.maximum(state.status, jnp.where(active, jnp.maximum(fault, status), 0)),
            env_steps=env_steps,
            history=jax.tree.map(
                lambda rows, row: rows.at[state.round].set(row, mode="drop"), state.history, info
            ),
        )
        return state, take(state.history, state.round - 1)


@pytree_dataclass
class Learner(Loop):
    """Learning rounds, then a race among the search's finalists. Every method is pure.

    A learner is a pytree, so one compilation serves all learners of the same shapes.
    """

    env: Env
    search: Search
    delta: Float[Array, ""]
    budget: Budget = static()
    mixture: bool = static()
    limits: Limits | None = None
    """Only the interval reads them."""

    @jax.jit
    def init(self, key: PRNGKeyArray) -> LearnerState:
        """The first state.

        Args:
            key: A JAX random key.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> int(state.round)
            0
        """
        key, search_key = jax.random.split(key)
        search = self.search.init(search_key)
        count = self.rounds if self.mixture else self.search.finalist_count
        kept = jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), self.search.policy(search)
        )
        zero = jnp.int32(0)
        bounds = jnp.array([jnp.inf, -jnp.inf], jnp.float32)
        standings = first_standings(self.search.finalist_count)
        history = empty_history(self.rounds)
        return LearnerState(key, zero, zero, zero, search, kept, standings, bounds, history)

    @jax.jit
    def step(self, state: LearnerState) -> tuple[LearnerState, RoundInfo]:
        """One round. Past the last round, the state stays as it is.

        Args:
            state: From `init`, `step` or `tell`.

        Returns:
            The next state, and that round's record.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> state, info = learner.step(state)
            >>> int(info.env_steps)
            64
        """
        return self._finish_round(state, *self._collect(state), None)

    @jax.jit
    def ask(self, state: LearnerState) -> Request:
        """The episodes that `step` would play. A round that needs none asks for no steps.

        Args:
            state: From `init`, `step` or `tell`.

        Returns:
            A request: how many `episodes` and `steps`, each episode's `length`, a `memory`, and
                `act(t, carry)`. With one simulator, play the episodes in turn with `act(t, carry,
                episode=i)`.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> request = learner.ask(state)
            >>> request.episodes, request.steps
            (32, 2)
        """
        plan = self._plan(state)
        plan = plan._replace(length=jnp.where(self._active(state), plan.length, 0))
        return Request(plan, self.search.probe, self._longest_episode)

    def tell(
        self,
        state: LearnerState,
        observations: Shaped[ArrayLike, "L+1 N ..."],
        actions: Shaped[ArrayLike, "L N ..."],
        rewards: Float[ArrayLike, "L N"],
        *,
        terminated: Bool[ArrayLike, "L N"] | None = None,
        truncated: Bool[ArrayLike, "L N"] | None = None,
        env_steps: Int[ArrayLike, ""] | None = None,
    ) -> tuple[LearnerState, RoundInfo]:
        """One round, as `step`, from the episodes that `ask(state)` requested.

        `terminated` and `truncated` flag the step with which an episode ended. Entries after that,
        or past its requested length, are ignored. `env_steps` replaces the count of steps taken.

        Args:
            state: From `init`, `step` or `tell`.
            observations: Time is the first axis. A tuple or dict space takes a tuple or dict of
                arrays.
            actions: Those that the request gave. An illegal one is refused, and a refused answer
                can be given again.
            rewards: Undiscounted.
            terminated: True at the step that ends an episode.
            truncated: The same, for a time limit.
            env_steps: The steps to count. The total may not pass 2³¹ - 1.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> zeros = np.zeros((3, 32), int)
            >>> state, info = learner.tell(state, zeros, zeros[1:], np.ones((2, 32)))
            >>> float(info.measured_return)
            2.0
        """
        request, flags = self.ask(state), {"terminated": terminated, "truncated": truncated}
        episodes = told_episodes(self.env, request, observations, actions, rewards, **flags)
        if env_steps is not None and not isinstance(env_steps, jax.core.Tracer):
            spent = 0 if isinstance(state.env_steps, jax.core.Tracer) else int(state.env_steps)
            field = f"env_steps, after {spent:,} so far," if spent else "env_steps"
            env_steps = check_count(field, np.asarray(env_steps).tolist(), 0, MAX_COUNT - spent)
        cost = None if env_steps is None else jnp.int32(env_steps)
        return self._finish_round(state, request.plan, episodes, cost)

    @jax.jit
    def result(self, state: LearnerState) -> Result:
        """The outcome so far. The estimate is NaN until the policy has been measured.

        Args:
            state: From `init`, `step` or `tell`.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> bool(jnp.isnan(learner.result(state).estimate))
            True
        """
        index = jnp.arange(self.rounds, dtype=jnp.int32)
        policy: Policy | Mixture
        if self.mixture:
            # A run that stopped early fills the mixture by repeating the policies it did play.
            played = (~jnp.isnan(state.history.measured_return)).sum(dtype=jnp.int32)
            chosen = index % jnp.maximum(played, 1)
            policy = Mixture(take(state.kept, chosen))
            weights = jnp.zeros_like(index).at[chosen].add(1).astype(jnp.float32)
        else:
            policy = take(state.kept, state.standings.order[0])
            weights = (index >= self.rounds - self.budget.race.measuring_rounds).astype(jnp.float32)
        found = estimate_from_rounds(
            state.history,
            weights,
            self.batch if self.mixture else self._episodes_per_round,
            state.return_bounds,
            self.limits,
            self.delta,
            self.env.horizon,
            one_policy=not self.mixture,
        )
        figures = policy, found.status(state.status), *found[:2], state.env_steps, state.history
        names = self.search.name, ("mixture",) if self.mixture else self.search.finalist_names
        return Result.tree_unflatten(names, (*figures, state.standings.order[0], found.proven))

    @property
    def _episodes_per_round(self) -> int:
        return self.batch * len(self.search.probe.strata(self.env.horizon).switch)

    @property
    def _longest_episode(self) -> int:
        return int(self.search.probe.strata(self.env.horizon).length.max())

    def _plan(self, state: LearnerState) -> RoundPlan:
        horizon, learning_rounds = self.env.horizon, self.budget.learning_rounds
        learning = state.round < learning_rounds
        heat, _, place = self.budget.race.heat(state.round - learning_rounds)
        finalist = take(state.kept, state.standings.order[place])
        switch, length = (
            jnp.where(learning, jnp.repeat(np.int32(column), self.batch), horizon)
            for column in self.search.probe.strata(horizon)
        )
        draw = jnp.where(learning, state.round, learning_rounds + heat)
        policy = select(learning, self.search.policy(state.search), finalist)
        return RoundPlan(jax.random.fold_in(state.key, 2 * draw), policy, switch, length)

    @jax.jit
    def _finish_round(
        self,
        state: LearnerState,
        plan: RoundPlan,
        episodes: Trajectory,
        cost: Int[Array, ""] | None,
    ) -> tuple[LearnerState, RoundInfo]:
        horizon = self.env.horizon
        learning = state.round < self.budget.learning_rounds
        returns = self._measure(episodes, plan.switch == horizon, state.return_bounds)

        # The round number is the same for every seed, so this stays a branch under vmap.
        updated, finding = jax.lax.cond(
            learning,
            lambda: self._learn(state, plan, episodes, returns),
            lambda: self._race(state, returns),
        )
        updated = updated._replace(return_bounds=returns.bounds)

        if cost is None:
            cost = (episodes.live & plan.wanted(len(episodes.live))).sum(dtype=jnp.int32)
        figures = finding.optimistic_value, returns.mean, returns.standard_error, finding.survivors
        env_status = fault(episodes, plan, self.env.observation_space)
        return self._close_round(state, updated, figures, cost, env_status, finding.status)

    def _collect(self, state: LearnerState) -> tuple[RoundPlan, Trajectory]:
        plan = self._plan(state)
        return plan, play(self.env, self.search.probe, plan, self._longest_episode)

    def _stages(self, state: LearnerState, plan: RoundPlan, episodes: Trajectory) -> dict[str, Any]:
        returns = self._measure(episodes, plan.switch == self.env.horizon, state.return_bounds)
        evidence = Round(state.round, self.budget.learning_rounds, episodes, returns)
        updated, _ = self.search.update(state.search, state.key, evidence)
        return self.search.stages(state.search, updated, evidence)

    def _measure(
        self, episodes: Trajectory, whole: Bool[Array, " N"], bounds: Float[Array, " 2"]
    ) -> Measurement:
        returns = episodes.returns(self.env.discount, self.env.horizon)
        low = returns.min(where=whole, initial=bounds[0])
        high = returns.max(where=whole, initial=bounds[1])
        return Measurement(*mean_and_error(returns, whole), jnp.stack([low, high]))

    def _learn(
        self, state: LearnerState, plan: RoundPlan, episodes: Trajectory, returns: Measurement
    ) -> tuple[LearnerState, Finding]:
        key = jax.random.fold_in(state.key, 2 * state.round + 1)
        evidence = Round(state.round, self.budget.learning_rounds, episodes, returns)
        search, finding = self.search.update(state.search, key, evidence)
        search = select(finding.status == Status.NONFINITE_ESTIMATE, state.search, search)
        if self.mixture:
            kept = jax.tree.map(
                lambda rows, row: rows.at[state.round].set(row), state.kept, plan.policy
            )
        elif (plans := self.search.plans_after(state.round, evidence.total)) is True:
            kept = self.search.finalists(search)
        else:
            kept = jax.lax.cond(plans, lambda: self.search.finalists(search), lambda: state.kept)
        return state._replace(search=search, kept=kept), finding

    def _race(self, state: LearnerState, returns: Measurement) -> tuple[LearnerState, Finding]:
        index = state.round - self.budget.learning_rounds
        standings = self.budget.race.record(state.standings, index, returns)
        return state._replace(standings=standings), Finding.of(jnp.nan, True)
