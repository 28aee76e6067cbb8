"""A policy from a log, valued on episodes that had no part in choosing it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpoac.core.spaces import Box
from jaxpoac.exact.discounted.solver import solve
from jaxpoac.exact.graphs import graph_value
from jaxpoac.exact.point_based import point_based_policy
from jaxpoac.logs.evaluation import OffPolicyValue, off_policy_value
from jaxpoac.logs.intervals import LEAST_EPISODES
from jaxpoac.logs.log import Log
from jaxpoac.logs.models import as_tabular, fit_log
from jaxpoac.models.dynamics import Names
from jaxpoac.policies.quantised import QuantisedPolicy

_HELD_OUT, _PRECISION = 0.3, 1e-4


class Planned(NamedTuple):
    policy: Any
    names: Names
    facts: dict[str, Any]


def learned(
    log: Log, plan: Callable[[Log], Planned], horizon: int | None, discount: float, seed: int
) -> tuple[Planned, OffPolicyValue]:
    """With too few episodes for both jobs, all go to the plan and there is no value."""
    count = len(log.lengths)
    held = np.random.default_rng(seed).permutation(count) < _HELD_OUT * count
    if held.sum() < LEAST_EPISODES:
        held[:] = False
    found = plan(log.part(~held))
    found.facts.update(planning_episodes=int((~held).sum()), value_episodes=int(held.sum()))
    if not held.any():
        reason = f"There are {count} episodes, too few to keep some from the planning."
        return found, OffPolicyValue(np.nan, (np.nan, np.nan), None, reason, {})
    span: Any = {"horizon": horizon or "none", "discount": discount}
    return found, off_policy_value(
        log.part(held), found.policy, **span, names=found.names, seed=seed
    )


def planned_in_a_model(log: Log, horizon: int | None, discount: float, seed: int) -> Planned:
    fit = fit_log(log, jax.random.key(seed), None, frugal=False)
    model = as_tabular(fit, horizon, discount)
    policy: Any
    if horizon is None:
        precision = _PRECISION * (np.ptp(log.reward) or 1) / (1 - discount)
        promised, _, policy, *_ = solve(model, precision=precision, seed=seed)
    else:
        promised = graph_value(model, policy := point_based_policy(model, seed))
    cells, numbers, names = fit.steps.cells, log.observation.numbers, model.names
    if cells is None and numbers is not None and (numbers.shape[1] > 1 or (numbers % 1).any()):
        # These few vectors are labels in the model, and the policy must read them as they are.
        cells = np.eye(numbers.shape[1]), numbers
    if cells is not None:
        projection, centres = (own.astype(np.float32) for own in cells)
        policy = QuantisedPolicy(policy, projection, centres, Box(projection.shape[:1]))
        names = Names(actions=names.actions)
    facts = {"states": fit.states, "logger_saw_state": fit.saw_state, "model_value": promised}
    return Planned(policy, names, facts)
