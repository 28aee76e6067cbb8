"""A good plan over a horizon where the best is out of reach: backups at sampled beliefs.

It is point-based value iteration (Pineau et al., 2003), with points of its own for each step.
"""

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.env import horizon_of
from jaxpoac.core.errors import check_fits
from jaxpoac.exact.graphs import StepPlan, joined_plans
from jaxpoac.models.dynamics import Dynamics
from jaxpoac.policies.graphs import GraphPolicy

_POINTS, _STRAYING = 192, (1.0, 0.3, 0.1)
"""Each pass samples beliefs under the last plan, but for this share of random actions."""


def point_based_policy(model: Dynamics, seed: int) -> GraphPolicy:
    horizon, emission, rng = horizon_of(model), model.later_emission(), np.random.default_rng(seed)
    size = 8 * horizon * _POINTS * (2 * model.states + model.observations)
    check_fits(f"A plan of {horizon:,} steps", size, "Lower `horizon`, or pass `discount`.")
    firsts = model.start * model.first_emission().T + 1e-12 * model.start
    chances, firsts = firsts.sum(axis=1), firsts / firsts.sum(axis=1, keepdims=True)
    every, plans, vectors = np.arange(_POINTS), list[StepPlan](), list[np.ndarray]()
    for straying in _STRAYING:
        beliefs, points = (
            firsts[rng.choice(len(firsts), _POINTS, p=chances / chances.sum())],
            [firsts],
        )
        for step in range(horizon - 1):
            action = rng.integers(model.actions, size=_POINTS)
            if plans:
                planned = plans[step].actions[(beliefs @ vectors[step].T).argmax(axis=1)]
                # Some episodes stay random, so that a poor plan hides nothing from the next.
                action = np.where(
                    (rng.random(_POINTS) < straying) | (every % 4 == 0), action, planned
                )
            joint = model.push_each(step, beliefs[None])[action, every, :, None] * emission[action]
            seen = (joint.sum(axis=1).cumsum(axis=1)[:, :-1] < rng.random((_POINTS, 1))).sum(axis=1)
            beliefs = joint[every, :, seen] / joint[every, :, seen].sum(axis=1, keepdims=True)
            points.append(np.unique(beliefs, axis=0))
        plans, vectors = [], [np.zeros((1, model.states))]
        for step in reversed(range(horizon)):
            plan, found = _backed_up(model, step, points[step], vectors[0])
            plans, vectors = [plan, *plans], [found, *vectors]
    return joined_plans((firsts @ vectors[0].T).argmax(axis=1), plans, model.actions)


def _backed_up(
    model: Dynamics, step: int, beliefs: Float[np.ndarray, "N S"], later: Float[np.ndarray, "M S"]
) -> tuple[StepPlan, Float[np.ndarray, "K S"]]:
    """The best action and successors at each belief, without repeats, and what each is worth."""
    emission, rows = model.later_emission().swapaxes(1, 2), np.arange(len(beliefs))
    joint = model.push_each(step, beliefs[None])[:, :, None] * emission[:, None]
    best: Int[np.ndarray, "A N O"] = np.stack([(own @ later.T).argmax(axis=2) for own in joint])
    ahead = model.pull_each(step, (later[best] * emission[:, None]).sum(axis=2))
    worth = model.reward_at(step).T[:, None] + model.discount * ahead
    action = (worth * beliefs).sum(axis=2).argmax(axis=0)
    nodes, kept = np.unique(np.column_stack([action, best[action, rows]]), True, axis=0)
    return StepPlan(nodes[:, 0], nodes[:, 1:]), worth[action, rows][kept]
