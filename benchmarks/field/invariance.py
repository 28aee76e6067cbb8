"""Changes to a task that leave its best policy as it was, and rewards that are hard to weigh."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

import jaxpoac
from jaxpoac.core.pytrees import as_float32

_CHANNELS = 4


class Change(NamedTuple):
    """The first five change the rewards. The task must last for its whole horizon."""

    shift: float = 0
    scale: float = 1
    lump: float = 0
    """What the last step pays besides, whatever is done."""
    noise: float = 0
    """The size of a noise that is drawn at each step, and of one that is drawn for the episode."""
    lure: float = 0
    """What the last action pays besides. Once in a thousand, it also costs 3,000 times that."""
    cap: int = 1
    """The declared horizon, in episodes."""
    static: float | None = None
    """If given, the deviation of further channels, whose mean is 1."""


CHANGES = {
    "none": Change(),
    "shift-up": Change(shift=1e3),
    "shift-down": Change(shift=-1e3),
    "scale-up": Change(scale=1e6),
    "scale-down": Change(scale=1e-6),
    "lump": Change(lump=1e3),
    "noise": Change(noise=1e-4),
    "long-cap": Change(cap=10),
    "constant-channels": Change(static=0),
    "noise-channels": Change(static=1),
}


def changed(env: Any, change: Change, rewards: bool = True) -> Any:
    """Without `rewards` they stay the task's own, so that a policy can be valued by them."""
    own = change if rewards else Change(cap=change.cap, static=change.static)
    bound = env.simulator(), as_float32(own)
    seen = env.observation_space
    return jaxpoac.make_env(
        Partial(_reset, *bound),
        Partial(_step, *bound),
        horizon=env.horizon * change.cap,
        actions=env.action_space,
        observations=seen if change.static is None else (seen.width + _CHANNELS,),
    )


def _shown(env: Any, change: Any, key: Any, observation: Any) -> Any:
    if change.static is None:
        return observation
    more = 1 + change.static * jax.random.normal(key, (_CHANNELS,))
    return jnp.concatenate([env.observation_space.encode(observation), more])


def _reset(env: Any, change: Any, key: Any) -> tuple:
    keys = jax.random.split(key, 3)
    state, observation = env.reset(keys[0])
    drift = jax.random.uniform(keys[1])
    return (state, jnp.int32(0), drift), _shown(env, change, keys[2], observation)


def _step(env: Any, change: Any, key: Any, state: tuple, action: Any) -> tuple:
    (inner, time, drift), keys = state, jax.random.split(key, 3)
    inner, observation, reward = env.step(keys[0], inner, action)[:3]
    last = time + 1 == env.horizon
    reward = change.scale * reward + change.shift + change.lump * last
    reward += change.noise * (jax.random.normal(keys[1]) + drift)
    lost = 3000 * jax.random.bernoulli(jax.random.fold_in(key, 3), 1e-3)
    reward += change.lure * (action == env.action_space.count - 1) * (1 - lost)
    return (inner, time + 1, drift), _shown(env, change, keys[2], observation), reward, last


class Bet(NamedTuple):
    """Naming one of three cues pays 1, ten times. A fourth action pays `gain`, and may pay more."""

    gain: float = 0
    prize: float = 0
    chance: float = 0
    first: float = 0
    last: float = 0
    """What those two steps pay besides."""
    normal: float = 0
    pareto: float = 0
    """The sizes of two kinds of noise. The second has no variance."""

    @property
    def mean(self) -> "Bet":
        """With the same ranks, and no noise. The best value is `10 * max(gain, 1)`."""
        return Bet(gain=self.gain + self.prize * self.chance)

    def env(self) -> Any:
        step = Partial(_bet, as_float32(self))
        return jaxpoac.make_env(_cue, step, horizon=10, actions=4, observations=3)


BETS = {
    "buy-then-sell": Bet(first=-1e3, last=1e3),
    "last-bonus": Bet(last=1e3),
    "normal-noise": Bet(normal=5),
    "heavy-noise": Bet(pareto=1),
    "1%-penalty": Bet(2, -1e3, 1e-2),
    "0.1%-penalty": Bet(2, -1e4, 1e-3),
    "0.02%-penalty": Bet(2, -5e4, 2e-4),
    "0.2%-prize": Bet(0, 1500, 2e-3),
    "0.2%-poor-prize": Bet(0, 200, 2e-3),
    "sure-penalty": Bet(0, -1e9, 1),
}


def _cue(key: Any) -> tuple:
    cue = jax.random.randint(key, (), 0, 3)
    return (cue, jnp.int32(0)), cue


def _bet(bet: Any, key: Any, state: tuple, action: Any) -> tuple:
    (cue, time), keys = state, jax.random.split(key, 5)
    won = bet.gain + bet.prize * jax.random.bernoulli(keys[0], bet.chance)
    reward = jnp.where(action == 3, won, action == cue) + bet.normal * jax.random.normal(keys[1])
    reward += bet.pareto * jax.random.rademacher(keys[2], ()) * jax.random.pareto(keys[3], 1.5)
    reward += bet.first * (time == 0) + bet.last * (time == 9)
    cue = _cue(keys[4])[1]
    return (cue, time + 1), cue, reward
