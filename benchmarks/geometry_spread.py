"""How far apart policy gradient's restarts end, over random POMDPs.

Repeats the experiment of Anderson and Montúfar (ICML 2026), first with their optimiser and then
with every run continued to a stationary point. Prints a Markdown table.

    python benchmarks/geometry_spread.py --states 4 8 --memory 0 1
"""

import argparse
import functools
import itertools
from typing import NamedTuple

import jax
import numpy as np

from jaxpoac import geometry
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.geometry.ascent import CLIPPED_SGD, polish, softmax_ascent
from jaxpoac.geometry.bellman import Tables, in_float64, policy_value
from jaxpoac.models.tabular import Tabular, make_tabular

ACTIONS, OBSERVATIONS = 3, 2
TOLERANCE = 1e-5
DISTINCT = 1e-3
PUBLISHED = {
    ("basin", "POMDP"): {4: 15.7, 8: 19.6, 12: 19.5},
    ("basin", "MDP"): {4: 0.029, 8: 0.054, 12: 0.128},
}


class Outcome(NamedTuple):
    """Objectives by instance and restart."""

    stopped: np.ndarray
    converged: np.ndarray
    stationary: np.ndarray


def dirichlet(rng: np.random.Generator, concentration: np.ndarray) -> np.ndarray:
    draws = rng.gamma(concentration)
    return draws / draws.sum(axis=-1, keepdims=True)


def with_start_and_discount(rng: np.random.Generator, *tables: np.ndarray) -> Tabular:
    transition, emission, reward = tables
    start = rng.dirichlet(0.7 + 2 * rng.random(len(reward)))
    return make_tabular(transition, emission, reward, start, discount=rng.uniform(0.95, 0.98))


def basin(rng: np.random.Generator, states: int) -> Tabular:
    """The authors' generator: two sticky halves, each with its own rewarded action."""
    index = np.arange(states)
    half = (index >= states // 2).astype(int)
    moves = 0.05 + rng.random((states, ACTIONS, states))
    moves += (5 * (half[:, None] == half) + 0.15 * states * np.eye(states))[:, None]
    moves += 4 * (np.arange(ACTIONS)[:, None] == half)
    parity = np.eye(OBSERVATIONS)[index % 2]
    emission = dirichlet(rng, 0.05 + rng.random(parity.shape) + 5 * parity)
    if states == 4:
        emission = 0.15 + 0.7 * parity
    noise = rng.normal(size=(states, ACTIONS)) * [0.5, 0.5, 0.3]
    reward = np.array([[3, 0, 0], [-2, 2, 0]])[half] + noise
    return with_start_and_discount(rng, dirichlet(rng, moves), emission, reward)


def flat(rng: np.random.Generator, states: int) -> Tabular:
    """No structure: uniformly random rows and rewards."""
    transition = rng.dirichlet(np.ones(states), (states, ACTIONS))
    emission = rng.dirichlet(np.ones(OBSERVATIONS), states)
    return with_start_and_discount(rng, transition, emission, rng.uniform(-1, 1, (states, ACTIONS)))


GENERATORS = {"basin": basin, "flat": flat}


@in_float64
@functools.partial(jax.jit, static_argnames="steps")
def restart(model: Tables, start: np.ndarray, logits: np.ndarray, steps: int) -> Outcome:
    def run(logits: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        stopped = softmax_ascent(model, start, logits, CLIPPED_SGD, steps)[-1]
        end = polish(model, start, stopped, TOLERANCE)
        return start @ policy_value(model, stopped), end.objective, end.stationarity <= TOLERANCE

    return Outcome(*jax.vmap(run)(logits))


def measure(
    generator: str, states: int, memory: int | None, instances: int, restarts: int, seed: int
) -> Outcome:
    """Memory None is the fully observable model. Every memory gets the same instances."""
    outcomes = []
    for instance in range(instances):
        rng = np.random.default_rng([seed, states, instance])
        model = GENERATORS[generator](rng, states)
        if memory is None:
            model = geometry.fully_observable(model)
        else:
            model = geometry.prepare(model, memory=memory, remember_actions=False)
        logits = 0.25 * rng.normal(size=(restarts, model.observations, ACTIONS))
        outcomes.append(
            restart(geometry.tables(model), model.start, logits, 700 if memory else 350)
        )
    return Outcome(*map(np.stack, zip(*outcomes, strict=True)))


def mean_spread(objectives: np.ndarray) -> str:
    spread = np.ptp(objectives, axis=1)
    if spread.max() < TOLERANCE:
        return f"< {TOLERANCE:g}"
    return f"{spread.mean():.3g} ± {spread.std(ddof=1) / len(spread) ** 0.5:.2g}"


def row(generator: str, states: int, memory: int | None, outcome: Outcome) -> list[str]:
    setting = {None: "MDP", 0: "POMDP"}.get(memory, f"memory {memory}")
    heights = 1 + (np.diff(np.sort(outcome.converged)) > DISTINCT).sum(axis=1)
    return [
        generator,
        setting,
        str(states),
        str(PUBLISHED.get((generator, setting), {}).get(states, "")),
        mean_spread(outcome.stopped),
        mean_spread(outcome.converged),
        f"{heights.mean():.2f}",
        f"{outcome.converged.max(axis=1).mean():.2f}",
        str((~outcome.stationary).sum()),
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--generators", nargs="+", choices=GENERATORS, default=list(GENERATORS))
    parser.add_argument("--states", nargs="+", type=int, default=[4, 8, 12, 16])
    parser.add_argument("--memory", nargs="+", type=int, default=[0, 1], help="past observations")
    parser.add_argument("--instances", type=int, default=50)
    parser.add_argument("--restarts", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    try:
        for flag in ("states", "instances", "restarts"):
            check_count(f"--{flag}", int(np.min(getattr(args, flag))), 2)
        check_count("--seed", args.seed, 0)
        print(
            "| Generator | Setting | States | Published | Authors' optimiser | Converged "
            f"| Distinct heights | Best | Not stationary |\n{'|---' * 9}|"
        )
        for case in (
            (generator, states, memory)
            for generator, memory in itertools.product(args.generators, [None, *args.memory])
            for states in args.states
        ):
            outcome = measure(*case, args.instances, args.restarts, args.seed)
            print(f"| {' | '.join(row(*case, outcome))} |", flush=True)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
