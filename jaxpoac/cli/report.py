"""`jaxpoac report`"""

import argparse

from jaxpoac.cli.output import Report
from jaxpoac.core.errors import InputError
from jaxpoac.report.labels import label
from jaxpoac.report.page import report_on
from jaxpoac.report.tables import with_interval


def run(flags: argparse.Namespace) -> Report:
    if len(references := dict(flags.reference or ())) < len(flags.reference or ()):
        raise InputError("Each --reference needs a name of its own, as in --reference Human=31.")
    found = report_on(flags.folder, flags.target, references)
    (files, axes, points), aggregates, compared, notes, warning = found
    fields = ("settings", "runs", "failed", "mean", "iqm", "success")
    facts = {
        "files": list(map(str, files)),
        "points": [{field: getattr(point, field) for field in fields} for point in points],
        "aggregates": [own._asdict() for own in aggregates],
        "comparisons": [own._asdict() for own in compared],
        "finished": not warning,
    }
    rows = [
        (
            label(point.names, axes or ["env"]),
            f"{with_interval(point.iqm, '.4g')}; {with_interval(point.success, '.0%')} "
            f"of {point.runs:,}",
        )
        for point in points
    ]
    saved = [("Page", str(files[0])), ("Beside it", ", ".join(file.name for file in files[1:]))]
    sections = {"Interquartile mean value; success rate": rows + [("Note", note) for note in notes]}
    if aggregates:
        scores = [(own.name, with_interval(own.iqm, ".3f")) for own in aggregates]
        sections[f"Interquartile mean score across {aggregates[0].tasks} tasks"] = scores
    return Report(facts, sections | {"Saved": [("Warning", warning)] * bool(warning) + saved})
