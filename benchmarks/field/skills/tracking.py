"""Tasks in which a hidden state moves, and must be followed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import one_hot
from jaxtyping import Array, Float

from benchmarks.field.skills.base import Index, Key, Skill, Start, Step, draw, joined

Belief = Float[Array, " states"]


class Filtered(NamedTuple):
    hidden: Index
    belief: Belief


def posterior(prior: Belief, likelihood: Belief) -> Belief:
    return prior * likelihood / (prior @ likelihood)


class ShellGame(Skill):
    """The ball's cup is shown once. Each step swaps two cups, and one in four asks for the ball."""

    horizon, actions = 24, 3

    def reset(self, key: Key) -> Start:
        ball = draw(key, 3)
        return (ball, jnp.bool_(False)), joined(one_hot(ball, 3), jnp.zeros(4))

    def step(self, key: Key, state: tuple, action: Index) -> Step:
        (ball, asked), (for_swap, for_question) = state, jax.random.split(key)
        left, asks = draw(for_swap, 3), jax.random.bernoulli(for_question, 0.25)
        right = (left + 1) % 3
        moved = jnp.select([ball == left, ball == right], [right, left], ball)
        seen = joined(jnp.zeros(3), one_hot(left, 3), asks)
        return (moved, asks), seen, 1.0 * (asked & (action == ball))

    def script(self, state: tuple) -> Index:
        return state[0]


class HiddenChain(Skill):
    """Name the quarter of a ring of 12 states, which share four noisy symbols."""

    horizon, actions = 64, 4
    _MOVES = sum(p * np.roll(np.eye(12), hop, axis=1) for hop, p in enumerate((0.05, 0.9, 0.05)))
    _SYMBOLS = 0.075 + 0.7 * np.eye(4)[np.random.default_rng(0).permutation(12) % 4]

    def reset(self, key: Key) -> Start:
        uniform = jnp.full(12, 1 / 12)
        return self._arrive(key, uniform, uniform)

    def step(self, key: Key, state: Filtered, action: Index) -> Step:
        chances = jnp.asarray(self._MOVES)[state.hidden]
        reward = 1.0 * (action == state.hidden // 3)
        return *self._arrive(key, chances, state.belief @ self._MOVES), reward

    def script(self, state: Filtered) -> Index:
        return state.belief.reshape(4, 3).sum(axis=1).argmax()

    def _arrive(self, key: Key, chances: Belief, prior: Belief) -> Start:
        (for_place, for_symbol), symbols = jax.random.split(key), jnp.asarray(self._SYMBOLS)
        place = jax.random.choice(for_place, 12, p=chances)
        symbol = jax.random.choice(for_symbol, 4, p=symbols[place])
        return Filtered(place, posterior(prior, symbols[:, symbol])), one_hot(symbol, 4)


class Oscillator(Skill):
    """Bet on the sign of a drifting wave of period 17, in noise. The script is Kalman's filter."""

    horizon, actions = 100, 2
    _ANGLE, _DAMPING, _NOISE = 2 * np.pi / 17, 0.995, 1.5
    _TURN = _DAMPING * (np.cos(_ANGLE) * np.eye(2) + np.sin(_ANGLE) * np.array([[0, -1], [1, 0]]))

    def reset(self, key: Key) -> Start:
        noise = jax.random.normal(key, (3,))
        return self._read(noise[2], noise[:2], jnp.zeros(2), jnp.eye(2))

    def step(self, key: Key, state: tuple, action: Index) -> Step:
        (phase, mean, covariance), noise = state, jax.random.normal(key, (3,))
        turn, drift = jnp.asarray(self._TURN), 1 - self._DAMPING**2
        moved = turn @ phase + drift**0.5 * noise[:2]
        covariance = turn @ covariance @ turn.T + drift * jnp.eye(2)
        return *self._read(noise[2], moved, turn @ mean, covariance), (2 * action - 1) * phase[0]

    def script(self, state: tuple) -> Index:
        _, mean, _ = state
        return jnp.int32(mean[0] > 0)

    def _read(
        self,
        noise: Float[Array, ""],
        phase: Float[Array, "2"],
        mean: Float[Array, "2"],
        covariance: Float[Array, "2 2"],
    ) -> Start:
        reading = phase[0] + self._NOISE * noise
        gain = covariance[0] / (covariance[0, 0] + self._NOISE**2)
        mean += gain * (reading - mean[0])
        return (phase, mean, covariance - jnp.outer(gain, covariance[0])), joined(reading)


class RestlessBandit(Skill):
    """One arm of three wins 80% of the time, the others 20%. It is drawn anew at 4% of steps."""

    horizon, actions = 100, 3

    def reset(self, key: Key) -> Start:
        return Filtered(draw(key, 3), jnp.full(3, 1 / 3, jnp.float32)), joined(0)

    def step(self, key: Key, state: Filtered, action: Index) -> Step:
        for_win, for_change, for_arm = jax.random.split(key, 3)
        wins_if_best = 0.2 + 0.6 * one_hot(action, 3)
        won = jax.random.bernoulli(for_win, wins_if_best[state.hidden])
        belief = posterior(state.belief, jnp.where(won, wins_if_best, 1 - wins_if_best))
        best = jnp.where(jax.random.bernoulli(for_change, 0.04), draw(for_arm, 3), state.hidden)
        return Filtered(best, 0.96 * belief + 0.04 / 3), joined(won), 1.0 * won

    def script(self, state: Filtered) -> Index:
        return state.belief.argmax()
