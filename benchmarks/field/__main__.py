"""`python -m benchmarks.field [TASK ...]` appends one line of JSON to `--records` for each run.

Runs that are there already are skipped. It then prints the table, and draws `--picture`.
It needs `pip install --no-deps pobax==0.0.1` and `pip install popgym==1.0.7`.
"""

import argparse
import itertools
import json
from pathlib import Path

from benchmarks.field import report, runs
from benchmarks.field.tasks import is_drawn, tasks
from benchmarks.field.variants import VARIANTS

parser = argparse.ArgumentParser(description=__doc__)
add = parser.add_argument
add("tasks", nargs="*", metavar="TASK", help=", ".join(tasks(Path())))
add("--seeds", type=int, nargs="*", default=range(5))
add("--variants", nargs="+", choices=VARIANTS, default=["defaults"])
add("--folder", type=Path, default=Path("../shared/pomdp"), help="where the model files are")
add("--records", type=Path, default=Path("field.jsonl"))
add("--picture", type=Path)
flags = parser.parse_args()

flags.records.touch()
known = tasks(flags.folder)
for name, variant in itertools.product(flags.tasks or known, flags.variants):
    (steps, make), env = known[name], None
    for seed in flags.seeds:
        run = {"task": name, "variant": variant, "seed": seed}
        if any(run.items() <= record.items() for record in report.read(flags.records)):
            continue
        env = make(seed) if env is None or is_drawn(name) else env
        run |= runs.measure(env, name, steps, seed, variant)
        with flags.records.open("a") as file:
            print(json.dumps(run), file=file)
        print(f"{name}, {variant}, seed {seed}: {run['value']} in {run['seconds']} s", flush=True)

records = report.read(flags.records)
print(report.table(records, list(known)))
if flags.picture:
    report.draw(records, flags.picture)
