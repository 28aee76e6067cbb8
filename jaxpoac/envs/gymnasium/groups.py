"""Copies that are made here, and stepped in turn. Subprocesses import this, so it loads no JAX."""

import contextlib
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np

from jaxpoac.core.errors import InputError
from jaxpoac.envs.gymnasium import sources
from jaxpoac.envs.gymnasium.generators import OwnGenerators
from jaxpoac.envs.gymnasium.rows import (
    MASK_KEY,
    MASK_METHOD,
    REWARD,
    RowLayout,
    Rows,
    Seeds,
    named_numbers,
)

_OLD_API = (
    "This environment follows the old Gym API. Its reset must return (observation, info), and its "
    "step (observation, reward, terminated, truncated, info)."
)
_REALS, _FLAGS = (float, int, np.floating, np.integer), (bool, np.bool_)


class CopyGroup:
    """Its rows are overwritten by each call. Its copies are numbered from `first`, if at all."""

    def __init__(self, source: Any, layout: RowLayout, count: int, first: int | None) -> None:
        self._envs, self._layout = [sources.make(source) for _ in range(count)], layout
        sources.check_distinct(self._envs)
        self._generators = OwnGenerators(self._envs)
        for place, env in enumerate(self._envs):
            _name_videos(env, None if first is None else first + place)
        self.rows = np.zeros((count, layout.width))
        self.infos: list[Any] = [{}] * count
        """Of each copy's last step."""
        self._views = [(field, field.within(self.rows)) for field in layout.observed]
        self._mask_methods = [
            env.get_wrapper_attr(MASK_METHOD) for env in self._envs if layout.asks_for_mask
        ]

    def reset(self, seeds: Seeds) -> Rows:
        self._generators.seed(seeds)
        for number, seed in seeds.items():
            observation, info = first_shown(self._envs[number], seed)
            self._write(number, observation)
            self._write_mask(number, info)
        return self.rows

    def step(self, actions: Sequence[Any]) -> Rows:
        """A copy whose action is None, or missing, sits the step out."""
        masked, warn = self._layout.mask is not None, self._layout.warn_of_mask
        figures: list[Any] = []
        with _refusing_the_old_api():
            for number, (env, action) in enumerate(zip(self._envs, actions, strict=False)):
                if action is None:
                    figures += 0, 0, 0
                    continue
                outputs = env.step(action)
                if type(outputs) is not tuple or len(outputs) != 5:
                    _check_outputs(outputs)
                observation, reward, terminated, truncated, info = outputs
                if not isinstance(reward, _REALS):
                    reward = _number("reward", reward)
                if not (isinstance(terminated, _FLAGS) and isinstance(truncated, _FLAGS)):
                    terminated = _number("terminated", terminated)
                    truncated = _number("truncated", truncated)
                figures += reward, terminated, truncated
                self.infos[number] = info
                self._write(number, observation)
                # No action follows an end, so it needs no mask.
                if masked and not (terminated or truncated):
                    self._write_mask(number, info)
                elif warn and info and MASK_KEY in info:
                    _warn_of_late_mask()
        self.rows[: len(figures) // 3, REWARD:] = np.array(figures, np.float64).reshape(-1, 3)
        return self.rows

    def numbers(self, copies: Sequence[int], names: Sequence[str]) -> list[list[float]]:
        return [named_numbers(self.infos[number], names) for number in copies]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _write(self, number: int, observation: Any) -> None:
        for field, view in self._views:
            value = observation
            try:
                for key in field.keys:
                    value = value[key]
            except (LookupError, TypeError):
                value = None
            # What plainly fits is written as it is: this runs for every step of every copy.
            if type(value) is np.ndarray:
                fits = value.shape == field.shape and value.dtype.kind in "fiub"
            else:
                fits = not field.shape and isinstance(value, _REALS)
            view[number] = value if fits else field.read(observation)

    def _write_mask(self, number: int, info: Any) -> None:
        if (field := self._layout.mask) is not None:
            given = self._mask_methods[number]() if self._mask_methods else info
            self.rows[number, field.columns] = field.read(given)


class GroupsInSubprocesses:
    """As a `CopyGroup`, whose copies several processes share."""

    def __init__(self, source: Any, layout: RowLayout, count: int, processes: int) -> None:
        self._size, self._width = -(-count // processes), layout.width
        self._firsts = range(0, count, self._size)
        makers = [functools.partial(_Block, source, layout, self._size, n) for n in self._firsts]
        # A fork of a process that runs JAX's threads can deadlock.
        self._vector = gymnasium.vector.AsyncVectorEnv(makers, copy=False, context="spawn")

    def reset(self, seeds: Seeds) -> Rows:
        return self._vector.reset(options={"seeds": seeds})[0].reshape(-1, self._width)

    def step(self, actions: Sequence[Any]) -> Rows:
        blocks: Any = [actions[first : first + self._size] for first in self._firsts]
        return self._vector.step(blocks)[0].reshape(-1, self._width)

    def numbers(self, copies: Sequence[int], names: Sequence[str]) -> list[list[float]]:
        """`copies` are in ascending order."""
        return [row for rows in self._vector.call("numbers", copies, names) for row in rows]

    def close(self) -> None:
        # After Ctrl-C, the subprocesses may never answer the step that is pending.
        self._vector.close(timeout=1)


class _Block(gymnasium.Env):
    """A group as one environment. It never tells of an end, so nothing resets it unasked."""

    def __init__(self, source: Any, layout: RowLayout, count: int, first: int) -> None:
        self.group, self.own = CopyGroup(source, layout, count, first), range(first, first + count)
        shape = self.group.rows.shape
        self.observation_space = gymnasium.spaces.Box(-math.inf, math.inf, shape, np.float64)
        # A stand-in: a vector environment hands each block its entry of a list, whatever it holds.
        self.action_space = gymnasium.spaces.Discrete(1)
        self.metadata = {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Rows, dict]:
        seeds, first = options["seeds"], self.own.start
        return self.group.reset({n - first: seeds[n] for n in self.own if n in seeds}), {}

    def step(self, action: Any) -> tuple[Rows, float, bool, bool, dict]:
        return self.group.step(action), 0.0, False, False, {}

    def numbers(self, copies: Sequence[int], names: Sequence[str]) -> list[list[float]]:
        return self.group.numbers([n - self.own.start for n in copies if n in self.own], names)

    def close(self) -> None:
        self.group.close()


def first_shown(env: Any, seed: int | None) -> tuple[Any, Any]:
    with _refusing_the_old_api():
        shown = env.reset(seed=seed)
    if not isinstance(shown, tuple) or len(shown) != 2 or not isinstance(shown[1], dict):
        raise InputError(_OLD_API)
    return shown


def _name_videos(env: Any, number: int | None) -> None:
    """Copies would write over each other's files. One with no number records nothing."""
    for layer in sources.layers(env):
        if isinstance(layer, gymnasium.wrappers.RecordVideo) and number is None:
            layer.episode_trigger = layer.step_trigger = None
        elif isinstance(layer, gymnasium.wrappers.RecordVideo) and number:
            layer.name_prefix += f"-copy-{number}"


def _check_outputs(outputs: Any) -> None:
    if not isinstance(outputs, tuple | list):
        raise InputError(f"The environment's step must return five values, not {outputs!r}.")
    if len(outputs) != 5:
        raise InputError(_OLD_API)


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
