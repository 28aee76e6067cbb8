"""A small command against importing JAX, with a warm cache: `python -m benchmarks.startup`."""

import functools
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.timing import best_seconds

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:

        def python(*arguments: str) -> None:
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
            command = [sys.executable, *arguments]
            subprocess.run(command, env=environment, check=True, capture_output=True)

        learn = functools.partial(python, "-m", "jaxpoac", "learn", "lock")
        began = time.perf_counter()
        learn()
        cold = time.perf_counter() - began
        warm, bare = best_seconds(learn), best_seconds(lambda: python("-c", "import jax"))
    print(f"learn lock: {cold:.1f} s cold, {warm:.2f} s warm")
    print(f"import jax: {bare:.2f} s; {warm / bare:.1f}x")
