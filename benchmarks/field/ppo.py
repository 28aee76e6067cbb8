"""Recurrent PPO with the network and settings that pobax 0.0.1 ships for each task.

The arithmetic is arranged to be quick: only the GRU's own recurrence is inside the loop over time.
"""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import pytree_dataclass, select_rows, static

ROLLOUT, _EPOCHS, _MINIBATCHES = 128, 4, 4
_RATE, _TRACE, _CLIP, _CRITIC_WEIGHT, _MOST_GRADIENT = 2.5e-3, 0.7, 0.2, 0.5, 0.5


class Setting(NamedTuple):
    steps: int
    width: int
    streams: int
    entropy: float
    scales_rewards: bool = False
    wide_embedding: bool = False


SETTINGS = {
    "t-maze": Setting(1_000_000, 32, 4, 0.01),
    "rocksample": Setting(5_000_000, 256, 8, 0.2, scales_rewards=True),
    "battleship": Setting(10_000_000, 512, 32, 0.05, wide_embedding=True),
}


def _unroll(kernel: Array, offsets: Array, hidden: Array, drives: Array, begins: Array) -> tuple:
    """A GRU's states after and before each step. `offsets` join the recurrent products."""

    def advance(hidden: Array, step: tuple[Array, Array, Array]) -> tuple[Array, tuple]:
        offset, drive, begin = step
        hidden = jnp.where(begin[:, None], 0, hidden)
        reset, keep, new = jnp.split(drive, 3, -1)
        own = jnp.split(hidden @ kernel + offset, 3, -1)
        keep = nn.sigmoid(keep + own[1])
        after = keep * hidden + (1 - keep) * jnp.tanh(new + nn.sigmoid(reset + own[0]) * own[2])
        return after, (after, hidden)

    return jax.lax.scan(advance, hidden, (offsets, drives, begins))[1]


@jax.custom_vjp
def gru(
    kernel: Float[Array, "D 3*D"],
    offsets: Float[Array, "T N 3*D"],
    hidden: Float[Array, "N D"],
    drives: Float[Array, "T N 3*D"],
    begins: Bool[Array, "T N"],
) -> Float[Array, "T N D"]:
    """The kernel's gradient is one product after the loop, not a sum inside it."""
    return _unroll(kernel, offsets, hidden, drives, begins)[0]


def _gru_forward(kernel: Array, offsets: Array, hidden: Array, drives: Array, begins: Array):
    after, back, before = jax.vjp(
        lambda *inputs: _unroll(kernel, *inputs, begins), offsets, hidden, drives, has_aux=True
    )
    return after, (back, before)


def _gru_backward(saved: tuple, gradient: Array) -> tuple:
    offsets, hidden, drives = saved[0](gradient)
    return jnp.einsum("tni,tnj->ij", saved[1], offsets), offsets, hidden, drives, None


gru.defvjp(_gru_forward, _gru_backward)


class _Network(nn.Module):
    setting: Setting
    actions: int

    @nn.compact
    def __call__(self, hidden: Array, inputs: Float[Array, "T N I"], begins: Array) -> tuple:
        def dense(size: int, gain: float, rows: Array) -> Array:
            return nn.Dense(size, kernel_init=nn.initializers.orthogonal(gain))(rows)

        width = self.setting.width
        if self.setting.wide_embedding:
            rows = jnp.concatenate([inputs[..., :1], nn.relu(dense(2 * width, 2**0.5, inputs))], -1)
            rows = nn.relu(dense(width, 2**0.5, rows))
        else:
            rows = dense(width, 2, inputs)
            for _ in range(3):
                rows = dense(width, 0.01, nn.relu(rows))
        drives = nn.Dense(3 * width)(rows)
        gates = [self.param(name, nn.initializers.orthogonal(), (width, width)) for name in "rzn"]
        bias = jnp.pad(self.param("bias", nn.initializers.zeros, (width,)), (2 * width, 0))
        offsets = jnp.broadcast_to(bias, drives.shape)
        rows = gru(jnp.concatenate(gates, 1), offsets, hidden, drives, begins)
        logits = dense(self.actions, 0.01, nn.relu(dense(width, 2, rows)))
        return rows[-1], logits, dense(1, 1, nn.relu(dense(width, 2, rows)))[..., 0]


