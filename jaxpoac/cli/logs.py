"""`jaxpoac evaluate` and `jaxpoac learn` on a log, and what `jaxpoac fit` shares with them."""

import argparse
import dataclasses
import functools
import time
from pathlib import Path
from typing import Any

from jaxpoac.cli.flags import parse
from jaxpoac.cli.output import Report, Rows, figure
from jaxpoac.cli.policy_view import horizon_words
from jaxpoac.cli.progress import waiting
from jaxpoac.core.errors import InputError, check_memory, check_seed
from jaxpoac.exact.families import family_of
from jaxpoac.formats.files import locked
from jaxpoac.formats.loading import load
from jaxpoac.formats.logs.loading import is_log, load_log
from jaxpoac.formats.models.files import read_candidates
from jaxpoac.formats.policies.files import load_policy
from jaxpoac.formats.runs import folders
from jaxpoac.logs.evaluation import OffPolicyValue, horizon_for, off_policy_value
from jaxpoac.logs.log import Log
from jaxpoac.logs.models import SAW_STATE, terms
from jaxpoac.logs.planning import learned, planned_in_a_model
from jaxpoac.models.dynamics import dynamics_of

_ONLY_LOGS = ("columns", "discount", "estimator", "names")
_SHARED = ("env", "horizon", "json", "policy", "seed", "out", "candidates", "memory")
_DIAGNOSTICS = {
    "future": "a future of {}",
    "states": "{} states",
    "effective_sample": "an effective sample of {:,.0f}",
}


def has_log(flags: argparse.Namespace) -> bool:
    """Whether the command was given one. Flags that serve only the other case are refused."""
    found = is_log(flags.env)
    usual = vars(parse([flags.command, "ENV", *["POLICY"] * (flags.command == "evaluate")]))
    allowed = (*_SHARED, *_ONLY_LOGS, *["overwrite"] * (flags.command == "learn"))
    for name in (name for name in usual if getattr(flags, name) != usual[name]):
        if (name not in allowed) if found else (name in _ONLY_LOGS):
            raise InputError(f"`{name}` has no effect {'with' if found else 'without'} a log.")
    return found


def evaluate(flags: argparse.Namespace) -> Report:
    path, discount = Path(flags.policy), discount_in(flags)
    uniform = flags.policy.lower() == "uniform"
    model = load(flags.names) if flags.names else None
    policy = None if uniform else load_policy(folders.policy_file(path), model)
    log = load_log(flags.env, columns=flags.columns)
    horizon = None if flags.horizon == "none" else horizon_for(log, flags.horizon, discount)
    waiting("Estimating the value.")
    found = off_policy_value(
        log,
        policy,
        estimator=flags.estimator,
        horizon=flags.horizon,
        discount=discount,
        names=None if model is None else family_of(model).names,
    )
    facts, rows = described(log, horizon, discount)
    title = f"{flags.policy} on {flags.env}: {horizon_words(horizon)}, discount {discount:g}"
    return Report(
        found._asdict() | facts, {title: [*_value_rows(found), *rows], **_estimates(found)}
    )


def learn(flags: argparse.Namespace) -> Report:
    began, seed = time.perf_counter(), check_seed("--seed", flags.seed)
    if flags.memory is not None and flags.candidates is None:
        raise InputError("With a log, --memory has no effect without --candidates.")
    if flags.out is not None:
        folders.check_run_folder(flags.out, overwrite=flags.overwrite)
    log = load_log(flags.env, columns=flags.columns)
    horizon, discount = terms(log, flags.horizon, discount_in(flags))
    plan: Any = functools.partial(planned_in_a_model, horizon=horizon, discount=discount, seed=seed)
    if flags.candidates is not None:
        from jaxpoac.logs.pessimism import pessimistic_choice

        horizon = horizon_for(log, horizon, discount)
        files = read_candidates(Path(flags.candidates), horizon).values()
        tables: list[Any] = [dynamics_of(own) for own in files]
        models = [dataclasses.replace(own, discount=discount) for own in tables]
        memory = check_memory(1 if flags.memory is None else flags.memory)
        plan = functools.partial(pessimistic_choice, models=models, memory=memory)
    waiting("Planning on some episodes, and then valuing the policy on the others.")
    (policy, names, own), found = learned(log, plan, horizon, discount, seed)
    facts, rows = described(log, horizon, discount)
    facts = found._asdict() | facts | own | {"seconds": time.perf_counter() - began}
    source = f"{own['planning_episodes']:,} to plan, and {own['value_episodes']:,} for the value"
    rows = [*_value_rows(found), *rows, ("Episodes", source)]
    if "pairs" in own:
        rows.append(("Pairs surviving", f"{own['survivors']:,} of {own['pairs']:,}"))
        rows.append(("Least feasible value", figure(own["pessimistic_value"])))
    else:
        promise = f"{figure(own['model_value'])}, with {own['states']} states; it may flatter"
        rows += [("The model promised", promise), *[("Note", SAW_STATE)] * own["logger_saw_state"]]
    if flags.out is not None:
        settings = {
            name: getattr(flags, name) for name in ("columns", "candidates", "memory", "seed")
        }
        record = {"log": flags.env, "settings": settings, "summary": facts}
        with locked(Path(flags.out)):
            folders.save_run(flags.out, policy, record, overwrite=flags.overwrite, names=names)
        rows.append(("Saved", f"{folders.POLICY_FILE} and {folders.RECORD_FILE} in {flags.out}"))
    title = f"{flags.env}: {horizon_words(horizon)}, discount {discount:g}"
    return Report(facts, {title: rows, **_estimates(found)})


def discount_in(flags: argparse.Namespace) -> float:
    return 1.0 if flags.discount is None else flags.discount


def described(log: Log, horizon: int | None, discount: float) -> tuple[dict[str, Any], Rows]:
    facts = {"episodes": len(log.lengths), "steps": len(log.reward), "notes": log.notes}
    recorded = "no probabilities" if log.probability is None else "probabilities"
    size = f"{len(log.lengths):,} episodes and {len(log.reward):,} steps, with {recorded}"
    rows = [("Log", size), *(("Note", note) for note in log.notes)]
    return facts | {"horizon": horizon, "discount": discount}, rows


def _value_rows(found: OffPolicyValue) -> Rows:
    rows = [("Value", _shown(found._asdict()) + f", by {found.estimator}" * (not found.reason))]
    return rows + [("Note", SAW_STATE)] * found.estimates.get("model", {}).get(
        "logger_saw_state", 0
    )


def _estimates(found: OffPolicyValue) -> dict[str, Rows]:
    def line(own: dict[str, Any]) -> str:
        facts = [text.format(own[name]) for name, text in _DIAGNOSTICS.items() if name in own]
        return _shown(own) + f", with {''.join(facts)}" * (not own["reason"])

    return {"Estimators": [(name, line(own)) for name, own in found.estimates.items()]}


def _shown(own: dict[str, Any]) -> str:
    if own["reason"]:
        return f"No answer. {own['reason']}"
    return "{}, within [{:.4g}, {:.4g}] at 95%".format(figure(own["value"]), *own["interval"])
