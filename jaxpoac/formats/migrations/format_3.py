"""Learners' states and network policies of format 3, in today's names and meanings."""

import re
from typing import Any

import numpy as np

from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays

_CARRIES = {
    "hidden/0": "cell/state",
    "hidden/1": "cell/output",
    "recall/event": "attention/event",
    "recall/found": "attention/output",
}
_OLD_CARRY = re.compile(rf"(?<=^collection/cursor/carry/)({'|'.join(_CARRIES)})\b")
_LAYERS = ("trunk/Dense_0", "last")
PARTS = {"copying": "off", "filter": "off", "sums": "off"}
"""Those that networks could not yet choose."""
_BONUS = "search/exploration/bonus/"
_VISITS = "search/exploration/visits/everyones/"
_GONE = re.compile(
    r"^search/(reward_scale|exploration/(visits|gains|finds))/|^selection/scores/"
    rf"|^{_BONUS}(gram|visits)$|/carry/recall/ring$"
)
_NEW = re.compile(
    r"^search/(rewards|exploration/(progress|imitation))/|^selection/|/trunk/Dense_0/bias$|/params/slopes/"
    rf"|^{_BONUS}(by_step|by_entry|discovered)$|/network/slopes/|/attention/state/"
)
_PARAMETER = re.compile(r"search/variables/(\w+)/params/(.+)")
_MOMENT = re.compile(r"search/optimizer_state/.*/[mn]u")
_BLANKS = {
    "search/rewards/baseline/samples": np.nan,
    "search/rewards/baseline/levels": np.nan,
    "search/exploration/imitation/replay/playing": -1,
    "selection/earlier/measured_return": -np.inf,
}


def state_from_format_3(stored: Arrays, wanted: dict[str, Any], selection: Any) -> Arrays:
    """`wanted` has each leaf's shape and dtype, and `selection` is that part of today's state.

    Later states pass through unchanged. A network keeps its weights, its optimiser, its scaler and
    its visits. The statistics of its rewards begin again, and so do its episodes.
    """
    if "selection/reward_gap" in stored:
        return stored
    arrays = {
        _OLD_CARRY.sub(lambda old: f"trained/{_CARRIES[old[0]]}", name): leaf
        for name, leaf in stored.items()
    }
    if "collection/restart" in arrays and "collection/restart" in wanted:
        arrays = _network_learner(_joined_moments(arrays, wanted), wanted, selection.rows)
    new = [name for name in wanted if _NEW.search(name)]
    return {
        name: np.full(wanted[name][0], _BLANKS.get(name, 0), wanted[name][1]) for name in new
    } | arrays


def _joined_moments(stored: Arrays, wanted: dict[str, Any]) -> Arrays:
    """Adam's had a leaf for each of the parameters that Muon does not train, and now have one."""
    arrays, axes = dict(stored), np.shape(stored["round"])
    muons = {name.partition("/mu/")[2] for name in wanted if "/muon/" in name}
    params = (found for name in wanted if (found := _PARAMETER.fullmatch(name)))
    shapes = {f"{found[1]}/{found[2]}": wanted[found[0]][0] for found in params}
    for name in filter(_MOMENT.fullmatch, wanted.keys() - stored.keys()):
        if any(old.startswith(f"{name}/") for old in stored):
            leaves = (
                arrays.pop(f"{name}/{path}", np.zeros(shape, np.float32)).reshape(*axes, -1)
                for path, shape in shapes.items()
                if path not in muons
            )
            arrays[name] = np.concatenate([*leaves], axis=-1)
    return arrays


def _network_learner(stored: Arrays, wanted: dict[str, Any], rows: Any) -> Arrays:
    """Its candidates were compared side by side. A comparison that had begun begins again."""
    arrays = {name: stored[name] for name in stored if name in wanted or not _GONE.search(name)}
    for part in ("by_step", "by_entry"):
        if _VISITS + part in stored and _BONUS + part in wanted:
            arrays[_BONUS + part] = _resized(stored[_VISITS + part], wanted[_BONUS + part][0], 0)
    arrays["collection/restart"] = np.ones_like(stored["collection/restart"])
    arrays["round"] = np.minimum(stored["round"], np.int32(rows.learning_rounds))
    axis = np.ndim(stored["round"])
    played = rows.row_of(int(np.max(arrays["round"])) - 1) + 1
    for name in (name for name in arrays.keys() & wanted if name.startswith("history/")):
        kept = np.take(stored[name], range(min(played, stored[name].shape[axis])), axis)
        arrays[name] = _resized(kept, wanted[name][0], np.nan if kept.dtype.kind == "f" else 0)
    if np.max(stored["round"]) > rows.learning_rounds:
        arrays["env_steps"] = np.take(arrays["history/env_steps"], played - 1, axis)
    return arrays


def _resized(array: np.ndarray, shape: tuple[int, ...], blank: float) -> np.ndarray:
    kept = array[tuple(map(slice, shape))]
    return np.pad(
        kept,
        [(0, size - own) for size, own in zip(shape, kept.shape, strict=True)],
        constant_values=blank,
    )


def rounds_in_format_3(steps: int, batch: int, length: int, reach: int, candidates: int) -> int:
    """Of the actor-critic or PPO, whose runs are named by it. Two candidates were not there yet."""
    each, count = min(steps // 32, 2**26), candidates - 2
    evaluated = min(max(each // (4 * reach) // count * count, 2 * count), batch)
    evaluating = 2 * max(each // (evaluated * length), -(-reach // length))
    return (steps - evaluated * evaluating * length) // (batch * length) + evaluating


def network_from_format_3(arrays: Arrays) -> Arrays:
    """The default trunk had no bias and the values no slopes, which are as if they were zero."""
    if "copying" in arrays:
        return arrays
    added = {name: np.array(part) for name, part in PARTS.items()}
    first, last = (arrays.get(f"variables/params/{layer}/kernel") for layer in _LAYERS)
    if first is not None and str(arrays.get("actor")) != "own":
        added["variables/params/trunk/Dense_0/bias"] = np.zeros(first.shape[-1:], np.float32)
    if last is not None and np.all(arrays.get("auxiliary")):
        # `last` has a column for each head and more, which bounds what a damaged file can ask for.
        heads = min(archives.stored_scalar(arrays, "heads"), last.shape[-1])
        added["variables/params/slopes/kernel"] = np.zeros((len(last), int(heads)), np.float32)
    return added | arrays
