"""Spaces as JSON, for policy files. A mask that is a function is code, so it is not stored."""

import json
import math
from typing import Any

from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.masks import EntryMasks, Masked, MaskField
from jaxpoac.core.products import MultiDiscrete, Product, origins_of, with_origins
from jaxpoac.core.spaces import MAX_COUNT, Box, Discrete, Space


def space_to_json(space: Space) -> str:
    return json.dumps(_described(space))


def space_from_json(text: str, field: str, current: Space | None = None) -> Space:
    """The stored space. `current` is the environment's: it must agree, and lends its code."""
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
    check_same_space(field, stored, current)
    return with_origins(current, origins_of(stored))


def check_same_space(field: str, own: Space, current: Space) -> None:
    """A policy's `own` against the environment's. A policy brings its origins with it."""
    own, current = with_origins(own), with_origins(current)
    if own != current and _described(own) != _described(current):
        raise InputError(
            f"The policy is for {field} {space_to_json(own)}, "
            f"but the environment has {space_to_json(current)}."
        )


def _described(space: Space) -> dict[str, Any]:
    match space:
        case Discrete(n):
            return {"kind": "discrete", "n": n}
        case Box(shape, low, high, pixels, origin):
            # JSON has no infinity.
            low_, high_ = ([x if math.isfinite(x) else None for x in b] for b in (low, high))
            box = {"kind": "box", "shape": shape, "low": low_, "high": high_, "pixels": pixels}
            return box | ({"origin": origin} if origin else {})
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
            shape, origin = whole("shape"), tuple(map(float, stored.get("origin", ())))
            if origin and (len(origin) != math.prod(shape) or not math.isfinite(sum(origin))):
                raise ValueError("its origin is not a finite number for each entry.")
            return Box(shape, *bounds, bool(stored["pixels"]), origin)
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
