"""Policy graphs on a model: their exact values, and one made of a plan for each step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.env import Env, is_endless
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.exact.discounted.evaluation import solved
from jaxpoac.exact.discounted.linear import discounted_form
from jaxpoac.models.dynamics import Dynamics, dynamics_of
from jaxpoac.policies.graphs import GraphPolicy


class StepPlan(NamedTuple):
    """The nodes of one step. Successors are numbered among those of the next."""

    actions: Int[np.ndarray, " N"]
    successors: Int[np.ndarray, "N O"]


def joined_plans(
    first: Int[np.ndarray, " O"], plans: Sequence[StepPlan], actions: int
) -> GraphPolicy:
    """With only the nodes that can be reached."""
    nodes, first = np.unique(first, return_inverse=True)
    taken, successors, count = [], [], 0
    for step, plan in enumerate(plans, 1):
        taken.append(plan.actions[nodes])
        count += len(nodes)
        if step < len(plans):
            nodes, places = np.unique(plan.successors[nodes], return_inverse=True)
            successors.append(count + places.reshape(-1, len(first)))
    successors.append(np.repeat(np.arange(count - len(nodes), count)[:, None], len(first), axis=1))
    return GraphPolicy(
        np.concatenate(taken), np.concatenate(successors), first, actions, len(plans)
    )


def graph_value(model: Env, policy: GraphPolicy) -> float:
    nodes, places = np.unique(policy.first_nodes, return_inverse=True)
    return float(values_by_start(model, policy, nodes)[places, np.arange(len(places))].sum())


def values_by_start(
    env: Env, policy: Any, nodes: Int[np.ndarray, " n"]
) -> Float[np.ndarray, "n O"]:
    """What each of `nodes` earns after each first observation, times that one's chance."""
    model = discounted_form(env) if is_endless(env) else dynamics_of(env)
    if (own := (policy.observations, policy.actions)) != (model.observations, model.actions):
        raise InputError(
            f"The policy's observations and actions have sizes {own}, but the model's have "
            f"{model.observations, model.actions}."
        )
    actions, successors = np.asarray(policy.node_actions), np.asarray(policy.successors)
    size = 8 * len(actions) * model.states * (64 if model.horizon is None else 4)
    check_fits(f"The values of {len(actions):,} nodes", size, "Use `simulated_value`.")
    if model.horizon is None:
        shape, reward = (len(actions), model.states), model.reward_at(0).T[actions].ravel()
        ahead = lambda v: _ahead(model, 0, actions, successors, v.reshape(shape)).ravel()  # noqa: E731
        values = solved(ahead, reward, model.discount).reshape(shape)[nodes]
    else:
        reached = [nodes]
        for _ in range(model.horizon):
            reached.append(np.unique(successors[reached[-1]]))
        values = np.zeros((len(reached[-1]), model.states))
        for step, now in reversed([*enumerate(reached[:-1])]):
            places = np.searchsorted(reached[step + 1], successors[now])
            later = _ahead(model, step, actions[now], places, values)
            values = model.reward_at(step).T[actions[now]] + model.discount * later
    return (values * model.start) @ model.first_emission()


def _ahead(
    model: Dynamics,
    step: int,
    actions: Int[np.ndarray, " N"],
    successors: Int[np.ndarray, "N O"],
    values: Float[np.ndarray, "M S"],
) -> Float[np.ndarray, "N S"]:
    found = np.zeros((len(actions), model.states))
    for action in np.unique(actions).tolist():
        pairs = zip(successors[actions == action].T, model.later_emission()[action].T, strict=True)
        arrival: Any = sum(values[nodes] * chances for nodes, chances in pairs)
        found[actions == action] = model.pull(step, action, arrival)
    return found
