"""Quizzes on what was shown earlier. A right answer pays 1, and changes nothing that follows."""

import abc

import jax
import jax.numpy as jnp
from jax.nn import one_hot
from jaxtyping import Array, Float, Int

from benchmarks.field.skills.base import Index, Key, Skill, Start, Step, draw, joined

Sheet = tuple[Float[Array, "steps width"], Int[Array, " steps"]]
"""What each step shows, and its answer, which is -1 where nothing is asked."""


class Quiz(Skill):
    @abc.abstractmethod
    def deal(self, key: Key) -> Sheet: ...

    def reset(self, key: Key) -> Start:
        shown, answers = self.deal(key)
        return (shown, answers, jnp.int32(0)), shown[0]

    def step(self, key: Key, state: tuple, action: Index) -> Step:
        shown, answers, time = state
        seen = shown[jnp.minimum(time + 1, self.horizon - 1)]
        return (shown, answers, time + 1), seen, 1.0 * (action == answers[time])

    def script(self, state: tuple) -> Index:
        _, answers, time = state
        return jnp.maximum(answers[time], 0)


class PairedRecall(Quiz):
    """See pairs of one of 32 keys and a value. Then name the value of each key that is shown."""

    def __init__(self, values: int, pairs: int, repeats: bool):
        self.horizon, self.actions, self.pairs, self.repeats = pairs + 8, values, pairs, repeats

    def deal(self, key: Key) -> Sheet:
        for_keys, for_values, for_questions = jax.random.split(key, 3)
        _, keys = jax.lax.top_k(jax.random.uniform(for_keys, (32,)), self.pairs)
        values = draw(for_values, self.actions, (self.pairs,))
        asked = jax.random.choice(for_questions, self.pairs, (8,), replace=self.repeats)
        shown_keys = one_hot(jnp.append(keys, keys[asked]), 32)
        shown_values = one_hot(jnp.append(values, jnp.full(8, -1)), self.actions)
        answers = jnp.append(jnp.full(self.pairs, -1), values[asked])
        return jnp.hstack([shown_keys, shown_values]), answers


class NBack(Quiz):
    """Name the symbol of 20 steps ago."""

    horizon, actions = 60, 6

    def deal(self, key: Key) -> Sheet:
        symbols = draw(key, self.actions, (self.horizon,))
        return one_hot(symbols, self.actions), jnp.append(jnp.full(20, -1), symbols[:-20])


class Tally(Skill):
    """Each step deals a card of one of four suits, and asks how many of a suit were dealt."""

    horizon, actions = 24, 13

    def reset(self, key: Key) -> Start:
        return self._deal(key, jnp.zeros(4, jnp.int32))

    def step(self, key: Key, state: tuple, action: Index) -> Step:
        return *self._deal(key, state[0]), 1.0 * (action == self.script(state))

    def script(self, state: tuple) -> Index:
        counts, asked = state
        return jnp.minimum(counts[asked], self.actions - 1)

    def _deal(self, key: Key, counts: Int[Array, "4"]) -> Start:
        dealt, asked = suits = draw(key, 4, (2,))
        return (counts.at[dealt].add(1), asked), joined(one_hot(suits, 4))
