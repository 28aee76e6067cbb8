"""Heads: the policies that share a trunk. Each is a row of numbers, and no code of its own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

GREEDY = 0
"""The first head follows the task's own reward, and is the one that the history shows."""
_NEVER = 2.0
_LAST_ENTROPY = 0.3
"""As a multiple of `entropy_coef`."""
_SHORT_DISCOUNT = 0.99
_LENGTHENS = (0.3, 0.5)
EXPLORING = 0.45
"""The share of the run after which curiosity and self-imitation stop."""


class Heads(NamedTuple):
    """One entry for each head. Times are shares of the run."""

    share: Float[Array, " K"]
    """Of the environments."""
    until: Float[Array, " K"]
    """When its environments pass to the head before it."""
    reward_weight: Float[Array, " K"]
    bonus_weight: Float[Array, " K"]
    step_weight: Float[Array, " K"]
    """Of the second bonus, if there is one."""
    first_gamma: Float[Array, " K"]
    gamma: Float[Array, " K"]
    """The discount rises from the first to this one, early in the run."""
    gae_lambda: Float[Array, " K"]
    first_entropy: Float[Array, " K"]
    last_entropy: Float[Array, " K"]
    cools_from: Float[Array, " K"]
    cools_by: Float[Array, " K"]
    """Between these two its bonus falls to zero, and its entropy weight to the last."""
    tempers: Bool[Array, " K"]
    """Whether it clips outliers, ignores a shift, and learns through distant time limits."""
    forgets: Bool[Array, " K"]
    """Whether its unit of reward forgets outliers that have stopped coming."""

    def assign(
        self, streams: int, progress: Float[Array, ""], unrewarded: Bool[Array, ""]
    ) -> Int[Array, " N"]:
        """Each environment's head. While nothing has paid, the last takes every explorer."""
        place = jnp.arange(streams, dtype=jnp.float32)[:, None] / streams
        starts = jnp.cumsum(self.share) - self.share
        starts = jnp.where(unrewarded, starts.clip(max=self.share[GREEDY]), starts)
        reached = (place >= starts[None]) & (progress < self.until)[None]
        return reached.sum(axis=1, dtype=jnp.int32) - 1

    def at(self, progress: Float[Array, ""]) -> "Heads":
        """With `gamma` as it is now."""
        left = jnp.clip((_LENGTHENS[1] - progress) / (_LENGTHENS[1] - _LENGTHENS[0]), 0, 1)
        return self._replace(gamma=self.gamma + left * (self.first_gamma - self.gamma))

    def bonus_weights(
        self, progress: Float[Array, ""], aimless: Bool[Array, ""]
    ) -> Float[Array, "2 K"]:
        """The second bonus would distract from rewards that give the heads something to follow."""
        by_step = jnp.where(aimless, self.step_weight, 0)
        return jnp.stack([self.bonus_weight, by_step]) * (1 - self._cooled(progress))[None]

    def entropy_weights(self, progress: Float[Array, ""]) -> Float[Array, " K"]:
        cooled = self._cooled(progress)
        return self.first_entropy ** (1 - cooled) * self.last_entropy**cooled

    def _cooled(self, progress: Float[Array, ""]) -> Float[Array, " K"]:
        return ((progress - self.cools_from) / (self.cools_by - self.cools_from)).clip(0, 1)


def exploring_heads(
    discount: Any, gamma: Any, gae_lambda: Any, entropy_coef: Any, optimism: Any
) -> Heads:
    """A greedy head, an optimistic one and a curious one.

    The greedy head's objective is the reported value. The optimistic head's is easier to learn,
    so it is returned only if its true return is better.
    """
    short = jnp.minimum(discount, _SHORT_DISCOUNT) if gamma is None else gamma
    explores = jnp.float32(optimism > 0)
    greedy = _head(
        1 - explores * 11 / 16, discount if gamma is None else gamma, gae_lambda, entropy_coef
    )._replace(first_gamma=short, last_entropy=_LAST_ENTROPY * entropy_coef)
    optimistic = greedy._replace(
        share=explores / 2,
        bonus_weight=optimism,
        step_weight=3 * optimism,
        gamma=short,
        first_entropy=10 * entropy_coef,
        cools_from=0.35,
        cools_by=0.75,
        tempers=True,
    )
    curious = _head(explores * 3 / 16, short, gae_lambda, 2 * entropy_coef)._replace(
        until=EXPLORING,
        reward_weight=0.0,
        bonus_weight=1.0,
        step_weight=10.0,
        cools_from=1.0,
        cools_by=_NEVER,
    )
    return _stacked(greedy, optimistic, curious)


def plain_head(discount: Any, gamma: Any, gae_lambda: Any, entropy_coef: Any) -> Heads:
    """As is PPO's custom, it discounts an undiscounted task."""
    usual = jnp.where(discount < 1, discount, _SHORT_DISCOUNT)
    head = _head(1.0, usual if gamma is None else gamma, gae_lambda, entropy_coef)
    return _stacked(head._replace(forgets=True))


def _head(share: Any, gamma: Any, gae_lambda: Any, entropy: Any) -> Any:
    fields = share, _NEVER, 1.0, 0.0, 0.0, gamma, gamma, gae_lambda, entropy, entropy, 0.0, 1.0
    return Heads._make((*fields, False, False))


def _stacked(*heads: Heads) -> Heads:
    def column(*entries: Any) -> Array:
        return jnp.array(entries, bool if isinstance(entries[0], bool) else jnp.float32)

    return jax.tree.map(column, *heads)
