"""Run every learner and the solver on JAX's device and on a CPU, time them, and write one record.

A job that fails or runs out of time is recorded, and the others go on. The exit status is then 1.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.accelerator import records

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("accelerator.json"))
parser.add_argument("--seconds", type=float, default=470, help="the time for everything")
parser.add_argument("--table", type=Path, metavar="RECORD", help="only print this record's table")
flags, began = parser.parse_args(), time.perf_counter()
if flags.table:
    print(records.table(json.loads(flags.table.read_bytes())))
    sys.exit()


def job(*words: str, on_cpu: bool = False, share: float = 1.0) -> dict:
    """It must end within `share` of the time."""
    # Several processes share the device. A cache would hide what a new compilation changes.
    own = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    environment = os.environ | own | ({"JAX_PLATFORMS": "cpu"} if on_cpu else {})
    command = [sys.executable, "-m", "benchmarks.accelerator.jobs", *words]
    left = share * flags.seconds - (time.perf_counter() - began)
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=left
        )
        failure = done.stderr[-2000:] or f"status {done.returncode}"
        found = {"error": failure} if done.returncode else json.loads(done.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        found = {"error": "out of time"}
    print(*words, "on a CPU:" if on_cpu else ":", found.get("error", "done"), file=sys.stderr)
    return found


record = {"format_version": 2} | job("device")
if "error" in record:
    sys.exit(1)
checks = {name: ("learner", name) for name in records.LEARNERS} | {"solver": ("solver",)}
cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
# These are mostly compilation, and are not timed.
with ThreadPoolExecutor(min(cores, 8)) as pool:
    again = pool.submit(job, "learner", "link-regression", share=0.7)
    pairs = {
        name: [pool.submit(job, *words, on_cpu=on_cpu, share=0.7) for on_cpu in (False, True)]
        for name, words in checks.items()
    }
record["agreement"] = {}
for name, pair in pairs.items():
    own, cpu = (each.result() for each in pair)
    agrees = (records.solver_agrees if name == "solver" else records.learner_agrees)(own, cpu)
    record["agreement"][name] = {"agrees": agrees, "device": own, "cpu": cpu}
first = record["agreement"]["link-regression"]["device"]
record["repeats"] = "digest" in first and first["digest"] == again.result().get("digest")
record["grid"] = job("grid")
record["scale"] = {str(seeds): job("scale", str(seeds)) for seeds in records.SEEDS}
record["seconds"] = time.perf_counter() - began

flags.out.write_text(json.dumps(record) + "\n")
print(records.table(record))
if faults := records.faults(record):
    sys.exit(f"Failed: {', '.join(faults)}. See {flags.out}.")
