"""Checkpoints of format 1, whose leaves are numbered, in today's names and meanings."""

from typing import Any

import numpy as np

from jaxpoac.core.projections import signed_basis
from jaxpoac.formats.archives import Arrays

# Format 1 numbered the leaves in today's order, and lacked these. Each starts from zero.
_ADDED = (
    *("search/model/outcomes/endings", "search/moments/endings", "search/ended"),
    *("search/group/", "search/phase/", "search/bold/", "selection/reward_gap"),
)
_ADDED_TO_UNPOOLED_GRIDS = "search/duplicates"
_GRAM, _TOTALS = "search/links/gram", "search/links/totals"
_ARRIVALS, _FLOWS, _DROPPED = "search/model/outcomes/arrivals", "search/flows", "dropped"
_RIDGE = 1.0


def from_format_1(arrays: Arrays, wanted: dict[str, Any]) -> Arrays:
    """`wanted` has each leaf's shape and dtype."""
    prefixes = _ADDED + (_ADDED_TO_UNPOOLED_GRIDS,) * ("search/statistics" in wanted)
    added = {name for name in wanted if name.startswith(prefixes)}
    names = (old for name in wanted if name not in added for old in _numbered_for(name, wanted))
    numbered = sorted(
        (key for key in arrays if key.startswith("leaf_")), key=lambda key: (len(key), key)
    )
    stored = {next(names, key): arrays[key] for key in numbered}
    if _FLOWS in wanted:
        arrivals = stored[_ARRIVALS]
        stored = {name: array for name, array in stored.items() if not name.startswith(_DROPPED)}
        stored[_FLOWS] = arrivals.sum(axis=1, dtype=np.int32)
        stored[_ARRIVALS] = arrivals.sum(axis=-1, keepdims=True, dtype=np.int32)
    if _TOTALS in stored and stored[_GRAM].shape[:-2] == wanted[_GRAM][0][:-2]:
        stored |= _as_sums(stored[_GRAM], stored[_TOTALS], wanted[_GRAM][0][-1])
    # The two sets of sums differ only in how later rounds are added.
    twins = {name: stored.get(name.replace("/bold/", "/links/")) for name in added}
    return stored | {
        name: np.zeros(*wanted[name]) if twin is None else twin for name, twin in twins.items()
    }


def _numbered_for(name: str, wanted: dict[str, Any]) -> list[str]:
    """`pooled-windows` takes over from a link regression, without its fit and its plans."""
    if name == _FLOWS:
        return [_DROPPED] * 2
    return [name] + [_DROPPED] * (5 if name == "search/playing" and _FLOWS in wanted else 0)


def _as_sums(root: np.ndarray, coefficients: np.ndarray, features: int) -> Arrays:
    """The link regression was kept solved: its coefficients, and a root of the inverse Gram."""
    *_, windows, _, observations, _ = root.shape
    inverse = np.linalg.inv(root.astype(float))
    gram = inverse.mT @ inverse
    gram, totals = gram - _RIDGE * np.eye(observations), gram @ coefficients
    if features != observations:
        basis = signed_basis(observations, features - 1).T
        own = np.eye(observations)[np.arange(windows) % observations, None]
        sketch = np.concatenate([own, basis[None].repeat(windows, axis=0)], axis=1)[:, None]
        gram, totals = sketch @ gram @ sketch.mT, sketch @ totals
    return {_GRAM: gram.astype(np.float32), _TOTALS: totals.astype(np.float32)}
