"""What sweeps cost, and what they survive. Each part runs the real commands.

python -m benchmarks.sweep_scale --ratio --scale --kills
"""

import argparse
import contextlib
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ENV, STEPS, MEMORIES, KILLS = "lock:horizon=4", 50_000, [0, 1], 20


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def start(folder: Path, *words: object) -> subprocess.Popen:
    """A command whose compilation cache is in `folder`."""
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-m", "jaxpoac", *map(str, words)]
    return subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def cost(folder: Path, *words: object) -> Cost:
    began = time.perf_counter()
    _, status, usage = os.wait4(start(folder, *words).pid, 0)
    if status:
        raise SystemExit(f"This failed: jaxpoac {' '.join(map(str, words))}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak)


def sweep(folder: Path, runs: int, out: str) -> tuple[object, ...]:
    file, seeds = folder / f"{runs}.toml", runs // len(MEMORIES)
    file.write_text(f'env = "{ENV}"\nsteps = {STEPS}\nmemory = {MEMORIES}\nseeds = {seeds}\n')
    return "sweep", file, "--out", folder / out


def values(out: Path) -> list[float]:
    with (out / "results.csv").open(newline="") as file:
        return [float(row["value"]) for row in csv.DictReader(file)]


def ratio(folder: Path) -> None:
    for cache in ("empty", "filled"):
        one = cost(folder, "learn", ENV, "--steps", STEPS)
        many = cost(folder, *sweep(folder, 128, cache))
        print(
            f"128 runs, compilation cache {cache}: {many.seconds:.1f} s, the time of "
            f"{many.seconds / one.seconds:.1f} learn commands "
            f"({many.cpu_seconds / one.cpu_seconds:.1f} by CPU time)"
        )


def scale(folder: Path, most: int) -> None:
    # This fills the cache, so that compiling does not flatter the larger sweep.
    cost(folder, *sweep(folder, 128, "warm-up"))
    for runs in (most // 10, most):
        spent = cost(folder, *sweep(folder, runs, f"{runs}-runs"))
        found = values(folder / f"{runs}-runs")
        print(
            f"{len(found):,} runs: {spent.seconds:.0f} s, {1e3 * spent.seconds / runs:.1f} ms each "
            f"({1e3 * spent.cpu_seconds / runs:.1f} ms of CPU), {spent.peak_bytes / 1e9:.2f} GB at "
            f"the peak, mean value {sum(found) / len(found):.3f}"
        )


def kills(folder: Path) -> None:
    flags, moments, landed = ("--checkpoint-seconds", 0), random.Random(0), 0
    cost(folder, *sweep(folder, 128, "before-kills"))
    alone = cost(folder, *sweep(folder, 512, "alone"), *flags)
    words = (*sweep(folder, 512, "killed"), *flags)
    for _ in range(KILLS):
        began, process = time.time(), start(folder, *words)
        # The moment is drawn from the time of work, since a kill during start-up proves little.
        while process.poll() is None and not changed(folder / "killed" / "checkpoints", began):
            time.sleep(0.005)
        time.sleep(moments.uniform(0, alone.seconds / KILLS))
        process.kill()
        landed += process.wait() < 0
    kept = len(values(folder / "killed"))
    cost(folder, *words)
    first, second = ((folder / out / "results.csv").read_bytes() for out in ("alone", "killed"))
    print(
        f"Killed {landed} times, with {kept} of 512 runs finished by then: results.csv "
        f"{'is the same, byte for byte' if first == second else 'DIFFERS'}"
    )


def changed(folder: Path, since: float) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return any(path.stat().st_mtime > since for path in folder.iterdir())
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratio", action="store_true", help="128 runs against one learn command")
    parser.add_argument("--scale", action="store_true", help="time and memory at --runs, and 1/10")
    parser.add_argument("--kills", action="store_true", help="kill a sweep at 20 random moments")
    parser.add_argument("--runs", type=int, default=10_000)
    flags = parser.parse_args()
    everything = not (flags.ratio or flags.scale or flags.kills)
    with tempfile.TemporaryDirectory() as name:
        if flags.ratio or everything:
            ratio(Path(name))
        if flags.scale or everything:
            scale(Path(name), flags.runs)
        if flags.kills or everything:
            kills(Path(name))


if __name__ == "__main__":
    main()
