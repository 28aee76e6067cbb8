"""Compare the linear search with UCBVI and two PPOs, on the same tasks and step budgets.

Writes comparison.md, comparison.json and comparison.png. Results already in the folder are
reused, and all of them are reported. Timing needs Linux and an otherwise idle machine.
"""

import argparse
import json
from pathlib import Path

from benchmarks.comparison import picture, plan, report
from benchmarks.comparison.records import Records


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("build/comparison"), help="default: %(default)s")
    add("--tasks", nargs="+", choices=plan.TASKS, default=list(plan.TASKS))
    add("--methods", nargs="+", choices=plan.METHODS, default=list(plan.METHODS))
    add("--seeds", type=int, default=3, help="runs per setting (default: %(default)s)")
    add("--relearn", action="store_true", help="learn the chosen tasks and methods again")
    timing = parser.add_mutually_exclusive_group().add_argument
    timing("--retime", action="store_true", help="time one run of each again")
    timing("--no-timing", action="store_true", help="leave the timing for later")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error(f"--seeds must be at least 1, not {options.seeds}.")
    records = Records(options.out / "records", options.seeds)
    try:
        records.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out must be a folder that can be written: {error}")

    for method in options.methods:
        records.learn(options.tasks, method, again=options.relearn)
        if not options.no_timing:
            records.time(options.tasks, method, again=options.retime)

    summary = report.summarise(records)
    tables = report.markdown(summary)
    (options.out / "comparison.json").write_text(json.dumps(summary))
    (options.out / "comparison.md").write_text(tables)
    picture.draw(summary, options.out / "comparison.png")
    print(tables, end="")


if __name__ == "__main__":
    main()
