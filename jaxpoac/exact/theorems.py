"""The paper's theorems as functions, for rewards in [0, 1].

`constant` stands for whatever the paper leaves unspecified, the factors that Õ hides included.
Sample counts are episodes. One too large for a float is infinite.
"""

import functools
import inspect
import math
import numbers
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

from jaxpoac.core.errors import InputError

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

Deviation = Callable[[float, float], float]
"""(m, δ) to a bound on the error of every mean loss, which fails with probability δ."""


class Guarantee(NamedTuple):
    rounds: int
    """T"""
    radius: float
    """R: on the squared loss in Theorem 1, on the loss itself in Theorem 8."""
    batch: int
    """m"""
    error: float
    """The bound on J(π*) - J(π̂)."""
    episodes: int
    """mTH"""


def _checked(theorem: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Refuse, by name, any number outside the range in which the formulas make sense."""

    @functools.wraps(theorem)
    def checked(*args: Arguments.args, **options: Arguments.kwargs) -> Answer:
        for field, number in inspect.signature(theorem).bind(*args, **options).arguments.items():
            if callable(number):
                continue
            real = isinstance(number, numbers.Real) and 0 <= float(number) < math.inf
            if field == "delta" and not (real and 0 < number < 1):
                raise InputError(f"delta must lie strictly between 0 and 1, not {number!r}.")
            if not real or (number == 0 and field != "memory"):
                raise InputError(f"{field} must be a positive number, not {number!r}.")
        return theorem(*args, **options)

    return checked


def _product(*powers: tuple[float, float]) -> float:
    try:
        return math.exp(sum(exponent * math.log(base) for base, exponent in powers))
    except OverflowError:
        return math.inf


def _log(count: float, delta: float) -> float:
    return max(math.log(count) - math.log(delta), 1e-300)


@_checked
def finite_class_deviation(
    *, pairs: float, actions: int, critic_bound: float, constant: float = 1.0
) -> Deviation:
    """Remark 3 and Appendix F: ε_gen for |Π|·|G| = `pairs`."""
    scale = constant * max(critic_bound, 1) * actions
    return lambda batch, delta: scale * math.sqrt(_log(pairs, delta) / batch)


@_checked
def provable_guarantee(
    deviation: Deviation,
    first_deviation: Deviation,
    *,
    batch: int,
    rank: int,
    horizon: int,
    delta: float,
    norm_product: float = 1.0,
) -> Guarantee:
    """Theorem 1. The deviations are ε_gen and ε_ini, and `norm_product` is B_X·B_W."""
    rounds, log = _rounds(deviation(batch, delta / horizon), rank, horizon, norm_product)
    share = delta / (rounds * horizon + 1)
    slack = deviation(batch, share)
    error = 5 * slack * horizon * math.sqrt(rank * log) + 2 * first_deviation(batch, share)
    return Guarantee(rounds, slack**2, batch, error, batch * rounds * horizon)


@_checked
def disprovable_guarantee(
    deviation: Deviation,
    first_deviation: Deviation,
    *,
    batch: int,
    rank: int,
    horizon: int,
    delta: float,
    norm_product: float = 1.0,
    transfer: Callable[[float], float] = math.sqrt,
) -> Guarantee:
    """Theorem 8, with ζ as `transfer`.

    The bound is the one that Appendix L proves. The theorem's statement has an extra factor T.
    """
    rounds, log = _rounds(transfer(deviation(batch, delta / horizon)), rank, horizon, norm_product)
    share = delta / (rounds * horizon + 1)
    slack = deviation(batch, share)
    squared = 4 * transfer(slack) ** 2 + 2 * transfer(2 * slack) ** 2 * horizon * rank * log
    error = math.sqrt(horizon * squared) + 2 * first_deviation(batch, share)
    return Guarantee(rounds, slack, batch, error, batch * rounds * horizon)


def _rounds(slack: float, rank: int, horizon: int, norm_product: float) -> tuple[int, float]:
    log = math.log(4 * horizon * rank * ((norm_product / slack) ** 2 + 1))
    return math.ceil(2 * horizon * rank * log), log


@_checked
def smallest_batch(guarantee: Callable[..., Guarantee], *, epsilon: float) -> Guarantee:
    """The guarantee at the least m with an error within ε. `guarantee` takes `batch=`."""
    low, high = 0, 1
    while guarantee(batch=high).error > epsilon:
        low, high = high, 2 * high
        if high > 1e100:
            raise InputError(f"No batch up to 10^100 brings the error down to {epsilon}.")
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if guarantee(batch=middle).error > epsilon else (low, middle)
    return guarantee(batch=high)


@_checked
def finite_class_samples(
    *,
    rank: int,
    horizon: int,
    actions: int,
    pairs: float,
    critic_bound: float,
    norm_product: float,
    epsilon: float,
    delta: float,
    constant: float = 1.0,
) -> float:
    """Theorem 2."""
    scale = rank * actions * max(critic_bound, 1) * _log(max(norm_product, 1), delta) / epsilon
    return constant * _product((scale, 2), (horizon, 4), (_log(pairs, delta), 1))


@_checked
def tabular_samples(
    *,
    states: int,
    actions: int,
    observations: int,
    horizon: int,
    memory: int,
    sigma: float,
    epsilon: float,
    delta: float,
    future: int = 1,
    constant: float = 1.0,
) -> float:
    """Theorem 3, and with `future` above 1, Theorem 5."""
    return constant * _product(
        (states / (epsilon * sigma), 2),
        (actions, 3 * memory + future + 2),
        (observations, 3 * memory + future),
        (horizon, 6),
        (_log(1, delta), 1),
    )


@_checked
def suggested_memory(
    *, rank: int, horizon: int, sigma: float, epsilon: float, constant: float = 1.0
) -> int:
    """The M that comes within ε of the global optimum (Theorems 4 and 11; Lemma 12, corrected).

    `rank` is that of the transitions, or the number of states. H - 1 pairs are the whole history.
    """
    log = math.log(rank * horizon / epsilon)
    needed = constant * _product((sigma, -4), (log, 1)) if log > 0 else 0
    return math.ceil(min(needed, horizon - 1))


@_checked
def tabular_global_samples(
    *,
    states: int,
    actions: int,
    observations: int,
    horizon: int,
    sigma: float,
    epsilon: float,
    delta: float,
    constant: float = 1.0,
    memory_constant: float = 1.0,
) -> float:
    """Theorem 4: Theorem 3 at the suggested memory."""
    memory = suggested_memory(
        rank=states, horizon=horizon, sigma=sigma, epsilon=epsilon, constant=memory_constant
    )
    return tabular_samples(
        states=states,
        actions=actions,
        observations=observations,
        horizon=horizon,
        memory=memory,
        sigma=sigma,
        epsilon=epsilon,
        delta=delta,
        constant=constant,
    )


@_checked
def lqg_samples(
    *,
    states: int,
    actions: int,
    observations: int,
    horizon: int,
    norm_bound: float,
    inverse_sensor_norm: float,
    epsilon: float,
    delta: float,
    degree: float,
    constant: float = 1.0,
) -> float:
    """Theorem 6, which leaves its polynomial open: here, the factors' product to `degree`."""
    sizes = horizon * states * observations * actions
    factors = sizes * norm_bound * inverse_sensor_norm * _log(1, delta)
    return constant * _product((factors, degree), (epsilon, -2))


@_checked
def embedding_samples(
    *,
    rank: int,
    features: int,
    horizon: int,
    actions: int,
    policies: float,
    value_norm: float,
    sigma: float,
    epsilon: float,
    delta: float,
    constant: float = 1.0,
) -> float:
    """Theorem 7. `rank` is d_φ, `features` d_ψ, `value_norm` Θ_V and `sigma` σ_min(K)."""
    scale = rank * actions * max(value_norm, 1) / (sigma * epsilon)
    return constant * _product((scale, 2), (horizon, 4), (features + _log(policies, delta), 1))


@_checked
def decodable_samples(
    *,
    rank: int,
    horizon: int,
    actions: int,
    memory: int,
    triples: float,
    epsilon: float,
    delta: float,
    constant: float = 1.0,
) -> float:
    """Theorem 9, for |Π|·|F|·|G| = `triples`."""
    return constant * _product(
        (rank / epsilon, 2), (horizon, 6), (actions, 2 + memory), (_log(triples, delta), 1)
    )


@_checked
def low_rank_samples(
    *,
    rank: int,
    horizon: int,
    actions: int,
    memory: int,
    models: float,
    sigma: float,
    epsilon: float,
    delta: float,
    constant: float = 1.0,
) -> float:
    """Theorem 10."""
    return decodable_samples(
        rank=rank,
        horizon=horizon,
        actions=actions,
        memory=memory,
        triples=models,
        epsilon=epsilon * sigma,
        delta=delta,
        constant=constant,
    )


@_checked
def low_rank_global_samples(
    *,
    rank: int,
    horizon: int,
    actions: int,
    models: float,
    sigma: float,
    epsilon: float,
    delta: float,
    constant: float = 1.0,
    memory_constant: float = 1.0,
) -> float:
    """Theorem 11: Theorem 10 at the suggested memory."""
    memory = suggested_memory(
        rank=rank, horizon=horizon, sigma=sigma, epsilon=epsilon, constant=memory_constant
    )
    return low_rank_samples(
        rank=rank,
        horizon=horizon,
        actions=actions,
        memory=memory,
        models=models,
        sigma=sigma,
        epsilon=epsilon,
        delta=delta,
        constant=constant,
    )
