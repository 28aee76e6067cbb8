"""Learners' states and network policies of format 2, in today's names and meanings."""

import re
from typing import Any

import numpy as np

from jaxpoac.core.checks import finite_array
from jaxpoac.formats.archives import Arrays

_SCALE = "search/reward_scale/"
_NEW = tuple(f"search/exploration/{part}" for part in ("visits/", "gains/", "finds/"))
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
    if f"{_SCALE}largest" not in arrays or f"{_SCALE}peak" not in wanted:
        return arrays
    return _actor_critic(arrays, wanted)


def _moved(name: str) -> str:
    for pattern, replacement in _MOVES:
        name = re.sub(pattern, replacement, name)
    return name


def _actor_critic(arrays: Arrays, wanted: dict[str, Any]) -> Arrays:
    """Its heads shared one scale, of which only the size was kept, and it had no diagnostics."""

    def by_head(leaf: np.ndarray) -> np.ndarray:
        return leaf[..., None].repeat(wanted[f"{_SCALE}peak"][0][-1], axis=-1)

    def filled(name: str, value: Any) -> np.ndarray:
        return np.full(wanted[name][0], value, wanted[name][1])

    largest = arrays.pop(f"{_SCALE}largest")
    known = largest > 0
    scale = {
        "top": np.where(known, largest, np.float32(-np.inf)),
        "least": by_head(np.where(known, -largest, np.float32(np.inf))),
        "peak": by_head(largest),
        "typical": by_head(arrays[f"{_SCALE}typical"]),
        "running": by_head(arrays[f"{_SCALE}running"]),
        "deeper": filled(f"{_SCALE}deeper", 0),
        "shortest": filled(f"{_SCALE}shortest", 2**30),
        "longest": filled(f"{_SCALE}longest", 0),
    }
    arrays |= {_SCALE + name: leaf for name, leaf in scale.items()}
    arrays["search/scaler/deviation"] = np.sqrt(arrays.pop("search/scaler/variance"))
    arrays |= {name: filled(name, 0) for name in wanted if name.startswith(_NEW)}
    arrays["search/scaler_rounds"] = arrays["round"]
    for name in [name for name in wanted if name.startswith("selection/scores/")]:
        arrays[name] = arrays[name][..., None, :].repeat(wanted[name][0][-2], axis=-2)
    absent = (name for name in wanted if name.startswith("history/") and name not in arrays)
    return arrays | {name: filled(name, np.nan) for name in absent}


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
