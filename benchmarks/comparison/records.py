"""One file of runs and timing for each task and method, so that each can be redone alone."""

import dataclasses
import json
import os
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.comparison import launch, plan

FORMAT_VERSION = 1

Record = dict[str, Any]
"""The `job`, its `runs` and, once measured, the `timing` of one run."""


@dataclasses.dataclass(frozen=True)
class Records:
    folder: Path
    seeds: int

    def read(self, task: str, method: str) -> Record | None:
        """The saved record, unless the plan has changed since it was made."""
        path = self._path(task, method)
        record = json.loads(path.read_bytes()) if path.exists() else {}
        wanted = (FORMAT_VERSION, self._job(task, method))
        return record if (record.get("format_version"), record.get("job")) == wanted else None

    def learn(self, tasks: list[str], method: str, again: bool) -> None:
        tasks = [task for task in tasks if again or not self.read(task, method)]
        jobs = [self._job(task, method) for task in tasks]
        results = launch.results(plan.METHODS[method], "learn", jobs)
        for (runs, _), task, job in zip(results, tasks, jobs, strict=True):
            self._write(task, method, {"format_version": FORMAT_VERSION, "job": job, "runs": runs})
            print(f"Learned {task} with {method}", file=sys.stderr)

    def time(self, tasks: list[str], method: str, again: bool) -> None:
        """Time the first seed of each task's best setting."""
        due = {
            task: record
            for task in sorted(tasks, key=lambda task: task != plan.FRESH_PROCESS_TASK)
            if (record := self.read(task, method)) and (again or "timing" not in record)
        }
        jobs = [
            plan.job(plan.TASKS[task], [best_runs(record)[0]["setting"]], seeds=1)
            for task, record in due.items()
        ]
        results = launch.results(plan.METHODS[method], "time", jobs)
        for (timing, elapsed), (task, record) in zip(results, due.items(), strict=True):
            peak_bytes = timing.pop("peak_bytes")
            if task == plan.FRESH_PROCESS_TASK:
                timing |= {"process_seconds": elapsed, "peak_bytes": peak_bytes}
            timing |= {"cores": os.cpu_count(), "load_average": os.getloadavg()[0]}
            self._write(task, method, record | {"timing": timing})
            print(f"Timed {task} with {method}", file=sys.stderr)

    def _job(self, task: str, method: str) -> dict[str, Any]:
        return plan.job(plan.TASKS[task], plan.METHODS[method].settings, self.seeds)

    def _path(self, task: str, method: str) -> Path:
        return self.folder / f"{task}.{method}.seeds-{self.seeds}.json"

    def _write(self, task: str, method: str, record: Record) -> None:
        path = self._path(task, method)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(record))
        partial.replace(path)


def runs_by_setting(record: Record) -> list[list[dict[str, Any]]]:
    groups: dict[str, list[dict[str, Any]]] = {}
    for run in record["runs"]:
        groups.setdefault(json.dumps(run["setting"]), []).append(run)
    return list(groups.values())


def best_runs(record: Record) -> list[dict[str, Any]]:
    """The runs of the setting with the best mean value; of equals, the one that learned soonest."""

    def merit(runs: list[dict[str, Any]]) -> tuple[float, float]:
        mean_value = fmean(run["value"] for run in runs)
        return round(mean_value, 6), fmean(fmean(run["curve"]["return"]) for run in runs)

    return max(runs_by_setting(record), key=merit)
