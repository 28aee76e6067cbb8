"""Stepping a gymnax environment up to its last observation, under the user's own wrappers.

gymnax resets inside `step`, at the cost of a reset on every step and of the last observation.
So copies of the wrappers are put around a stand-in for the innermost environment.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from jaxpoac.core.env import Info, Outcome, State
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import select
from jaxpoac.envs.infos import numbers_in

_BASE_MODULE = "gymnax.environments.environment"


@dataclasses.dataclass(eq=False)
class _StandIn:
    """It uses the same keys as gymnax. Each one serves a single trace, and notes what it found."""

    _env: Any
    _resets: bool
    keeps_time: bool = True
    shows_last: bool = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, key: PRNGKeyArray, params: Any = None) -> Any:
        reset = self._env.reset_env if _inherits(self._env, "reset") else self._env.reset
        return reset(key, self._env.default_params if params is None else params)

    def step(self, key: PRNGKeyArray, state: State, action: Any, params: Any = None) -> tuple:
        env, params = self._env, self._env.default_params if params is None else params
        if not _inherits(env, "step"):
            return self._with_last(_counted("step", env.step(key, state, action, params), 5, 6))
        key, reset_key = jax.random.split(key)
        outputs = _counted("step_env", env.step_env(key, state, action, params), 5)
        observation, state, reward, done, info = outputs
        flags = [jnp.asarray(done, bool)]
        # 0.0.9 has one flag, which includes the time limit; 1.x has two.
        limits = hasattr(env, "is_truncated")
        self.keeps_time = hasattr(state, "time") or (limits and not _inherits(env, "is_truncated"))
        if limits:
            flags.append(jnp.asarray(self.keeps_time and env.is_truncated(state, params), bool))
            info = {**info, "terminated": flags[0], "truncated": flags[1]}
            info["final_observation"] = observation
        if self._resets:
            fresh = env.reset_env(reset_key, params)
            observation, state = select(_any(flags), fresh, (observation, state))
        return observation, state, reward, *flags, info

    def _with_last(self, outputs: tuple) -> tuple:
        """An environment's own `step` is always called. It may leave the last observation."""
        observation, state, reward, *flags, info = outputs
        last = info.get("final_observation") if isinstance(info, dict) else None
        self.shows_last = jax.tree.map(jnp.shape, last) == jax.tree.map(jnp.shape, observation)
        if self.shows_last and not self._resets:
            observation = select(_any(flags), last, observation)
        return observation, state, reward, *flags, info


def begin(env: Any, key: PRNGKeyArray, params: Any) -> tuple[Any, State]:
    return _around_stand_in(env, False)[0].reset(key, params)


def advance(
    env: Any, key: PRNGKeyArray, state: State, action: Any, params: Any, steps: Int[Array, ""]
) -> tuple[State, Outcome, Info, bool]:
    """Step number `steps` of an episode. Also whether an ending's observation is the true one."""
    limited = _at_limit(steps, params)
    wrapped, core = _around_stand_in(env, False)
    later, outcome, info = _read(wrapped.step(key, state, action, params), limited)
    if _may_need_resets(env):
        last, resetting = outcome.observation, _around_stand_in(env, True)[0]
        later, outcome, info = _read(resetting.step(key, state, action, params), limited)
        shown = select(outcome.terminated | outcome.truncated, last, outcome.observation)
        outcome = outcome._replace(observation=shown)
    if not core.keeps_time:
        outcome = outcome._replace(truncated=outcome.truncated | limited)
    return later, outcome, info, core.shows_last


def truncates_at_once(env: Any, params: Any) -> bool:
    """Whether a limit of 1 is a real one: gymnax 1.x applies it to any state with a `time`."""
    core = _around_stand_in(env, False)[1]
    if not hasattr(core._env, "is_truncated") or not _inherits(core._env, "is_truncated"):
        return False
    state = jax.eval_shape(lambda: core.reset(jax.random.key(0), params)[1])
    return _inherits(core._env, "step") and hasattr(state, "time")


def _around_stand_in(env: Any, resets: bool) -> tuple[Any, _StandIn]:
    if not _wraps(env):
        return (core := _StandIn(env, resets)), core
    inner, core = _around_stand_in(env._env, resets)
    # `copy.copy` would recurse for ever in a wrapper's `__getattr__`.
    wrapper = object.__new__(type(env))
    vars(wrapper).update(vars(env), _env=inner)
    return wrapper, core


def _may_need_resets(env: Any) -> bool:
    """gymnax's own wrappers pass every ending on. A user's may join several episodes into one."""
    own = type(env).__module__.startswith("gymnax.")
    return _wraps(env) and (not own or _may_need_resets(env._env))


def _at_limit(steps: Int[Array, ""], params: Any) -> Bool[Array, ""]:
    """A limit of 1 is the default of gymnax's base params, and stands for none."""
    limit: ArrayLike | None = getattr(params, "max_steps_in_episode", None)
    return jnp.bool_(False) if limit is None else (steps >= limit) & (jnp.asarray(limit) > 1)


def _read(outputs: Any, limited: Bool[Array, ""]) -> tuple[State, Outcome, Info]:
    """A single flag is taken for a time limit where the episode is as long as that allows."""
    observation, state, reward, *flags, info = _counted("step", outputs, 5, 6)
    figures = [jnp.asarray(reward, jnp.float32), *(jnp.asarray(flag, bool) for flag in flags)]
    for name, figure in zip(("a reward", "a flag", "a flag"), figures, strict=False):
        if figure.size != 1:
            raise InputError(
                f"step gave {name} of shape {figure.shape}, not one value. If the environment is "
                "already batched, pass the single one: learners apply vmap themselves."
            )
    reward, done, *truncated = (figure.reshape(()) for figure in figures)
    if truncated:
        return state, Outcome(observation, reward, done, *truncated), numbers_in(info)
    if isinstance(info, dict) and "terminated" in info:
        limited = ~jnp.asarray(info["terminated"], bool).all()
    return state, Outcome(observation, reward, done & ~limited, done & limited), numbers_in(info)


def _any(flags: list[Any]) -> Bool[Array, ""]:
    return jnp.stack([jnp.asarray(flag, bool).any() for flag in flags]).any()


def _counted(method: str, outputs: Any, *counts: int) -> Any:
    if (count := len(outputs) if isinstance(outputs, tuple | list) else 1) not in counts:
        raise InputError(
            f"{method} returned {count} values, not (observation, state, reward, done, info)."
        )
    return outputs


def _wraps(env: Any) -> bool:
    """Whether `env` is a wrapper in gymnax's manner, whose `step` goes through its `_env`."""
    own = getattr(env, "__dict__", {})
    return hasattr(own.get("_env"), "step") and "step" not in own and not _inherits(env, "step")


def _inherits(env: Any, method: str) -> bool:
    """Whether `method` is that of gymnax's base class."""
    owner = next((kind for kind in type(env).__mro__ if method in vars(kind)), object)
    return owner.__module__ == _BASE_MODULE and method not in vars(env)
