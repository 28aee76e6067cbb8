"""`jaxpoac report`"""

import argparse

from jaxpoac.cli.output import Report
from jaxpoac.report.page import with_interval, write_report
from jaxpoac.report.summaries import label


def run(flags: argparse.Namespace) -> Report:
    files, axes, points = write_report(flags.folder, target=flags.target)
    fields = ("settings", "runs", "failed", "mean", "iqm", "success")
    facts = {
        "files": list(map(str, files)),
        "points": [{field: getattr(point, field) for field in fields} for point in points],
    }
    rows = [
        (
            label(point, axes or ["env"]),
            f"{with_interval(point.iqm, '.4g')}; {with_interval(point.success, '.0%')} "
            f"of {point.runs:,}",
        )
        for point in points
    ]
    saved = [("Page", str(files[0])), ("Beside it", ", ".join(file.name for file in files[1:]))]
    return Report(facts, {"Interquartile mean value; success rate": rows, "Saved": saved})
