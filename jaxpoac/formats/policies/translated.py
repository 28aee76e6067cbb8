"""What a policy file adds for structured or masked spaces."""

from jaxpoac.core.env import Env
from jaxpoac.core.errors import if_in_reach
from jaxpoac.core.masks import beside_mask
from jaxpoac.core.spaces import Discrete, Space
from jaxpoac.core.stored_spaces import space_from_json, space_to_json
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.memory.translated import TranslatedWindows, is_plain

_FIELDS = {"observation_space": "observations", "action_space": "actions"}


def space_arrays(windows: TranslatedWindows) -> dict[str, str]:
    return {key: space_to_json(getattr(windows, key)) for key in _FIELDS}


def pop_spaces(arrays: Arrays, env: Env | None) -> tuple[Space, ...]:
    """Take the two spaces out of `arrays`, if it has them. They must be those of `env`."""
    if not arrays.keys() & _FIELDS.keys():
        return ()
    archives.check_keys(arrays, _FIELDS, arrays)
    texts = {key: str(arrays.pop(key)) for key in _FIELDS}
    if env is not None and is_plain(env.observation_space, env.action_space):
        # A model of a masked simulator has no mask, and the policy's table suits it as it is.
        stored = if_in_reach(lambda: space_from_json(texts["observation_space"], "observations"))
        if stored and beside_mask(stored) == Discrete(env.observation_space.count or 0):
            return ()
    return tuple(
        space_from_json(texts[key], field, getattr(env, key, None))
        for key, field in _FIELDS.items()
    )
