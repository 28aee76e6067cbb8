"""How long a command takes to start: `python -m benchmarks.startup [--against CHECKOUT]`.

A cold command has an empty cache, and is nearly all compilation. `--against` names a checkout of
another version, such as the last release, which is timed in turns with this one.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parents[1]
EMBEDDED = """
import time, jax, jaxpoac
learner = jaxpoac.actor_critic(jaxpoac.load("ending-t-maze"), steps=300_000)
keys, began = jax.random.split(jax.random.key(0), 4), time.process_time()
jax.jit(jax.vmap(learner.run)).lower(keys).compile()
print(time.process_time() - began)
"""


def seconds(checkout: Path, cache: str, *arguments: str) -> float:
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONPATH": str(checkout)}
    command, began = [sys.executable, *arguments], time.perf_counter()
    subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def cold_and_warm(checkout: Path, task: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        return [seconds(checkout, cache, "-m", "jaxpoac", "learn", *task.split()) for _ in range(2)]


def embedded_seconds(checkout: Path) -> float:
    """Of the CPU, to trace and compile a user's own `jit(vmap(learner.run))`."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": "", "PYTHONPATH": str(checkout)}
    command = [sys.executable, "-c", EMBEDDED]
    return float(subprocess.check_output(command, cwd=checkout, env=environment))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["lock", "lqg", "hse"])
    parser.add_argument("--against", type=Path)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--embedded", action="store_true", help=embedded_seconds.__doc__)
    flags = parser.parse_args()
    print(f"import jax: {min(seconds(HERE, '', '-c', 'import jax') for _ in range(3)):.2f} s")
    checkouts = [HERE, *([flags.against.resolve()] if flags.against else [])]
    for own in checkouts:
        # An installed package comes with its bytecode.
        compileall.compile_dir(own / "jaxpoac", quiet=1)
    if flags.embedded:
        print("; the other: ".join(f"{embedded_seconds(own):.1f} s" for own in checkouts))
        parser.exit()
    for task in flags.tasks:
        turns = [[cold_and_warm(own, task) for own in checkouts] for _ in range(flags.turns)]
        best = [
            [*map(min, *own)] if flags.turns > 1 else own[0] for own in zip(*turns, strict=True)
        ]
        times = "; the other: ".join(f"{cold:.1f} s cold, {warm:.1f} s warm" for cold, warm in best)
        print(f"learn {task}: {times}; {best[0][0] / best[-1][0]:.2f} of its cold time", flush=True)
