"""What runs inside a vector environment: copies that may sit a step out, and answer in one row.

A row holds the numbers of an observation, then the reward, `terminated` and `truncated`. It is
float64, so that nothing is truncated to a declared dtype before it has been checked.
Subprocesses import this, so it loads no JAX.
"""

import contextlib
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from jaxtyping import Float

from jaxpoac.core.errors import InputError
from jaxpoac.envs.gymnasium_sources import check_distinct, make

REWARD, TERMINATED, TRUNCATED = -3, -2, -1
MASK_IN_INFO = (1, "action_mask")
_OLD_API = (
    "This environment follows the old Gym API. Its reset must return (observation, info), and its "
    "step (observation, reward, terminated, truncated, info)."
)


class RowField(NamedTuple):
    """One array of an observation."""

    path: tuple[Any, ...]
    """The keys that lead to it from the pair `(observation, info)`."""
    shape: tuple[int, ...]
    columns: slice

    @property
    def name(self) -> str:
        root, *keys = self.path
        return ("observation", "info")[root] + "".join(f"[{key!r}]" for key in keys)


def write_fields(
    rows: Float[np.ndarray, "*batch width"], fields: Sequence[RowField], shown: tuple[Any, Any]
) -> None:
    """Put `shown`, which is `(observation, info)`, in one row or in a batch of them."""
    batch = rows.shape[:-1]
    for field in fields:
        value: Any = shown
        try:
            for key in field.path:
                value = value[key]
            value = np.asarray(value, np.float64)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"The environment gave no {field.name}, or one that is not an array of numbers."
            ) from None
        if value.shape != (shape := batch + field.shape) and _long(value.shape) != _long(shape):
            raise InputError(
                f"The environment's {field.name} has shape {value.shape}; its space says {shape}."
            )
        rows[..., field.columns] = value.reshape(*batch, -1)


def first_shown(env: Any, seed: int | None) -> tuple[Any, Any]:
    with _refusing_the_old_api():
        shown = env.reset(seed=seed)
    if not isinstance(shown, tuple) or len(shown) != 2 or not isinstance(shown[1], dict):
        raise InputError(_OLD_API)
    return shown


class RowEnv(gymnasium.Env):
    """One copy. It never tells its vector environment of an end, so nothing resets it unasked."""

    def __init__(self, env: Any, fields: Sequence[RowField], number: int, warn: bool) -> None:
        self.env, self.fields, self.number, self.warn_of_mask = env, fields, number, warn
        self._last_fields = [field for field in fields if field.path != MASK_IN_INFO]
        self.row = np.zeros(row_width(fields))
        _declare(self, self.row.shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        """`options["seeds"]` has an entry, which may be None, for each copy that is to reset."""
        if self.number in options["seeds"]:
            shown = first_shown(self.env, options["seeds"][self.number])
            write_fields(self.row, self.fields, shown)
        return self.row, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        """An action of None sits the step out."""
        row = self.row
        if action is None:
            row[REWARD:] = 0
            return row, 0.0, False, False, {}
        try:
            outputs = self.env.step(action)
        except ValueError:
            with _refusing_the_old_api():
                raise
        if not isinstance(outputs, tuple | list):
            raise InputError(f"The environment's step must return five values, not {outputs!r}.")
        if len(outputs) != 5:
            raise InputError(_OLD_API)
        observation, reward, terminated, truncated, info = outputs
        if not isinstance(reward, float | int):
            reward = _number("reward", reward)
        if not (isinstance(terminated, bool) and isinstance(truncated, bool)):
            terminated = _number("terminated", terminated)
            truncated = _number("truncated", truncated)
        row[REWARD], row[TERMINATED], row[TRUNCATED] = reward, terminated, truncated
        # No action follows an end, so its info need hold no mask.
        fields = self._last_fields if terminated or truncated else self.fields
        write_fields(row, fields, (observation, info))
        if self.warn_of_mask and info and MASK_IN_INFO[1] in info:
            _warn_of_late_mask()
        return row, 0.0, False, False, {}

    def close(self) -> None:
        self.env.close()


class Block(gymnasium.Env):
    """Several copies as one environment, so that one subprocess can hold them all."""

    def __init__(self, *arguments: Any) -> None:
        self.copies = in_this_process(*arguments)
        _declare(self, self.copies.observation_space.shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        return self.copies.reset(options=options)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self.copies.step(action)[0], 0.0, False, False, {}

    def close(self) -> None:
        self.copies.close()


def in_this_process(source: Any, fields: Sequence[RowField], numbers: range, warn: bool) -> Any:
    envs = [make(source) for _ in numbers]
    check_distinct(envs)
    pairs = zip(envs, numbers, strict=True)
    makers = [functools.partial(RowEnv, env, fields, number, warn) for env, number in pairs]
    return gymnasium.vector.SyncVectorEnv(makers, copy=False)


def in_subprocesses(
    source: Any, fields: Sequence[RowField], blocks: Sequence[range], warn: bool
) -> Any:
    makers = [functools.partial(Block, source, fields, numbers, warn) for numbers in blocks]
    # A fork of a process that runs JAX's threads can deadlock.
    return gymnasium.vector.AsyncVectorEnv(makers, copy=False, context="spawn")


def row_width(fields: Sequence[RowField]) -> int:
    return fields[-1].columns.stop - REWARD


def _declare(env: gymnasium.Env, shape: Any) -> None:
    env.observation_space = gymnasium.spaces.Box(-math.inf, math.inf, shape, np.float64)
    # A stand-in: a vector environment hands each copy its entry of a list, whatever that holds.
    env.action_space = gymnasium.spaces.Discrete(1)
    env.metadata = {}


def _long(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _number(name: str, value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"The environment's {name} must be one number, not {value!r}.")
    return array.item()


@contextlib.contextmanager
def _refusing_the_old_api() -> Iterator[None]:
    """Gymnasium's wrappers meet the old API first, and these are their complaints."""
    signs = ("(expected 5, got 4)", "argument 'seed'", "argument 'options'", "`env.reset()`")
    try:
        yield
    except (AssertionError, TypeError, ValueError) as error:
        if any(sign in str(error) for sign in signs):
            raise InputError(_OLD_API) from error
        raise


@functools.cache
def _warn_of_late_mask() -> None:
    logging.getLogger("jaxpoac").warning(
        "The info of step has an action_mask, but that of reset has none, so it is ignored."
    )
