"""Learners' states and network policies of format 3, in today's names and meanings."""

import re
from typing import Any

import numpy as np

from jaxpoac.formats.archives import Arrays

_CARRIES = {
    "hidden/0": "cell/state",
    "hidden/1": "cell/output",
    "recall/ring": "attention/state",
    "recall/event": "attention/event",
    "recall/found": "attention/output",
}
_OLD_CARRY = re.compile(rf"(?<=^collection/cursor/carry/)({'|'.join(_CARRIES)})\b")
_FIRST_LAYER = "params/trunk/Dense_0"
_NEW = re.compile(r"^selection/(reward_gap|longest)$|^search/penalties/|/trunk/Dense_0/bias$")


def state_from_format_3(stored: Arrays, wanted: dict[str, Any]) -> Arrays:
    """`wanted` has each leaf's shape and dtype. Later states pass through unchanged."""
    if "selection/reward_gap" in stored:
        return stored
    arrays = {
        _OLD_CARRY.sub(lambda old: f"trained/{_CARRIES[old[0]]}", name): leaf
        for name, leaf in stored.items()
    }
    arrays = {name: np.zeros(*wanted[name]) for name in wanted if _NEW.search(name)} | arrays
    if "collection/earned" in arrays:
        arrays["selection/earned"] = arrays["collection/earned"]
    # The episodes that were counted had the largest allowance, and so had every smaller one.
    for name in (name for name in arrays.keys() & wanted if name.startswith("selection/scores/")):
        arrays[name] = np.expand_dims(arrays[name], -3).repeat(wanted[name][0][-3], axis=-3)
    return arrays


def network_from_format_3(arrays: Arrays) -> Arrays:
    """The default trunk had no bias, which is a bias of zero."""
    if (kernel := arrays.get(f"variables/{_FIRST_LAYER}/kernel")) is None:
        return arrays
    bias = {f"variables/{_FIRST_LAYER}/bias": np.zeros(kernel.shape[-1:], np.float32)}
    return (bias if str(arrays.get("actor")) != "own" else {}) | arrays
