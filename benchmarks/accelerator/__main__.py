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

PARTS, ON_CPU = ("agreement", "scale", "one-run", "speed"), {"JAX_PLATFORMS": "cpu"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("accelerator.json"))
parser.add_argument("--seconds", type=float, default=470, help="the time for each part")
parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="do only these")
parser.add_argument("--seeds", nargs="+", type=int, help="for speed (1 64 1024; on a CPU, 1 8)")
parser.add_argument(
    "--learners", nargs="+", choices=("ppo", "memorax", "actor_critic"), help="for speed (all here)"
)
parser.add_argument("--smallest", action="store_true", help="tiny networks, to try the check")
parser.add_argument("--table", type=Path, metavar="RECORD", help="only print this record's table")
flags, began = parser.parse_args(), time.perf_counter()
if flags.table:
    print(records.table(json.loads(flags.table.read_bytes())))
    sys.exit()


def job(*words: str, **variables: str) -> dict:
    """It must end by the `deadline` of its part."""
    # Several processes share the device. A cache would hide what a new compilation changes.
    own = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    environment = os.environ | own | variables
    command = [sys.executable, "-m", "benchmarks.accelerator.jobs", *words]
    left = deadline - time.perf_counter()
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=left
        )
        failure = done.stderr[-2000:] or f"status {done.returncode}"
        found = {"error": failure} if done.returncode else json.loads(done.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        found = {"error": "out of time"}
    print(*words, "on a CPU:" if variables else ":", found.get("error", "done"), file=sys.stderr)
    return found


def agreement() -> dict:
    checks = {name: ("learner", name) for name in records.LEARNERS} | {"solver": ("solver",)}
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    # These are mostly compilation, and are not timed.
    with ThreadPoolExecutor(min(cores, 8)) as pool:
        again = pool.submit(job, "learner", "link-regression")
        pairs = {
            name: [pool.submit(job, *words, **place) for place in ({}, ON_CPU)]
            for name, words in checks.items()
        }
    found = {}
    for name, pair in pairs.items():
        own, cpu = (each.result() for each in pair)
        agrees = (records.solver_agrees if name == "solver" else records.learner_agrees)(own, cpu)
        found[name] = {"agrees": agrees, "device": own, "cpu": cpu}
    first = found["link-regression"]["device"]
    repeats = "digest" in first and first["digest"] == again.result().get("digest")
    return {"agreement": found, "repeats": repeats}


def scale() -> dict:
    return {"grid": job("grid"), "scale": {str(n): job("scale", str(n)) for n in records.SEEDS}}


def one_run() -> dict:
    two = {} if record["devices"] > 1 else ON_CPU | {"JAX_NUM_CPU_DEVICES": "2"}
    found = {name: job(name, size) for name in ("long", "phases")}
    return found | {"sharing": job("sharing", size, **two)}


def speed() -> dict:
    # A CPU would take hours over the counts that fill an accelerator.
    counts = flags.seeds or ([1, 8] if record["device"] == "cpu" else [1, 64, 1024])
    found = {
        f"`{name}`, {seeds:,} at once": job("speed", name, str(seeds), size)
        for seeds in counts
        for name in flags.learners or ("ppo", *record["peers"], "actor_critic")
    }
    return {"speed": found}


deadline, size = began + flags.seconds, "smallest" if flags.smallest else "usual"
record = {"format_version": 3} | job("device")
if "error" in record:
    sys.exit(1)
for name, part in zip(PARTS, (agreement, scale, one_run, speed), strict=True):
    if name in flags.parts:
        deadline = time.perf_counter() + flags.seconds
        record |= part()
record["seconds"] = time.perf_counter() - began

flags.out.write_text(json.dumps(record) + "\n")
print(records.table(record))
if faults := records.faults(record):
    sys.exit(f"Failed: {', '.join(faults)}. See {flags.out}.")
