"""`jaxpoac solve`"""

import argparse
from pathlib import Path
from typing import Any

from jaxpoac.cli.output import Report, Rows, figure
from jaxpoac.cli.policy_view import baseline_name, horizon_words, policy_section
from jaxpoac.cli.progress import solver_bar
from jaxpoac.core.env import Env, is_endless
from jaxpoac.core.errors import InputError
from jaxpoac.exact import best_memory_policy, optimal_value, solve, uniform_value
from jaxpoac.exact.discounted.solver import PRECISION, SECONDS
from jaxpoac.exact.families import family_of
from jaxpoac.formats.files import check_output_file
from jaxpoac.formats.loading import load
from jaxpoac.formats.policies import vectors as vector_files
from jaxpoac.formats.policies.files import save_policy
from jaxpoac.geometry.stationary import best_stationary_policy

_STOPS = {
    "precision": "the bounds met",
    "time": "the time ran out; --seconds gives more",
    "interrupt": "interrupted",
    "memory": "the vectors filled the memory limit",
}

_Answer = tuple[dict[str, Any], Rows, Any]
"""The facts, their lines, and the policy if there is one."""


def run(flags: argparse.Namespace) -> Report:
    model = load(flags.env, horizon=flags.horizon)
    bounds = is_endless(model) and flags.memory is None
    _check(flags, bounds)
    answer = _bounds if bounds else _optimum if flags.memory is None else _best_window
    facts, rows, policy = answer(model, flags)
    if flags.out is not None:
        save_policy(policy, flags.out, overwrite=flags.overwrite, names=family_of(model).names)
    facts = {"horizon": model.horizon, "uniform_value": uniform_value(model)} | facts
    rows = [*rows, (baseline_name(model), figure(facts["uniform_value"]))]
    rows += [("Saved", flags.out)] * (flags.out is not None)
    title = f"{flags.env}: {horizon_words(model.horizon)}"
    shown = {} if policy is None else policy_section(model, policy)
    return Report(facts, {title: rows, **shown})


def _check(flags: argparse.Namespace, bounds: bool) -> None:
    for name in ("seconds", "precision"):
        if getattr(flags, name) is not None and not bounds:
            raise InputError(f"--{name} has no effect with a horizon, or with --memory.")
    if flags.out is None:
        if flags.overwrite:
            raise InputError("--overwrite has no effect without --out.")
    else:
        suffixes = (".npz", *vector_files.SUFFIXES * bounds)
        check_output_file("--out", Path(flags.out), suffixes, flags.overwrite)


def _bounds(model: Env, flags: argparse.Namespace) -> _Answer:
    seconds = SECONDS if flags.seconds is None else flags.seconds
    precision = PRECISION if flags.precision is None else flags.precision
    with solver_bar(seconds) as show:
        found = solve(model, seconds=seconds, precision=precision, progress=show)
    vectors, facts = len(found.policy.blocks), found._asdict()
    rows = [
        ("Lower bound", f"{found.lower:.7g} (a policy of {vectors:,} vectors earns at least this)"),
        ("Upper bound", f"{found.upper:.7g} (no policy earns more)"),
        ("Seconds", f"{found.seconds:.1f} ({_STOPS[found.stopped_by]})"),
    ]
    policy = facts.pop("policy")
    return facts | {"vectors": vectors}, rows, policy


def _optimum(model: Env, flags: argparse.Namespace) -> _Answer:
    if flags.out is None:
        (value, method), policy = optimal_value(model), None
    else:
        (value, method), policy = family_of(model).optimal_policy(effort=1.0)
    row = "Optimal value", f"{figure(value)} (over all histories; {method})"
    return {"optimal_value": value, "method": method}, [row], policy


def _best_window(model: Env, flags: argparse.Namespace) -> _Answer:
    search = best_stationary_policy if is_endless(model) else best_memory_policy
    found = search(model, flags.memory)
    facts = {
        "memory": flags.memory,
        "memory_value": found.value,
        "certified": found.certified,
        "certificate": found.certificate,
    }
    proof = (
        f"certified: {found.certificate}" if found.certified else "the best found; not certified"
    )
    row = f"Best, memory {flags.memory}", f"{figure(found.value)} ({proof})"
    return facts, [row], found.policy
