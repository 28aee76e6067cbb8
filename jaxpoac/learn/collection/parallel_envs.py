"""Parallel environments that play episodes back to back, across rounds."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core import scopes
from jaxpoac.core.devices import scan_large_steps, scan_steps
from jaxpoac.core.env import Env, Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.products import origins_of
from jaxpoac.core.pytrees import pytree_dataclass, select, static, take
from jaxpoac.core.sharding import Devices
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.core.trajectories import Trajectory, episode_sums
from jaxpoac.learn.collection.base import Assignment, Played, Simulators
from jaxpoac.learn.collection.jax_simulators import JaxSimulators, RoundKeys, blank_simulators
from jaxpoac.learn.collection.outside import play_parallel
from jaxpoac.networks.reader import Reading

_GOLDEN = (5**0.5 - 1) / 2


class Cursor(NamedTuple):
    """What each environment's policy last saw, and what it did."""

    carry: Reading
    action: Any
    time: Int[Array, " N"]
    """The step of its episode at which each environment acted."""


class ActorState(NamedTuple):
    """Where the environments stand between rounds."""

    simulators: Any
    """Their states and observations. None for simulators outside JAX."""
    cursor: Cursor
    ended: Bool[Array, " N"]
    restart: Bool[Array, ""]
    earned: Float[Array, " N"]
    """The return so far of each environment's episode."""


class Rollout(NamedTuple):
    """A round's steps, in which the row after an end is the next episode's first."""

    steps: Trajectory
    time: Int[Array, "L N"]
    cut: Bool[Array, "L N"]
    """The steps after which we dropped an episode whose value goes on."""
    start: Cursor
    policy: Any
    returns: Float[Array, "L N"]
    """What each episode has earned by each of its steps, weighted for those that were dropped."""
    probe: Int[Array, " N"]
    """As in `Assignment`."""
    whole: Bool[Array, "L N"]
    """The last steps of the episodes whose `returns` are unbiased."""

    def first(self, count: int) -> "Rollout":
        """The steps of so many environments, without the policy."""
        rows: Any = take({"start": self.start, "probe": self.probe}, slice(count))
        steps = self._replace(start=None, probe=None, policy=None)  # type: ignore[arg-type]
        return take(steps, (slice(None), slice(count)))._replace(**rows)

    @property
    def probing(self) -> Bool[Array, " N"]:
        return self.probe >= 0

    @property
    def probed(self) -> Bool[Array, "L N"]:
        return self.time == self.probe[None]

    @property
    def ends(self) -> Bool[Array, "L N"]:
        """The steps after which nothing more could be earned."""
        return self.steps.ended[1:] & ~self.cut

    @property
    def idle(self) -> Bool[Array, "L N"]:
        """A step that a simulator spent on a reset comes as an episode that is dropped at once."""
        return self.cut & (self.time < 1)

    @property
    def lasts(self) -> Bool[Array, "L N"]:
        """The last steps of episodes, dropped or not."""
        return self.whole & ~self.idle


