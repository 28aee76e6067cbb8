"""The comparison as data and as Markdown."""

from statistics import fmean
from typing import Any

from benchmarks.comparison import plan
from benchmarks.comparison.records import (
    FORMAT_VERSION,
    Record,
    Records,
    best_runs,
    runs_by_setting,
)
from jaxpoac.exact.ascent import best_memory_policy
from jaxpoac.exact.evaluation import uniform_value
from jaxpoac.formats.loading import load

Summary = dict[str, Any]


def summarise(records: Records) -> Summary:
    """Every task and method that has a record, each method at its best setting."""
    tasks = {}
    for name, task in plan.TASKS.items():
        saved = {method: records.read(name, method) for method in plan.METHODS}
        if methods := {method: _best(record) for method, record in saved.items() if record}:
            # Every secret code of a lock gives the same two values.
            model = load(task.env.format(seed=0))
            tasks[name] = task._asdict() | {
                "uniform_value": float(uniform_value(model)),
                "reference_value": best_memory_policy(model, task.memory, certify=False).value,
                "methods": methods,
            }
    return {"format_version": FORMAT_VERSION, "seeds": records.seeds, "tasks": tasks}


def _best(record: Record) -> dict[str, Any]:
    runs = best_runs(record)
    return {
        "setting": runs[0]["setting"],
        "values": [run["value"] for run in runs],
        "env_steps": [run["env_steps"] for run in runs],
        "timing": record.get("timing"),
        "grid": [
            {"setting": group[0]["setting"], "values": [run["value"] for run in group]}
            for group in runs_by_setting(record)
        ],
        "curves": [run["curve"] for run in runs],
    }


def markdown(summary: Summary) -> str:
    tasks = summary["tasks"].values()
    titles = [method.title for method in plan.METHODS.values()]

    def cells(task: dict[str, Any], show: Any) -> list[str]:
        found = task["methods"]
        return [show(found[method]) if method in found else "not run" for method in plan.METHODS]

    values = [
        [
            f"`{task['env'].removesuffix(',seed={seed}')}`",
            str(task["memory"]),
            f"{task['steps']:,}",
            f"{task['reference_value']:.2f}",
            *cells(task, _values),
        ]
        for task in tasks
    ]
    sections = [
        f"<!-- format_version {summary['format_version']} -->",
        "## Value of the returned policy",
        f"Mean (lowest to highest) over {summary['seeds']} seeds, each with a fresh secret code. "
        "Values are exact, except the GRU's, which come from fresh episodes. The linear search "
        "uses its defaults. Each baseline shows its best setting on these same seeds. The PPOs "
        "and UCBVI with probes get the better of their greedy and their exploring policy, at no "
        "cost in steps. The reference is the best policy found "
        "with memory M from the true model; the GRU can remember more, and so can beat it.",
        _table(["Task", "M", "Steps", "Reference", *titles], values),
        "## Seconds for one run",
        "Wall time on the CPU, after imports, with the part spent compiling in brackets.",
        _table(["Task", *titles], [[task["title"], *cells(task, _seconds)] for task in tasks]),
        *_fresh_process(summary),
        "## Best settings",
        _table(["Task", *titles], [[task["title"], *cells(task, _setting)] for task in tasks]),
    ]
    return "\n\n".join(sections) + "\n"


def _fresh_process(summary: Summary) -> list[str]:
    task = summary["tasks"].get(plan.FRESH_PROCESS_TASK, {"methods": {}})
    rows = [
        [
            plan.METHODS[method].title,
            f"{result['env_steps'][0]:,}",
            f"{timing['process_seconds']:.1f}",
            f"{timing['peak_bytes'] / 1e9:.2f}",
            f"{timing['load_average']:.1f} on {timing['cores']} cores",
        ]
        for method, result in task["methods"].items()
        if (timing := result["timing"])
    ]
    if not rows:
        return []
    return [
        f"## The {task['title']} in a fresh process",
        "From starting Python to the end of one run, imports and compilation included.",
        _table(["Method", "Steps used", "Seconds", "Peak GB", "Load average"], rows),
    ]


def _values(result: dict[str, Any]) -> str:
    values = result["values"]
    low, mean, high = (f"{summary(values):.2f}" for summary in (min, fmean, max))
    return mean if low == high else f"{mean} ({low} to {high})"


def _seconds(result: dict[str, Any]) -> str:
    if not (timing := result["timing"]):
        return "not timed"
    compiling = timing["compile_seconds"]
    return f"{compiling + timing['run_seconds']:.1f} ({compiling:.1f})"


def _setting(result: dict[str, Any]) -> str:
    words = (f"{name.replace('_', ' ')} {value:g}" for name, value in result["setting"].items())
    return ", ".join(words) or "defaults"


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