class _Streams(NamedTuple):
    states: Any
    observation: Any
    previous: Float[Array, "N A"]
    begins: Bool[Array, " N"]
    hidden: Float[Array, "N D"]
    time: Array
    earned: Float[Array, " N"]
    fading: Float[Array, " N"]
    """The discounted running sum whose deviation scales the rewards."""


class _Steps(NamedTuple):
    inputs: Array
    legal: Array
    begins: Array
    action: Array
    log_chance: Array
    value: Array
    reward: Array
    ends: Array
    earned: Array


@pytree_dataclass
class RecurrentPPO:
    env: Env
    setting: Setting = static()

    @property
    def rounds(self) -> int:
        return self.setting.steps // (ROLLOUT * self.setting.streams)

    @jax.jit
    def init(self, key: PRNGKeyArray) -> tuple:
        streams = self._fresh(key, self.setting.streams)
        params = self._network.init(
            key, streams.hidden, self._inputs(streams)[None], streams.begins[None]
        )
        return params, self._optimizer.init(params), streams, jnp.float32([1e-4, 0, 1])

    @functools.partial(jax.jit, static_argnums=3)
    def train(self, state: tuple, key: PRNGKeyArray, rounds: int) -> tuple[tuple, Array]:
        """Also the mean return of the episodes that ended."""
        state, totals = jax.lax.scan(self._round, state, jax.random.split(key, rounds))
        return state, totals[0].sum() / totals[1].sum()

    @functools.partial(jax.jit, static_argnums=3)
    def returns(self, params: Any, key: PRNGKeyArray, episodes: int, noise: float) -> Array:
        """Of fresh episodes. `noise` 1 samples the policy, and 0 takes its likeliest action."""

        def advance(now: tuple) -> tuple:
            step, streams, returns = now
            streams, _, row = self._act(params, streams, None, jax.random.fold_in(key, step), noise)
            return step + 1, streams, jnp.where(jnp.isnan(returns) & row.ends, row.earned, returns)

        start = 1, self._fresh(jax.random.fold_in(key, 0), episodes), jnp.full(episodes, jnp.nan)
        return jax.lax.while_loop(lambda now: jnp.isnan(now[2]).any(), advance, start)[2]

    @property
    def _network(self) -> _Network:
        return _Network(self.setting, self.env.action_space.count)

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        rate = optax.linear_schedule(_RATE, 0, self.rounds * _EPOCHS * _MINIBATCHES)
        return optax.chain(optax.clip_by_global_norm(_MOST_GRADIENT), optax.adam(rate, eps=1e-5))

    def _fresh(self, key: PRNGKeyArray, count: int) -> _Streams:
        previous = jnp.zeros((count, self.env.action_space.count))
        hidden, zeros = jnp.zeros((count, self.setting.width)), jnp.zeros(count)
        first = self.env.reset_batch(key, count)
        return _Streams(*first, previous, zeros == 0, hidden, zeros, zeros, zeros)

    def _inputs(self, streams: _Streams) -> Float[Array, "N I"]:
        seen = jax.vmap(self.env.observation_space.encode)(streams.observation)
        return jnp.concatenate([seen, streams.previous], -1)

    def _act(self, params: Any, streams: _Streams, moments: Any, key: Array, noise: float) -> tuple:
        env, keys, inputs = self.env, jax.random.split(key, 3), self._inputs(streams)
        hidden, (logits,), (value,) = self._network.apply(
            params, streams.hidden, inputs[None], streams.begins[None]
        )
        legal = env.observation_space.legal(streams.observation)
        legal = jnp.ones_like(logits, bool) if legal is None else legal
        logs = nn.log_softmax(jnp.where(legal, logits, -1e6))
        action = (logs + noise * jax.random.gumbel(keys[0], logs.shape)).argmax(-1)
        taken = jax.nn.one_hot(action, logs.shape[-1])
        states, outcome = env.play_batch(keys[1], streams.states, action)
        ends = outcome.terminated | outcome.truncated | (streams.time + 1 >= env.horizon)
        earned = streams.earned + env.discount**streams.time * outcome.reward
        fading, reward = env.discount * streams.fading + outcome.reward, outcome.reward
        if self.setting.scales_rewards and moments is not None:
            count, mean, square = moments
            share = len(fading) / (count + len(fading))
            mean += share * (fading.mean() - mean)
            square += share * ((fading**2).mean() - square)
            moments = jnp.stack([count + len(fading), mean, square])
            reward *= jax.lax.rsqrt(square - mean**2 + 1e-8)
        later = _Streams(
            states, outcome.observation, taken, ends, hidden, streams.time + 1, earned, fading
        )
        # Most steps end no episode, and then need no reset.
        later = jax.lax.cond(
            ends.any(),
            lambda: select_rows(ends, self._fresh(keys[2], len(ends)), later),
            lambda: later,
        )
        chance = (logs * taken).sum(-1)
        row = _Steps(inputs, legal, streams.begins, taken, chance, value, reward, ends, earned)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), later, streams), moments, row

    def _round(self, state: tuple, key: PRNGKeyArray) -> tuple[tuple, tuple]:
        (params, optimizer_state, first, moments), keys = state, jax.random.split(key)

        def act(now: tuple, key: PRNGKeyArray) -> tuple[tuple, _Steps]:
            streams, moments, row = self._act(params, *now, key, 1.0)
            return (streams, moments), row

        (streams, moments), steps = jax.lax.scan(
            act, (first, moments), jax.random.split(keys[0], ROLLOUT)
        )
        last = self._network.apply(
            params, streams.hidden, self._inputs(streams)[None], streams.begins[None]
        )[2]
        discounts = self.env.discount * ~steps.ends
        errors = steps.reward + discounts * jnp.concatenate([steps.value[1:], last]) - steps.value
        advantage = jax.lax.scan(
            lambda later, row: (row[0] + _TRACE * row[1] * later,) * 2,
            jnp.zeros_like(errors[0]),
            (errors, discounts),
            reverse=True,
        )[1]

        def descend(now: tuple, chosen: Array) -> tuple[tuple, None]:
            batch = jax.tree.map(lambda leaf: leaf[:, chosen], (steps, advantage))
            gradient = jax.grad(self._loss)(now[0], first.hidden[chosen], *batch)
            change, optimizer_state = self._optimizer.update(gradient, now[1])
            return (optax.apply_updates(now[0], change), optimizer_state), None

        order = jax.random.uniform(keys[1], (_EPOCHS, self.setting.streams)).argsort()
        (params, optimizer_state), _ = jax.lax.scan(
            descend, (params, optimizer_state), order.reshape(_EPOCHS * _MINIBATCHES, -1)
        )
        totals = steps.earned.sum(where=steps.ends), steps.ends.sum()
        return (params, optimizer_state, streams, moments), totals

    def _loss(self, params: Any, hidden: Array, steps: _Steps, advantage: Array) -> Array:
        _, logits, value = self._network.apply(params, hidden, steps.inputs, steps.begins)
        logs = nn.log_softmax(jnp.where(steps.legal, logits, -1e6))
        ratio = jnp.exp((logs * steps.action).sum(-1) - steps.log_chance)
        standard = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        gain = jnp.minimum(ratio * standard, ratio.clip(1 - _CLIP, 1 + _CLIP) * standard)
        change = value - steps.value
        misfit = jnp.maximum(
            (change - advantage) ** 2, (change.clip(-_CLIP, _CLIP) - advantage) ** 2
        )
        entropy = -(jnp.exp(logs) * logs).sum(-1)
        return (_CRITIC_WEIGHT * misfit - gain - self.setting.entropy * entropy).mean()
