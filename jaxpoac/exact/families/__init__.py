"""The exact answers that each family of models gives in its own way."""

from collections.abc import Sequence
from typing import Any

from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.exact import predictive
from jaxpoac.exact.ascent import MemoryOptimum
from jaxpoac.exact.families.table import family_of
from jaxpoac.exact.planning import Optimum
from jaxpoac.models.psr import PSR
from jaxpoac.policies.finite import FiniteClasses
from jaxpoac.policies.quadratics import QuadraticClasses


def value(model: Env, policy: Any) -> Any:
    """The expected discounted return: a float, or an array if the policy has batch axes.

    Args:
        model: A model whose tables or matrices are known.
        policy: One that was learned or loaded, or bare probabilities `[...,H,W,A]`, whose window
            count gives its memory.

    Examples:
        >>> listen = np.zeros((4, 2, 3))
        >>> listen[..., 0] = 1
        >>> round(float(exact.value(tiger, listen)), 4)
        -3.7099
    """
    return family_of(model).value(policy)


def uniform_value(model: Env) -> float:
    """The value of uniformly random actions, or for an LQG of the zero action.

    Args:
        model: A model whose tables or matrices are known.

    Examples:
        >>> round(exact.uniform_value(tiger), 2)
        -112.53
    """
    return family_of(model).uniform_value()


def optimal_value(model: Env, *, effort: float = 1.0) -> Optimum:
    """The best value over all histories. `effort` scales the work allowed on a tabular model.

    A tree of beliefs grows forward, merging those that agree to about 13 decimals. Alpha vectors
    grow backward, dropping any that never wins by more than 1e-10 of its own shortfall from the
    best in each state. The cheaper side takes each step until they meet. For a PSR it walks every
    history, which suits short horizons.

    Args:
        model: A model whose tables or matrices are known.
        effort: The work allowed, as a multiple of the default. Work is counted and not timed, so
            every machine solves or refuses a model alike.

    Returns:
        The `value`, and the `method` that found it.

    Examples:
        >>> round(exact.optimal_value(tiger).value, 4)
        1.7955
    """
    return family_of(model).optimal_value(effort)


def best_memory_policy(
    model: Env, memory: int, *, starts: int | None = None, seed: int = 0, certify: bool = True
) -> MemoryOptimum:
    """The best policy found with this memory. The keywords concern tabular models.

    It sweeps backward through the steps, taking the best action in each window, until the value
    stops rising. Without a certificate, the value is a lower bound on the best. For an LQG the
    policy is linear, `gains[h] @ window`, and memory `H - 1` attains the Kalman-Riccati optimum.

    Args:
        model: A model whose tables or matrices are known.
        memory: How many past observation-action pairs the policy sees.
        starts: How many policies to climb from: 512, or fewer for a large model.
        seed: The seed of the random draws.
        certify: Whether to try the two slower proofs, by enumeration and by the global optimum.

    Returns:
        The `policy`, its exact `value`, whether it is `certified` as the best with this memory, and
            the `certificate`: `meets the fully observed bound`, `enumeration`, `meets the global
            optimum` or `none`.

    Examples:
        >>> best = exact.best_memory_policy(tiger, memory=1)
        >>> round(best.value, 3), best.certified
        (1.452, True)
    """
    return family_of(model).best_memory_policy(memory, starts=starts, seed=seed, certify=certify)


def model_variants(model: Env, count: int = 64, seed: int = 0) -> list[Any]:
    """`count` rival hypotheses about `model`. One of them, at a random position, is `model`.

    Rivals relabel actions and sometimes observations, and blur the probabilities. If transitions
    and rewards both vary with time, the relabelling begins at a random step, so a lock's rivals
    share prefixes of its code. Otherwise rewards are perturbed as well.

    Args:
        model: A model whose tables or matrices are known.
        count: How many models.
        seed: The seed of the random draws.

    Examples:
        >>> len(exact.model_variants(tiger, count=8))
        8
    """
    return family_of(model).variants(count, seed)


def classes_from_models(
    models: Sequence[Env],
    memory: int,
    *,
    future: int = 1,
    future_policy: Float[ArrayLike, "... A"] | None = None,
    decodable: bool = False,
) -> FiniteClasses | QuadraticClasses:
    """Each candidate's best policy, and the link of each such policy under each candidate.

    Args:
        models: Candidates, which may differ in their states but not in actions, observations,
            horizon or discount.
        memory: How many past observation-action pairs the policy sees.
        future: How many observations, from the current one on, the critics see.
        future_policy: What acts during a future, as in `provable`.
        decodable: Whether the window reveals the state. Critics and discriminators are then
            functions of it.

    Returns:
        Arguments for `provable`: N `policies` and N² `critics`, where `critics[i * N + j]` is the
            link of policy j under candidate i.

    Examples:
        >>> classes = exact.classes_from_models(exact.model_variants(tiger, 3), memory=1)
        >>> classes.policies.shape, classes.critics.shape
        ((3, 4, 12, 3), (9, 4, 12))
    """
    if not models:
        raise InputError("candidates is empty; give at least one model.")
    return family_of(models[0]).classes(
        models, memory, future=future, future_policy=future_policy, decodable=decodable
    )


def core_tests(model: Env) -> predictive.CoreTests:
    """A minimum core test set of a PSR, or of a POMDP that does not vary with time.

    Args:
        model: A model whose tables or matrices are known.

    Returns:
        The `tests`, each observations and actions in turn, whose chances predict all others. With
            their `future` and `future_policy`, a learner plays only those tests and their suffixes.

    Examples:
        >>> found = exact.core_tests(jaxpoac.load("psr"))
        >>> found.tests, found.future
        (((0,), (1,), (0, 1, 0)), 2)
    """
    return predictive.core_tests(family_of(model).as_psr())


def to_psr(model: Env) -> PSR:
    """The smallest PSR with the same observations and expected rewards.

    Its state lists the chances of the core tests. Rewards that depend on something no test
    reveals add further coordinates.

    Args:
        model: A POMDP that does not vary with time.

    Examples:
        >>> round(exact.optimal_value(exact.to_psr(tiger)).value, 4)
        1.7955
    """
    return predictive.smallest(family_of(model).as_psr())
