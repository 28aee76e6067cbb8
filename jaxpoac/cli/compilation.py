"""What keeps a command's start short: its cache of compiled programs, and fewer collections."""

import contextlib
import gc
import glob
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_UNREADABLE = r"Error reading persistent compilation cache entry for '([\w.-]+)'"


def use_cache() -> None:
    """JAX reads these variables when it is first imported."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if _FOLDER in os.environ:
        return
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(caches, "jaxpoac")
    # With a read-only home, commands just compile each time.
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        os.environ[_FOLDER] = folder


def spare_a_cpu_named_precisions() -> None:
    """XLA cannot compile some small products for a CPU under a name such as BF16_BF16_F32.

    Rounding saves a CPU nothing, so it keeps float32. This starts JAX's backend.
    """
    if os.environ.get("JAX_DEFAULT_MATMUL_PRECISION", "").isupper():
        import jax

        if jax.default_backend() == "cpu":
            jax.config.update("jax_default_matmul_precision", "highest")


@contextlib.contextmanager
def healing_cache() -> Iterator[None]:
    """JAX warns of a torn entry and compiles afresh, but never replaces a file."""
    usual = warnings.showwarning

    def show(message: Any, *rest: Any, **options: Any) -> None:
        if (found := re.match(_UNREADABLE, str(message))) and _FOLDER in os.environ:
            # The warning names the program, and not which of its entries it read.
            entries = [*Path(os.environ[_FOLDER]).glob(f"{glob.escape(found[1])}-*cache")]
            with contextlib.suppress(OSError):
                for entry in entries:
                    entry.unlink(missing_ok=True)
                if entries:
                    return
        usual(message, *rest, **options)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _UNREADABLE)
        warnings.showwarning = show
        yield


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Importing and tracing make many objects that last, which each collection scans again."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
