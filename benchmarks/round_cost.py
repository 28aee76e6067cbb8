"""What a round of the actor-critic costs: `python -m benchmarks.round_cost [--against CHECKOUT]`.

With `--against`, another version is timed in turns with this one. Without, the observation's width,
the reach and the number of actions are each made ten times the usual. Times are of the CPU.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

import jaxpoac

HERE = Path(__file__).parents[1]
TASKS = ("gymnax:CartPole-v1:hide=1+3,horizon=500", "rocksample")
SCALED = {
    "width": [(f"rich-lock:dimensions={width}", {}) for width in (32, 320)],
    "reach": [("reversal", {"reach": reach, "step_embedding": True}) for reach in (128, 1280)],
    "actions": [(f"hadamard-lock:actions={count}", {"records": True}) for count in (50, 500)],
}
_ROUNDS, _TURNS = 10, 25


def timer(task: str, settings: dict) -> tuple[Callable[[], float], float]:
    """A function that plays more rounds and gives the milliseconds of one, and their megabytes.

    It uses only what every version has.
    """
    learner = jaxpoac.actor_critic(jaxpoac.load(task), steps=10**6, **settings)
    state = learner.init(jax.random.key(0))
    advance = jax.jit(type(learner).advance).lower(learner, state, _ROUNDS).compile()

    def turn() -> float:
        nonlocal state
        began = time.process_time()
        state = jax.block_until_ready(advance(learner, state, _ROUNDS))
        return 1e3 * (time.process_time() - began) / _ROUNDS

    return turn, advance.memory_analysis().temp_size_in_bytes / 1e6


def in_turns(checkouts: list[Path], task: str) -> np.ndarray:
    """`[turns,checkouts]` milliseconds. A machine's speed drifts, so the turns are short."""
    command, pipe = [sys.executable, "-P", __file__, "--serve", task], subprocess.PIPE
    environments = (os.environ | {"PYTHONPATH": str(own)} for own in checkouts)
    players = [subprocess.Popen(command, stdin=pipe, stdout=pipe, env=own) for own in environments]

    def turn(player: subprocess.Popen) -> float:
        os.write(player.stdin.fileno(), b"\n")
        return float(player.stdout.readline())

    times = [[turn(player) for player in players] for _ in range(_TURNS + 1)]
    for player in players:
        player.communicate()
    # The first turn overlaps a compilation.
    return np.array(times[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.serve:
        turn, _ = timer(flags.serve, {})
        for _ in sys.stdin:
            print(turn(), flush=True)
    elif flags.against:
        for task in TASKS:
            times = in_turns([HERE, flags.against.resolve()], task)
            ours, theirs = np.median(times, axis=0)
            low, ratio, high = np.quantile(times[:, 0] / times[:, 1], [0.25, 0.5, 0.75])
            print(
                f"{task}: {ours:.1f} ms; the other {theirs:.1f}; "
                f"{ratio:.2f}x, with quartiles {low:.2f} and {high:.2f}",
                flush=True,
            )
    else:
        for name, cases in SCALED.items():
            (usual, small), (scaled, large) = (timer(*case) for case in cases)
            before, after = np.median([(usual(), scaled()) for _ in range(3)], axis=0)
            print(
                f"Ten times the {name}: {before:.0f} to {after:.0f} ms, "
                f"{small:.0f} to {large:.0f} MB",
                flush=True,
            )
