"""The loop on streams: learning rounds, a heat among four finalists, and the winner's measure."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.env import Env, Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass, select, static, take
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.core.status import Status
from jaxpoac.learn.intervals import approximate
from jaxpoac.learn.loop import Loop
from jaxpoac.learn.results import Result, RoundInfo, empty_history
from jaxpoac.learn.states import State
from jaxpoac.learn.streams.actor_critic import ActorCritic, Training
from jaxpoac.learn.streams.collection import (
    Cursor,
    StreamRequest,
    Stretch,
    play_streams,
    replay_streams,
)
from jaxpoac.learn.streams.schedule import FINALISTS, STEPS, StreamBudget
from jaxpoac.learn.streams.scores import Scores
from jaxpoac.policies.networks import GREEDY, OPTIMISTIC

_FAVOURITE = 1
_MOST_HAZARD = 0.05


@pytree_dataclass
class StreamState(State):
    key: PRNGKeyArray
    round: Int[Array, ""]
    status: Int[Array, ""]
    env_steps: Int[Array, ""]
    search: Training
    simulators: Any
    """Their states and observations. None for simulators outside JAX."""
    cursor: Cursor
    ended: Bool[Array, " N"]
    restart: Bool[Array, ""]
    earned: Float[Array, " N"]
    """The return so far of each stream's episode."""
    scores: Scores
    """Of each finalist in the heat, and then of the winner."""
    return_bounds: Float[Array, " 2"]
    history: RoundInfo


