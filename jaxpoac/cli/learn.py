"""`jaxpoac learn`"""

import argparse
import contextlib
import dataclasses
import functools
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpoac.cli import logs
from jaxpoac.cli.cluster import joined
from jaxpoac.cli.output import Report, Rows, figure, sampled
from jaxpoac.cli.policy_view import baseline_name, horizon_words, policy_section
from jaxpoac.cli.progress import progress_bar, solver_bar, waiting
from jaxpoac.core.errors import InputError, check_count, check_seed
from jaxpoac.core.settings import NETWORK_METHODS, SETTINGS
from jaxpoac.core.status import Status
from jaxpoac.envs.users.code import blaming, find_function
from jaxpoac.exact.discounted.solver import SECONDS
from jaxpoac.exact.families import family_of
from jaxpoac.formats.loading import is_task
from jaxpoac.formats.runs.folders import POLICY_FILE, RECORD_FILE, algorithm_record, save_run
from jaxpoac.learn.history import HistoryRows
from jaxpoac.learn.results import Result
from jaxpoac.runs import hosts, outcomes, single
from jaxpoac.runs.ahead import Ahead
from jaxpoac.runs.callbacks import Callback
from jaxpoac.runs.engines.batch import Batch
from jaxpoac.runs.experiment import Experiment, Saved, Settings
from jaxpoac.runs.identity import digest, identity, run_name
from jaxpoac.runs.methods import prepare


def run(flags: argparse.Namespace) -> Report:
    if flags.overwrite and flags.out is None:
        raise InputError("--overwrite has no effect without --out.")
    if logs.has_log(flags):
        return logs.learn(flags)
    with joined(flags), contextlib.ExitStack() as stack:
        return _run(flags, stack)


def _run(flags: argparse.Namespace, stack: contextlib.ExitStack) -> Report:
    """Of several processes, the first alone reads, writes and measures."""
    given, seed = given_settings(flags)
    if jax.process_count() > 1:
        devices = jax.device_count() if given.devices is None else given.devices
        given = dataclasses.replace(
            given, devices=check_count("--devices", devices, jax.process_count())
        )
    callback, began = given_callback(flags), time.perf_counter()

    def name_of(experiment: Experiment) -> str:
        return run_name(digest(identity(experiment)), seed)

    def holds(experiment: Experiment) -> bool:
        return hosts.lead(single.holds_run, Path(flags.out), name_of(experiment), flags.overwrite)

    begun = flags.out is not None and hosts.lead(Path(flags.out).exists)
    saved = Saved(holds, hosts.lead(single.saved_batches, Path(flags.out))) if begun else None
    experiment = prepare(given, saved)
    if jax.process_count() > 1 and not hosts.same_everywhere(
        digest([name_of(experiment), given.devices, flags.out is None])
    ):
        raise InputError("The processes were given different environments or flags.")
    settings = dataclasses.asdict(experiment.settings) | {"seed": seed}
    ahead = stack.enter_context(contextlib.closing(Ahead(experiment)))
    learn = functools.partial(_learn, experiment, flags, callback, began, ahead)
    measure = functools.partial(hosts.lead, _measure, experiment, ahead, seed)
    if flags.out is None:
        result, summary = learn(None)[:2]
        summary |= measure(result.policy, summary)
        return _report(experiment, settings, summary, result.policy, [])

    folder, name = Path(flags.out), name_of(experiment)
    files = f"{POLICY_FILE} and {RECORD_FILE} in {flags.out}"
    done = None if flags.overwrite else hosts.lead(single.finished_record, folder, name)
    policy = None

    def read_policy() -> bool:
        nonlocal policy
        policy = single.saved_policy(folder, done, experiment.env) if done else None
        return policy is not None

    if done and hosts.lead(read_policy):
        if given.episodes:
            done["summary"] = measure(policy, done["summary"])
        return _report(experiment, settings, done["summary"], policy, [("Reused", files)])
    with single.checkpoint_in(folder, name, flags.overwrite or bool(done)) as checkpoint:
        result, summary, values = learn(checkpoint)
        rounds = result.history.figures() | {"policy_value": values}
        names = family_of(experiment.env).names
        record = {"run": name, "settings": settings, "summary": summary, "rounds": rounds}
        # Measuring may fail or be killed. The checkpoint outlasts it, so a rerun only measures.
        save = functools.partial(save_run, folder, result.policy, overwrite=True, names=names)
        hosts.lead(save, record)
        summary |= measure(result.policy, summary)
        hosts.lead(save, record | {"summary": summary})
    return _report(experiment, settings, summary, result.policy, [("Saved", files)])


def given_settings(flags: argparse.Namespace) -> tuple[Settings, int]:
    fields = dataclasses.fields(Settings)
    # `profile` measures no policy, and so has no `episodes`.
    given: Any = {field.name: getattr(flags, field.name, None) for field in fields}
    return Settings(**given), check_seed("--seed", flags.seed)


def given_callback(flags: argparse.Namespace) -> Callback | None:
    if flags.callback is None:
        return None
    function = find_function(flags.callback)

    def call(record: dict[str, Any]) -> None:
        with blaming(flags.callback):
            function(record)

    return call


def title(settings: dict[str, Any]) -> str:
    span = horizon_words(settings["horizon"])
    return "{env}: {method}, {}, memory {memory}, seed {seed}".format(span, **settings)


