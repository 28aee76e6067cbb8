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
    """The expected discounted return: a float, or an array if the policy has batch axes."""
    return family_of(model).value(policy)


def uniform_value(model: Env) -> float:
    """The value of uniformly random actions, or for an LQG of the zero action."""
    return family_of(model).uniform_value()


def optimal_value(model: Env, *, effort: float = 1.0) -> Optimum:
    """The best value over all histories. `effort` scales the work allowed on a tabular model."""
    return family_of(model).optimal_value(effort)


def best_memory_policy(
    model: Env, memory: int, *, starts: int | None = None, seed: int = 0, certify: bool = True
) -> MemoryOptimum:
    """The best policy found with this memory. The keywords concern tabular models."""
    return family_of(model).best_memory_policy(memory, starts=starts, seed=seed, certify=certify)


def model_variants(model: Env, count: int = 64, seed: int = 0) -> list[Any]:
    """`count` rival hypotheses about `model`. One of them, at a random position, is `model`."""
    return family_of(model).variants(count, seed)


def classes_from_models(
    models: Sequence[Env],
    memory: int,
    *,
    future: int = 1,
    future_policy: Float[ArrayLike, "... A"] | None = None,
    decodable: bool = False,
) -> FiniteClasses | QuadraticClasses:
    """Each candidate's best policy, and the link of each such policy under each candidate."""
    if not models:
        raise InputError("candidates is empty; give at least one model.")
    return family_of(models[0]).classes(
        models, memory, future=future, future_policy=future_policy, decodable=decodable
    )


def core_tests(model: Env) -> predictive.CoreTests:
    """A minimum core test set of a PSR, or of a POMDP that does not vary with time."""
    return predictive.core_tests(family_of(model).as_psr())


def to_psr(model: Env) -> PSR:
    """The smallest PSR with the same observations and expected rewards.

    Its state lists the chances of the core tests. Rewards that depend on something no test
    reveals add further coordinates.
    """
    return predictive.smallest(family_of(model).as_psr())
