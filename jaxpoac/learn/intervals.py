"""The interval around a policy's measured value: proven if the rewards have known bounds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.core.status import Status
from jaxpoac.core.trajectories import discounts
from jaxpoac.learn.results import RoundInfo

_ROUNDING = 2.0**-23


class Limits(NamedTuple):
    """What is known of every return, before any is seen."""

    low: Float[Array, ""]
    high: Float[Array, ""]
    size: Float[Array, ""]
    """A bound on the sum of the rewards' absolute values."""


class Estimate(NamedTuple):
    mean: Float[Array, ""]
    interval: Float[Array, " 2"]
    proven: Bool[Array, ""]
    standard_error: Float[Array, ""]
    return_range: Float[Array, ""]

    def status(self, status: Int[Array, ""]) -> Int[Array, ""]:
        """A mean with no finite interval is no success."""
        failed = ~jnp.isnan(self.mean) & ~jnp.isfinite(self.interval).all()
        return jnp.maximum(status, jnp.where(failed, Status.NONFINITE_ESTIMATE, 0)).astype(
            jnp.int32
        )


def limits_of(env: Env, low: Any, high: Any) -> Limits | None:
    """From the user's bounds on one step's reward, or else the environment's."""
    if (low is None) != (high is None):
        raise InputError("Give both `min_reward` and `max_reward`, or neither.")
    if low is not None and not any(isinstance(end, jax.core.Tracer) for end in (low, high)):
        numbers = all(np.ndim(end) == 0 and np.isreal(end) for end in (low, high))
        if not numbers or not -1e38 < low <= high < 1e38:
            raise InputError(
                f"`min_reward` and `max_reward` must be finite and in order: {low!r}, {high!r}."
            )
    if (bounds := env.reward_bounds() if low is None else (low, high)) is None:
        return None
    return _summed(*bounds, env.discount, env.horizon, env.can_end)


@jax.jit(static_argnums=(3, 4))
def _summed(low: Any, high: Any, discount: Any, horizon: int, can_end: bool) -> Limits:
    steps = jnp.arange(horizon)
    low, high = (jnp.float32(end).reshape(-1).at[steps].get(mode="clip") for end in (low, high))
    if can_end:
        low, high = jnp.minimum(low, 0), jnp.maximum(high, 0)
    weights = discounts(discount, horizon)
    return Limits(*((weights * end).sum() for end in (low, high, jnp.maximum(-low, high))))


def estimate_from_rounds(
    history: RoundInfo,
    weights: Float[Array, " rounds"],
    episodes_per_round: int,
    seen: Float[Array, " 2"],
    reward_gap: Float[Array, ""],
    limits: Limits | None,
    delta: Float[Array, ""],
    horizon: int,
    one_policy: bool,
) -> Estimate:
    """The weighted mean of the measured returns. `seen` holds the least and greatest return."""
    counted = (weights > 0) & ~jnp.isnan(history.measured_return)
    rounds, shares = counted.sum(dtype=jnp.float32), weights / weights.sum(where=counted)
    first = history.measured_return[counted.argmax()]
    mean = first + (shares * (history.measured_return - first)).sum(where=counted)
    mean, episodes = jnp.where(rounds > 0, mean, jnp.nan), rounds * episodes_per_round
    error = _norm(shares * history.standard_error, counted)
    found = approximate(mean, error, episodes, seen, reward_gap, delta, horizon)
    if limits is None:
        return found

    slack, span = (horizon + 8) * _ROUNDING * limits.size, limits.high - limits.low
    # Hoeffding's bound holds too where each round's policy depends on the rounds before.
    half = span * _norm(shares, counted) * jnp.sqrt(jnp.log(4 / delta) / (2 * episodes_per_round))
    if one_policy:
        # Maurer and Pontil's empirical Bernstein bound. Each of the two gets half of delta.
        within = rounds * error * (episodes_per_round - 1) ** 0.5
        spread = jnp.hypot(within, _norm(history.measured_return - mean, counted))
        log = jnp.log(8 / delta)
        bernstein = spread * jnp.sqrt(2 * log / (rounds * (episodes - 1)))
        half = jnp.minimum(half, bernstein + 7 * span * log / (3 * (episodes - 1)))
    ends = jnp.stack([jnp.maximum(mean - half, limits.low), jnp.minimum(mean + half, limits.high)])
    proven = (seen[0] >= limits.low - slack) & (seen[1] <= limits.high + slack) & (rounds > 0)
    proven &= jnp.isfinite(ends).all()
    interval = jnp.where(proven, ends + slack * jnp.float32([-1, 1]), found.interval)
    return found._replace(interval=interval, proven=proven)


def approximate(
    mean: Float[Array, ""],
    standard_error: Float[Array, ""],
    episodes: Float[Array, ""],
    seen: Float[Array, " 2"],
    reward_gap: Float[Array, ""],
    delta: Float[Array, ""],
    horizon: int,
) -> Estimate:
    """`reward_gap` is how much one reward changed in episodes that `seen` could not include."""
    span = jnp.maximum(seen[1] - seen[0], reward_gap)
    half = margin(standard_error, episodes, jnp.stack([0 * span, span]), delta)
    half += (horizon + 8) * _ROUNDING * jnp.abs(seen).max()
    interval = jnp.stack([mean - half, mean + half])
    return Estimate(mean, interval, jnp.bool_(False), standard_error, span)


def widest_gap(reward: Float[Array, "L N"], taken: Bool[Array, "L N"]) -> Float[Array, " L"]:
    """Between two rewards of each row."""
    high = reward.max(axis=1, where=taken, initial=-jnp.inf)
    return (high - reward.min(axis=1, where=taken, initial=jnp.inf)).clip(0)


def margin(
    standard_error: Float[Array, "..."],
    episodes: Float[Array, "..."],
    bounds: Float[Array, " 2"],
    delta: Float[Array, ""],
) -> Float[Array, "..."]:
    """Half of an approximate confidence interval for a mean return, at level 1 - delta."""
    # A share of a tiny delta can underflow.
    z = -ndtri(jnp.maximum(delta / 2, 2e-38))
    # The second term allows for outcomes too rare to have shown up in the sample's variance.
    return z * standard_error + z**2 * (bounds[1] - bounds[0]) / episodes


def mean_and_error(
    returns: Float[Array, " N"], counted: Bool[Array, " N"]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The mean and its standard error. Equal returns give that return and zero, exactly."""
    count, top = counted.sum(dtype=jnp.float32), returns.max(where=counted, initial=-jnp.inf)
    mean = top + ((returns - top) / count).sum(where=counted)
    return mean, _norm(returns - mean, counted) * jax.lax.rsqrt(count * (count - 1))


def _norm(values: Float[Array, " N"], counted: Bool[Array, " N"]) -> Float[Array, ""]:
    """Dividing first keeps the squares within float32."""
    size = jnp.abs(values).max(where=counted, initial=1e-30)
    return size * jnp.sqrt(((values / size) ** 2).sum(where=counted))
