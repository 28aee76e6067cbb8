"""Learners' states and network policies of format 2, in the names and meanings of format 3."""

import re
from typing import Any

import numpy as np

from jaxpoac.core.checks import finite_array
from jaxpoac.formats.archives import Arrays

_SCALE = "search/reward_scale/"
_NETWORK = {
    "encoder": "flat",
    "action_map": "linear",
    **dict.fromkeys(("attention", "records", "counts", "step_embedding"), "off"),
    "products": "on",
    "reach": 0,
    "width": 128,
    "heads": 3,
    "auxiliary": True,
}
_MOVES = (
    (r"^(kept|standings|return_bounds|scores)\b", r"selection/\1"),
    (r"^(simulators|cursor|ended|restart|earned)\b", r"collection/\1"),
    (r"^search/novelty/", "search/exploration/bonus/"),
)


def state_from_format_2(stored: Arrays, wanted: dict[str, Any]) -> Arrays:
    """`wanted` has each leaf's shape and dtype. Leaves may have a leading axis of runs."""
    arrays = {_moved(name): np.asarray(leaf) for name, leaf in stored.items()}
    if f"{_SCALE}largest" not in arrays:
        return arrays
    return _actor_critic(arrays, wanted)


def _moved(name: str) -> str:
    for pattern, replacement in _MOVES:
        name = re.sub(pattern, replacement, name)
    return name


def _actor_critic(arrays: Arrays, wanted: dict[str, Any]) -> Arrays:
    """It kept variances, and had no diagnostics."""
    arrays["search/scaler/deviation"] = np.sqrt(arrays.pop("search/scaler/variance"))
    arrays["search/scaler_rounds"] = arrays["round"]
    absent = (name for name in wanted if name.startswith("history/") and name not in arrays)
    return arrays | {name: np.full(wanted[name][0], np.nan, wanted[name][1]) for name in absent}


def network_from_format_2(arrays: Arrays) -> Arrays:
    """Its parts were fixed, and so not written down."""
    moved = {
        re.sub("^memory/cell_variables/", "memory/variables/cell/", name): leaf
        for name, leaf in arrays.items()
    }
    moved["head"] = moved.pop("role")
    if (name := "memory/scaler/variance") in moved:
        moved["memory/scaler/deviation"] = np.sqrt(finite_array(name, moved.pop(name)).clip(0))
    return {name: np.asarray(part) for name, part in _NETWORK.items()} | moved
