"""The optimal value over all policies, whatever their memory."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_fits, memory_limit
from jaxpoac.exact.alpha_vectors import back_up, look_ahead, plan_ahead
from jaxpoac.exact.belief_tree import BeliefTree
from jaxpoac.exact.graphs import StepPlan, joined_plans
from jaxpoac.exact.work import TooMuchWork, WorkLimit
from jaxpoac.models.dynamics import Dynamics, dynamics_of
from jaxpoac.policies.graphs import GraphPolicy

_WORK = 2e10
_HISTORY_ENTRIES = 2e8


class Optimum(NamedTuple):
    value: float
    method: str


def optimal_value(model: Env, *, effort: float = 1.0) -> Optimum:
    return plan(model, effort)[0]


def plan(model: Env, effort: float) -> tuple[Optimum, Callable[[], GraphPolicy]]:
    """The best value of any policy that may use the whole history, and how to get that policy.

    Beliefs grow forward from the start and alpha vectors backward from the end. Whichever is
    cheaper takes the next step, until they meet. `effort` scales the work allowed; a model that
    needs more is refused.
    """
    model = dynamics_of(model)
    horizon = horizon_of(model)
    if not 0 < effort < math.inf:
        raise InputError(f"effort must be a positive number, not {effort}.")
    if model.signed:
        return _best_over_histories(model, horizon, effort)
    tree, limit = BeliefTree(model), WorkLimit(effort * _WORK)
    vectors, step, last_plans = np.zeros((1, model.states)), horizon, list[StepPlan]()
    try:
        while (gap := step - tree.depth - 1) > 0:
            # Steps seldom get cheaper, so one that takes more than its share is hopeless.
            share = limit.left / gap
            growth = tree.growth_work() if tree.growth_bytes() <= memory_limit() / 4 else math.inf
            attempt = WorkLimit(allowance := min(growth, share))
            try:
                vectors, own = back_up(model, step - 1, vectors, attempt)
                step, last_plans = step - 1, [own, *last_plans]
            except TooMuchWork:
                if growth > share:
                    raise
                limit.spend(growth)
                tree.grow()
            limit.left -= allowance - attempt.left
        values, actions = look_ahead(model, tree.depth, tree.beliefs, vectors, limit)
    except TooMuchWork:
        raise _out_of_reach(tree, len(vectors), step, horizon) from None
    used = [("belief tree", tree.depth > 0 or step == horizon), ("alpha vectors", step < horizon)]

    def policy() -> GraphPolicy:
        first, plans = tree.plans(values)
        middle = plan_ahead(tree.model, tree.depth, tree.beliefs, actions, vectors)
        return joined_plans(first, [*plans, middle, *last_plans], tree.model.actions)

    return Optimum(tree.root_value(values), " and ".join(name for name, ran in used if ran)), policy


def _best_over_histories(
    model: Dynamics, horizon: int, effort: float
) -> tuple[Optimum, Callable[[], GraphPolicy]]:
    """For a PSR, whose states fill no simplex that alpha vectors could be pruned over."""
    histories = model.observations * (model.actions * model.observations) ** (horizon - 1)
    if histories * model.states > effort * _HISTORY_ENTRIES:
        raise InputError(
            f"The global optimum at horizon {horizon} is out of reach: this PSR has about "
            f"10^{math.log10(histories):.0f} histories. Lower `horizon`, or ask for the best "
            "policy of a given `memory`."
        )
    check_fits("This PSR's histories", 16 * histories * model.states, "Lower `horizon`.")
    joints, rewards = model.start[None], []
    for step in range(horizon):
        if step:
            joints = model.push_each(step - 1, joints[None]).swapaxes(0, 1)
        emission = model.later_emission() if step else model.first_emission()
        joints = np.multiply(joints[..., None, :], emission.mT, order="C").reshape(-1, model.states)
        rewards.append(joints @ model.reward_at(step))
    values, chosen = np.zeros(rewards[-1].size), list[np.ndarray]()
    for reward in reversed(rewards):
        worth = reward + model.discount * values.reshape(reward.shape)
        values = worth.max(axis=1).reshape(-1, model.observations).sum(axis=1)
        chosen.insert(0, worth.argmax(axis=1))

    def policy() -> GraphPolicy:
        seen = np.arange(model.observations)
        pairs = [np.arange(len(own))[:, None] * model.actions + own[:, None] for own in chosen]
        # The last step needs no successors, and holds most of the histories.
        links = [pair * len(seen) + seen for pair in pairs[:-1]] + pairs[-1:]
        return joined_plans(seen, [*map(StepPlan, chosen, links)], model.actions)

    return Optimum(float(values[0]), "every history"), policy


def _out_of_reach(tree: BeliefTree, vectors: int, step: int, horizon: int) -> InputError:
    count = len(tree.beliefs)
    digits = math.log10(count) + (step - tree.depth) * math.log10(tree.branches / count)
    return InputError(
        f"The global optimum at horizon {horizon} is out of reach. After {tree.depth} steps there "
        f"are {count:,} distinct beliefs, and the last {horizon - step} steps need {vectors:,} "
        f"alpha vectors; the steps between hold about 10^{digits:.0f} histories. Lower `horizon`, "
        "or ask for the best policy of a given `memory`."
    )
