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
POLISHES = 0.85
"""The share of the run after which curiosity and self-imitation stop."""


class Heads(NamedTuple):
    """One entry for each head. Times are shares of the run."""

    share: Float[Array, " K"]
    """Of the environments."""
    until: Float[Array, " K"]
    """When it loses that share."""
    boost: Float[Array, " K"]
    """What is added to its share while it is gaining. The shares are then scaled to sum to one."""
    reward_weight: Float[Array, " K"]
    forgiveness: Float[Array, " K"]
    """The share of each penalty that it ignores at first."""
    bonus_weight: Float[Array, " K"]
    novelty_weight: Float[Array, " K"]
    """Of the standardised bonus for each step."""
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

    @property
    def curious(self) -> Bool[Array, " K"]:
        return self.reward_weight == 0

    def explores(self, progress: Float[Array, ""]) -> Bool[Array, ""]:
        """Whether any head may still be paid a bonus."""
        return (self.share[GREEDY] < 1) & (progress < POLISHES)

    def assign(
        self, envs: int, progress: Float[Array, ""], gaining: Float[Array, " K"]
    ) -> Int[Array, " N"]:
        """Each environment's head. The first environment is always the greedy head's."""
        boosts = jnp.where(~self.curious | (progress < POLISHES), self.boost, 0)
        shares = jnp.where(progress < self.until, self.share, 0) + gaining * boosts
        starts = (jnp.cumsum(shares) - shares) / shares.sum()
        place = jnp.arange(envs, dtype=jnp.float32)[:, None] / envs
        return (place >= starts[None]).sum(axis=1, dtype=jnp.int32) - 1

    def at(self, progress: Float[Array, ""]) -> "Heads":
        """With `gamma` as it is now."""
        left = jnp.clip((_LENGTHENS[1] - progress) / (_LENGTHENS[1] - _LENGTHENS[0]), 0, 1)
        return self._replace(gamma=self.gamma + left * (self.first_gamma - self.gamma))

    def forgiven(self, progress: Float[Array, ""]) -> Float[Array, " K"]:
        return self.forgiveness * (1 - self._cooled(progress))

    def bonus_weights(self, progress: Float[Array, ""]) -> Float[Array, " K"]:
        return self.bonus_weight * (1 - self._cooled(progress))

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
        boost=explores / 2,
        bonus_weight=optimism,
        forgiveness=0.7 * explores,
        gamma=short,
        first_entropy=10 * entropy_coef,
        cools_from=0.35,
        cools_by=0.75,
        tempers=True,
    )
    # A noisy observation's value is no link function, so bootstrapping from it loses early credit.
    patient = 1 - (1 - gae_lambda) / 3
    curious = _head(explores * 3 / 16, short, patient, entropy_coef)._replace(
        until=0.45,
        reward_weight=0.0,
        bonus_weight=1.0,
        novelty_weight=0.3,
        boost=1.6 * explores,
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
    fields: dict[str, Any] = {
        "share": share,
        "until": _NEVER,
        "boost": share,
        "reward_weight": 1.0,
        "first_gamma": gamma,
        "gamma": gamma,
        "gae_lambda": gae_lambda,
        "first_entropy": entropy,
        "last_entropy": entropy,
        "cools_by": 1.0,
        "tempers": False,
        "forgets": False,
    }
    return Heads._make(fields.get(name, 0.0) for name in Heads._fields)


def _stacked(*heads: Heads) -> Heads:
    def column(*entries: Any) -> Array:
        return jnp.array(entries, bool if isinstance(entries[0], bool) else jnp.float32)

    return jax.tree.map(column, *heads)
