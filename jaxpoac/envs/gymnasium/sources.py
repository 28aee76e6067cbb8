"""Making Gymnasium environments from what a user gave. Subprocesses import this: no JAX."""

import contextlib
import copy
import dataclasses
import inspect
import logging
import pickle
import warnings
from collections.abc import Iterator
from typing import Any

from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.envs.users.code import UserCall, blaming, find_module

_log = logging.getLogger("jaxpoac")
_UNCOPYABLE = (TypeError, ValueError, RuntimeError, copy.Error)


@dataclasses.dataclass(frozen=True)
class Registered:
    """A call of `gymnasium.make`. Equal ones share a compilation."""

    name: str
    options: tuple[tuple[str, Any], ...] = ()

    def __call__(self) -> Any:
        gymnasium = require("gymnasium", "gymnasium")
        if module := self.name.rpartition(":")[0]:
            find_module(module)
        with blaming(self.name):
            try:
                return gymnasium.make(self.name.rpartition(":")[2], **dict(self.options))
            except gymnasium.error.Error as error:
                raise InputError(f"Gymnasium could not make {self.name!r}: {error}") from None


@dataclasses.dataclass(frozen=True)
class Prolonged:
    """A source whose environments have their registered time limit raised to `limit`."""

    source: Any
    limit: int

    def __call__(self) -> Any:
        env = make(self.source)
        _registered_limit(env)._max_episode_steps = self.limit
        return env


@dataclasses.dataclass(frozen=True)
class WithRegistration:
    """A source for a new process, which lacks what this one registered as it ran."""

    source: Any
    pickled: dict[str, bytes]
    own: str | None
    """The ID to register first. The others may import much, so they wait until one is missed."""

    def __call__(self) -> Any:
        gymnasium = require("gymnasium", "gymnasium")
        with warnings.catch_warnings():
            # The source may import a module that registers the same ID.
            warnings.filterwarnings("ignore", ".*Overriding environment")
            if self.own in self.pickled:
                gymnasium.registry[self.own] = pickle.loads(self.pickled[self.own])
            with contextlib.suppress(gymnasium.error.Error, InputError):
                return make(self.source)
            for name in self.pickled.keys() - gymnasium.registry.keys():
                # Most are not needed, and a needed one that fails is named by `make`.
                with contextlib.suppress(Exception):
                    gymnasium.registry[name] = pickle.loads(self.pickled[name])
            return make(self.source)


def portable(source: Any, env: Any) -> Any:
    """`source`, which made `env`, for a subprocess."""
    gymnasium, pickled = require("gymnasium", "gymnasium"), {}
    for name, spec in gymnasium.registry.items():
        with contextlib.suppress(AttributeError, pickle.PicklingError, *_UNCOPYABLE):
            if str(spec.entry_point).startswith("__main__:"):
                build = gymnasium.envs.registration.load_env_creator(spec.entry_point)
                spec = dataclasses.replace(spec, entry_point=build)
            pickled[name] = require("cloudpickle", "gymnasium").dumps(spec)
    inner = source.source if isinstance(source, Prolonged) else source
    # These run the user's module, and a subprocess cannot unpickle its classes before that.
    runs_module = isinstance(inner, UserCall) or (
        isinstance(inner, Registered) and ":" in inner.name
    )
    own = None if runs_module else getattr(env.unwrapped.spec, "id", None)
    return WithRegistration(source, pickled, own)


def is_vector(env: Any) -> bool:
    return isinstance(env, require("gymnasium", "gymnasium").vector.VectorEnv)


def has_single_copies(env: Any) -> bool:
    """Whether it is one of Gymnasium's two vectors of ordinary environments."""
    vector = require("gymnasium", "gymnasium").vector
    return isinstance(env.unwrapped, vector.SyncVectorEnv | vector.AsyncVectorEnv)


@contextlib.contextmanager
def singles(env: Any) -> Iterator[list[Any]]:
    """The ordinary environments within a vector one. One stands for those in other processes."""
    if isinstance(env.unwrapped, require("gymnasium", "gymnasium").vector.AsyncVectorEnv):
        with opened(env.unwrapped.env_fns[0]) as one:
            yield [one]
    else:
        yield env.unwrapped.envs if has_single_copies(env) else []


def pool_setting(vector: Any, name: str) -> Any:
    """From the dict of settings that an EnvPool has, or None."""
    config = getattr(vector.unwrapped, "config", None)
    return config.get(name) if isinstance(config, dict) else None


def make(source: Any) -> Any:
    """A fresh environment, from a function or an environment to copy."""
    env = source() if callable(source) else source
    if not isinstance(env, require("gymnasium", "gymnasium").Env) and not is_vector(env):
        raise InputError(f"source must give one Gymnasium environment, not {env!r}.")
    return env if callable(source) else _copied(env)[0]


