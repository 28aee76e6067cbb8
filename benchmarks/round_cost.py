"""What a round of the actor-critic costs: `python -m benchmarks.round_cost [--against CHECKOUT]`.

With `--against`, another version is timed in turns with this one. Without, the reach and the
number of actions are each made ten times the usual. Times are of the CPU.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax

import jaxpoac

HERE = Path(__file__).parents[1]
TASKS = ("gymnax:CartPole-v1:hide=1+3,horizon=500", "rocksample")
SCALED = {
    "reach": [("reversal", {"reach": reach, "step_embedding": True}) for reach in (128, 1280)],
    "actions": [(f"hadamard-lock:actions={count}", {"records": True}) for count in (50, 500)],
}
_ROUNDS = 10


def measure(task: str, settings: dict) -> dict:
    """It uses only what every version has."""
    learner = jaxpoac.actor_critic(jaxpoac.load(task), steps=10**6, **settings)
    state, seconds = learner.init(jax.random.key(0)), []
    step = jax.jit(type(learner).step).lower(learner, state).compile()
    for _ in range(4):
        began = time.process_time()
        for _ in range(_ROUNDS):
            state = jax.block_until_ready(step(learner, state)[0])
        seconds.append((time.process_time() - began) / _ROUNDS)
    return {"ms": 1e3 * min(seconds), "MB": step.memory_analysis().temp_size_in_bytes / 1e6}


def in_checkout(checkout: Path, task: str) -> float:
    command = [sys.executable, "-P", __file__, "--one", task]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, env=environment))["ms"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.one:
        print(json.dumps(measure(flags.one, {})))
    elif flags.against:
        for task in TASKS:
            ours, theirs = (in_checkout(own, task) for own in (HERE, flags.against.resolve()))
            print(
                f"{task}: {ours:.1f} ms; the other {theirs:.1f}; {ours / theirs:.2f}x", flush=True
            )
    else:
        for name, cases in SCALED.items():
            usual, large = (measure(*case) for case in cases)
            each = (f"{usual[unit]:.0f} to {large[unit]:.0f} {unit}" for unit in usual)
            print(f"Ten times the {name}: {', '.join(each)}", flush=True)