@pytree_dataclass
class ParallelRequest:
    """A round's work: environment i is wanted for `length[i]` steps, which is all or none."""

    key: PRNGKeyArray
    policy: Any
    cursor: Cursor
    ended: Bool[Array, " N"]
    """Which environments begin the round with a new episode."""
    restart: Bool[Array, ""]
    """Whether every simulator must be reset before the round."""
    length: Int[Array, " N"]
    cuts: Bool[Array, "L N"]
    """The steps after which an episode is dropped at random."""
    staggers: Bool[Array, "L N"]
    """Those after which one is dropped, and not counted, to put the environments out of step."""
    measures: Bool[Array, ""]
    """Whether the episodes must be independent of each other."""
    probe: Int[Array, " N"] | None
    reach: int = static()

    @property
    def steps(self) -> int:
        return len(self.cuts)

    @property
    def streams(self) -> int:
        return len(self.length)

    def first(self, count: int) -> "ParallelRequest":
        """The work of so many environments."""
        rows = {name: getattr(self, name) for name in ("cursor", "ended", "length", "probe")}
        steps: Any = {"cuts": self.cuts[:, :count], "staggers": self.staggers[:, :count]}
        head, greedy = self.policy.head[:count], self.policy.greedy[:count]
        policy = dataclasses.replace(self.policy, head=head, greedy=greedy)
        return dataclasses.replace(self, policy=policy, **take(rows, slice(count)), **steps)

    def act(
        self,
        step: Int[ArrayLike, ""],
        cursor: Cursor,
        observation: Any,
        ended: Bool[ArrayLike, " N"],
    ) -> tuple[Cursor, Any, Bool[Array, " N"]]:
        """The next cursor, the actions, and which episodes must stop once they have been taken.

        Where `ended` is set, `observation` is the first of a new episode.
        """
        space = cast(Any, self.policy.memory).observations
        if any(origin.any() for origin in origins_of(space)):
            # `jit` would round a reading before it had been measured from its origin.
            observation = space.cast(observation)
        return self._act(step, cursor, observation, ended)

    @jax.jit
    def _act(self, step: Any, cursor: Cursor, observation: Any, ended: Any) -> tuple:
        cursor = self.see(cursor, observation, ended)
        with jax.named_scope(scopes.ACTING):
            uniform = None if self.probe is None else cursor.time == self.probe
            action = self.policy.act(
                jax.random.fold_in(self.key, step), step, cursor.carry, uniform
            )
        return cursor._replace(action=action), action, self.stops(step, cursor)

    @jax.named_scope(scopes.MEMORY)
    def see(self, cursor: Cursor, observation: Any, ended: Any) -> Cursor:
        ended = jnp.asarray(ended, bool)
        carry = self.policy.memory.step(cursor.carry, cursor.action, observation, ended)
        return Cursor(carry, cursor.action, jnp.where(ended, 0, cursor.time + 1))

    def stops(self, step: Int[ArrayLike, ""], cursor: Cursor) -> Bool[Array, " N"]:
        return (cursor.time + 1 >= self.reach) | (self.cuts | self.staggers)[step]


