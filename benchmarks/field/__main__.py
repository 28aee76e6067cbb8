"""Run learners on tasks, and add a line of JSON to `--records` for each run.

Runs that are there already are skipped, so a command resumes. Others' tasks and `rejax` need the
packages of benchmarks/field/requirements.txt.
"""

import argparse
import itertools
from pathlib import Path

from benchmarks.field import records, runs, variants
from benchmarks.field.tasks import SUITES, TASKS


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    add, learners = parser.add_argument, ", ".join([*variants.VARIANTS, *variants.TUNED])
    add("names", nargs="+", metavar="NAME", help=f"a task, or a suite: {', '.join(SUITES)}")
    add("--seeds", type=int, nargs="+", default=range(5))
    add("--variants", nargs="+", default=["defaults"], help=f"NAME[:SETTING=VALUE,...]: {learners}")
    add("--steps", type=int, help="in place of each task's own budget")
    add("--again", action="store_true", help="replace the records that other code made")
    add("--folder", type=Path, default=runs.FOLDER, help="where the model files are")
    add("--records", type=Path, default=Path("field.jsonl"))
    flags = parser.parse_args(arguments)

    tasks = [task for name in flags.names for task in SUITES.get(name, [name])]
    chosen = [variant for name in flags.variants for variant in variants.TUNED.get(name, [name])]
    if unknown := set(tasks) - set(TASKS):
        parser.error(f"there is no task {min(unknown)!r}. The tasks are {', '.join(TASKS)}")
    try:
        for variant in chosen:
            variants.parse(variant)
    except ValueError as error:
        parser.error(f"--variants: {error}")

    rows = [(task, own, flags.steps or TASKS[task].steps) for task in tasks for own in chosen]
    wanted = (records.Run(*row, seed) for row, seed in itertools.product(rows, flags.seeds))
    runs.complete(wanted, flags.records, flags.folder, flags.again)
    found = records.read(flags.records)
    for row in rows:
        print(*row, [record["value"] for record in records.seeds_of(found, *row)])


if __name__ == "__main__":
    main()
