"""The one record that describes a network."""

from typing import Any, NamedTuple

OWN, DEFAULT_ACTOR = "own", "jaxpoac"


class Architecture(NamedTuple):
    """A policy file stores these fields, and those that are settings have the settings' names.

    `memory`, `encoder` and `actor` may be a user's objects. A built policy calls those `OWN`.
    """

    memory: Any
    encoder: Any
    actor: Any
    action_map: str
    attention: str
    copying: str
    filter: str
    sums: str
    records: str
    counts: str
    products: str
    step_embedding: str
    reach: int
    """Zero without attention."""
    width: int
    heads: int
    auxiliary: bool
    """Whether the network predicts rewards and observations."""
