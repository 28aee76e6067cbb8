"""A sweep's report: figures as PNG and PDF, and one page that holds everything."""

import base64
import html
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.formats.files import FORMAT_VERSION, PathLike, atomic_write, naming
from jaxpoac.formats.sweep_folders import SavedSweep, load_sweep
from jaxpoac.report import figures
from jaxpoac.report.summaries import GAP_CLOSED, IntervalEstimate, PointSummary, shown, summarise

_FIGURES = ("curves", "values", "heat-map", "feasible-set")
_DPI = 160
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #22303c; background: white;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2rem; font-size: 1.15rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.2rem .25rem 0; text-align: left; border-bottom: 1px solid #dde3e8;
         white-space: nowrap }
figure { margin: 0 }
img { max-width: 100% }
figcaption, p { color: #52606c }
"""


class SweepReport(NamedTuple):
    files: list[Path]
    """The page comes first."""
    axes: list[str]
    points: list[PointSummary]


def write_report(folder: PathLike, *, target: float | None = None) -> SweepReport:
    """Write `folder/report` from the runs finished so far. Needs Matplotlib.

    A run succeeds if its value reaches `target`. Without one, it must close 90% of the gap from
    the uniform policy's value to the best known.
    """
    if target is not None and not math.isfinite(target):
        raise InputError(f"`target` must be a finite number, not {target}.")
    sweep = load_sweep(folder)
    if not sweep.rows:
        raise InputError(f"{folder}: No run of this sweep has finished yet.")
    points = summarise(sweep, target)
    planned = [point["settings"] for point in sweep.manifest["points"].values()]
    axes = [key for key in sweep.manifest["keys"] if len({s.get(key) for s in planned}) > 1]

    contents, sections = {}, []
    with require("matplotlib", "plots").rc_context(figures.STYLE):
        for name, caption, figure in figures.pictures(points, axes):
            for suffix in ("png", "pdf"):
                figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=_DPI)
                contents[f"{name}.{suffix}"] = buffer.getvalue()
            sections.append(_section(name, caption, contents[f"{name}.png"], figure.get_figwidth()))
    page = _page(Path(folder).resolve().name, sweep, points, axes, target, sections)
    contents = {"index.html": page.encode()} | contents

    out = Path(folder, "report")
    with naming(out):
        out.mkdir(exist_ok=True)
    for name, data in contents.items():
        with atomic_write(out / name, overwrite=True) as file:
            file.write(data)
    # A sweep that has gained an axis no longer has a heat map.
    for name in {f"{stem}.{suffix}" for stem in _FIGURES for suffix in ("png", "pdf")} - {
        *contents
    }:
        (out / name).unlink(missing_ok=True)
    return SweepReport([out / name for name in contents], axes, points)


def with_interval(estimate: IntervalEstimate, form: str) -> str:
    if math.isnan(estimate.centre):
        return shown(None)
    return "{} [{}, {}]".format(*(format(number, form) for number in estimate))


def _page(
    title: str,
    sweep: SavedSweep,
    points: Sequence[PointSummary],
    axes: Sequence[str],
    target: float | None,
    sections: Sequence[str],
) -> str:
    manifest = sweep.manifest
    seeds = set(manifest["seeds"])
    missing = len(seeds) * len(manifest["points"]) - sum(row["seed"] in seeds for row in sweep.rows)
    exact = all(row["value_is_exact"] for row in sweep.rows)
    gap = f"closes {GAP_CLOSED:.0%} of the gap from the uniform policy's to the best known"
    summary = (
        f"{len(sweep.rows):,} runs finished{f', and {missing:,} to go' if missing else ''}. "
        f"{'Values are exact' if exact else 'Where no model is in reach, values are estimates'}. "
        f"A run succeeds if its value {gap if target is None else f'reaches {target:g}'}. "
        "Intervals are approximate, at 95% and over seeds. "
        "A failed run counts against the success rate, and in no value."
    )
    if len(versions := sorted({row["algorithm_version"] for row in sweep.rows})) > 1:
        summary += f" These runs mix versions {', '.join(versions)} of their algorithms."
    results = (
        [
            *(point.settings.get(key) for key in axes),
            point.runs,
            point.failed,
            None if math.isnan(point.mean) else f"{point.mean:.4g}",
            with_interval(point.iqm, ".4g"),
            with_interval(point.success, ".0%"),
        ]
        for point in points
    )
    common = [
        (key, value)
        for key, value in points[0].settings.items()
        if all(point.settings.get(key) == value for point in points)
    ]
    launches = (
        [launch["device"], launch["devices"], launch["processes"], _versions(launch)]
        for launch in manifest["launches"]
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="jaxpoac report, format version {FORMAT_VERSION}">
<title>{_text(title)}</title>
<style>{_CSS}</style>
<h1>{_text(title)}</h1>
<p>{_text(summary)}</p>
{_table([*axes, "Runs", "Failed", "Mean value", "Interquartile mean", "Success rate"], results)}
{"".join(sections)}
<h2>Settings in common</h2>
{_table(["Setting", "Value"], common)}
<h2>Run on</h2>
{_table(["Device", "Devices", "Processes", "Versions"], launches)}
</html>
"""


def _versions(launch: dict[str, Any]) -> str:
    return ", ".join(f"{name} {version}" for name, version in launch["versions"].items())


def _section(name: str, caption: str, png: bytes, inches: float) -> str:
    title = name.replace("-", " ").capitalize()
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return (
        f'<h2>{title}</h2>\n<figure><img alt="{title}" width="{104 * inches:.0f}" src="{source}">\n'
        f"<figcaption>{_text(caption)}</figcaption></figure>\n"
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f"<div><table>\n{line('th', header)}{body}</table></div>"


def _text(value: Any) -> str:
    return html.escape(shown(value))
