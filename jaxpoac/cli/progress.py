"""A progress bar on standard error, or now and then a line where that is a log."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

_LOG_SECONDS = 30


def waiting(what: str) -> None:
    """Say what a silence is for."""
    Console(stderr=True).print(what, style="dim", markup=False, highlight=False)


@contextlib.contextmanager
def progress_bar(unit: str) -> Iterator[Callable[..., None]]:
    """Gives `show(done, total, note="")`. Nothing appears before its first call."""
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn(unit),
        progress.MofNCompleteColumn(),
        progress.BarColumn(bar_width=24),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
        console=console,
        transient=console.is_terminal,
        redirect_stdout=False,
    )
    task, logged = bar.add_task("", total=None), time.monotonic()

    def show(done: float, total: int | None, note: str = "") -> None:
        nonlocal logged
        bar.update(task, completed=done, total=total, description=note)
        if not bar.live.is_started:
            stack.enter_context(bar)
        if not console.is_terminal and time.monotonic() > logged + _LOG_SECONDS:
            logged = time.monotonic()
            console.print(bar.get_renderable())

    with contextlib.ExitStack() as stack:
        yield show


@contextlib.contextmanager
def solver_bar(seconds: float) -> Iterator[Callable[[float, float, float], None]]:
    """Gives the `progress` of `jaxpoac.exact.solve`."""
    total = math.ceil(seconds) if math.isfinite(seconds) else None
    with progress_bar("Solving, second") as show:
        yield lambda done, lower, upper: show(
            min(done, seconds), total, f"the optimum is from {lower:.6g} to {upper:.6g}"
        )
