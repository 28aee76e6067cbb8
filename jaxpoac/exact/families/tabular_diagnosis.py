"""A tabular model's diagnostics in plain words. What would be slow is skipped, with a reason."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from jaxpoac.core.env import horizon_of
from jaxpoac.core.errors import InputError
from jaxpoac.core.rows import Rows, figure
from jaxpoac.exact import diagnostics
from jaxpoac.exact.ascent import best_memory_policy
from jaxpoac.exact.evaluation import uniform_value
from jaxpoac.exact.families.base import Diagnosis
from jaxpoac.exact.links import link_residual
from jaxpoac.exact.planning import optimal_value
from jaxpoac.memory.windows import Windows
from jaxpoac.models.dynamics import Dynamics

Answer = TypeVar("Answer")

_MEMORIES, _FUTURES, _FORGETTING = range(4), range(1, 5), 5
_RANKED_MEMORIES = 2
_ROUNDING = 1e-6
"""A smaller share of the values is put down to rounding."""
_ENOUGH = 0.99
"""The share of the gap, from uniform actions to the best value known, that a memory must close."""
_MOST_WORK = 2e9
"""Multiply-adds for one figure. Work is counted, not timed, so that the answer repeats."""
_STARTS = 128
_PLANNING_EFFORT = 0.03


def diagnose(model: Dynamics, span: str) -> Diagnosis:
    """`span` says, for the first title, which horizon the figures are for."""
    facts: dict[str, Any] = {}
    seeing = [_emission(model, facts), _decodability(model, facts), _contraction(model, facts)]
    values = _values(model, facts)
    sections = {
        f"What the observations reveal, {span}": seeing,
        "What memory is worth": values,
        "What a critic needs": [*_links(model, facts), *_ranks(model, facts)],
    }
    return Diagnosis(facts, sections | {"Advice": _advice(facts)})


def _attempt(
    work: float, compute: Callable[..., Answer], *args: Any, **options: Any
) -> Answer | str:
    """The answer, or the reason why there is none."""
    if work > _MOST_WORK:
        return "skipped: too slow at this size"
    try:
        return compute(*args, **options)
    except InputError:
        return "skipped: too large to compute quickly"


def _cells(model: Dynamics, memory: int) -> int:
    return horizon_of(model) * Windows(model.observations, model.actions, memory).count


def _pass_work(model: Dynamics, memory: int) -> float:
    """Of one policy's pass over the steps, windows and states; the constant is NumPy's overhead."""
    per_cell = model.states * (model.states * model.actions / model.observations / 8 + 20)
    return _cells(model, memory) * (per_cell + 20 * model.actions)


def _emission(model: Dynamics, facts: dict[str, Any]) -> tuple[str, str]:
    work = model.actions * model.states * model.observations * min(model.observations, model.states)
    # The figure is central, so it may take longer than the others.
    found = _attempt(work / 4, diagnostics.emission_strength, model)
    if isinstance(found, str):
        facts |= dict.fromkeys(("emission_rank", "smallest_singular_value", "sigma_1"))
        return "Emission", found
    rank, smallest, sigma = found
    facts |= {"emission_rank": rank, "smallest_singular_value": smallest, "sigma_1": sigma}
    bound = "at least " if model.observations > model.states else ""
    meaning = (
        f"one observation tells any two beliefs apart (sigma_1 is {bound}{sigma:.3g}; 1 is best)"
        if sigma
        else "one observation cannot tell all beliefs apart (sigma_1 is 0)"
    )
    worst = " after the least revealing action" if model.emits_by_action else ""
    return "Emission", f"rank {rank} of {model.states}{worst}: {meaning}"


def _decodability(model: Dynamics, facts: dict[str, Any]) -> tuple[str, str]:
    work = horizon_of(model) * (model.actions * model.states**3 / 8 + 1e5 * horizon_of(model))
    found = _attempt(work, diagnostics.decodable_memory, model)
    skipped = isinstance(found, str)
    facts |= {
        "decodable": None if skipped else found is not None,
        "decodable_memory": None if skipped else found,
    }
    if found is None:
        return "Decodable", "no: even the whole history can leave the state in doubt"
    return "Decodable", str(found) if skipped else f"yes: memory {found} always gives the state"


def _contraction(model: Dynamics, facts: dict[str, Any]) -> tuple[str, str]:
    work = 400 * horizon_of(model) * (model.states * (model.states + model.observations) + 2000)
    errors = _attempt(work / 2, diagnostics.belief_errors, model, _FORGETTING)
    facts["belief_errors"] = None if isinstance(errors, str) else errors.tolist()
    if not facts["belief_errors"]:
        return "Belief contraction", errors if isinstance(errors, str) else "nothing to forget"
    shifts = ", ".join(f"{error:.0%}" for error in facts["belief_errors"])
    memories = ", ".join(map(str, range(len(errors))))
    text = f"under uniform actions, memory {memories} misplaces {shifts} of the last belief"
    return "Belief contraction", text


def _values(model: Dynamics, facts: dict[str, Any]) -> Rows:
    entries = model.transition_entries + 200 * model.states * model.actions
    work = horizon_of(model) * (entries * model.observations / 8 + 1e6)
    optimum = _attempt(work, optimal_value, model, effort=_PLANNING_EFFORT)
    best = None if isinstance(optimum, str) else optimum.value
    uniform = _attempt(
        4 * horizon_of(model) * (model.transition_entries / (model.covered_steps or 1) + 1e4),
        uniform_value,
        model,
    )
    if isinstance(uniform, str):
        facts |= {"uniform_value": None, "optimal_value": best, "memory_values": []}
        return [("Values", uniform)]
    found, skipped = list[dict[str, Any]](), []
    for memory in _MEMORIES[: horizon_of(model)]:
        # A climb takes about ten passes, and each start climbs.
        climb = 10 * _pass_work(model, memory)
        starts = int(min(max(_MOST_WORK / climb / 4, 1), _STARTS))
        work = climb + 2e6 * horizon_of(model)
        policy = _attempt(work, best_memory_policy, model, memory, starts=starts, certify=False)
        if isinstance(policy, str):
            skipped.append((f"Memory {memory}", policy))
            break
        # A longer memory can play a shorter one's policy.
        value = max([policy.value, *(shorter["value"] for shorter in found)])
        found.append({"memory": memory, "value": value})
        if policy.certified or (best is not None and value >= best - _ROUNDING * abs(best)):
            best = value if best is None else best
            break
    top = found[-1]["value"] if best is None and found else best
    rows = [("Uniform actions", figure(uniform))]
    for entry in found:
        gap = top - uniform  # type: ignore[operator]
        flat = gap <= _ROUNDING * abs(uniform)
        entry["gap_closed"] = 1.0 if flat else (entry["value"] - uniform) / gap
        share = "" if flat else f" ({entry['gap_closed']:.1%} of the gap to the best shown)"
        rows.append((f"Memory {entry['memory']}", f"at least {figure(entry['value'])}{share}"))
    facts |= {"uniform_value": uniform, "optimal_value": best, "memory_values": found}
    unknown = f"{optimum}; `jaxpoac solve` tries harder"
    return [*rows, *skipped, ("Any memory", unknown if best is None else figure(best))]


def _suggested_memory(facts: dict[str, Any]) -> int | None:
    """The least memory that is enough, or else that does nearly as well as any tried."""
    shares = [entry["gap_closed"] for entry in facts["memory_values"]]
    most = max(shares, default=0)
    wanted = _ENOUGH if most >= _ENOUGH else most - (1 - _ENOUGH)
    return next((memory for memory, share in enumerate(shares) if share >= wanted), None)


def _links(model: Dynamics, facts: dict[str, Any]) -> Rows:
    facts["links"], rows = [], []
    for memory in range(max(_suggested_memory(facts) or 0, 1) + 1):
        link: dict[str, Any] = {"memory": memory, "exists": None, "residual": None, "future": None}
        text = f"none with `future` up to {_FUTURES[-1]}"
        for future in _FUTURES:
            tails = (model.actions * model.observations) ** (future - 1)
            rank = min(model.states * model.actions, tails * model.observations)
            work = _cells(model, memory) * (model.states * (tails * rank + model.states) + 3e4)
            residual = _attempt(work, link_residual, model, memory, future)
            if isinstance(residual, str):
                tried = f"none with `future` up to {future - 1}; more is too slow to check"
                text = tried if future > 1 else residual
                break
            if future == 1:
                link |= {"exists": residual < _ROUNDING, "residual": residual}
            if residual < _ROUNDING:
                link["future"], text = future, f"exist with `future={future}`"
                break
        if link["exists"] is False:
            text += f" (`future=1` is off by {link['residual']:.2g} of the values)"
        facts["links"].append(link)
        rows.append((f"Links, memory {memory}", text))
    return rows


def _ranks(model: Dynamics, facts: dict[str, Any]) -> Rows:
    facts["bilinear_ranks"], rows = [], []
    for memory in range(_RANKED_MEMORIES):
        bound = diagnostics.rank_bound(model, memory)
        work = bound * (3 * _pass_work(model, memory) + horizon_of(model) * (bound**2 + 1e5))
        rank = _attempt(work, diagnostics.bilinear_rank, model, memory)
        skipped = isinstance(rank, str)
        facts["bilinear_ranks"].append(
            {"memory": memory, "measured": None if skipped else rank, "bound": bound}
        )
        text = (
            f"at most {bound:,} (too slow to measure)"
            if skipped
            else f"{rank}, of at most {bound:,}"
        )
        rows.append((f"PO-bilinear rank, memory {memory}", text))
    return rows


def _advice(facts: dict[str, Any]) -> Rows:
    memory = _suggested_memory(facts)
    future = None if memory is None else facts["links"][memory]["future"]
    facts |= {"suggested_memory": memory, "suggested_future": future}
    if memory is None:
        return [("Use", "`memory=0` to begin with; no memory's value could be computed")]
    rows = [("Use", f"`memory={memory}` `future={future or 1}`")]
    if future is None:
        rows.append(("Caution", "no link was found for this memory, so no guarantee is known"))
    share = facts["memory_values"][memory]["gap_closed"]
    if facts["optimal_value"] is None or share < _ENOUGH:
        rows.append(("Caution", "a longer memory than those tried may earn more"))
    elif math.isclose(facts["optimal_value"], facts["uniform_value"], rel_tol=_ROUNDING):
        rows.append(("Caution", "no policy beats uniform actions here; try a longer `horizon`"))
    if facts["decodable_memory"] in _MEMORIES[1:]:
        rows.append(("Or", f"`method='disprovable'` `memory={facts['decodable_memory']}`"))
    return rows
