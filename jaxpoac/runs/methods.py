"""Choosing the method of a run whose settings leave it open."""

import functools
import logging
from collections.abc import Sequence
from typing import Any, cast

from jaxpoac.core.env import Env, is_endless
from jaxpoac.core.errors import TooFewStepsError, TooLargeError, check_count, if_in_reach
from jaxpoac.core.settings import DEFAULT_MEMORY, SETTINGS, STEPS
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.formats.loading import is_task, load
from jaxpoac.learn.selection.parallel_budget import check_steps
from jaxpoac.runs.experiment import Experiment, Saved, Settings, prepare_method, task_needs
from jaxpoac.runs.values import check_episodes

_CHOOSING = {
    *("method", "search", "candidates", "variants", "future", "radius", "rounds", "output"),
    *("min_reward", "max_reward"),
}
"""With any of these set, the method is not the command's to choose."""
_NETWORK = {"method": "actor-critic"}
_BATCHES = (64, 32, 16, 8)
"""The actor-critic's usual one on a CPU, and those that a small budget gets."""
_log = logging.getLogger("jaxpoac")


def prepare(settings: Settings, saved: Saved | None = None) -> Experiment:
    """`saved` work keeps its method, parts, batch and rounds, where those are left open."""
    check_episodes(settings.episodes)
    env = load(settings.env, horizon=settings.horizon, observe_reward=bool(settings.observe_reward))
    given = {name: item for name, item in vars(settings).items() if item is not None}
    experiment, why = _chosen(env, given, saved)
    if why:
        _say_once(f"Using the method {experiment.settings.method}, because {why}.")
    experiment.warn_of_limits(given)
    return experiment


def _chosen(env: Env, given: dict[str, Any], saved: Saved | None) -> tuple[Experiment, str | None]:
    """The experiment and, where its method may surprise, the reason for it."""
    needs = task_needs(given["env"], given.get("horizon"))
    steps = check_steps((needs | given).get("steps", STEPS))
    if (given.keys() | needs.keys()) & _CHOOSING:
        return prepare_method(env, given, saved), None
    if is_endless(env):
        why = "there is no horizon"
    elif given.keys() & {*SETTINGS, "init", "devices"} or isinstance(given.get("memory"), str):
        why = None
    elif steps > MAX_COUNT:
        why = "provable cannot count so many steps"
    elif "memory" in given or is_task(given["env"]):
        return _provable_if_it_suits(env, given, steps, saved)
    else:
        return _network_if_it_fits(env, given, steps, saved)
    return prepare_method(env, given | _NETWORK, saved), why


def _provable_if_it_suits(
    env: Env, given: dict[str, Any], steps: int, saved: Saved | None
) -> tuple[Experiment, str | None]:
    # PROVABLE's sizes follow from its search, so they are known only once it is built.
    try:
        usual = prepare_method(env, given, saved)
    except (TooLargeError, TooFewStepsError) as refusal:
        # A user who has set a size is told that it does not fit.
        if given.keys() & {"memory", "batch"} or not _fitting_batch(
            env, given, steps, _BATCHES[:1]
        ):
            raise
        too_large = isinstance(refusal, TooLargeError)
        why = "would not fit in memory" if too_large else "could not pay for one round"
        return prepare_method(env, given | _NETWORK, saved), f"provable {why}"
    rounds, search = usual.learner.budget.learning_rounds, cast(Any, usual.learner.search)
    # Optimism gains about one step of depth in a round.
    suits = "batch" in given or rounds >= min(env.horizon, search.default_rounds())
    if suits or not _fitting_batch(env, given, steps, _BATCHES[:1]):
        return usual, None
    network = prepare_method(env, given | _NETWORK, saved)
    if saved and saved.holds(usual) and not saved.holds(network):
        return usual, None
    return network, f"provable would get {rounds} rounds for {env.horizon:,} steps of horizon"


def _network_if_it_fits(
    env: Env, given: dict[str, Any], steps: int, saved: Saved | None
) -> tuple[Experiment, str | None]:
    """The actor-critic, whose memory needs no length, with fewer environments if it must."""
    batches = [check_count("batch", given["batch"])] if "batch" in given else _BATCHES
    batch = _fitting_batch(env, given, steps, batches)
    fewer = {} if batch in (None, _BATCHES[0]) else {"batch": batch}
    network = functools.cache(lambda: prepare_method(env, given | _NETWORK | fewer, saved))
    if batch and (saved is None or ((built := if_in_reach(network)) and saved.holds(built))):
        return network(), None
    windows = if_in_reach(lambda: prepare_method(env, given, saved))
    if windows and saved and saved.holds(windows):
        return windows, "that is what `out` holds"
    if batch or windows is None:
        return network(), None
    return windows, (
        "the actor-critic needs more `steps`, or more room in memory. "
        "PROVABLE remembers nothing unless you set `memory`"
    )


def _fitting_batch(env: Env, given: dict[str, Any], steps: int, batches: Sequence[int]) -> Any:
    from jaxpoac.learn.actor_critic.builder import fitting_batch  # loads Flax

    return fitting_batch(env, steps, batches, given.get("memory", DEFAULT_MEMORY["actor-critic"]))


@functools.cache
def _say_once(message: str) -> None:
    _log.warning(message.replace("`", "'"))
