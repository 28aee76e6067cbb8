"""A stored policy, in a model that lists its names in another order, or has more of them."""

import dataclasses
from typing import Any

import numpy as np

from jaxpoac.core.errors import InputError
from jaxpoac.formats.archives import Arrays, stored_count, stored_names
from jaxpoac.models.dynamics import Names
from jaxpoac.policies.beliefs import BeliefPolicy
from jaxpoac.policies.graphs import GraphPolicy


def in_order(policy: Any, stored: Names, current: Names) -> tuple[Any, Names]:
    """A log has no order of its own, so what is planned from one must follow the model's."""
    places, names = {}, {}
    for field in ("actions", "observations"):
        before, now = getattr(stored, field) or (), getattr(current, field) or ()
        names[field] = before or now or None
        old, new = (_folded(own, now) for own in (before, now))
        if all(name not in new or new.index(name) == place for place, name in enumerate(old)):
            continue
        # A window's missing steps read as number 0, whatever its name.
        if sorted(old) != sorted(new) or not isinstance(policy, GraphPolicy | BeliefPolicy):
            raise InputError(
                f"The policy lists the {field} as {', '.join(before)}, "
                f"but the environment lists them as {', '.join(now)}."
            )
        places[field], names[field] = np.array([new.index(name) for name in old], np.int32), now
    if places:
        own = (places.get(field, np.arange(getattr(policy.memory, field))) for field in names)
        policy = (_graph if isinstance(policy, GraphPolicy) else _belief)(policy, *own)
    return policy, Names(None, **names)


def with_unseen(arrays: Arrays, count: int, known: tuple[str, ...] | None) -> Arrays:
    """With `count` observations. A log lacks some, such as those that only end an episode."""
    arrays, seen = dict(arrays), stored_names(arrays).observations
    if seen:
        folded = _folded(seen, known or ())
        more = [name for name in known or () if _folded((name,), known or ())[0] not in folded]
        if len(seen) + len(more) != count:
            return arrays
        arrays["observation_names"] = np.array([*seen, *more])
    if "observations" in arrays:
        arrays["observations"] = np.array(max(stored_count(arrays, "observations") or 0, count))
    for key in arrays.keys() & {"successors", "first_nodes"}:
        if 0 < (width := np.shape(arrays[key])[-1:] or (0,))[0] < count:
            arrays[key] = arrays[key][..., np.arange(count) * (np.arange(count) < width[0])]
    return arrays


def _folded(names: tuple[str, ...], known: tuple[str, ...]) -> list[str]:
    """Letter case counts only where it tells the `known` names apart."""
    folds = len({name.casefold() for name in known}) == len(known)
    return [name.casefold() if folds else name for name in names]


def _graph(policy: Any, actions: np.ndarray, observations: np.ndarray) -> GraphPolicy:
    columns = np.argsort(observations)
    links = policy.successors[:, columns], policy.first_nodes[columns]
    return GraphPolicy(actions[policy.node_actions], *links, policy.actions, policy.horizon)


def _belief(policy: Any, actions: np.ndarray, observations: np.ndarray) -> BeliefPolicy:
    memory, branches = policy.memory, np.diff(policy.memory.first_branch)
    block, action = np.divmod(np.repeat(np.arange(len(branches)), branches), memory.actions)
    order = np.argsort(pair := block * memory.actions + actions[action], kind="stable")
    memory = dataclasses.replace(
        memory,
        first_observations=np.int32(observations[memory.first_observations]),
        first_branch=np.int32(np.searchsorted(pair[order], np.arange(len(branches) + 1))),
        observation=np.int32(observations[memory.observation[order]]),
        **{name: getattr(memory, name)[order] for name in ("move", "target", "emission")},
    )
    return dataclasses.replace(policy, memory=memory, actions=np.int32(actions[policy.actions]))
