"""The one treatment of rewards: less a baseline, within a bound, and in a unit.

What the bound clips comes back at its expectation, from a model of rare rewards.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.octaves import LOWEST_OCTAVE, OCTAVES, octaves_reached
from jaxpoac.core.pytrees import take
from jaxpoac.core.sharding import Devices
from jaxpoac.core.trajectories import episode_sums
from jaxpoac.learn.actor_critic.baseline import Baseline
from jaxpoac.learn.actor_critic.constants import Constants
from jaxpoac.learn.actor_critic.heads import GREEDY, Heads
from jaxpoac.learn.actor_critic.rare_rewards import CLASSES, RareRewards
from jaxpoac.learn.collection.parallel_envs import Rollout

_TINY = 2.0**-100
"""The least bound and unit, where no reward differs from its baseline."""


class RewardState(NamedTuple):
    baseline: Baseline
    rare: RareRewards
    reaching: Float[Array, "K OCTAVES+1"]
    """How many of each head's steps there lately were, and then how many reached each octave."""
    episodes: Float[Array, ""]
    """How many of all heads' ended in those steps."""
    bound: Float[Array, " K"]
    peak: Float[Array, " K"]
    """The largest size of a treated reward."""
    running: Float[Array, " N"]
    """The discounted sum of those of each environment's episode."""
    typical: Float[Array, " K"]
    """The root mean square of those sums."""
    hint: Float[Array, " N"]
    """That of each environment's last reward."""

    @classmethod
    def blank(
        cls, envs: int, heads: int, reach: int, inputs: int, constants: Constants
    ) -> "RewardState":
        zeros, rows = jnp.zeros(heads, jnp.float32), jnp.zeros(envs, jnp.float32)
        return cls(
            Baseline.blank(reach, min(constants.baseline_samples, envs)),
            RareRewards.blank(inputs),
            jnp.zeros((heads, OCTAVES + 1), jnp.float32),
            jnp.float32(0),
            *(zeros, zeros, rows, zeros, rows),
        )

    @property
    def episode_length(self) -> Float[Array, ""]:
        longest = self.baseline.longest.astype(jnp.float32)
        return jnp.fmin(self.reaching[:, 0].sum() / self.episodes, longest)


class Rewards(NamedTuple):
    centred: Float[Array, "L N"]
    """Less the baseline."""
    centre: Callable[..., Array]
    """What centres other steps, from their rewards, times and ends."""
    treated: Float[Array, "L N K"]
    """For each head, in its unit."""
    unit: Float[Array, " K"]
    fading: Float[Array, ""]
    """The share of a running statistic that this round replaces."""
    hints: Float[Array, "L+1 N"]
    """The centred reward before each observation of an episode, squashed to within 1.

    It can reveal a hidden state. Values that lacked it would blur good states with bad ones, and
    that error would add up over a long gap.
    """


def treat(
    state: RewardState,
    rollout: Rollout,
    inputs: Float[Array, "L*N F"],
    acted: int,
    leader: Int[Array, ""],
    heads: Heads,
    discount: Float[Array, ""],
    constants: Constants,
    devices: Devices,
) -> tuple[RewardState, Rewards]:
    """`inputs` are those of the model of rare rewards. The baseline follows head `leader`."""
    steps, head, shape = rollout.steps, rollout.policy.head, rollout.time.shape
    first = (head < leader).sum(dtype=jnp.int32)
    envs = (first + jnp.arange(state.baseline.samples.shape[1], dtype=jnp.int32)) % shape[1]
    sampled = take((steps.reward, rollout.time, rollout.ends, rollout.idle), (slice(None), envs))
    baseline = state.baseline.after(*sampled, rollout.time.max() + 1, constants.fading)
    centre = functools.partial(baseline.centred, discount=discount)
    centred = jnp.where(rollout.idle, 0, centre(steps.reward, rollout.time, rollout.ends))
    fading = jnp.minimum(
        constants.fading, shape[0] / (constants.several * state.episode_length.clip(1))
    )
    state = _with_sizes(state._replace(baseline=baseline), centred, rollout, fading)
    state = state._replace(bound=_bounds(state, heads, constants))

    rare, chances = state.rare.after(inputs, devices.handed_out(centred.ravel()), acted, constants)
    excess = rare.size - rare.size.clip(-state.bound[GREEDY], state.bound[GREEDY])
    # What is likely when it happens needs no model, since the bound alone outweighs the rest.
    excess *= (1 - state.rare.foreseen / constants.rare_chance).clip(0)
    expected = devices.gathered(state.rare.expected(chances, excess, constants)).reshape(*shape, 1)
    own = jax.nn.one_hot(jnp.broadcast_to(head, shape), len(state.bound), dtype=bool)
    # Where an episode expects more than the bound, the model's errors would drown the rest.
    mass = jnp.where(own, jnp.abs(expected), 0).sum((0, 1)) / own.sum((0, 1), jnp.float32).clip(1)
    bound = state.bound[None, None]
    expected = bound * (expected / jnp.maximum(state.episode_length * mass[None, None], bound))
    reward = centred[..., None].clip(-bound, bound) + expected.clip(-bound, bound)

    earned = reward.sum(axis=-1, where=own)
    state = _with_returns(state._replace(rare=rare), earned, rollout, own, heads)
    unit = jnp.maximum(state.typical, constants.peak_share * state.peak).clip(_TINY)
    hints = centred / (jnp.abs(centred) + jnp.abs(centred).mean()).clip(_TINY)
    hints = jnp.where(steps.ended, 0, jnp.concatenate([state.hint[None], hints]))
    paid = Rewards(centred, centre, reward / unit[None, None], unit, fading, hints)
    return state._replace(hint=hints[-1]), paid


