"""The exact answers that several model families have, routed by the kind of model."""

from collections.abc import Sequence
from typing import Any

from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.exact import ascent, candidates, embeddings, evaluation, lqg, lqg_links, planning
from jaxpoac.exact.ascent import MemoryOptimum
from jaxpoac.exact.planning import Optimum
from jaxpoac.models.embedded import Embedded
from jaxpoac.models.lqg import LQG
from jaxpoac.models.tabular import Tabular
from jaxpoac.policies.finite import FiniteClasses
from jaxpoac.policies.quadratics import QuadraticClasses


def value(model: Env, policy: Any) -> Any:
    """The expected discounted return: a float, or an array if the policy has batch axes."""
    if isinstance(model, Tabular) and hasattr(policy, "table"):
        policy = policy.table()  # a Flax actor on discrete windows
    return (lqg if isinstance(model, LQG) else evaluation).value(model, policy)


def uniform_value(model: Env) -> float:
    """The value of uniformly random actions, or for an LQG of the zero action."""
    if isinstance(model, LQG):
        return lqg.zero_action_value(model)
    if isinstance(model, Embedded):
        return embeddings.uniform_value(model)
    return evaluation.uniform_value(model)


def optimal_value(model: Env, *, effort: float = 1.0) -> Optimum:
    """The best value over all histories. `effort` scales the work allowed on a tabular model."""
    if isinstance(model, LQG):
        return lqg.optimal_value(model)
    return planning.optimal_value(model, effort=effort)


def best_memory_policy(
    model: Env, memory: int, *, starts: int | None = None, seed: int = 0, certify: bool = True
) -> MemoryOptimum:
    """The best policy found with this memory. The keywords concern tabular models."""
    if isinstance(model, LQG):
        return lqg.best_memory_policy(model, memory)
    return ascent.best_memory_policy(model, memory, starts=starts, seed=seed, certify=certify)


def model_variants(model: Env, count: int = 64, seed: int = 0) -> list[Any]:
    """`count` rival hypotheses about `model`. One of them, at a random position, is `model`."""
    return (lqg_links if isinstance(model, LQG) else candidates).model_variants(model, count, seed)


def classes_from_models(
    models: Sequence[Env],
    memory: int,
    *,
    future: int = 1,
    future_policy: Float[ArrayLike, "... A"] | None = None,
    decodable: bool = False,
) -> FiniteClasses | QuadraticClasses:
    """Each candidate's best policy, and the link of each such policy under each candidate."""
    if not (models and isinstance(models[0], LQG)):
        return candidates.classes_from_models(
            models, memory, future=future, future_policy=future_policy, decodable=decodable
        )
    if future_policy is not None or decodable:
        raise InputError("future_policy and decodable do not apply to an LQG. Leave them out.")
    return lqg_links.classes_from_models(models, memory, future)
