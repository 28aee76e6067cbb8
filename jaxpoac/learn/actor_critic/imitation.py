"""What the greedy head imitates: the explorers' steps and the kept episodes, where they beat luck.

Returns are compared unclipped. The kept episodes are the luckiest of many, so they must beat the
luckiest that the greedy head has lately played, by a deviation and by what heavy tails could add.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.learn.actor_critic.constants import Constants
from jaxpoac.learn.actor_critic.heads import GREEDY
from jaxpoac.learn.actor_critic.losses import Minibatch
from jaxpoac.learn.actor_critic.replay import Replay, Replayed
from jaxpoac.learn.actor_critic.rewards import Rewards
from jaxpoac.learn.actor_critic.targets import best_returns
from jaxpoac.learn.collection.parallel_envs import Rollout
from jaxpoac.networks.reader import Reader, Sequences

_LARGEST = 1e15
"""Squares up to this size stay within float32."""


class Imitation(NamedTuple):
    replay: Replay
    luck: Float[Array, ""]
    """The most by which the greedy head's own play has lately beaten its values."""

    def joined(
        self,
        keys: Sequence[PRNGKeyArray],
        reader: Reader,
        rollout: Rollout,
        rewards: Rewards,
        values: Float[Array, "L+1 N"],
        gamma: Float[Array, ""],
        played: tuple[Sequences, Minibatch],
        constants: Constants,
    ) -> tuple["Imitation", tuple[Sequences, Minibatch]]:
        """The round's steps with their best returns, and then the replay's as further environments.

        `values` and `gamma` are the greedy head's.
        """
        (sequences, batch), unit = played, rewards.unit[GREEDY]
        greedy, values = batch.head == GREEDY, unit * values
        best = best_returns(rewards.centred, values, rollout.ends, rollout.cut, gamma)
        surplus = best - values[:-1]
        luck = surplus.max(where=greedy, initial=(1 - rewards.fading) * self.luck)
        deviation = unit * jnp.sqrt(
            ((surplus / unit).clip(-_LARGEST, _LARGEST) ** 2).mean(where=greedy)
        )

        returns = self.replay.returns(rewards.centre, gamma)
        replay, replayed = self.replay.played(keys[0], reader, returns, len(best))
        replay = replay.after(keys[1], rollout, rewards.centred, replay.scores(returns), gamma)

        # A find may be worth any number of units, and the values must not chase it there.
        targets = batch.lessons.value_target[..., GREEDY]
        ceiling = targets.max(where=greedy, initial=0) + constants.most_surplus
        best = jnp.where(greedy, -jnp.inf, best - constants.luck_margin * deviation)
        margin = luck + deviation + _tail_size(rewards.centred)
        best = jnp.concatenate([best, replayed.returns - margin], axis=1)
        batch = _beside(batch, _unlabelled(replayed, batch), 1)
        steps = _beside(sequences.steps, replayed.sequences.steps, 1)
        sequences = Sequences(steps, _beside(sequences.start, replayed.sequences.start, 0))
        batch = batch._replace(best_return=(best / unit).clip(max=ceiling))
        return Imitation(replay, luck), (sequences, batch)


def _tail_size(reward: Float[Array, "L N"]) -> Float[Array, ""]:
    """How large a reward luck could bring in many more rounds.

    Under a power law, each factor in the samples multiplies the largest by the same ratio. So it
    is the largest size, times its squared ratio to the mean size. That mean weighs each size by
    itself, so that sparse rewards of one size have no tail.
    """
    largest = jnp.abs(reward).max()
    shares = jnp.abs(reward) / jnp.where(largest > 0, largest, 1)
    return largest * (shares.sum() / (shares**2).sum().clip(1)) ** 2


def _unlabelled(replayed: Replayed, like: Minibatch) -> Minibatch:
    shape = replayed.returns.shape
    blank = jax.tree.map(lambda leaf: jnp.zeros((*shape, *leaf.shape[2:]), leaf.dtype), like)
    return blank._replace(legal=replayed.legal, action=replayed.action, replayed=~blank.replayed)


def _beside(first: Any, second: Any, axis: int) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis), first, second)
