"""A policy's value from a log: three estimators side by side, and one answer."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxpoac.core.checks import checked_discount
from jaxpoac.core.env import MAX_HORIZON, faded_horizon
from jaxpoac.core.errors import InputError, check_count, check_seed, choice
from jaxpoac.logs.fitting import Fitted, fitted
from jaxpoac.logs.importance import check_importance, weighted_importance
from jaxpoac.logs.intervals import LEAST_EPISODES, Influenced, UnsupportedError
from jaxpoac.logs.links import linked_value
from jaxpoac.logs.log import Log, check_log
from jaxpoac.logs.logger import estimated_logger
from jaxpoac.logs.modelled import modelled_value
from jaxpoac.logs.symbols import coded
from jaxpoac.logs.target import aligned, target_chances
from jaxpoac.models.dynamics import Names

ESTIMATORS = ("links", "model", "importance")
_LINK_SYMBOLS = 16
_RARE = 1e-3
"""So many actions an episode may be ones that were never logged."""


class OffPolicyValue(NamedTuple):
    """What a log says of a policy.

    Attributes:
        value: The expected return, or NaN where the log cannot support an answer.
        interval: Its 95% interval.
        estimator: The one that gave them, if any.
        reason: Why there is no answer, or else None.
        estimates: For each estimator that ran, its `value`, `interval`, `reason` and diagnostics.
    """

    value: float
    interval: tuple[float, float]
    estimator: str | None
    reason: str | None
    estimates: dict[str, dict[str, Any]]


def off_policy_value(
    log: Log,
    policy: Any,
    *,
    estimator: str | None = None,
    horizon: int | str | None = None,
    discount: float = 1.0,
    names: Names | None = None,
    seed: int = 0,
) -> OffPolicyValue:
    """Estimate what a policy would earn where the log was recorded.

    Args:
        log: From `load_log`.
        policy: Any with discrete actions. None or "uniform" draws evenly among the log's.
        estimator: "links", "model" or "importance". By default all run, and check each other.
        horizon: The steps in an episode: by default the longest's, or "none" for no limit.
        discount: The weight of each step's reward against the last one's.
        names: The policy's words for its actions and observations, if the log has words and the
            policy's file had none. They are `model.names`, of the model that it was made for.
        seed: The seed of the random draws.

    Examples:
        >>> log = jaxpoac.load_log(jaxpoac.play(jaxpoac.load("tiger", horizon=4), None))
        >>> found = jaxpoac.off_policy_value(log, "uniform", estimator="importance")
        >>> found.interval[0] < found.value < found.interval[1]
        True
    """
    discount, key = checked_discount(discount), jax.random.key(check_seed("`seed`", seed))
    length = horizon_for(check_log(log), horizon, discount)
    wanted = ESTIMATORS if estimator is None else (choice("estimator", estimator, ESTIMATORS),)
    if isinstance(policy, str):
        policy = {"uniform": None}[choice("policy", policy, ("uniform",))]
    log, target = aligned(log, policy, names)
    steps = coded(log)
    logger, (chances, unlogged) = estimated_logger(steps), target_chances(log, target)
    behaviour = logger.probability if log.probability is None else log.probability
    model = functools.cache(lambda: fitted(steps, logger, key))

    def run(name: str) -> Influenced:
        _check_support(log, unlogged, chances / logger.probability, chances / behaviour)
        if name == "model":
            return modelled_value(model(), target, length, discount, key)
        _check_ratios(log, chances / behaviour, model if logger.remembers else None)
        if name == "links":
            return linked_value(coded(log, _LINK_SYMBOLS), target, behaviour, length, discount)
        return weighted_importance(log, chances / behaviour, length, discount)

    estimates: dict[str, dict[str, Any]] = {}
    for name in wanted:
        own = estimates[name] = {"value": math.nan, "interval": (math.nan, math.nan)}
        try:
            own |= (found := run(name)).facts
            if name == "importance":
                check_importance(found, log, length, discount)
            interval = _checked_interval(found, log, (discount ** np.arange(length)).sum())
            own |= {"value": found.value, "interval": interval, "reason": None}
        except UnsupportedError as error:
            own["reason"] = str(error)
    return _answer(log, estimates)


def horizon_for(log: Log, horizon: int | str | None, discount: float) -> int:
    if horizon == "none":
        return faded_horizon(discount, "No horizon needs a `discount` below 1")
    if horizon is None and log.horizon > MAX_HORIZON:
        raise InputError(
            f"The longest episode has {log.horizon:,} steps, and a horizon at most "
            f"{MAX_HORIZON:,}. Pass `horizon`."
        )
    return check_count("`horizon`", log.horizon if horizon is None else horizon, 1, MAX_HORIZON)


def _check_support(log: Log, unlogged: dict[int, float], *ratios: np.ndarray) -> None:
    if len(log.lengths) < LEAST_EPISODES:
        raise UnsupportedError(
            f"An interval needs {LEAST_EPISODES} episodes, and there are {len(log.lengths)}."
        )
    if sum(unlogged.values()) > _RARE * len(log.lengths):
        action = max(unlogged, key=unlogged.__getitem__)
        label = log.action.names[action] if log.action.names else action
        raise UnsupportedError(f"The policy takes action {label!r}, which was never logged.")
    if all(_excess(log, ratio) < 0 for ratio in ratios):
        raise UnsupportedError(
            f"In about {1 - ratios[0].mean():.0%} of steps, the policy takes an action that was "
            "never logged in such a situation."
        )


def _check_ratios(log: Log, ratio: Float[np.ndarray, " T"], model: Any) -> None:
    if _excess(log, ratio):
        source = "estimated" if log.probability is None else "recorded"
        raise UnsupportedError(
            f"The {source} probabilities do not fit the logged actions: the policy's ratios to "
            f"them average {ratio.mean():.3g}, and should average 1."
        )
    fit: Fitted | None = model() if model and log.probability is None else None
    if fit and fit.saw_state:
        raise UnsupportedError(
            "The logger seems to have seen the hidden state, so the log cannot give its "
            "probabilities."
        )


def _checked_interval(found: Influenced, log: Log, steps: float) -> tuple[float, float]:
    rewards = np.append(log.reward, [0] * int(log.ends.any()))
    interval, possible = found.interval(), steps * np.ptp(rewards)
    if not np.ptp(interval) <= possible + 1e-4 * steps * np.abs(rewards).max() + 1e-99:
        raise UnsupportedError("The interval is wider than the range of possible returns.")
    return interval


def _excess(log: Log, ratio: Float[np.ndarray, " T"]) -> int:
    """1 or -1 if the ratios plainly average more or less than 1, and else 0."""
    lead = ratio.mean() - 1
    return int(np.sign(lead)) * (abs(lead) > 0.02 + 4 * ratio.std() / len(ratio) ** 0.5)


def _answer(log: Log, estimates: dict[str, dict[str, Any]]) -> OffPolicyValue:
    answered = {name: own for name, own in estimates.items() if own["reason"] is None}
    reason = None if answered else estimates.get("model", next(iter(estimates.values())))["reason"]
    # Each interval is stretched by half, so that chance alone very seldom parts two.
    spans = {
        name: 1.5 * np.array(own["interval"]) - own["value"] / 2 for name, own in answered.items()
    }
    for low, high in itertools.permutations(spans, 2):
        if spans[high][0] - spans[low][1] > 1e-3 * np.abs(spans[low]).max():
            values = (f"{name} gives {answered[name]['value']:.4g}" for name in (low, high))
            reason = f"The estimators disagree: {', and '.join(values)}."
    if reason is not None:
        return OffPolicyValue(math.nan, (math.nan, math.nan), None, reason, estimates)
    name = next(name for name in ("model", "links", "importance") if name in answered)
    # Recorded probabilities need no assumption, so they win unless they cost much.
    if log.probability is not None and "importance" in spans:
        name = "importance" if np.ptp(spans["importance"]) <= 2 * np.ptp(spans[name]) else name
    return OffPolicyValue(
        answered[name]["value"], answered[name]["interval"], name, None, estimates
    )
