"""Which methods meet on which tasks."""

import itertools
from typing import Any, NamedTuple


class Task(NamedTuple):
    title: str
    env: str
    """`{seed}` stands for the run's seed, which draws a fresh secret code."""
    memory: int
    steps: int


class Method(NamedTuple):
    title: str
    trainer: str
    settings: list[dict[str, float]]
    colour: str
    outside: bool = False
    """Whether it runs in the virtual environment of `requirements.txt`."""


def _grid(**axes: tuple[float, ...]) -> list[dict[str, float]]:
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


TASKS = {
    "lock-5": Task("5-step lock", "lock:horizon=5,seed={seed}", 0, 50_000),
    "lock-12": Task("12-step lock", "lock:horizon=12,noise=0.1,seed={seed}", 0, 150_000),
    "lock-20": Task("20-step lock", "lock:horizon=20,noise=0.3,seed={seed}", 0, 1_200_000),
    "cued-lock": Task("Cued lock", "cued-lock:horizon=10,noise=0.1,seed={seed}", 1, 1_000_000),
    "tiger": Task("Tiger", "tiger:horizon=10", 1, 200_000),
    "random": Task("Random model", "random:horizon=8", 1, 200_000),
}
FRESH_PROCESS_TASK = "lock-20"
"""Timed first in each method's process, so that the peak memory is its own."""

_UCBVI_GRID = _grid(bonus=(0.01, 0.1, 0.3, 1.0, 3.0))
_PPO_GRID = _grid(learning_rate=(0.001, 0.005), entropy_bonus=(0.01, 0.1))
METHODS = {
    "linear": Method("jaxpoac linear", "window_learners:LINEAR", [{}], "#0072B2"),
    "ucbvi": Method("UCBVI", "window_learners:UCBVI", _UCBVI_GRID, "#009E73"),
    "probed": Method("UCBVI with probes", "probed_ucbvi:TRAINER", _UCBVI_GRID, "#8C6D31"),
    "rejax": Method("PPO (rejax)", "outside_ppo:TRAINER", _PPO_GRID, "#E69F00", outside=True),
    "recurrent": Method("PPO (GRU)", "recurrent_ppo:TRAINER", _PPO_GRID, "#CC79A7"),
}


def job(task: Task, settings: list[dict[str, float]], seeds: int) -> dict[str, Any]:
    runs = [
        {"env": task.env.format(seed=seed), "seed": seed, "setting": setting}
        for setting, seed in itertools.product(settings, range(seeds))
    ]
    return {"memory": task.memory, "steps": task.steps, "runs": runs}
