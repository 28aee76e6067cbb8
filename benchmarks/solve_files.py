"""Solve each model that FOLDER/expected.json lists, at each of its horizons.

    python benchmarks/solve_files.py FOLDER

Exits 1 if a value differs from the expected one by more than the tolerance.
"""

import argparse
import json
import math
import time
from pathlib import Path

from jaxpoac.exact import optimal_value
from jaxpoac.formats.loading import load

TOLERANCE = 1e-9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print(f"{'file':36}{'H':>3}{'value':>16}{'expected':>16}{'seconds':>9}  method")
    wrong = 0
    for name, facts in json.loads((folder / "expected.json").read_bytes()).items():
        known = facts.get("optimal", {}) | facts.get("belief_tree_value", {})
        for horizon, expected in known.items():
            began = time.perf_counter()
            found = optimal_value(load(str(folder / name), horizon=int(horizon)))
            seconds = time.perf_counter() - began
            agrees = math.isclose(found.value, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
            wrong += not agrees
            print(
                f"{name:36}{horizon:>3}{found.value:16.9f}{expected:16.9f}{seconds:9.2f}  "
                f"{found.method}{'' if agrees else '  WRONG'}",
                flush=True,
            )
    return int(wrong > 0)


if __name__ == "__main__":
    raise SystemExit(main())
