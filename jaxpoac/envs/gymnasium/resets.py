"""What each kind of vector environment allows in a reset."""

import sys
from typing import Any

import numpy as np
from gymnasium import vector as vectors
from gymnasium.wrappers import vector as wrappers
from jaxtyping import Bool

from jaxpoac.envs.gymnasium.rows import Seeds
from jaxpoac.envs.gymnasium.sources import has_single_copies, layers

_HONOUR_RESET_MASK = {"ale_py": "0.12.1", "envpool": "1.2.5"}
"""From these versions on. Another kind may take the option, and reset every copy all the same."""
_STATELESS = (
    vectors.VectorActionWrapper,
    vectors.VectorObservationWrapper,
    vectors.VectorRewardWrapper,
    wrappers.DictInfoToList,
)
_TALLIES = ("episode_start_times", "episode_returns", "episode_lengths", "prev_dones")


def can_reset_apart(vector: Any) -> bool:
    """Whether resetting some copies is known to leave the others and the wrappers as they are."""
    *outer, base = layers(vector)
    outer = [layer for layer in outer if type(layer) is not wrappers.RecordEpisodeStatistics]
    if has_single_copies(vector):
        return all(map(_is_stateless, outer))
    packages = {kind.__module__.partition(".")[0] for kind in type(base).__mro__}
    return not outer and any(
        _version(sys.modules[name].__version__) >= _version(_HONOUR_RESET_MASK[name])
        for name in packages & _HONOUR_RESET_MASK.keys()
    )


def reset_all(vector: Any, seeds: list[int | None]) -> tuple[Any, Any]:
    if has_single_copies(vector):
        return vector.reset(seed=seeds)
    # Other kinds take one seed, and add each copy's number to it in an int32.
    return vector.reset(seed=None if seeds[0] is None else seeds[0] % 2**30)


def reset_some(vector: Any, chosen: Bool[np.ndarray, " N"], seeds: Seeds) -> tuple[Any, Any]:
    each = [seeds.get(number) for number in range(len(chosen))]
    # RecordEpisodeStatistics takes every reset for one of all copies, and drops their tallies.
    recorders = [one for one in layers(vector) if isinstance(one, wrappers.RecordEpisodeStatistics)]
    kept = [(one, name, getattr(one, name)[~chosen]) for one in recorders for name in _TALLIES]
    seed = each if has_single_copies(vector) else None
    shown = vector.reset(seed=seed, options={"reset_mask": chosen.copy()})
    for recorder, name, values in kept:
        getattr(recorder, name)[~chosen] = values
    return shown


def _is_stateless(layer: Any) -> bool:
    """NormalizeObservation refuses a partial reset even once its statistics are frozen."""
    own = type(layer).__module__.startswith("gymnasium.")
    return own and isinstance(layer, _STATELESS) and not hasattr(layer, "update_running_mean")


def _version(text: str) -> list[int]:
    return [int(part) for part in text.partition("+")[0].split(".") if part.isdigit()]
