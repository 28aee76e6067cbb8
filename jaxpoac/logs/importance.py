"""Weighted importance sampling, per decision (Precup et al., 2000)."""

import numpy as np
from jaxtyping import Float

from jaxpoac.logs.intervals import Influenced, UnsupportedError
from jaxpoac.logs.log import Log

_LEAST_EFFECTIVE = 50
_NEGLIGIBLE = 0.01
"""A step whose discount is below this needs no effective sample."""


def weighted_importance(
    log: Log, ratio: Float[np.ndarray, " T"], horizon: int, discount: float
) -> Influenced:
    """`ratio` is the policy's chance of each action over the logger's."""
    step, count = log.step, len(log.lengths)
    sums = np.cumsum(logs := np.log(ratio.clip(1e-300)))
    weight = np.exp((sums - (sums - logs)[log.starts][log.episode]).clip(max=300))
    weight = weight / log.recorded()[step]

    def over_steps(rows: Float[np.ndarray, " T"]) -> Float[np.ndarray, " H"]:
        """An episode that has ended keeps its last weight, and earns nothing."""
        ended = np.bincount(step + 1, rows * log.ends, log.horizon + 1)
        return np.bincount(step, rows) + np.cumsum(ended)[:-1]

    steps = np.arange(log.horizon)
    discounts, totals = discount**steps * (steps < horizon), over_steps(weight).clip(1e-300)
    means = np.bincount(step, weight * log.reward) / totals
    later = np.append(np.cumsum((discounts * means / totals)[::-1])[::-1], 0)
    pulls = (discounts / totals)[step] * (log.reward - means[step]) - log.ends * later[step + 1]
    effective = totals**2 / over_steps(weight**2).clip(1e-300)
    facts = {
        "effective_sample": float(effective[discounts >= _NEGLIGIBLE].min()),
        "unweighted_value": float((discounts[step] * weight * log.reward).sum() / count),
    }
    return Influenced(float(discounts @ means), np.bincount(log.episode, weight * pulls), facts)


def check_importance(found: Influenced, log: Log, horizon: int, discount: float) -> None:
    if (effective := found.facts["effective_sample"]) < min(_LEAST_EFFECTIVE, len(log.lengths) / 2):
        raise UnsupportedError(
            f"The effective sample is {effective:.1f} of {len(log.lengths):,} episodes: too few "
            "of them acted as the policy would."
        )
    going_on = not log.terminated[log.lengths == log.horizon].all()
    if horizon > log.horizon and discount**log.horizon > _NEGLIGIBLE / 10 and going_on:
        raise UnsupportedError(f"The episodes stop at step {log.horizon:,}, before the horizon.")
