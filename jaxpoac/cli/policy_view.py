"""A policy and its baseline, as the commands show them."""

from jaxpoac.core.env import Env
from jaxpoac.core.rows import Rows
from jaxpoac.exact.families import family_of
from jaxpoac.policies.tables import StationaryPolicy
from jaxpoac.policies.uniform import is_unbounded


def baseline_name(env: Env) -> str:
    """What `uniform_value` is the value of."""
    return "Zero action" if is_unbounded(env.action_space) else "Uniform policy"


def horizon_words(horizon: int | None) -> str:
    return "no horizon" if horizon is None else f"horizon {horizon}"


def policy_section(model: Env, policy: object) -> dict[str, Rows]:
    rows = family_of(model).policy_rows(policy)
    when = "" if isinstance(policy, StationaryPolicy) else " (at which steps)"
    return {f"Policy: what it remembers, then its action{when}": rows} if rows else {}
