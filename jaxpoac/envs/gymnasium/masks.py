"""Where a Gymnasium environment gives its mask, and what the mask's entries stand for."""

from typing import Any

from jaxpoac.core.errors import InputError
from jaxpoac.core.masks import EntryMasks, MaskField, entry_counts
from jaxpoac.core.spaces import Space
from jaxpoac.envs.gymnasium import sources
from jaxpoac.envs.gymnasium.rows import MASK_KEY, MASK_METHOD, mask_parts

READINGS = ("joint", "entries")
_MOST_COMBINATIONS = 2**16


def first_mask(env: Any) -> tuple[str | None, Any]:
    """Its source, which is "info" or "method", and one copy's mask after a reset."""
    from jaxpoac.envs.gymnasium import groups as gymnasium_groups
    from jaxpoac.envs.gymnasium import vectors as gymnasium_vectors

    if not sources.is_vector(env):
        if (mask := gymnasium_groups.first_shown(env, 0)[1].get(MASK_KEY)) is not None:
            return "info", mask
        asks = _has_method(env)
        return ("method", env.get_wrapper_attr(MASK_METHOD)()) if asks else (None, None)
    if (mask := gymnasium_vectors.entry_of(env.reset(seed=0)[1], MASK_KEY, 0)) is not None:
        return "info", mask
    with sources.singles(env) as singles:
        if not any(map(_has_method, [env, *singles])):
            return None, None
    return "method", gymnasium_vectors.asked_masks(env)[0]


def mask_field(mask: Any, actions: Space, reading: Any) -> MaskField:
    """The field for masks like this one. `reading` is one of `READINGS`, if the user gave one."""
    shapes, counts = [part.shape for part in mask_parts(mask)], entry_counts(actions)
    fits = {
        "joint": shapes == [(actions.count,)],
        "entries": bool(counts) and shapes in ([(sum(counts),)], [(n,) for n in counts]),
    }
    possible = [name for name in READINGS if fits[name] and (reading is True or reading == name)]
    if not possible:
        raise InputError(
            f"An action mask must be one vector with an entry for each action of {actions} "
            "('joint'), or a vector for each entry of an action, joined or in a tuple ('entries'). "
            f"{mask!r} is {'neither' if reading is True else f'not {reading!r}'}. To ignore a mask "
            "from info or from a method, pass action_mask=False."
        )
    if len(counts) == 1 or possible == ["joint"]:
        return MaskField(actions.count or 0)
    if len(possible) > 1:
        raise InputError(
            f"This mask's {sum(counts)} values may stand for the combinations of an action's "
            f"entries, which have {list(counts)} choices, or for each entry's choices in turn, as "
            "MaskablePPO takes them. Say which: action_mask='joint' or action_mask='entries'."
        )
    if not 0 < (actions.count or 0) <= _MOST_COMBINATIONS:
        raise InputError(
            f"Masked actions may have {_MOST_COMBINATIONS:,} combinations at most, and entries "
            f"with {list(counts)} choices have more."
        )
    return EntryMasks(sum(counts), counts)


def _has_method(env: Any) -> bool:
    return any(callable(getattr(layer, MASK_METHOD, None)) for layer in sources.layers(env))
