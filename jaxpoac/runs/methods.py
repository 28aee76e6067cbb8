"""Choosing the method of a run whose settings leave it open."""

import contextlib
import functools
import logging
import logging.handlers
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxpoac.core.env import Env, is_endless
from jaxpoac.core.errors import InputError, TooFewStepsError, TooLargeError
from jaxpoac.core.settings import SETTINGS
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.formats.loading import is_task, load
from jaxpoac.runs.experiment import Experiment, Saved, Settings, prepare_method, task_needs

_CHOOSING = {
    *("method", "search", "candidates", "variants", "future", "radius", "rounds", "output"),
    *("min_reward", "max_reward"),
}
"""With any of these set, the method is not the command's to choose."""
_NETWORK = {"method": "actor-critic"}
_SMALLER_BATCHES = (32, 16, 8)
_log = logging.getLogger("jaxpoac")


class _Attempt(NamedTuple):
    """A method that may yet be discarded, and so has not spoken."""

    experiment: Any
    error: Any
    warnings: list[logging.LogRecord]

    def taken(self, why: str | None = None) -> Experiment:
        if self.error is not None:
            raise self.error
        if why:
            _say_once(f"Using the method {self.experiment.settings.method}, because {why}.")
        for record in self.warnings:
            _log.handle(record)
        return self.experiment


def prepare(settings: Settings, saved: Saved | None = None) -> Experiment:
    """`saved` work keeps its method, parts, batch and rounds, where those are left open."""
    env = load(settings.env, horizon=settings.horizon, observe_reward=bool(settings.observe_reward))
    given = {name: item for name, item in vars(settings).items() if item is not None}
    if (given.keys() | task_needs(settings.env, settings.horizon).keys()) & _CHOOSING:
        return prepare_method(env, given, saved)
    if is_endless(env):
        return _attempt(env, given | _NETWORK, saved).taken("there is no horizon")
    if given.keys() & {*SETTINGS, "init", "devices"} or isinstance(settings.memory, str):
        return prepare_method(env, given | _NETWORK, saved)
    if (settings.steps or 0) > MAX_COUNT:
        return _attempt(env, given | _NETWORK, saved).taken("provable cannot count so many steps")
    if "memory" in given or is_task(settings.env):
        return _provable_if_it_suits(env, given, saved)
    return _with_memory(env, given, saved)


def _provable_if_it_suits(env: Env, given: dict[str, Any], saved: Saved | None) -> Experiment:
    usual = _attempt(env, given, saved)
    if isinstance(usual.error, TooLargeError | TooFewStepsError):
        # A user who has set a size is told that it does not fit.
        if given.keys() & {"memory", "batch"}:
            raise usual.error
        too_large = isinstance(usual.error, TooLargeError)
        why = "would not fit in memory" if too_large else "could not pay for one round"
    elif usual.error is not None or "batch" in given:
        return usual.taken()
    else:
        learner = usual.experiment.learner
        rounds = learner.budget.learning_rounds
        # Optimism gains about one step of depth in a round.
        if rounds >= min(env.horizon, learner.search.default_rounds()):
            return usual.taken()
        why = f"would get {rounds} rounds for {env.horizon:,} steps of horizon"
    other = _attempt(env, given | _NETWORK, saved)
    if other.error is not None or (_is_saved(usual, saved) and not _is_saved(other, saved)):
        return usual.taken()
    return other.taken(f"provable {why}")


def _with_memory(env: Env, given: dict[str, Any], saved: Saved | None) -> Experiment:
    """The actor-critic, whose memory needs no length, with fewer environments if it must."""
    first = network = _attempt(env, given | _NETWORK, saved)
    for batch in () if "batch" in given else _SMALLER_BATCHES:
        if network.error is not None:
            network = _attempt(env, given | _NETWORK | {"batch": batch}, saved)
    if network.error is None and (saved is None or _is_saved(network, saved)):
        return network.taken()
    windows = _attempt(env, given, saved)
    if _is_saved(windows, saved):
        return windows.taken("that is what `out` holds")
    if network.error is None:
        return network.taken()
    if windows.error is not None or not isinstance(network.error, TooFewStepsError | TooLargeError):
        raise first.error
    return windows.taken(
        f"the actor-critic cannot run. {network.error} "
        "PROVABLE remembers nothing unless you set `memory`"
    )


def _is_saved(attempt: _Attempt, saved: Saved | None) -> bool:
    return saved is not None and attempt.error is None and saved.holds(attempt.experiment.settings)


def _attempt(env: Env, given: dict[str, Any], saved: Saved | None) -> _Attempt:
    with _held_warnings() as warnings:
        try:
            return _Attempt(prepare_method(env, given, saved), None, warnings)
        except InputError as error:
            return _Attempt(None, error, warnings)


@contextlib.contextmanager
def _held_warnings() -> Iterator[list[logging.LogRecord]]:
    held, before = logging.handlers.BufferingHandler(10**6), (_log.handlers, _log.propagate)
    _log.handlers, _log.propagate = [held], False
    try:
        yield held.buffer
    finally:
        _log.handlers, _log.propagate = before


@functools.cache
def _say_once(message: str) -> None:
    _log.warning(message.replace("`", "'"))
