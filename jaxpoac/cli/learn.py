"""`jaxpoac learn`"""

import argparse
import dataclasses
import time
from typing import Any

import jax
import numpy as np

from jaxpoac.cli.output import Report, Rows, figure
from jaxpoac.cli.policy_view import policy_section
from jaxpoac.cli.progress import run_with_progress
from jaxpoac.errors import check_count
from jaxpoac.formats.runs import POLICY_FILE, RECORD_FILE, check_run_folder, save_run
from jaxpoac.learn.results import Result
from jaxpoac.learn.status import Status
from jaxpoac.sweep.experiment import Experiment, Settings, exact_value, prepare, reference_values


def run(flags: argparse.Namespace) -> Report:
    # JAX would silently keep only the low 32 bits.
    seed = check_count("--seed", flags.seed, 0, 2**32 - 1)
    if flags.out is not None:
        check_run_folder(flags.out, overwrite=flags.overwrite)
    fields = dataclasses.fields(Settings)

    began = time.perf_counter()
    experiment = prepare(Settings(**{field.name: getattr(flags, field.name) for field in fields}))
    result = run_with_progress(experiment.learner, jax.random.key(np.uint32(seed)))
    seconds = time.perf_counter() - began

    status = Status(int(result.status))
    summary = _summary(experiment, result) | {"status": status.label, "seconds": seconds}
    settings = dataclasses.asdict(experiment.settings) | {"seed": seed}
    if flags.out is not None:
        record = {"settings": settings, "summary": summary, "rounds": result.history._asdict()}
        names = getattr(experiment.env, "names", None)
        save_run(flags.out, result.policy, record, overwrite=flags.overwrite, names=names)

    title = "{env}: {method}, horizon {horizon}, memory {memory}, seed {seed}".format(**settings)
    rows = [*_value_rows(experiment, summary), *_run_rows(experiment, summary, status)]
    if flags.out is not None:
        rows.append(("Saved", f"{POLICY_FILE} and {RECORD_FILE} in {flags.out}"))
    sections = {title: rows, **policy_section(experiment.env, result.policy)}
    return Report(summary | {"settings": settings}, sections, failed=status.environment_fault)


def _summary(experiment: Experiment, result: Result) -> dict[str, Any]:
    value, references = exact_value(experiment.env, result.policy), reference_values(experiment)
    if value is not None and references["reference_value"] is not None:
        references["reference_value"] = max(references["reference_value"], value)
    survivors = np.asarray(result.history.survivors)
    survivors = survivors[np.isfinite(survivors)]
    classes = experiment.classes
    return {
        "value": float(result.estimate) if value is None else value,
        "value_is_exact": value is not None,
        "estimate": float(result.estimate),
        "interval": np.asarray(result.interval).tolist(),
        **references,
        "pairs": classes and len(classes.policies) * len(classes.critics),  # type: ignore[arg-type]
        "survivors": int(survivors[-1]) if len(survivors) else None,
        "model_used": experiment.model_used,
        "env_steps": int(result.env_steps),
    }


def _value_rows(experiment: Experiment, summary: dict[str, Any]) -> Rows:
    rows = []
    if summary["value_is_exact"]:
        rows.append(("Value", f"{figure(summary['value'])} (exact)"))
    if np.isfinite(summary["estimate"]):
        low, high = summary["interval"]
        rows.append(("Measured", f"{summary['estimate']:.4g}, within [{low:.4g}, {high:.4g}]"))
    labels = {
        "uniform_value": "Uniform policy",
        "reference_value": f"Best known, memory {experiment.settings.memory}",
        "best_in_grid": "Best in the grid",
    }
    return rows + [
        (labels[key], figure(summary[key])) for key in labels if summary[key] is not None
    ]


def _run_rows(experiment: Experiment, summary: dict[str, Any], status: Status) -> Rows:
    settings, rows = experiment.settings, []
    if experiment.model_used:
        source = f"{settings.variants:,} variants of the true model, so the model was used"
        rows.append(("Classes", f"from {source}"))
    elif settings.candidates is not None:
        rows.append(("Classes", f"from the models in {settings.candidates}"))
    if summary["survivors"] is not None:
        rows.append(("Pairs surviving", f"{summary['survivors']:,} of {summary['pairs']:,}"))
    explanation = "" if status is Status.OK else f". {status.explanation}"
    return [
        *rows,
        ("Steps", f"{summary['env_steps']:,} in {settings.rounds:,} rounds"),
        ("Seconds", f"{summary['seconds']:.1f}"),
        ("Status", f"{status.label}{explanation}"),
    ]