@pytree_dataclass
class ParallelEnvs:
    discount: Float[Array, ""]
    hazard: Float[Array, ""]
    """The probability that a learning round drops an episode after each step."""
    count: int = static()
    measured: int = static()
    """How many of them a round that measures wants."""
    length: int = static()
    """Steps of each environment in a round."""
    reach: int = static()
    """The step at which every episode stops."""
    fades: bool = static()
    """Whether `reach` is only where the discount has made rewards negligible, and no horizon."""
    learning_rounds: int = static()
    devices: Devices = static(default=Devices())

    def init(self, env: Env, key: PRNGKeyArray, policy: Any) -> ActorState:
        first = policy.memory.first(env.observation_space.blank())
        cursor = Cursor(first, env.action_space.blank(), jnp.int32(0))
        return ActorState(
            blank_simulators(env, key, self.count) if env.runs_in_jax else None,
            jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (self.count, *leaf.shape)), cursor),
            ended=jnp.ones(self.count, bool),
            restart=jnp.bool_(True),
            earned=jnp.zeros(self.count, jnp.float32),
        )

    def request(self, env: Env, state: ActorState, assignment: Assignment) -> ParallelRequest:
        restart, (key, cut_key) = (
            state.restart | assignment.afresh,
            jax.random.split(assignment.key),
        )
        wanted = jnp.arange(self.count, dtype=jnp.int32) < assignment.rows
        draws = jax.random.uniform(cut_key, (self.length, self.count), jnp.float32)
        return ParallelRequest(
            key,
            assignment.policy,
            state.cursor,
            state.ended | restart,
            restart,
            jnp.where(wanted, self.length, 0).astype(jnp.int32),
            draws < jnp.where(assignment.measures, 0, self.hazard),
            self._staggers(assignment.round) & ~assignment.measures,
            assignment.measures,
            assignment.probe,
            self.reach,
        )

    def _staggers(self, round: Int[Array, ""] | int) -> Bool[Array, "L N"]:
        """Episodes of one length would stay in step, and a round would show only a slice of them.

        The golden ratio spreads any run of neighbours, and so each head's environments.
        """
        if self.reach <= self.length:
            return jnp.zeros((self.length, self.count), bool)
        steps = (np.arange(self.count) * _GOLDEN % 1 * self.reach).astype(np.int32)
        steps = np.where(steps > 0, steps, -1)[None]
        rows = np.arange(self.length, dtype=np.int32)[:, None]
        return (steps // self.length == jnp.int32(round)) & (steps % self.length == rows)

    def play(self, env: Env, state: ActorState, request: ParallelRequest) -> Played:
        keys = RoundKeys.of(request.key, request.steps)

        def played(
            request: ParallelRequest, simulators: JaxSimulators, now: Any, *how: Any
        ) -> tuple:
            def move(step: Array, states: Any, cursor: Cursor, *seen: Any) -> tuple:
                cursor, action, stop = request.act(step, cursor, *seen)
                return cursor, *simulators.stepped(step, states, action, stop)

            states, first = select(request.restart, simulators.first, now)
            return first, *_scanned(request, move, states, first, *how)

        def learning() -> tuple:
            simulators = JaxSimulators.pooled(env, keys, self.count, state.simulators, self.devices)
            scan = functools.partial(scan_large_steps, uses=self.learning_rounds)
            return played(request, simulators, state.simulators, self.devices, scan)

        @jax.named_scope(scopes.MEASURING)
        def measuring() -> tuple:
            """Only the environments that count are played. The rest copy the last of them."""
            few, now = request.first(self.measured), take(state.simulators, slice(self.measured))
            *ends, rows = played(
                few, JaxSimulators.independent(env, keys, self.measured, now), now, Devices()
            )
            copied = jnp.arange(self.count, dtype=jnp.int32).clip(max=self.measured - 1)
            ends, rows = take(ends, copied), take(rows, (slice(None), copied))
            return *self.devices.divided(ends), self.devices.divided(rows, axis=1)

        return self._record(state, request, *jax.lax.cond(request.measures, measuring, learning))

    def replay(
        self, env: Env, state: ActorState, request: ParallelRequest, *arrays: Any, **flags: Any
    ) -> Played:
        axes = {"steps": self.length, "streams": self.count}
        longer = {"steps + 1": self.length + 1, "streams": self.count}
        observations = env.observation_space.check("observations", arrays[0], longer)
        actions = env.action_space.check("actions", arrays[1], axes)
        never = np.zeros((self.length, self.count), bool)
        flags = {
            name: Discrete(2).check(name, never if given is None else given, axes) != 0
            for name, given in flags.items()
        }
        rewards = Box(()).check("rewards", arrays[2], axes)
        played, valid = self._replay(env, state, request, observations, actions, rewards, flags)
        if not isinstance(valid, jax.core.Tracer) and not np.all(valid):
            place = np.argwhere(~valid)[0].tolist()
            raise InputError(f"actions{place} is not an action that was allowed there.")
        return played._replace(unasked=~valid)

    def given_actions(self, env: Env, request: ParallelRequest, steps: Trajectory) -> Any:
        def given(cursor: Cursor, step: Int[Array, ""]) -> tuple[Cursor, Any]:
            observation, ended, told = take((steps.observation, steps.ended, steps.action), step)
            cursor, action, _ = request.act(step, cursor, observation, ended)
            return cursor._replace(action=told), action

        return jax.lax.scan(given, request.cursor, jnp.arange(request.steps, dtype=jnp.int32))[1]

    def restart(self, state: ActorState) -> ActorState:
        return state._replace(restart=jnp.ones_like(state.restart))

    def copies(self, env: Env, most: int) -> tuple[int, int]:
        return self.count, self.count

    def drive(
        self, request: ParallelRequest, simulators: Simulators, key: PRNGKeyArray, observation: Any
    ) -> tuple[dict[str, Any], Any]:
        answer = play_parallel(simulators, request, key, observation)
        return answer, take(answer["observations"], -1)

    @jax.jit
    def _replay(
        self,
        env: Env,
        state: ActorState,
        request: ParallelRequest,
        observations: Any,
        actions: Any,
        rewards: Float[Array, "L N"],
        flags: dict[str, Bool[Array, "L N"]],
    ) -> tuple[Played, Bool[Array, "L N"]]:
        # To the search, an idle step is an episode that is cut at once, and so has no advantage.
        idle = flags.get("idle", jnp.zeros_like(request.cuts))
        request = dataclasses.replace(request, cuts=request.cuts | idle)
        later = take(observations, slice(1, None))
        outcomes = Outcome(later, rewards, flags["terminated"], flags["truncated"])

        def move(step: Array, _: None, cursor: Cursor, observation: Any, ended: Array) -> tuple:
            cursor = request.see(cursor, observation, ended)._replace(action=take(actions, step))
            return cursor, None, take(outcomes, step), {}

        first = take(observations, 0)
        scanned = _scanned(request, move, None, first, self.devices)
        played = self._record(state, request, first, *scanned)
        played = played._replace(
            taken=played.taken & ~idle,
            whole=played.whole & ~idle,
            evidence=played.evidence._replace(cut=played.evidence.cut | idle),
        )
        valid = env.action_space.contains_finite(actions)
        if (legal := played.steps.carry.legal) is not None:
            index = env.action_space.index(actions)[..., None]
            valid &= jnp.take_along_axis(legal[:-1], index, -1)[..., 0]
        after = played.state._replace(simulators=state.simulators)
        return played._replace(state=after), valid | ~played.taken

    def _record(
        self, state: ActorState, request: ParallelRequest, first: Any, last: tuple, rows: tuple
    ) -> Played:
        states, cursor, observation, ended = last
        shown = request.see(cursor, observation, ended).carry.shown()
        # A minibatch draws on every environment, so the devices exchange their steps, all at once.
        played = request, first, rows, shown, state.earned
        request, first, rows, shown, earned = self.devices.gathered(played)
        seen, action, time, outcome, ends, info = rows
        steps = Trajectory(
            _joined(take(first, None), outcome.observation),
            _joined(seen, take(shown, None)),
            action,
            outcome.reward,
            _joined(request.ended[None], ends),
            _joined(request.ended[None], ends & ~outcome.terminated),
        )
        earned, returns = self._returns(earned, request, steps, time)
        earned = self.devices.gathered(earned)
        after = ActorState((states, observation), cursor, ended, jnp.bool_(False), earned)

        at_reach = time + 1 >= self.reach
        stopped = at_reach & (time > 0) if self.fades else jnp.zeros_like(at_reach)
        dropped = (request.cuts | request.staggers) & ~outcome.truncated
        cut = jnp.where(at_reach, stopped, dropped) & ~outcome.terminated
        whole = ends & ~(request.staggers & cut & ~at_reach)
        taken = jnp.broadcast_to((request.length > 0)[None], time.shape)
        probe = jnp.full(self.count, -1, jnp.int32) if request.probe is None else request.probe
        rollout = Rollout(steps, time, cut, request.cursor, request.policy, returns, probe, whole)
        return Played(after, steps, taken, returns, whole & taken, rollout, info)

    def _returns(
        self, earned: Float[Array, " N"], request: ParallelRequest, steps: Trajectory, time: Array
    ) -> tuple[Float[Array, " N"], Float[Array, "L N"]]:
        """What each episode has earned by the round's end, and by each of its steps."""
        # Dividing by the probability of not having been dropped keeps the returns unbiased.
        kept = jnp.where(request.measures, 1, 1 - self.hazard)
        weights = (self.discount / kept) ** time.astype(jnp.float32)
        return episode_sums(earned, steps.ended[:-1], weights * steps.reward)


def _scanned(
    request: ParallelRequest,
    move: Callable[..., tuple],
    states: Any,
    first: Any,
    devices: Devices,
    scan: Callable[..., Any] = scan_steps,
) -> tuple[tuple, tuple]:
    """Where the environments stand after the round, and a row for each of its steps."""

    def advance(now: tuple, step: Int[Array, ""]) -> tuple[tuple, tuple]:
        cursor, states, outcome, info = move(step, *now)
        ended = request.stops(step, cursor) | outcome.terminated | outcome.truncated
        row = cursor.carry.shown(), cursor.action, cursor.time, outcome, ended, info
        return devices.divided(((states, cursor, outcome.observation, ended), row))

    start = devices.divided((states, request.cursor, first, request.ended))
    last, rows = scan(advance, start, jnp.arange(request.steps, dtype=jnp.int32))
    return last, devices.divided(rows, axis=1)


def _joined(head: Any, tail: Any) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), head, tail)
