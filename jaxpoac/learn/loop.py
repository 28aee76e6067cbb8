"""The one learning loop: collect a round's experience, and hand it to the search."""

import dataclasses
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from jaxpoac.core import scopes
from jaxpoac.core.arithmetic import exactly
from jaxpoac.core.env import Env
from jaxpoac.core.errors import check_count
from jaxpoac.core.pytrees import pytree_dataclass, select, select_whole, static, take
from jaxpoac.core.sharding import Devices
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.core.status import Status
from jaxpoac.learn.collection.audit import audited
from jaxpoac.learn.collection.base import Collection, Played, fault
from jaxpoac.learn.counters import no_steps, with_steps
from jaxpoac.learn.history import HistoryRows
from jaxpoac.learn.infos import final_means, with_told_info
from jaxpoac.learn.results import Result, RoundInfo
from jaxpoac.learn.search import Algorithm, Finding, Round
from jaxpoac.learn.selection.base import Selection
from jaxpoac.learn.states import LearnerState


@pytree_dataclass
class Learner:
    """Learning rounds, then rounds that choose and measure a policy. Every method is pure.

    A learner is a pytree, so one compilation serves all learners of the same shapes.
    """

    env: Env
    search: Algorithm
    collection: Collection
    selection: Selection
    delta: Float[Array, ""]
    devices: Devices = static(default=Devices())
    counts_widely: bool = static(default=False)
    """Whether the budget passes what an int32 can count."""

    @property
    def budget(self) -> Any:
        return self.selection.budget

    @property
    def rounds(self) -> int:
        """The number of rounds, those of evaluation included."""
        return self.budget.rounds

    @property
    def batch(self) -> int:
        """Episodes per round, or per probed step and round, or else parallel environments."""
        return self.budget.batch

    @jax.jit
    def advance(self, state: LearnerState, count: Int[ArrayLike, ""]) -> LearnerState:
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
        state = jax.lax.fori_loop(0, count, lambda _, state: self.step(state)[0], state)
        return self._placed(state)

    def run(self, key: PRNGKeyArray, policy: Any = None) -> Result:
        """All rounds, as one compiled program.

        Args:
            key: A JAX random key.
            policy: For `actor_critic` and `ppo`: one to start from, of the same spaces and parts.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> keys = jax.random.split(jax.random.key(0), 3)
            >>> jax.vmap(learner.run)(keys).estimate.shape
            (3,)
        """
        return self._starting_from(policy)._run(key)

    def init(self, key: PRNGKeyArray, policy: Any = None) -> LearnerState:
        """The first state.

        Args:
            key: A JAX random key.
            policy: For `actor_critic` and `ppo`: one to start from, of the same spaces and parts.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> int(state.round)
            0
        """
        return self._starting_from(policy)._init(key)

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
        return self._finish_round(state, self._collect(state), None)

    @jax.jit
    def ask(self, state: LearnerState) -> Any:
        """The episodes that `step` would play. A round that needs none asks for no steps.

        Args:
            state: From `init`, `step` or `tell`.

        Returns:
            A request: how many `episodes` and `steps`, each episode's `length`, a `memory`, and
                `act(t, carry)`. With one simulator, play the episodes in turn with `act(t, carry,
                episode=i)`. For `actor_critic` and `ppo`, it has `streams` in place of episodes.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> request = learner.ask(state)
            >>> request.episodes, request.steps
            (32, 2)
        """
        assignment = self.selection.assign(self.search, state)
        assignment = assignment._replace(rows=jnp.where(self._active(state), assignment.rows, 0))
        return self.collection.request(self.env, state.collection, assignment)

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
        info: dict[str, Float[ArrayLike, "L N"]] | None = None,
    ) -> tuple[LearnerState, RoundInfo]:
        """One round, as `step`, from the episodes that `ask(state)` requested.

        `terminated` and `truncated` flag the step with which an episode ended. Entries after that,
        or past its requested length, are ignored; but a parallel environment goes on, with the
        first observation of its next episode. `env_steps` replaces the count of steps taken.

        Args:
            state: From `init`, `step` or `tell`.
            observations: Time is the first axis. A tuple or dict space takes a tuple or dict of
                arrays.
            actions: Those that the request gave. Others, as from a log, are refused, but for
                about one in 1,000 that rounding may explain. A refused answer can be given again.
                Under `jit` the run stops instead, with the status `unasked-action`.
            rewards: Undiscounted.
            terminated: True at the step that ends an episode.
            truncated: The same, for a time limit.
            env_steps: The steps to count. They may not pass 2³¹ - 1, nor may the total unless the
                budget does.
            info: For the record of `actor_critic` and `ppo`: numbers by their `info_names`.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> state = learner.init(jax.random.key(0))
            >>> request, seen = learner.ask(state), np.zeros((3, 32), int)
            >>> actions = [request.act(t, request.memory.first(seen[t])) for t in range(2)]
            >>> state, info = learner.tell(state, seen, actions, np.ones((2, 32)))
            >>> float(info.measured_return)
            2.0
        """
        request, played = self._replayed(
            state, observations, actions, rewards, terminated=terminated, truncated=truncated
        )
        played = audited(self.collection, self.env, request, played)
        if env_steps is not None and not isinstance(env_steps, jax.core.Tracer):
            traced = isinstance(state.env_steps, jax.core.Tracer)
            spent = 0 if traced or self.counts_widely else int(state.env_steps)
            field = f"env_steps, after {spent:,} so far," if spent else "env_steps"
            env_steps = check_count(field, np.asarray(env_steps).tolist(), 0, MAX_COUNT - spent)
        cost = None if env_steps is None else jnp.int32(env_steps)
        return self._finish_round(state, with_told_info(self.env, played, info), cost)

    def restart(self, state: LearnerState) -> LearnerState:
        """For simulators that have lost their episodes: the next round asks for new ones.

        Args:
            state: From `init`, `step` or `tell`.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> int(learner.restart(learner.init(jax.random.key(0))).round)
            0
        """
        return state._replace(collection=self.collection.restart(state.collection))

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
        policy, found, winner, names = self.selection.choice(
            self.env, self.search, state, self.delta
        )
        figures = *found, state.env_steps, state.history
        result = Result(
            policy, found.status(state.status), *figures, winner, self.search.name, names
        )
        return self.devices.whole(result)

    def _replayed(
        self, state: LearnerState, observations: Any, actions: Any, rewards: Any, **flags: Any
    ) -> tuple[Any, Played]:
        request, arrays = self.ask(state), (observations, actions, rewards)
        return request, self.collection.replay(
            self.env, state.collection, request, *arrays, **flags
        )

    def _tell_unaudited(
        self, state: LearnerState, info: Any = None, **answer: Any
    ) -> tuple[LearnerState, RoundInfo]:
        """For `Collection.drive`, whose actions need not be computed a second time."""
        played = self._replayed(state, **{"terminated": None, "truncated": None} | answer)[1]
        return self._finish_round(state, played._replace(info=info), None)

    def _starting_from(self, policy: Any) -> "Learner":
        if policy is None:
            return self
        return dataclasses.replace(self, search=self.search.starting_from(policy))

    @jax.jit
    @exactly
    def _init(self, key: PRNGKeyArray) -> LearnerState:
        key, search_key = jax.random.split(key)
        search, zero = self.search.init(search_key), jnp.int32(0)
        state = LearnerState(
            key,
            *(zero, zero, no_steps((), self.counts_widely)),
            search,
            self.collection.init(self.env, key, self.search.policy(search)),
            self.selection.init(self.search, search),
            HistoryRows.of(self.budget).blank(
                self.search.diagnostics, self.env.info_names, self.counts_widely
            ),
        )
        return self._placed(state)

    @jax.jit
    def _run(self, key: PRNGKeyArray) -> Result:
        state, _ = jax.lax.scan(
            lambda state, _: (self.step(state)[0], None), self._init(key), length=self.rounds
        )
        return self.result(state)

    def _active(self, state: LearnerState) -> Bool[Array, ""]:
        """A failed search leaves the evaluation to run; a failed environment stops everything."""
        learning = state.round < self.budget.learning_rounds
        stopped = jnp.where(learning, Status.EMPTY_FEASIBLE_SET, Status.NONFINITE_REWARD)
        return (state.round < self.rounds) & (state.status < stopped.astype(jnp.int32))

    def _collect(self, state: LearnerState) -> Played:
        return self.collection.play(self.env, state.collection, self.ask(state))

    def _evidence(self, state: LearnerState, played: Played) -> tuple[Any, Round]:
        """The selection's next state, and what the search is shown."""
        selection, returns = self.selection.observe(self.search, state, played)
        return selection, Round(state.round, self.budget.learning_rounds, played.evidence, returns)

    @jax.jit
    def _finish_round(
        self, state: LearnerState, played: Played, cost: Int[Array, ""] | None
    ) -> tuple[LearnerState, RoundInfo]:
        selection, evidence = self._evidence(state, played)
        seen, returns = state._replace(selection=selection), evidence.returns
        env_status = fault(played, self.env.observation_space)
        used = self._active(state) & (env_status == Status.OK)

        def learn() -> tuple[Any, Any, Finding]:
            key = jax.random.fold_in(state.key, 2 * state.round + 1)
            with jax.named_scope(scopes.TARGETS):
                search, finding = self.search.update(state.search, key, evidence)
            finite = finding.status != Status.NONFINITE_ESTIMATE
            search = self.search.kept(used & finite, search, state.search)
            learned, played_by = seen._replace(search=search), self.search.policy(state.search)
            return search, self.selection.after_learning(self.search, learned, played_by), finding

        def measure() -> tuple[Any, Any, Finding]:
            absent = dict.fromkeys(self.search.diagnostics, jnp.float32(jnp.nan))
            finding = Finding.of(jnp.nan, True)._replace(diagnostics=absent or None)
            return state.search, self.selection.after_measuring(seen, returns), finding

        # The round number is the same for every seed, so this stays a branch under vmap.
        *parts, finding = jax.lax.cond(state.round < self.budget.learning_rounds, learn, measure)
        info = RoundInfo(
            played.taken.sum(dtype=jnp.int32) if cost is None else cost,
            finding.optimistic_value,
            returns.mean,
            returns.standard_error,
            finding.survivors,
            **(finding.diagnostics or {}),
            episode_length=returns.length,
            info=final_means(self.env, played, returns.finished),
        )
        updated = {"collection": played.state, "selection": parts[1]}
        state = state._replace(search=parts[0])
        return self._close_round(state, updated, info, env_status, finding.status)

    def _close_round(
        self,
        state: LearnerState,
        updated: dict[str, Any],
        info: RoundInfo,
        env_status: Int[Array, ""],
        status: Int[Array, ""],
    ) -> tuple[LearnerState, RoundInfo]:
        """Record a round. It teaches nothing if it was not needed, or the environment failed."""
        active = self._active(state)
        used = active & (env_status == Status.OK)
        env_steps = with_steps(state.env_steps, jnp.where(active, cast(Array, info.env_steps), 0))
        figures = jax.tree.map(lambda figure: jnp.where(used, figure, jnp.nan), info[1:])
        rows = HistoryRows.of(self.budget)
        info = RoundInfo(env_steps, *figures)._replace(
            round=state.round if rows.stride > 1 else None
        )
        status = jnp.where(active, jnp.maximum(env_status, status), 0)
        after = state._replace(
            **select_whole(used, updated, {name: getattr(state, name) for name in updated}),
            round=jnp.minimum(state.round + 1, self.rounds),
            status=jnp.maximum(state.status, status),
            env_steps=env_steps,
            history=rows.recorded(state.history, state.round, info),
        )
        return self._placed(after), select(state.round < self.rounds, info, take(after.history, -1))

    def _placed(self, state: LearnerState) -> LearnerState:
        """The devices divide the environments, and each holds the rest."""
        rest = self.devices.whole(state._replace(collection=None))
        return rest._replace(collection=self.devices.divided(state.collection))
