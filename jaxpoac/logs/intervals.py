"""An estimate with each episode's pull on it, and the interval from resampling those episodes."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from jaxpoac.core.errors import InputError

LEAST_EPISODES = 5
_RESAMPLES, _GROUPS, _ROUNDING = 2000, 1000, 1e-9


class UnsupportedError(InputError):
    """The log cannot support an answer."""


class Influenced(NamedTuple):
    value: float
    influence: Float[np.ndarray, " N"]
    """How far the value would move, to first order, if each episode counted twice."""
    facts: dict[str, Any]
    other_variance: float = 0.0
    """What no episode accounts for, such as a simulation's."""

    def interval(self) -> tuple[float, float]:
        """At 95%, by the bootstrap-t, and on neither side narrower than Student's."""
        pulls = np.bincount(np.arange(len(self.influence)) % _GROUPS, self.influence)
        count, pulls = len(pulls), pulls - pulls.mean()
        drawn = pulls[np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))]
        other = self.other_variance + (_ROUNDING * self.value) ** 2 + np.finfo(float).tiny
        errors = np.sqrt(count * drawn.var(axis=1, ddof=1) + other)
        below, above = np.quantile(drawn.sum(axis=1) / errors, [0.975, 0.025]) * [1, -1]
        student, error = (
            scipy.special.stdtrit(count - 1, 0.975),
            np.sqrt(count * pulls.var(ddof=1) + other),
        )
        # A resample without the one episode that differs has no error, and an endless ratio.
        below, above = np.clip([below, above], student, 3 * student)
        return float(self.value - below * error), float(self.value + above * error)
