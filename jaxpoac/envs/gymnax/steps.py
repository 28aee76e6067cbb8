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
from jaxpoac.envs.base.infos import numbers_in

_BASE_MODULE = "gymnax.environments.environment"


@dataclasses.dataclass(eq=False)
class _Notes:
    """What the stand-ins of a single trace found."""

    keeps_time: bool = True
    stepped: bool = False
    """Whether any was reached. If not, an ending's observation is that of a new episode."""


@dataclasses.dataclass(eq=False)
class _StandIn:
    """For an environment whose `step` is gymnax's. It uses the same keys."""

    _env: Any
    _resets: bool
    _notes: _Notes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, key: PRNGKeyArray, params: Any = None) -> Any:
        reset = self._env.reset_env if _inherits(self._env, "reset") else self._env.reset
        return reset(key, self._env.default_params if params is None else params)

    def step(self, key: PRNGKeyArray, state: State, action: Any, params: Any = None) -> tuple:
        env, params = self._env, self._env.default_params if params is None else params
        key, reset_key = jax.random.split(key)
        outputs = _counted("step_env", env.step_env(key, state, action, params), 5)
        observation, state, reward, done, info = outputs
        flags = [jnp.asarray(done, bool)]
        # 0.0.9 has one flag, which includes the time limit; 1.x has two.
        limits = hasattr(env, "is_truncated")
        timed = hasattr(state, "time") or (limits and not _inherits(env, "is_truncated"))
        self._notes.keeps_time, self._notes.stepped = timed, True
        if limits:
            flags.append(jnp.asarray(timed and env.is_truncated(state, params), bool))
            info = {**info, "terminated": flags[0], "truncated": flags[1]}
            info["final_observation"] = observation
        if self._resets:
            fresh = env.reset_env(reset_key, params)
            observation, state = select(_any(flags), fresh, (observation, state))
        return observation, state, reward, *flags, info


def begin(env: Any, key: PRNGKeyArray, params: Any) -> tuple[Any, State]:
    return _around_stand_ins(env, False, _Notes()).reset(key, params)


def advance(
    env: Any, key: PRNGKeyArray, state: State, action: Any, params: Any, steps: Int[Array, ""]
) -> tuple[State, Outcome, Info, bool]:
    """Step number `steps` of an episode. Also whether an ending's observation is the true one."""
    limited, notes = _at_limit(steps, params), _Notes()
    wrapped = _around_stand_ins(env, False, notes)
    later, outcome, info = _read(wrapped.step(key, state, action, params), limited)
    if _may_need_resets(env):
        last, resetting = outcome.observation, _around_stand_ins(env, True, _Notes())
        later, outcome, info = _read(resetting.step(key, state, action, params), limited)
        shown = select(outcome.terminated | outcome.truncated, last, outcome.observation)
        outcome = outcome._replace(observation=shown)
    if not notes.keeps_time:
        outcome = outcome._replace(truncated=outcome.truncated | limited)
    return later, outcome, info, notes.stepped


def truncates_at_once(env: Any, params: Any) -> bool:
    """Whether a limit of 1 is a real one: gymnax 1.x applies it to any state with a `time`."""
    if not _inherits(env, "step"):
        return any(truncates_at_once(inner, params) for inner in _wrapped(env).values())
    if not _inherits(env, "is_truncated"):
        return False
    return hasattr(jax.eval_shape(lambda: begin(env, jax.random.key(0), params)[1]), "time")


def _around_stand_ins(env: Any, resets: bool, notes: _Notes, outer: tuple[Any, ...] = ()) -> Any:
    if _inherits(env, "step"):
        return _StandIn(env, resets, notes)
    if not (inner := _wrapped(env, outer)):
        return env
    # `copy.copy` would recurse for ever in a wrapper's `__getattr__`.
    wrapper = object.__new__(type(env))
    copies = {name: _around_stand_ins(inner[name], resets, notes, (*outer, env)) for name in inner}
    vars(wrapper).update(vars(env) | copies)
    return wrapper


def _may_need_resets(env: Any) -> bool:
    """gymnax's own wrappers pass every ending on. A user's may join several episodes into one."""
    inner, own = _wrapped(env).values(), type(env).__module__.startswith("gymnax.")
    return bool(inner) and (not own or any(map(_may_need_resets, inner)))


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


def _wrapped(env: Any, outer: tuple[Any, ...] = ()) -> dict[str, Any]:
    """A wrapper's attributes, of any name, that lead to an environment with gymnax's `step`."""
    if _inherits(env, "step") or any(env is wrapper for wrapper in outer):
        return {}
    return {
        name: held
        for name, held in getattr(env, "__dict__", {}).items()
        if hasattr(held, "step") and (_inherits(held, "step") or _wrapped(held, (*outer, env)))
    }


def _inherits(env: Any, method: str) -> bool:
    """Whether `method` is that of gymnax's base class."""
    owner = next((kind for kind in type(env).__mro__ if method in vars(kind)), object)
    return owner.__module__ == _BASE_MODULE and method not in vars(env)
