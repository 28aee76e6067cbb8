"""`jaxpoac profile`"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxpoac.cli.learn import given_settings, title
from jaxpoac.cli.output import Report, Rows, size
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.formats.counts import parse_count
from jaxpoac.formats.files import FORMAT_VERSION, check_output_file
from jaxpoac.runs.experiment import Experiment, Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.runs.profile.measure import profile, throughput
from jaxpoac.sweep.spec import settings_of, typed


def run(flags: argparse.Namespace) -> Report:
    settings, seed = given_settings(flags)
    if flags.trace is not None:
        check_output_file("--trace", Path(flags.trace), (".json.gz", ".gz"), flags.overwrite)
    axis, scaled = None, []
    if flags.scale is not None:
        axis, equals, values = (part.strip() for part in flags.scale.partition("="))
        axis = axis.lower()
        if not equals:
            raise InputError("--scale needs a key and its values, as in --scale memory=0,1,2.")
        scaled = _scaled_experiments(settings, axis, values.split(","))

    facts = {"format_version": FORMAT_VERSION, **profile(settings, seed, flags.trace)}
    scaling = [{axis: value} | throughput(experiment, runs) for value, experiment, runs in scaled]
    sections = {
        f"{title(facts['settings'])}, on {facts['device']}": _rows(facts),
        "One learning round": _round_rows(facts),
        f"Scaling with {axis}": [(str(row[axis]), _scaling_text(row)) for row in scaling],
        "Saved": [("Trace", flags.trace)] if flags.trace else [],
    }
    return Report(facts | {"scaling": scaling}, sections)


def _scaled_experiments(
    settings: Settings, axis: str, values: Sequence[str]
) -> list[tuple[Any, Experiment, int]]:
    """Each value of a sweep file's key, or of `runs`, with its experiment and its count of runs."""
    if axis == "runs":
        experiment = prepare(settings)
        counts = [check_count("runs", parse_count(value) or value) for value in values]
        return [(count, experiment, count) for count in counts]
    point = {key: value for key, value in vars(settings).items() if value is not None}
    return [
        (value, prepare(settings_of(point | {axis: value}, 0, Path())), 1)
        for value in (typed(axis, value.strip(), settings.env) for value in values)
    ]


def _rows(facts: dict[str, Any]) -> Rows:
    cached = ", from the compilation cache" if facts["compile_cached"] else ""
    pairs, on_device = facts["pairs_per_second"], facts["peak_device_bytes"]
    alone = facts["repeats"]["env_steps_per_second"]
    speeds = f"{facts['env_steps_per_second']:,.0f}, from {min(alone):,.0f} to {max(alone):,.0f}"
    return [
        ("Prepare", f"{facts['prepare_seconds']:.3g} s"),
        ("Compile", f"{facts['compile_seconds']:.3g} s{cached}"),
        ("Run", "{run_seconds:.3g} s for {env_steps:,} steps, status {status}".format(**facts)),
        ("Steps per second", f"{facts['steps_per_second']:,.0f}"),
        ("The environment alone", speeds),
        *([("Pairs per second", f"{pairs:,.0f}")] if pairs else []),
        ("GFLOP/s", _flops(facts)),
        ("Learner's state", size(facts["state_bytes"])),
        ("Peak of this process", size(facts["peak_host_bytes"])),
        *([("Peak on the device", size(on_device))] if on_device else []),
    ]


def _round_rows(facts: dict[str, Any]) -> Rows:
    def text(repeats: list[float]) -> str:
        mean, low, high = (1e3 * pick(repeats) for pick in (statistics.mean, min, max))
        share = mean / (1e3 * facts["round_seconds"])
        return f"{mean:.3g} ms ({share:.0%}), from {low:.3g} to {high:.3g}"

    found = facts["repeats"]["phase_seconds"] | {"in all": facts["repeats"]["round_seconds"]}
    return [(name.capitalize(), text(repeats)) for name, repeats in found.items()]


def _scaling_text(row: dict[Any, Any]) -> str:
    return (
        f"compile {row['compile_seconds']:.3g} s, run {row['run_seconds']:.3g} s, "
        f"{row['steps_per_second']:,.0f} steps/s, about {size(row['estimated_bytes'])}"
    )


def _flops(facts: dict[str, Any]) -> str:
    if facts["flops_per_second"] is None:
        return "not counted for this search"
    return (
        f"{facts['flops_per_second'] / 1e9:.3g}, which is {facts['share_of_product']:.1%} of "
        f"a plain product's {facts['product_flops_per_second'] / 1e9:,.1f}"
    )