@contextlib.contextmanager
def opened(source: Any) -> Iterator[Any]:
    """The source's environment. A user's own vector environment is neither copied nor closed."""
    if is_vector(source):
        yield source
    else:
        with contextlib.closing(make(source)) as env:
            yield env


def check_distinct(envs: list[Any]) -> None:
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise InputError("source gave the same environment twice; each call must make one.")


def time_limit(env: Any) -> int | None:
    """The least of the limits that wrap an environment, or else the one in its spec."""
    if has_single_copies(env):
        with singles(env) as each:
            limits: list[Any] = [time_limit(one) for one in each]
        return None if None in limits else max(limits)
    stated = getattr(env.spec, "max_episode_steps", None)
    if is_vector(env):
        # EnvPool's stands for none when it is the largest int32.
        if 0 < (pooled := pool_setting(env, "max_episode_steps") or 0) < 2**31 - 1:
            return pooled
        stated = getattr(env.unwrapped, "max_episode_steps", stated)
    return min((wrapper._max_episode_steps for wrapper in _time_limits(env)), default=stated)


def reaching(source: Any, env: Any, horizon: int) -> Any:
    """A source whose episodes can last `horizon` steps. `env` is one that `source` has made."""
    limit = time_limit(env)
    if limit is None or horizon <= limit:
        return source
    stated = isinstance(source, Registered) and "max_episode_steps" in dict(source.options)
    if not stated and (registered := _registered_limit(env)) is not None:
        others = (one._max_episode_steps for one in _time_limits(env) if one is not registered)
        if horizon <= (limit := min(others, default=horizon)):
            return Prolonged(source, horizon)
    raise InputError(
        f"The horizon is {horizon:,}, but this environment was built with a time limit of "
        f"{limit:,}, which ends every episode sooner. Raise that limit (max_episode_steps), or "
        "lower `horizon`."
    )


def _time_limits(env: Any) -> list[Any]:
    """The wrappers, outermost first."""
    kind = require("gymnasium", "gymnasium").wrappers.TimeLimit
    return [layer for layer in layers(env) if isinstance(layer, kind)]


def _registered_limit(env: Any) -> Any:
    """The wrapper that `gymnasium.make` added by default, if nothing else depends on its limit."""
    gymnasium = require("gymnasium", "gymnasium")
    if is_vector(env) or any(
        isinstance(one, gymnasium.wrappers.TimeAwareObservation) for one in layers(env)
    ):
        return None
    spec = gymnasium.registry.get(getattr(env.unwrapped.spec, "id", None))
    limit = getattr(spec, "max_episode_steps", None)
    return next((one for one in _time_limits(env)[::-1] if one._max_episode_steps == limit), None)


def warn_of_shared_parts(env: Any) -> None:
    """Name whatever the copies of `env` will not have of their own."""
    remedy = "If that matters, pass a function that makes the environment."
    clone, rebuilt = _copied(env)
    clone.close()
    if rebuilt:
        message = "%s cannot be copied, so copies take them from the constructor. %s"
        _log.warning(message, ", ".join(rebuilt), remedy)
    originals = {id(layer) for layer in layers(env)}
    for layer in layers(env):
        for name, item in vars(layer).items():
            # Gymnasium's own functions read only spaces, which every copy has alike.
            if inspect.isfunction(item) and not str(item.__module__).startswith("gymnasium."):
                seen = inspect.getclosurevars(item)
                if originals & set(map(id, [*seen.nonlocals.values(), *seen.globals.values()])):
                    message = "In every copy, %s.%s still reads the original environment. %s"
                    _log.warning(message, type(layer).__name__, name, remedy)


def layers(env: Any) -> Iterator[Any]:
    """The wrappers, outermost first, and then the environment itself."""
    gymnasium = require("gymnasium", "gymnasium")
    yield env
    if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        yield from layers(env.env)


def _copied(env: Any) -> tuple[Any, list[str]]:
    """A deep copy, and the attributes that had to come from a constructor.

    `EzPickle` would rerun the constructor and drop every later change, so those are put back.
    """
    easy = require("gymnasium", "gymnasium").utils.EzPickle
    memo: dict[int, Any] = {}
    rebuilt = []
    try:
        for layer in reversed([layer for layer in layers(env) if isinstance(layer, easy)]):
            clone = copy.deepcopy(layer, memo)
            for name, value in vars(layer).items():
                # A failed attempt leaves half-made objects in its memo.
                attempt = dict(memo)
                try:
                    vars(clone)[name] = copy.deepcopy(value, attempt)
                    memo = attempt
                except _UNCOPYABLE:
                    rebuilt.append(f"{type(layer).__name__}.{name}")
        return copy.deepcopy(env, memo), rebuilt
    except _UNCOPYABLE as error:
        raise InputError(
            f"{env} cannot be copied ({error}). Pass a function that makes the environment."
        ) from None
