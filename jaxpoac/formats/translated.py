"""What a policy file adds for structured or masked spaces."""

from typing import Any

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.core.spaces import Space
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.formats.spaces import space_from_json, space_to_json
from jaxpoac.memory.translated import TranslatedWindows, vector_sizes
from jaxpoac.policies.tables import TablePolicy
from jaxpoac.policies.translated import TranslatedPolicy, translated

_FIELDS = {"observation_space": "observations", "action_space": "actions"}


def space_arrays(windows: TranslatedWindows) -> dict[str, str]:
    return {key: space_to_json(getattr(windows, field)) for key, field in _FIELDS.items()}


def pop_spaces(arrays: Arrays, env: Env | None) -> tuple[Space, ...]:
    """Take the two spaces out of `arrays`, if it has them. They must be those of `env`."""
    if not arrays.keys() & _FIELDS.keys():
        return ()
    archives.check_keys(arrays, _FIELDS, arrays)
    return tuple(
        space_from_json(str(arrays.pop(key)), field, getattr(env, key, None))
        for key, field in _FIELDS.items()
    )


def in_spaces(policy: Any, observations: Space, actions: Space) -> TranslatedPolicy:
    """A policy that was read, if its windows suit these spaces."""
    seen = observations.count if isinstance(policy, TablePolicy) else vector_sizes(observations)
    windows = policy.windows
    if (found := (windows.observations, windows.actions)) != (wanted := (seen, actions.sizes)):
        raise InputError(
            f"The policy's observations and actions have sizes {found}, but their spaces need "
            f"{wanted}."
        )
    return translated(policy, observations, actions)
