"""Spaces as JSON, for policy files. A mask that is a function is code, so it is not stored."""

import json
import math
from typing import Any

from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.masks import EntryMasks, Masked, MaskField
from jaxpoac.core.products import MultiDiscrete, Product
from jaxpoac.core.spaces import MAX_COUNT, Box, Discrete, Space


def space_to_json(space: Space) -> str:
    return json.dumps(_described(space))


def space_from_json(text: str, field: str, current: Space | None = None) -> Space:
    """The stored space. `current` is the environment's: it must agree, and is then returned."""
    try:
        stored = _built(json.loads(text))
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"The stored space of {field} is damaged: {error}") from None
    if current is None:
        if isinstance(stored, Masked):
            raise InputError(
                "This policy's `action_mask` is a function, whose code is not in the file. "
                "Pass the environment: load_policy(path, env)."
            )
        return stored
    if _described(current) != _described(stored):
        raise InputError(
            f"The policy is for {field} {space_to_json(stored)}, "
            f"but the environment has {space_to_json(current)}."
        )
    return current


def _described(space: Space) -> dict[str, Any]:
    match space:
        case Discrete(n):
            return {"kind": "discrete", "n": n}
        case Box(shape, low, high, pixels):
            # JSON has no infinity.
            low_, high_ = ([x if math.isfinite(x) else None for x in b] for b in (low, high))
            return {"kind": "box", "shape": shape, "low": low_, "high": high_, "pixels": pixels}
        case MultiDiscrete(counts, starts, shape):
            return {"kind": "multi-discrete", "counts": counts, "starts": starts, "shape": shape}
        case Product(keys, parts):
            return {"kind": "product", "keys": keys, "parts": list(map(_described, parts))}
        case EntryMasks(counts=counts):
            return {"kind": "entry-masks", "counts": counts}
        case MaskField(actions):
            return {"kind": "mask", "actions": actions}
        case Masked(inner):
            return {"kind": "masked", "space": _described(inner)}
    raise InputError(f"A {type(space).__name__} cannot be saved as a space.")


def _built(stored: dict[str, Any]) -> Space:
    def whole(key: str, minimum: int = 1) -> tuple[int, ...]:
        return tuple(check_count(key, value, minimum) for value in stored[key])

    def bound(key: str, absent: float) -> tuple[float, ...]:
        return tuple(absent if value is None else float(value) for value in stored[key])

    match stored["kind"]:
        case "discrete":
            return Discrete(check_count("n", stored["n"]))
        case "box":
            bounds = bound("low", -math.inf), bound("high", math.inf)
            return Box(whole("shape"), *bounds, bool(stored["pixels"]))
        case "multi-discrete":
            counts, starts, shape = whole("counts"), whole("starts", -MAX_COUNT), whole("shape")
            if not len(counts) == len(starts) == math.prod(shape):
                raise ValueError("its counts, starts and shape disagree.")
            return MultiDiscrete(counts, starts, shape)
        case "product":
            keys, parts = zip(*zip(stored["keys"], stored["parts"], strict=True), strict=True)
            return Product(keys, tuple(map(_built, parts)))
        case "mask":
            return MaskField(check_count("actions", stored["actions"]))
        case "entry-masks":
            return EntryMasks(sum(whole("counts")), whole("counts"))
        case "masked":
            return Masked(_built(stored["space"]), _not_stored)
    raise ValueError(f"{stored['kind']!r} is no kind of space.")


def _not_stored(observation: Any) -> Any:
    raise InputError("A stored space does not hold its `action_mask` function.")