@pytree_dataclass
class StreamLearner(Loop):
    env: Env
    search: ActorCritic
    delta: Float[Array, ""]
    budget: StreamBudget = static()

    @jax.jit
    def init(self, key: PRNGKeyArray) -> StreamState:
        key, search_key = jax.random.split(key)
        search, zero, streams = self.search.init(search_key, self.batch), jnp.int32(0), self.batch
        memory = self.search.policy(search, zero, jnp.bool_(False)).memory
        blanks = (
            memory.first(self.env.observation_space.blank()),
            self.env.action_space.blank(),
            zero,
        )
        return StreamState(
            key,
            *(zero, zero, zero),
            search,
            self._blank_simulators(key) if self.env.runs_in_jax else None,
            jax.tree.map(
                lambda leaf: jnp.broadcast_to(leaf, (streams, *leaf.shape)), Cursor(*blanks)
            ),
            ended=jnp.ones(streams, bool),
            restart=jnp.bool_(True),
            earned=jnp.zeros(streams, jnp.float32),
            scores=Scores(*jnp.zeros((3, FINALISTS + 1), jnp.float32)),
            return_bounds=jnp.array([jnp.inf, -jnp.inf], jnp.float32),
            history=empty_history(self.rounds),
        )

    @jax.jit
    def step(self, state: StreamState) -> tuple[StreamState, RoundInfo]:
        """One round. Past the last round, the state stays as it is."""
        request, simulators, stretch = self._collect(state)
        return self._finish_round(state, request, stretch, simulators)

    @jax.jit
    def ask(self, state: StreamState) -> StreamRequest:
        """The steps that `step` would play."""
        budget, streams = self.budget, jnp.arange(self.batch, dtype=jnp.int32)
        raced = state.round - budget.learning_rounds
        finalist = jnp.where(raced < budget.race_rounds, streams % FINALISTS, self._winner(state))
        role, greedy = _finalist(finalist)
        role = jnp.where(raced < 0, self.search.roles(self.batch, self._progress(state)), role)
        restart = state.restart | (raced == 0) | (raced == budget.race_rounds)
        wanted = self._active(state) & ((raced < 0) | (streams < budget.racers))
        key, cut_key = jax.random.split(jax.random.fold_in(state.key, 2 * state.round))
        return StreamRequest(
            key,
            self.search.policy(state.search, role, greedy & (raced >= 0)),
            state.cursor,
            state.ended | restart,
            restart,
            jnp.where(wanted, STEPS, 0).astype(jnp.int32),
            jax.random.uniform(cut_key, (STEPS, self.batch), jnp.float32) < self._hazard(state),
            raced >= 0,
            budget.reach,
        )

    def tell(
        self,
        state: StreamState,
        observations: Any,
        actions: Any,
        rewards: Float[ArrayLike, "L N"],
        *,
        terminated: Bool[ArrayLike, "L N"] | None = None,
        truncated: Bool[ArrayLike, "L N"] | None = None,
    ) -> tuple[StreamState, RoundInfo]:
        """One round, as `step`, from the steps that `ask(state)` requested.

        After a step that ends or stops an episode, the observation is the next episode's first.
        """
        env, axes = self.env, {"steps": STEPS, "streams": self.batch}
        longer = {"steps + 1": STEPS + 1, "streams": self.batch}
        observations = env.observation_space.check("observations", observations, longer)
        actions = env.action_space.check("actions", actions, axes)
        flags = (
            Discrete(2).check(
                name, np.zeros([*axes.values()], bool) if given is None else given, axes
            )
            != 0
            for name, given in (("terminated", terminated), ("truncated", truncated))
        )
        outcomes = Outcome(
            take(observations, slice(1, None)), Box(()).check("rewards", rewards, axes), *flags
        )
        told, valid = self._told(state, take(observations, 0), actions, outcomes)
        if not isinstance(valid, jax.core.Tracer) and not valid.all():
            place = np.argwhere(~valid)[0].tolist()
            raise InputError(f"actions{place} is not an action that was allowed there.")
        return told

    def restart(self, state: StreamState) -> StreamState:
        """For simulators that have lost their episodes: the next round asks for new ones."""
        return state._replace(restart=jnp.ones_like(state.restart))

    @jax.jit
    def result(self, state: StreamState) -> Result:
        """The outcome so far. The estimate is NaN until the policy has been measured."""
        winner, final = self._winner(state), take(state.scores, FINALISTS)
        mean, seen = jnp.where(final.episodes > 0, final.mean, jnp.nan), state.return_bounds
        # How many episodes a stream finishes depends on them, so no bound is proven for them.
        found = approximate(
            mean, final.standard_error, final.episodes, seen, self.delta, self.budget.reach
        )
        policy = self.search.policy(state.search, *_finalist(winner))
        figures = found.status(state.status), mean, found.interval, state.env_steps, state.history
        names = self.search.name, self.search.finalist_names
        return Result.tree_unflatten(names, (policy, *figures, winner, found.proven))

    def _collect(self, state: StreamState) -> tuple[StreamRequest, Any, Stretch]:
        request = self.ask(state)
        return request, *play_streams(self.env, request, state.simulators)

    def _stages(self, state: StreamState, *collected: Any) -> dict[str, Any]:
        return {}

    def _blank_simulators(self, key: PRNGKeyArray) -> Any:
        """Zeros in the dtypes that a step leaves, which Python numbers in a first state lack."""

        def stepped() -> Any:
            states, observation = self.env.reset_batch(key, self.batch)
            action = jax.vmap(self.env.action_space.blank, axis_size=self.batch)()
            return self.env.play_batch(key, states, action)[0], observation

        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), jax.eval_shape(stepped))

    def _progress(self, state: StreamState) -> Float[Array, ""]:
        return state.round.astype(jnp.float32) / self.budget.learning_rounds

    def _hazard(self, state: StreamState) -> Float[Array, ""]:
        """Dropping episodes at the discount's rate gives each step the weight that it deserves."""
        hazard = jnp.minimum(1 - self.search.discount, _MOST_HAZARD)
        return jnp.where(state.round < self.budget.learning_rounds, hazard, 0)

    def _winner(self, state: StreamState) -> Int[Array, ""]:
        """Until the heat is over, the policy whose returns the history shows."""
        over = state.round >= self.budget.learning_rounds + self.budget.race_rounds
        return jnp.where(over, take(state.scores, slice(FINALISTS)).winner(_FAVOURITE), 0)

    @jax.jit
    def _told(
        self, state: StreamState, first: Any, actions: Any, outcomes: Outcome
    ) -> tuple[Any, Array]:
        request, space = self.ask(state), self.env.action_space
        stretch = replay_streams(request, first, actions, outcomes)
        valid = space.contains(actions)
        if (legal := stretch.steps.carry.legal) is not None:
            valid &= jnp.take_along_axis(legal[:-1], space.index(actions)[..., None], -1)[..., 0]
        told = self._finish_round(state, request, stretch, state.simulators)
        return told, valid | (request.length == 0)[None]

    def _finish_round(
        self, state: StreamState, request: StreamRequest, stretch: Stretch, simulators: Any
    ) -> tuple[StreamState, RoundInfo]:
        steps, learning = stretch.steps, state.round < self.budget.learning_rounds

        def learn() -> Training:
            key = jax.random.fold_in(state.key, 2 * state.round + 1)
            return self.search.update(
                state.search, key, request, steps, state.round, self._progress(state)
            )

        # The round number is the same for every seed, so this stays a branch under vmap.
        search = jax.lax.cond(learning, learn, lambda: state.search)
        finite = jnp.stack(
            [jnp.isfinite(leaf.sum()) for leaf in jax.tree.leaves(search.variables)]
        ).all()
        scored, shown = self._scored(state, request, stretch)
        updated = scored._replace(
            search=select(finite, search, state.search),
            simulators=simulators,
            cursor=stretch.cursor,
            ended=steps.ended[-1],
            restart=jnp.bool_(False),
        )
        absent = jnp.float32(jnp.nan)
        mean = jnp.where(shown.episodes > 0, shown.mean, absent)
        status = jnp.where(finite, Status.OK, Status.NONFINITE_ESTIMATE).astype(jnp.int32)
        figures, cost = (
            (absent, mean, shown.standard_error, absent),
            request.length.sum(dtype=jnp.int32),
        )
        return self._close_round(
            state, updated, figures, cost, self._fault(request, stretch), status
        )

    def _scored(
        self, state: StreamState, request: StreamRequest, stretch: Stretch
    ) -> tuple[StreamState, Scores]:
        """Add the episodes that ended. Also give those of the policy that would be returned."""
        steps, budget, streams = stretch.steps, self.budget, jnp.arange(self.batch, dtype=jnp.int32)
        # Dividing by the chance of not having been dropped keeps the returns unbiased.
        weights = (self.search.discount / (1 - self._hazard(state))) ** stretch.time.astype(
            jnp.float32
        )

        def add(earned: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            return (jnp.where(step[0], 0, earned) + step[1],) * 2

        earned, returns = jax.lax.scan(
            add, state.earned, (steps.ended[:-1], weights * steps.reward)
        )
        raced, finished = (
            state.round - budget.learning_rounds,
            steps.ended[1:] & (request.length > 0)[None],
        )
        # Only episodes that had time for any length count, or short ones would be favoured.
        began = (
            raced % budget.race_rounds * STEPS
            + jnp.arange(STEPS, dtype=jnp.int32)[:, None]
            - stretch.time
        )
        counted = finished & (raced >= 0) & (began + budget.reach <= budget.race_rounds * STEPS)
        group = jnp.where(raced < budget.race_rounds, streams % FINALISTS, FINALISTS)
        groups = jax.nn.one_hot(group, FINALISTS + 1, dtype=bool).T[:, None]
        low = returns.min(where=counted, initial=state.return_bounds[0])
        high = returns.max(where=counted, initial=state.return_bounds[1])
        scores = state.scores.joined(Scores.of(returns, groups & counted[None]))

        role, greedy = _finalist(self._winner(state))
        shown = finished & ((request.policy.role == role) & (request.policy.greedy == greedy))[None]
        state = state._replace(earned=earned, scores=scores, return_bounds=jnp.stack([low, high]))
        return state, take(Scores.of(returns, shown[None]), 0)

    def _fault(self, request: StreamRequest, stretch: Stretch) -> Int[Array, ""]:
        space, steps = self.env.observation_space, stretch.steps
        faults = {Status.INVALID_OBSERVATION: ~space.contains(steps.observation)}
        if (legal := space.legal(steps.observation)) is not None:
            faults[Status.NO_LEGAL_ACTION] = ~legal.any(axis=-1)
        faults[Status.NONFINITE_REWARD] = ~jnp.isfinite(steps.reward)
        found = [(rows & (request.length > 0)[None]).any() for rows in faults.values()]
        return jnp.select(found, [*map(jnp.int32, faults)], jnp.int32(Status.OK))


def _finalist(index: Int[Array, "*N"]) -> tuple[Int[Array, "*N"], Bool[Array, "*N"]]:
    return jnp.where(index < 2, GREEDY, OPTIMISTIC).astype(jnp.int32), index % 2 == 1
