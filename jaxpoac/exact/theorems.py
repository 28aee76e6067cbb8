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

_SYMBOLS = {
    "horizon": "The steps in an episode.",
    "constant": "Whatever the paper leaves open, including the factors that Õ hides.",
    "delta": "The chance allowed of a bound failing.",
    "epsilon": "The error allowed, for rewards in [0, 1].",
    "actions": "The number of actions.",
    "rank": "The PO-bilinear rank.",
    "sigma": "σ₁, which `jaxpoac inspect` shows.",
    "norm_product": "B_X·B_W.",
    "memory": "How many past observation-action pairs the policy sees.",
    "pairs": "The number of policy-critic pairs.",
    "critic_bound": "The greatest size of a critic.",
    "states": "The number of states.",
    "observations": "The number of observations.",
    "memory_constant": "The `constant` of `suggested_memory`.",
    "models": "The number of candidate models.",
}
"""What an argument means, unless its theorem says otherwise."""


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
    """Refuse any number outside the formulas' range, and describe the shared `_SYMBOLS`."""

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

    text, _, example = str(inspect.getdoc(theorem)).partition("\n\nExamples:")
    own = [name for name in inspect.signature(theorem).parameters if f"    {name}: " not in text]
    shared = "".join(f"\n    {name}: {_SYMBOLS[name]}" for name in own)
    summary, _, described = text.partition("\n\nArgs:")
    checked.__doc__ = f"{summary}\n\nArgs:{shared}{described}\n\nExamples:{example}"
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
    """Remark 3 and Appendix F: ε_gen for |Π|·|G| = `pairs`.

    Examples:
        >>> deviation = theorems.finite_class_deviation(pairs=1e6, actions=3, critic_bound=14)
        >>> deviation(4000, 0.05) < deviation(1000, 0.05)
        True
    """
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
    """Theorem 1. The deviations are ε_gen and ε_ini, and `norm_product` is B_X·B_W.

    Theorem 1 defines T and ε_gen by each other, so T uses ε̃_gen, as in Theorem 8.

    Args:
        deviation: ε_gen, as a function of the batch and of delta.
        first_deviation: ε_ini, likewise.
        batch: m, the episodes per step and round.

    Returns:
        T, R, m, the error bound and the episodes.

    Examples:
        >>> deviation = theorems.finite_class_deviation(pairs=1e6, actions=3, critic_bound=14)
        >>> sizes = dict(batch=1000, rank=2, horizon=10, delta=0.05)
        >>> theorems.provable_guarantee(deviation, deviation, **sizes)._fields
        ('rounds', 'radius', 'batch', 'error', 'episodes')
    """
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

    Args:
        deviation: ε_gen, as a function of the batch and of delta.
        first_deviation: ε_ini, likewise.
        batch: m, the episodes per step and round.
        transfer: ζ.

    Returns:
        T, R, m, the error bound and the episodes.

    Examples:
        >>> deviation = theorems.finite_class_deviation(pairs=1e6, actions=3, critic_bound=14)
        >>> sizes = dict(batch=1000, rank=2, horizon=10, delta=0.05)
        >>> theorems.disprovable_guarantee(deviation, deviation, **sizes)._fields
        ('rounds', 'radius', 'batch', 'error', 'episodes')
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
    """The guarantee at the least m with an error within ε. `guarantee` takes `batch=`.

    Args:
        guarantee: A theorem with all but `batch` bound.

    Examples:
        >>> deviation = theorems.finite_class_deviation(pairs=1e6, actions=3, critic_bound=14)
        >>> def guarantee(batch):
        ...     sizes = dict(batch=batch, rank=2, horizon=10, delta=0.05)
        ...     return theorems.provable_guarantee(deviation, deviation, **sizes)
        >>> f"{theorems.smallest_batch(guarantee, epsilon=0.5).batch:.0e}"
        '2e+10'
    """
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
    """Theorem 2.

    Examples:
        >>> sizes = dict(rank=2, horizon=10, actions=3, pairs=1e6, critic_bound=14, norm_product=1)
        >>> f"{theorems.finite_class_samples(**sizes, epsilon=0.5, delta=0.05):.0e}"
        '4e+10'
    """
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
    """Theorem 3, and with `future` above 1, Theorem 5.

    Args:
        future: How many observations, from the current one on, the critics see.

    Examples:
        >>> sizes = dict(states=2, actions=3, observations=2, horizon=10, memory=1, sigma=0.7)
        >>> f"{theorems.tabular_samples(**sizes, epsilon=0.5, delta=0.05):.0e}"
        '1e+12'
    """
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

    Args:
        rank: That of the transitions.

    Examples:
        >>> theorems.suggested_memory(rank=2, horizon=100, sigma=0.7, epsilon=0.5)
        25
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
    """Theorem 4: Theorem 3 at the suggested memory.

    Examples:
        >>> sizes = dict(states=2, actions=3, observations=2, horizon=10, sigma=0.7)
        >>> f"{theorems.tabular_global_samples(**sizes, epsilon=0.5, delta=0.05):.0e}"
        '5e+30'
    """
    memory = suggested_memory(
        rank=states, horizon=horizon, sigma=sigma, epsilon=epsilon, constant=memory_constant
    )
    sizes = {"states": states, "actions": actions, "observations": observations, "horizon": horizon}
    accuracy = {"sigma": sigma, "epsilon": epsilon, "delta": delta, "constant": constant}
    return tabular_samples(**sizes, **accuracy, memory=memory)  # type: ignore[arg-type]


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
    """Theorem 6, which leaves its polynomial open: here, the factors' product to `degree`.

    Args:
        states: The state's dimensions.
        actions: The action's.
        observations: The observation's.
        norm_bound: A bound on the norms of the model and the gains.
        inverse_sensor_norm: The norm of the sensor's pseudo-inverse.
        degree: The polynomial's degree.

    Examples:
        >>> sizes = dict(states=2, actions=1, observations=2, horizon=10, epsilon=0.5, delta=0.05)
        >>> f"{theorems.lqg_samples(**sizes, norm_bound=2, inverse_sensor_norm=1, degree=2):.0e}"
        '2e+05'
    """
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
    """Theorem 7. `rank` is d_φ, `features` d_ψ, `value_norm` Θ_V and `sigma` σ_min(K).

    Args:
        rank: d_φ.
        features: d_ψ.
        policies: The number of policies.
        value_norm: Θ_V.
        sigma: σ_min(K).

    Examples:
        >>> sizes = dict(rank=2, features=8, horizon=10, actions=3, policies=100, value_norm=10)
        >>> f"{theorems.embedding_samples(**sizes, sigma=0.7, epsilon=0.5, delta=0.05):.0e}"
        '5e+09'
    """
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
    """Theorem 9, for |Π|·|F|·|G| = `triples`.

    Args:
        triples: |Π|·|F|·|G|.

    Examples:
        >>> sizes = dict(rank=2, horizon=10, actions=3, memory=1, triples=1e9)
        >>> f"{theorems.decodable_samples(**sizes, epsilon=0.5, delta=0.05):.0e}"
        '1e+10'
    """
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
    """Theorem 10.

    Examples:
        >>> sizes = dict(rank=2, horizon=10, actions=3, memory=1, models=12, sigma=0.7)
        >>> f"{theorems.low_rank_samples(**sizes, epsilon=0.5, delta=0.05):.0e}"
        '5e+09'
    """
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
    """Theorem 11: Theorem 10 at the suggested memory.

    Examples:
        >>> sizes = dict(rank=2, horizon=10, actions=3, models=12, sigma=0.7)
        >>> f"{theorems.low_rank_global_samples(**sizes, epsilon=0.5, delta=0.05):.0e}"
        '3e+13'
    """
    memory = suggested_memory(
        rank=rank, horizon=horizon, sigma=sigma, epsilon=epsilon, constant=memory_constant
    )
    sizes = {"rank": rank, "horizon": horizon, "actions": actions, "models": models}
    accuracy = {"sigma": sigma, "epsilon": epsilon, "delta": delta, "constant": constant}
    return low_rank_samples(**sizes, **accuracy, memory=memory)  # type: ignore[arg-type]