def _learn(
    experiment: Experiment,
    flags: argparse.Namespace,
    callback: Callback | None,
    began: float,
    ahead: Ahead,
    checkpoint: Path | None,
) -> tuple[Result, dict[str, Any], np.ndarray]:
    with progress_bar("Round") as show:

        def watch(batch: Batch) -> None:
            history = batch.history()
            latest = 0, HistoryRows.of(experiment.learner.budget).row_of(batch.round - 1)
            steps, mean = int(history.env_steps[latest]), history.measured_return[latest]
            measured = f", return {mean:.4g}" if np.isfinite(mean) else ""
            show(batch.round, batch.rounds, f"{steps:,} steps{measured}")

        waiting("Compiling a round, or reading it from the cache.")
        show(0, experiment.learner.rounds, "compiling")
        result, versions, values = single.run_single(
            experiment,
            flags.seed,
            watch,
            checkpoint,
            flags.checkpoint_seconds,
            callback,
            ahead.begin,
        )
    seconds = time.perf_counter() - began
    survivors = result.history.survivors[np.isfinite(result.history.survivors)]
    summary = outcomes.unmeasured_outcome(result) | {
        **algorithm_record(result, versions),
        "pairs": outcomes.pair_count(experiment),
        "survivors": int(survivors[-1]) if len(survivors) else None,
        "model_used": experiment.model_used,
        "value_note": experiment.env.value_note,
        "seconds": seconds,
    }
    return result, summary, values


def _measure(
    experiment: Experiment, ahead: Ahead, seed: int, policy: Any, learned: Any
) -> dict[str, Any]:
    waiting("Valuing the policy and its baselines.")
    with solver_bar(SECONDS) as show_bounds:
        references = ahead.references(show_bounds)
    return outcomes.outcome(experiment, seed, policy, learned, references)


def _report(
    experiment: Experiment,
    settings: dict[str, Any],
    summary: dict[str, Any],
    policy: Any,
    files: Rows,
) -> Report:
    status = outcomes.status_of(summary["status"])
    rows = [*_value_rows(experiment, summary), *_run_rows(experiment, summary, status), *files]
    shown = {} if policy is None else policy_section(experiment.env, policy)
    sections = {title(settings): rows, **shown}
    return Report(
        {"value_note": experiment.env.value_note} | summary | {"settings": settings},
        sections,
        failed=status.environment_fault,
    )


def _value_rows(experiment: Experiment, summary: dict[str, Any]) -> Rows:
    rows = []
    if summary["value_is_exact"]:
        rows.append(("Value", f"{figure(summary['value'])} (exact)"))
    elif summary["value"] is not None and np.isfinite(summary["value"]):
        keys = "value", "standard_error", "value_episodes"
        rows.append(("Value", sampled(*map(summary.get, keys))))
    if note := experiment.env.value_note:
        rows.append(("Note", note))
    # A saved summary has None for NaN.
    low, high = np.array(summary["interval"], float)
    if np.isfinite(low):
        kind = "proven" if summary["interval_is_proven"] else "approximate"
        span = f"within [{low:.4g}, {high:.4g}] ({kind})"
        rows.append(("Measured", f"{summary['estimate']:.4g}, {span}"))
    labels = {
        "uniform_value": baseline_name(experiment.env),
        "reference_value": family_of(experiment.env).reference_name(experiment.reference_memory),
        "best_in_grid": "Best in the grid",
    }
    bounded = summary.get("upper") is not None
    optimum = (
        summary["optimal_value"] if np.isfinite(np.float64(summary["optimal_value"])) else None
    )
    if bounded or (
        optimum is not None
        and summary["reference_value"] == optimum
        and not is_task(experiment.settings.env)
    ):
        del labels["reference_value"]
    rows += [(labels[key], figure(summary[key])) for key in labels if summary[key] is not None]
    if optimum is not None:
        rows.append(("Optimum", f"{figure(optimum)} (over all histories)"))
    if bounded:
        span = f"{figure(summary['lower'])} to {figure(summary['upper'])}"
        rows.append(("Optimum", f"from {span} (solved for up to {SECONDS:g} seconds)"))
    return rows


def _run_rows(experiment: Experiment, summary: dict[str, Any], status: Status) -> Rows:
    settings, rows = experiment.settings, []
    if experiment.model_used:
        source = f"{settings.variants:,} variants of the true model, so the model was used"
        rows.append(("Classes", f"from {source}"))
    elif settings.candidates is not None:
        rows.append(("Classes", f"from the models in {settings.candidates}"))
    if summary["survivors"] is not None:
        of_all = f" of {summary['pairs']:,}" if summary["pairs"] else ""
        what = "Triples" if settings.search == "chain" else "Pairs"
        rows.append((f"{what} surviving", f"{summary['survivors']:,}{of_all}"))
    version, current = summary["algorithm_version"], experiment.learner.search.version
    outdated = "" if version == str(current) else f" (now {current})"
    rows.append(("Algorithm", f"{summary['algorithm']} version {version}{outdated}".lstrip()))
    if summary["finalist"]:
        rows.append(("Finalist", summary["finalist"]))
    explanation = "" if status is Status.OK else f". {status.explanation}"
    if settings.method in NETWORK_METHODS:
        parts = [name for name in SETTINGS if getattr(settings, name) == "on"]
        rows += [("Parts", ", ".join(parts))] * bool(parts)
        rows.append(("Batch", f"{settings.batch:,} environments"))
    return [
        *rows,
        ("Steps", f"{summary['env_steps']:,} in {settings.rounds:,} rounds"),
        ("Seconds", f"{summary['seconds']:.1f}"),
        ("Status", f"{status.label}{explanation}"),
    ]
