"""Reciting a deck backwards. Its length varies, so the step does not say which card is due."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxpoac.core.env import MAX_HORIZON, EndingEnv, Outcome
from jaxpoac.core.errors import check_count
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.users.functions import checked_declaration


class Deck(NamedTuple):
    cards: Int[Array, " longest"]
    length: Int[Array, ""]
    step: Int[Array, ""]


@pytree_dataclass
class Reversal(DeclaredEnv, EndingEnv):
    """An observation says whether more cards are to come, and shows a card, or 0 after the last."""

    shortest: int = static()
    longest: int = static()
    suits: int = static()

    def reset(self, key: PRNGKeyArray) -> tuple[Deck, Int[Array, " 2"]]:
        cards_key, length_key = jax.random.split(key)
        cards = jax.random.randint(cards_key, (self.longest,), 0, self.suits, jnp.int32)
        length = jax.random.randint(length_key, (), self.shortest, self.longest + 1, jnp.int32)
        deck = Deck(cards, length, jnp.int32(0))
        return deck, _observe(deck)

    def play(self, key: PRNGKeyArray, state: Deck, action: Array) -> tuple[Deck, Outcome]:
        due, later = 2 * state.length - 2 - state.step, state._replace(step=state.step + 1)
        score = jnp.where(action == state.cards[due], 1, -1) / state.length.astype(jnp.float32)
        reward = jnp.where(due < state.length, score, 0)
        return later, Outcome(_observe(later), reward, due <= 0, jnp.bool_(False))


def _observe(deck: Deck) -> Int[Array, " 2"]:
    card = jnp.where(deck.step < deck.length, deck.cards[deck.step], 0)
    return jnp.stack([jnp.int32(deck.step < deck.length - 1), card])


def reversal(
    shortest: int = 10, longest: int = 40, suits: int = 4, horizon: int | None = None
) -> Reversal:
    """Watch a deck of random length, then name its cards backwards, for a score from -1 to 1."""
    shortest = check_count("shortest", shortest)
    longest = check_count("longest", longest, shortest, MAX_HORIZON // 2)
    shown = MultiDiscrete((2, suits := check_count("suits", suits, 2)), (0, 0), (2,))
    steps = 2 * longest - 1 if horizon is None else horizon
    return Reversal(*checked_declaration(1.0, steps, suits, shown), shortest, longest, suits)
