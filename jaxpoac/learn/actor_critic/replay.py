"""Keeping the best episodes, and playing them to the network again (Oh et al., 2018).

An episode is kept as raw events, so today's memory and baseline can be computed from it. A few
*streams* go through the kept episodes as the environments go through new ones, a round at a time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.devices import FUSED_STEPS, scan_large_steps, scan_steps
from jaxpoac.core.pytrees import take
from jaxpoac.core.trajectories import Trajectory, discounted_tails, episode_sums
from jaxpoac.learn.actor_critic.baseline import MOST_STEPS
from jaxpoac.learn.collection.parallel_envs import Cursor, Rollout
from jaxpoac.networks.reader import Reader, Reading, Sequences

_MOST_NUMBERS = 2**17
"""In the observations of an episode. A longer one is not kept."""


class Events(NamedTuple):
    """Time is the first axis."""

    observation: Any
    action: Any
    reward: Float[Array, "T N"]


class Replayed(NamedTuple):
    sequences: Sequences
    legal: Bool[Array, "L R A"] | None
    action: Any
    returns: Float[Array, "L R"]
    """Of centred rewards, from each step on. Minus infinity until an episode is kept."""


class Replay(NamedTuple):
    trails: Events
    """Each environment's last steps, in a ring."""
    oldest: Int[Array, ""]
    """The row of that ring which is written next."""
    earned: Float[Array, " N"]
    """The centred return so far of its episode."""
    kept: Events
    """Each episode ends in the last row."""
    lengths: Int[Array, " M"]
    """Zero for a free place."""
    ends: Bool[Array, " M"]
    """Whether nothing more could be earned, or else the episode was dropped."""
    streams: Cursor
    playing: Int[Array, " R"]
    """The place of each stream's episode, or -1 if it must begin another."""

    @classmethod
    def blank(cls, reader: Reader, reach: int, envs: int, kept: int, streams: int) -> "Replay":
        steps = kept_steps(reader, reach)
        observation, action = reader.observations.blank(), reader.distribution.space.blank()
        event = Events(observation, action, jnp.float32(0))
        cursor = Cursor(_without_outputs(reader.first(observation)), action, jnp.int32(0))
        return cls(
            _tiled(event, steps, envs),
            jnp.int32(0),
            jnp.zeros(envs, jnp.float32),
            _tiled(event, steps, kept),
            jnp.zeros(kept, jnp.int32),
            jnp.zeros(kept, bool),
            _tiled(cursor, streams),
            jnp.full(streams, -1, jnp.int32),
        )

    def returns(
        self, centre: Callable[..., Float[Array, "T M"]], gamma: Float[Array, ""]
    ) -> Float[Array, "T M"]:
        """From each step of the kept episodes on, discounted by `gamma`."""
        rows = jnp.arange(-len(self.kept.reward), 0, dtype=jnp.int32)[:, None]
        time, ends = rows + self.lengths[None], (rows == -1) & self.ends[None]
        centred = centre(self.kept.reward, time.clip(0), ends)
        returns = discounted_tails(jnp.where(time >= 0, centred, 0), gamma)
        return jnp.where(self.lengths[None] > 0, returns, -jnp.inf)

    def scores(self, returns: Float[Array, "T M"]) -> Float[Array, " M"]:
        return jnp.take_along_axis(returns, -self.lengths[None], axis=0)[0]

    def after(
        self,
        key: PRNGKeyArray,
        rollout: Rollout,
        centred: Float[Array, "L N"],
        scores: Float[Array, " M"],
        gamma: Float[Array, ""],
    ) -> "Replay":
        """The round's best episode takes the place of the worst, if it is no worse."""
        steps, time, size = rollout.steps, rollout.time, len(self.kept.reward)
        fresh = Events(take(steps.observation, slice(-1)), steps.action, steps.reward)
        fresh = jax.tree.map(lambda old, new: new.astype(old.dtype), self.trails, fresh)
        weighted = gamma ** time.astype(jnp.float32) * centred
        earned, sums = episode_sums(self.earned, steps.ended[:-1], weighted)
        sums = jnp.where(rollout.lasts & (time < size), sums, -jnp.inf)
        row, env = jnp.unravel_index(sums.argmax(), sums.shape)
        rows = (self.oldest + jnp.arange(size + len(time), dtype=jnp.int32)) % size

        def episode(old: Array, new: Array) -> Array:
            trail = jnp.concatenate([old[rows[:size], env], new[:, env]])
            return jax.lax.dynamic_slice_in_dim(trail, row + 1, size)

        def written(old: Array, new: Array) -> Array:
            return old.at[rows[size:][-size:]].set(new[-size:], unique_indices=True)

        best = jax.tree.map(episode, self.trails, fresh)
        lots = jax.random.uniform(key, scores.shape, jnp.float32)
        place = jnp.where(scores > scores.min(), -1, lots).argmax().astype(jnp.int32)
        admitted = jnp.isfinite(sums[row, env]) & (sums[row, env] >= scores[place])
        place = jnp.where(admitted, place, len(scores))
        return Replay(
            jax.tree.map(written, self.trails, fresh),
            (self.oldest + len(time)) % size,
            earned,
            jax.tree.map(lambda old, new: old.at[:, place].set(new, mode="drop"), self.kept, best),
            self.lengths.at[place].set(time[row, env] + 1, mode="drop"),
            self.ends.at[place].set(rollout.ends[row, env], mode="drop"),
            self.streams,
            jnp.where(self.playing == place, -1, self.playing),
        )

    def played(
        self, key: PRNGKeyArray, reader: Reader, returns: Float[Array, "T M"], length: int
    ) -> tuple["Replay", Replayed]:
        """An episode is drawn in proportion to its lead over the worst."""
        scores, held = self.scores(returns), self.lengths > 0
        leads = jnp.where(held, scores - scores.min(where=held, initial=jnp.inf), 0)
        weights = jnp.where(leads.max() > 0, leads / leads.max(), jnp.float32(held | ~held.any()))
        totals, shape = jnp.cumsum(weights), (length, len(self.playing))
        points = totals[-1] * (1 - jax.random.uniform(key, shape, jnp.float32))
        draws = jnp.searchsorted(totals, points, method="compare_all")

        def moved(now: tuple[Array, Array], drawn: Int[Array, " R"]) -> tuple[tuple, tuple]:
            place, time = now
            begins = (place < 0) | (time + 1 >= self.lengths[place])
            return ((jnp.where(begins, drawn, place), jnp.where(begins, 0, time + 1)),) * 2

        first = self.playing, self.streams.time
        place, time = scan_steps(moved, first, draws.astype(jnp.int32), turn=FUSED_STEPS)[1]
        at, begins = (time - self.lengths[place].clip(1), place), time < 1
        observation, action, worth = take((*self.kept[:2], returns), at)

        def advance(now: tuple[Reading, Any], step: tuple) -> tuple[tuple, Reading]:
            carry = _without_outputs(reader.step(*now, *step[1:]))
            return (carry, step[0]), carry.shown()

        last, carry = scan_large_steps(advance, self.streams[:2], (action, observation, begins))
        steps = Trajectory(observation, carry, take(action, slice(-1)), worth, begins, begins)
        sequences = reader.sequences(self.streams, steps, reader.scaler.scale(carry.vector))
        replayed = Replayed(sequences, carry.legal, action, worth)
        streams = Cursor(
            reader.caught_up(self.streams.carry, sequences, last[0]), last[1], time[-1]
        )
        return self._replace(streams=streams, playing=place[-1]), replayed


def kept_steps(reader: Reader, reach: int) -> int:
    return max(min(reach, MOST_STEPS, _MOST_NUMBERS // reader.observations.width), 1)


def _without_outputs(carry: Reading) -> Reading:
    """Training computes the trained memories' outputs itself."""
    absent: Any = None
    trained = {name: own._replace(output=absent) for name, own in carry.trained.items()}
    return carry._replace(trained=trained)


def _tiled(tree: Any, *shape: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*shape, *jnp.shape(leaf))), tree)
