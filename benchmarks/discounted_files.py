"""`solve` with no horizon, beside SARSOP's recorded bounds.

    python -m benchmarks.discounted_files [FILE ...] [--seconds T] [--folder F]

Each file is solved in a fresh process, so its seconds include compilation. SARSOP's figures come
from `sarsop.tsv` in the folder: they are another run, on another machine's core.
"""

import argparse
import csv
import math
import multiprocessing
from pathlib import Path

import jaxpoac


def measure(folder: Path, row: dict[str, str], seconds: float) -> list[str]:
    model, trace = jaxpoac.load(folder / row["file"]), []
    found = jaxpoac.exact.solve(model, seconds=seconds, progress=lambda *now: trace.append(now))
    lower, upper = float(row["lower"]), float(row["upper"])
    # SARSOP's bounds are given to six digits.
    slack = 5e-6 * max(abs(lower), abs(upper))
    overlap = found.lower <= upper + slack and lower - slack <= found.upper
    reached = next((at for at, bound, _ in trace if bound >= lower - slack), math.inf)
    earned = "{:.5g} ± {:.2g}".format(*jaxpoac.exact.simulated_value(model, found.policy))
    return [
        *(row["file"], f"{found.lower:.7g} to {found.upper:.7g}", f"{found.seconds:.1f}", earned),
        *(f"{lower:g} to {upper:g}", row["seconds"], f"{reached:.1f}", "yes" if overlap else "NO"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="as in sarsop.tsv, such as large/tag.POMDP")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--folder", type=Path, default=Path("../shared/pomdp"))
    flags = parser.parse_args()
    with open(flags.folder / "sarsop.tsv", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    head = "File|Bounds|Seconds|Simulated|SARSOP|Its seconds|Ours to its lower bound|Overlap"
    print(f"| {head.replace('|', ' | ')} |\n{'|---' * 8}|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for row in rows:
            if not flags.files or row["file"] in flags.files:
                cells = pool.apply(measure, (flags.folder, row, flags.seconds))
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
