"""A small policy in the model's own words."""

import itertools
from collections import defaultdict

import numpy as np

from jaxpoac.core.rows import Rows
from jaxpoac.exact.evaluation import occupancy
from jaxpoac.memory.windows import Windows
from jaxpoac.models.dynamics import Dynamics
from jaxpoac.policies.tables import StationaryPolicy, TablePolicy

_MOST_CELLS, _MOST_STEPS, _MOST_ROWS = 10**6, 50, 16
_RARE = 0.005


def policy_rows(model: Dynamics, policy: object) -> Rows:
    """One line for each history that the policy often meets; nothing if that would be long."""
    if isinstance(policy, StationaryPolicy):
        return _stationary_rows(model, policy)
    if not isinstance(policy, TablePolicy):
        return []
    probs = np.asarray(policy.probs)
    if len(probs) > _MOST_STEPS or probs.size * model.states > _MOST_CELLS:
        return []
    choices: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for step, window in np.argwhere(occupancy(model, policy).sum(axis=-1) > _RARE).tolist():
        history = _history(model, policy.windows, step, window)
        choices[history][_choice(model, probs[step, window])].append(step)
    if len(choices) > _MOST_ROWS:
        return []
    return [
        (history, ", ".join(f"{choice} ({_ranges(steps)})" for choice, steps in made.items()))
        for history, made in choices.items()
    ]


def _stationary_rows(model: Dynamics, policy: StationaryPolicy) -> Rows:
    windows, probs = policy.windows, np.asarray(policy.probs)
    if len(probs) > _MOST_ROWS:
        return []
    step, start = windows.memory + 1, " (or the start)" * model.emits_by_action
    return [
        (_history(model, windows, step, window) + start * (window == 0), _choice(model, row))
        for window, row in enumerate(probs)
    ]


def _history(model: Dynamics, windows: Windows, step: int, window: int) -> str:
    pairs = min(step, windows.memory)
    digits = np.unravel_index(
        window % (model.observations * (model.observations * model.actions) ** pairs),
        (model.observations, model.actions) * pairs + (model.observations,),
    )
    fields = itertools.cycle(("observations", "actions"))
    words = [model.label(field, int(i)) for field, i in zip(fields, digits, strict=False)]
    if step == pairs and model.emits_by_action and model.visible == 1:
        words[0] = "(start)"
    return " ".join(words)


def _choice(model: Dynamics, probs: np.ndarray) -> str:
    name = model.label("actions", int(probs.argmax()))
    return name if probs.max() > 1 - _RARE else f"{probs.max():.0%} {name}"


def _ranges(steps: list[int]) -> str:
    firsts = [step for step in steps if step - 1 not in steps]
    lasts = [step for step in steps if step + 1 not in steps]
    return " ".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
