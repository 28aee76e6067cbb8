"""`jaxpoac sweep`"""

import argparse
import time
from pathlib import Path

from jaxpoac.cli.cluster import joined
from jaxpoac.cli.learn import given_callback
from jaxpoac.cli.output import Report, Rows, size
from jaxpoac.cli.progress import progress_bar
from jaxpoac.core.errors import InputError
from jaxpoac.formats.runs.sweep_folders import TABLE_FILE
from jaxpoac.sweep import preview_sweep, run_sweep


def run(flags: argparse.Namespace) -> Report:
    if flags.out is None and not flags.dry_run:
        raise InputError("--out is needed, except with --dry-run.")
    with joined(flags):
        return _preview(flags) if flags.dry_run else _sweep(flags)


def _sweep(flags: argparse.Namespace) -> Report:
    began = time.perf_counter()
    with progress_bar("Run") as show:
        summary = run_sweep(
            flags.sweep,
            flags.out,
            runs_per_batch=flags.runs_per_batch,
            checkpoint_seconds=flags.checkpoint_seconds,
            progress=show,
            callback=given_callback(flags),
        )
    seconds = time.perf_counter() - began
    resumed = f", {summary.resumed:,} of them from a checkpoint" if summary.resumed else ""
    rows = [
        ("Ran", f"{summary.ran:,}{resumed}"),
        ("Reused", f"{summary.reused:,}"),
        ("Statuses", ", ".join(f"{count:,} {name}" for name, count in summary.statuses.items())),
        ("Seconds", f"{seconds:.1f}"),
        ("Results", str(Path(flags.out, TABLE_FILE))),
    ]
    return Report(summary._asdict() | {"seconds": seconds}, {flags.sweep: rows})


def _preview(flags: argparse.Namespace) -> Report:
    facts = preview_sweep(flags.sweep, flags.out, runs_per_batch=flags.runs_per_batch)
    sections: dict[str, Rows] = {
        f"Shape {index}": [
            *(("Settings", point) for point in group["points"]),
            ("Runs", "{to_run:,} to do, of {runs:,}".format(**group)),
            ("Batches", "{batches:,}, of up to {runs_per_batch:,} runs".format(**group)),
            ("Devices", f"{group['devices']}, with about {size(group['bytes_per_device'])} each"),
        ]
        for index, group in enumerate(facts["groups"], 1)
    }
    sections[f"{flags.sweep}: dry run"] = [
        ("Runs", "{to_run:,} to do, of {runs:,}".format(**facts)),
        ("Compilations", f"{facts['compilations']:,}"),
        ("Memory", f"about {size(facts['bytes_per_device'])} per device, beyond JAX's own"),
    ]
    return Report(facts, sections)
