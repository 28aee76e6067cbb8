"""A stored policy, in a model that lists the same names in another order."""

import dataclasses
from typing import Any

import numpy as np

from jaxpoac.core.errors import InputError
from jaxpoac.models.dynamics import Names
from jaxpoac.policies.beliefs import BeliefPolicy
from jaxpoac.policies.graphs import GraphPolicy


def in_order(policy: Any, stored: Names, current: Names) -> tuple[Any, Names]:
    """A log has no order of its own, so what is planned from one must follow the model's."""
    places, names = {}, {}
    for field in ("actions", "observations"):
        before, now = getattr(stored, field) or (), getattr(current, field) or ()
        names[field] = before or now or None
        if before == now or sorted(before) != sorted(now):
            continue
        if not isinstance(policy, GraphPolicy | BeliefPolicy):
            # A window's missing steps read as number 0, whatever its name.
            raise InputError(
                f"The policy lists the {field} as {', '.join(before)}, "
                f"but the environment lists them as {', '.join(now)}."
            )
        places[field], names[field] = np.array([now.index(name) for name in before], np.int32), now
    if places:
        own = (places.get(field, np.arange(getattr(policy.memory, field))) for field in names)
        policy = (_graph if isinstance(policy, GraphPolicy) else _belief)(policy, *own)
    return policy, Names(None, **names)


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
