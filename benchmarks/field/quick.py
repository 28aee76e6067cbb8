"""Whether the checkout learns worse than the published records. It exits with 1 if so.

A check's floor is its least recorded seed, less three standard errors and a tolerance. One seed
at the floor or above passes it. Otherwise two more are run, and their median with it decides.
"""

import argparse
import statistics
from pathlib import Path

from benchmarks.field import records, runs
from benchmarks.field.records import Record, Run
from benchmarks.field.tasks import TASKS

CHECKS = {
    "exploration": [
        ("noisy-lock", "defaults", 0.1),
        ("hadamard-lock-25", "defaults", 0.1),
        ("deep-sea-20", "defaults", 0.1),
        ("lock-with-static", "defaults", 0.1),
    ],
    "memory": [
        ("hidden-chain", "defaults", 0.05),
        ("restless-bandit", "defaults", 0.05),
        ("paired-recall", "defaults", 0.05),
        ("mixed-n-back", "defaults", 0.05),
        ("reversal", "defaults", 0.05),
        ("tally", "defaults", 0.05),
    ],
    "control": [
        ("cartpole", "defaults", 25.0),
        ("pendulum", "defaults", 10.0),
        ("inventory", "defaults", 0.05),
        ("inventory", "ppo", 0.05),
    ],
    "provable": [
        ("lock-20", "provable", 0.1),
        ("tiger-10", "provable", 0.1),
        ("rich-lock", "provable", 0.05),
    ],
}
"""Each check's task and variant, and its tolerance in the units of the task's value."""


def floor(baseline: list[Record], tolerance: float) -> float:
    return min(run["value"] - 3 * run["standard_error"] for run in baseline) - tolerance


def passes(task: str, variant: str, tolerance: float, path: Path) -> bool:
    row = task, variant, TASKS[task].steps
    least = floor(records.seeds_of(records.read(records.PUBLISHED), *row), tolerance)
    for seeds in (1, 3):
        wanted = [Run(*row, seed) for seed in range(seeds)]
        runs.complete(wanted, path, again=True)
        values = [records.read(path)[run]["value"] for run in wanted]
        if passed := statistics.median(values) >= least:
            break
    print(f"{'ok  ' if passed else 'HARM'} {task}, {variant}: {values}; the floor is {least:.3g}")
    return passed


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field.quick", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--records", type=Path, default=Path("build/quick.jsonl"))
    flags = parser.parse_args(arguments)
    if flags.records.resolve() == records.PUBLISHED:
        parser.error("--records must not be the baseline itself")
    checks = [check for part in flags.parts for check in CHECKS[part]]
    harmed = [f"{own[0]} ({own[1]})" for own in checks if not passes(*own, flags.records)]
    print(f"Harm on {', '.join(harmed)}." if harmed else f"No harm in {len(checks)} checks.")
    return int(bool(harmed))


if __name__ == "__main__":
    raise SystemExit(main())
