"""The real suites: `python -m benchmarks.suites check|build|learn [NAME ...]`.

`check` plays uniform episodes in one environment of each suite, or in each ENV that is named.
`build` traces a step of both learners on each task, and runs nothing. `learn` appends one line of
JSON to `--records` for each run, skips the runs that are there already, and prints their values.
It needs the extra of each suite, and `gymnax`.
"""

import argparse
import itertools
import json
from pathlib import Path

import jax
import numpy as np

import jaxpoac
from benchmarks.field import report, runs

CHECKED = (
    "navix:Navix-DoorKey-5x5-v0:observation_fn=symbolic_first_person,max_steps=40",
    "xminigrid:MiniGrid-MemoryS8:max_steps=40",
    "jumanji:Snake-v1:num_rows=3,num_cols=3,time_limit=40",
    "craftax:Craftax-Classic-Symbolic-v1:horizon=150",
    "brax:inverted_pendulum:hide=0+1,horizon=6",
    "pgx:2048:horizon=110",
)
TASKS = {
    "memory-s8": ("xminigrid:MiniGrid-MemoryS8", 2_000_000),
    "breakout": ("gymnax:Breakout-MinAtar", 2_000_000),
    "blind-pendulum": ("brax:inverted_pendulum:hide=0+1,horizon=200", 1_000_000),
}
"""The pendulum shows its two velocities alone, and pays 1 for each step that it stays up."""
LEARNERS = {"defaults": jaxpoac.actor_critic, "ppo": jaxpoac.ppo}


def check(name: str) -> str:
    """Every observation is in its space, every action was legal, and both endings are told."""
    env = jaxpoac.load(name)
    played, space = jaxpoac.play(env, None, episodes=32), env.observation_space
    steps = np.arange(played.rewards.shape[1] + 1) <= played.lengths[:, None]
    assert np.asarray(jax.jit(space.contains)(played.observations))[steps].all()
    assert np.isfinite(played.rewards).all()
    assert (played.lengths[played.truncated] == env.horizon).all()
    if space.masked:
        index = np.asarray(env.action_space.index(played.actions))[..., None]
        legal = np.take_along_axis(np.asarray(space.legal(played.observations))[:, :-1], index, -1)
        assert legal[..., 0][steps[:, 1:]].all()
    return (
        f"{name}: {env.actions} actions{', masked' * space.masked}, {space.width:,} inputs, "
        f"{played.terminated.sum()} terminated and {played.truncated.sum()} truncated, "
        f"mean return {played.returns.mean():.3g}, {len(env.info_names)} numbers in info"
    )


def build(task: str, variant: str) -> str:
    name, steps = TASKS[task]
    learner = LEARNERS[variant](jaxpoac.load(name), steps=steps)
    jax.eval_shape(lambda key: learner.step(learner.init(key)), jax.random.key(0))
    budget, encoder = learner.budget, type(learner.search.reader.encoder).__name__
    return f"{task}, {variant}: {budget.learning_rounds} of {budget.rounds} rounds learn, {encoder}"


def learn(task: str, variant: str, seed: int, records: Path) -> None:
    run, (name, steps) = {"task": task, "variant": variant, "seed": seed}, TASKS[task]
    if any(run.items() <= record.items() for record in report.read(records)):
        return
    run |= runs.measure(jaxpoac.load(name), task, steps, seed, variant)
    with records.open("a") as file:
        print(json.dumps(run), file=file)
    print(f"{task}, {variant}, seed {seed}: {run['value']} in {run['seconds']} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("job", choices=["check", "build", "learn"])
    add("names", nargs="*", metavar="NAME", help=f"an ENV to check, or of: {', '.join(TASKS)}")
    add("--seeds", type=int, nargs="*", default=range(3))
    add("--variants", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    add("--records", type=Path, default=Path("suites.jsonl"))
    flags = parser.parse_args()
    pairs = list(itertools.product(flags.names or TASKS, flags.variants))
    if flags.job == "check":
        for name in flags.names or CHECKED:
            print(check(name), flush=True)
    elif flags.job == "build":
        for pair in pairs:
            print(build(*pair), flush=True)
    else:
        flags.records.touch()
        for seed, pair in itertools.product(flags.seeds, pairs):
            learn(*pair, seed, flags.records)
        for task, variant in pairs:
            own = (run for run in report.read(flags.records) if run["task"] == task)
            values = [run["value"] for run in own if run["variant"] == variant]
            print(f"{task}, {variant}: {', '.join(f'{value:.3g}' for value in values)}")


if __name__ == "__main__":
    main()
