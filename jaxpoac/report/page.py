"""A sweep's report: figures as PNG and PDF, and one page that holds everything."""

import base64
import html
import io
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.formats.files import FORMAT_VERSION, PathLike, atomic_write, naming
from jaxpoac.formats.runs.sweep_folders import SavedSweep, load_sweep
from jaxpoac.report import figures, tables
from jaxpoac.report.aggregates import Aggregate, aggregate
from jaxpoac.report.comparisons import MOST_COMPARED, Comparison, comparisons
from jaxpoac.report.labels import shown
from jaxpoac.report.summaries import GAP_CLOSED, PointSummary, summarise

_FIGURES = ("curves", "values", "aggregate", "heat-map", "diagnostics", "feasible-set")
_FILES = {f"{stem}.{suffix}" for stem in _FIGURES for suffix in ("png", "pdf")}
_FILES |= {"aggregate.csv", "aggregate.tex", "comparisons.csv", "comparisons.tex"}
_ALARM = "#b3261e"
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
strong { display: block; padding: .6rem 1rem; color: white; background: #b3261e }
"""


class SweepReport(NamedTuple):
    files: list[Path]
    """The page comes first."""
    axes: list[str]
    points: list[PointSummary]


class Findings(NamedTuple):
    report: SweepReport
    aggregates: list[Aggregate]
    comparisons: list[Comparison]
    notes: list[str]
    """What the environments say of their values."""
    warning: str
    """Empty if the sweep has finished."""


def write_report(
    folder: PathLike, *, target: float | None = None, references: Mapping[str, float] | None = None
) -> SweepReport:
    """Write `folder/report` from the runs finished so far. Needs Matplotlib.

    A run succeeds if its value reaches `target`. Without one, it must close 90% of the gap from
    the uniform policy's value to the best known.

    Args:
        folder: A sweep's output folder.
        target: The value that counts as a success.
        references: Values by name, such as a published score. Each is a line among the curves.

    Examples:
        >>> sweep = {"env": "lock:horizon=2", "method": "ucbvi", "steps": 2000, "seeds": 2}
        >>> summary = jaxpoac.sweep.run_sweep(sweep, "drawn")
        >>> report = jaxpoac.sweep.write_report("drawn", target=0.9)
    """
    return report_on(folder, target, references or {}).report


def report_on(folder: PathLike, target: float | None, references: Mapping[str, float]) -> Findings:
    if target is not None and not math.isfinite(target):
        raise InputError(f"`target` must be a finite number, not {target}.")
    if not isinstance(references, Mapping) or not all(
        isinstance(value, numbers.Real) and math.isfinite(value) for value in references.values()
    ):
        raise InputError(f"Each reference needs a name and a finite number, not {references!r}.")
    sweep = load_sweep(folder)
    if not sweep.rows:
        raise InputError(f"{folder}: No run of this sweep has finished yet.")
    points = summarise(sweep, target)
    planned = [point["settings"] for point in sweep.manifest["points"].values()]
    axes = [key for key in sweep.manifest["keys"] if len({s.get(key) for s in planned}) > 1]

    aggregates, warning = aggregate(points, axes), _warning(sweep)
    grids = {"table": tables.point_rows(points, axes or ["env"])}
    contents, sections = {"table.csv": tables.points_csv(points, axes or ["env"])}, []
    if aggregates:
        grids["aggregate"] = tables.aggregate_rows(aggregates)
        contents["aggregate.csv"] = tables.aggregates_csv(aggregates)
    if compared := comparisons(points, axes):
        grids["comparisons"] = tables.comparison_rows(compared)
        contents["comparisons.csv"] = tables.comparisons_csv(compared)
    contents |= {f"{name}.tex": tables.latex(grid, warning) for name, grid in grids.items()}
    with require("matplotlib", "plots").rc_context(figures.STYLE):
        for name, caption, figure in figures.pictures(points, axes, aggregates, references):
            if warning:
                figure.suptitle(warning, color=_ALARM, weight="bold")
            for suffix in ("png", "pdf"):
                figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=_DPI)
                contents[f"{name}.{suffix}"] = buffer.getvalue()
            sections.append(_section(name, caption, contents[f"{name}.png"], figure.get_figwidth()))
    page = _page(Path(folder).resolve().name, sweep, points, grids.values(), target, sections)
    contents = {"index.html": page.encode()} | contents

    out = Path(folder, "report")
    with naming(out):
        out.mkdir(exist_ok=True)
    for name, data in contents.items():
        with atomic_write(out / name, overwrite=True) as file:
            file.write(data)
    # A sweep that has gained an axis no longer has a heat map.
    for name in _FILES - {*contents}:
        (out / name).unlink(missing_ok=True)
    return Findings(
        SweepReport([out / name for name in contents], axes, points),
        aggregates,
        compared,
        _notes(sweep),
        warning,
    )


def _notes(sweep: SavedSweep) -> list[str]:
    noted = (point for point in sweep.manifest["points"].values() if point.get("value_note"))
    notes = sorted({f"{point['settings']['env']}: {point['value_note']}" for point in noted})
    if rough := sum(not (row["value_is_exact"] or row["value_episodes"]) for row in sweep.rows):
        notes.append(
            f"The values of {rough:,} runs were not measured on fresh episodes, and may rest on a "
            "few. `jaxpoac evaluate` measures their policies."
        )
    return notes


def _warning(sweep: SavedSweep) -> str:
    seeds = set(sweep.manifest["seeds"])
    missing = len(seeds) * len(sweep.manifest["points"]) - sum(
        row["seed"] in seeds for row in sweep.rows
    )
    return f"Unfinished sweep: {len(sweep.rows):,} runs finished, and {missing:,} to go" * bool(
        missing
    )


def _page(
    title: str,
    sweep: SavedSweep,
    points: Sequence[PointSummary],
    grids: Iterable[tables.Grid],
    target: float | None,
    sections: Sequence[str],
) -> str:
    manifest, warning = sweep.manifest, _warning(sweep)
    exact = all(row["value_is_exact"] for row in sweep.rows)
    gap = f"closes {GAP_CLOSED:.0%} of the gap from the uniform policy's to the best known"
    summary = (
        f"{len(sweep.rows):,} runs finished. "
        f"{'Values are exact' if exact else 'Where no model is in reach, values are estimates'}. "
        f"A run succeeds if its value {gap if target is None else f'reaches {target:g}'}. "
        "Intervals are approximate, at 95% and over seeds. "
        "A failed run counts against the success rate, and in no value. "
        f"A comparison is between single runs of two of a task's {MOST_COMPARED} best settings."
    )
    if len(versions := sorted({row["algorithm_version"] for row in sweep.rows})) > 1:
        summary += f" These runs mix versions {', '.join(versions)} of their algorithms."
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
{f"<strong>{warning}</strong>" if warning else ""}
{"".join(f"<p>{_text(text)}</p>" for text in (summary, *_notes(sweep)))}
{"<br>".join(_table(header, rows) for header, *rows in grids)}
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