def luck(
    state: RewardState,
    rollout: Rollout,
    inputs: Float[Array, "L*N F"],
    discount: Float[Array, ""],
    constants: Constants,
) -> Float[Array, "L N"]:
    """By how much each step's rare reward, past the greedy head's bound, beat its expectation."""
    rare, bound, shape = state.rare, state.bound[GREEDY], rollout.time.shape
    centred = state.baseline.centred(rollout.steps.reward, rollout.time, rollout.ends, discount)
    is_rare = (rare.events > 1) & (rare.total < constants.lucky_share * rare.steps)
    is_rare &= (jnp.abs(rare.size) > bound) & (rare.foreseen < constants.rare_chance)
    classes, chances = rare.class_of(centred), rare.chances(inputs)
    # A policy that meets a class far more often than the model expects has more than luck.
    met = jax.nn.one_hot(classes.ravel(), CLASSES, dtype=jnp.float32).sum(axis=0)
    is_rare &= met <= constants.several * (chances.sum(axis=0) + 1)
    excess = jnp.where(is_rare, rare.size - rare.size.clip(-bound, bound), 0)
    expected = rare.expected(chances, excess, constants).reshape(shape)
    return jnp.where(is_rare[classes], centred - centred.clip(-bound, bound), 0) - expected


def _with_sizes(
    state: RewardState,
    centred: Float[Array, "L N"],
    rollout: Rollout,
    fading: Float[Array, ""],
) -> RewardState:
    counts = jnp.zeros(state.reaching.shape, jnp.int32)
    counts = counts.at[rollout.policy.head[None], octaves_reached(jnp.abs(centred))].add(1)
    reaching = jax.lax.cumsum(counts, axis=1, reverse=True).astype(jnp.float32)
    ended = rollout.lasts.sum(dtype=jnp.float32)
    return state._replace(
        reaching=(1 - fading) * state.reaching + reaching,
        episodes=(1 - fading) * state.episodes + ended,
    )


def _bounds(state: RewardState, heads: Heads, constants: Constants) -> Float[Array, " K"]:
    """An episode's worth of rewards of the *ordinary size*, a power of two that few pass.

    So a reward that is clipped still outweighs all the ordinary ones of its episode.
    """
    length = state.episode_length
    few = state.reaching[:, 0] / (heads.ordinary_steps + heads.ordinary_episodes * length)
    # Where rewards are sparse, clipping would uncover nothing.
    few = jnp.minimum(few, heads.ordinary_share * state.reaching[:, 1])
    reached = state.reaching[:, 1:] >= few.clip(constants.several)[:, None]
    octave: Int[Array, " K"] = reached.sum(axis=1, dtype=jnp.int32) + LOWEST_OCTAVE
    bound = (length + constants.several) * jnp.ldexp(jnp.float32(1), octave).clip(_TINY)
    # A lull is no evidence that rewards are smaller, and a tiny bound would leave only their signs.
    return jnp.where(reached[:, 0], bound, jnp.maximum(bound, state.bound))


def _with_returns(
    state: RewardState,
    reward: Float[Array, "L N"],
    rollout: Rollout,
    own: Bool[Array, "L N K"],
    heads: Heads,
) -> RewardState:
    """What lies past the bound is forgotten at once, should the bound fall."""
    head, bound = rollout.policy.head, state.bound
    now = jnp.where(own, jnp.abs(reward)[..., None], 0).max(axis=(0, 1))
    peak = jnp.maximum(state.peak, now).clip(_TINY, 2 * bound)
    first = state.running.clip(-bound[head], bound[head])
    running, sums = episode_sums(first, rollout.steps.ended[:-1], reward, heads.gamma[head])
    # Dividing first keeps the squares of very large or very small rewards within float32.
    before = (jnp.minimum(state.typical, bound) / peak) ** 2
    square = jnp.where(own, (sums / peak[head][None])[..., None] ** 2, 0).sum(axis=(0, 1))
    share = 1 / state.reaching[:, 0].clip(1)
    square = before + share * (square - own.sum(axis=(0, 1), dtype=jnp.float32) * before)
    return state._replace(peak=peak, running=running, typical=peak * jnp.sqrt(square.clip(0)))
