"""Running a learner in compiled chunks, with a progress bar on standard error."""

import time

import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from rich import progress
from rich.console import Console

from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result

_CHUNK_SECONDS = 0.2


def run_with_progress(learner: Learner, key: PRNGKeyArray) -> Result:
    """What `learner.run(key)` returns, as NumPy arrays."""
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("Round"),
        progress.MofNCompleteColumn(),
        progress.BarColumn(bar_width=24),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
        console=console,
        transient=console.is_terminal,
        redirect_stdout=False,
    )
    with bar:
        task = bar.add_task("compiling", total=learner.rounds)
        state, done, chunk = learner.init(key), 0, 1
        while done < learner.rounds:
            began = time.perf_counter()
            state = learner.advance(state, chunk)
            done = int(state.round)
            chunk = max(
                min(int(chunk * _CHUNK_SECONDS / (time.perf_counter() - began)), 4 * chunk), 1
            )
            steps, latest = (
                np.asarray(column)[done - 1]
                for column in (state.history.env_steps, state.history.measured_return)
            )
            measured = f", return {latest:.4g}" if np.isfinite(latest) else ""
            bar.update(task, completed=done, description=f"{steps:,} steps{measured}")
        return jax.device_get(learner.result(state))
