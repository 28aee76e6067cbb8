"""The named tasks against pobax's: statistics under uniform legal actions, and speed.

Run as `python -m benchmarks.field_tasks [statistics|speed]`. `benchmarks/pobax.py` says how to
install pobax. It exits with 1 if a statistic differs by more than four standard errors.
"""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxpoac
from benchmarks import pobax
from benchmarks.timing import in_turns
from jaxpoac.core.masks import choices, uniform_legal
from jaxpoac.core.pytrees import select_rows
from jaxpoac.envs.tasks.rocksample import on_map


def ours(name: str):
    if name == "rocksample":
        return on_map(11, np.asarray(pobax.original(name).rock_positions), 1000, 0.99)
    return jaxpoac.load("ending-t-maze" if name == "tmaze" else name)


def watched(name: str, observation, action) -> dict:
    """Figures of one step that both versions of a task show."""
    if name == "tmaze":
        return {"at junction": observation == 3 if observation.ndim == 1 else observation[:, 2]}
    if name == "rocksample":
        row, readings = observation[:, :11].argmax(axis=1), observation[:, 22:]
        return {"rows": row, "readings": jnp.abs(readings).sum(axis=1), "rock 0": readings[:, 0]}
    hit = observation.get("hit", observation.get("observation"))[:, 0]
    row, column = jnp.divmod(action, 10)
    return {"hits on the rim": hit * ((row % 9 == 0) | (column % 9 == 0)), "hit rows": hit * row}


@functools.partial(jax.jit, static_argnums=(1, 3))
def episode_figures(env, name: str, key, episodes: int) -> dict:
    def advance(now, inputs):
        (states, observation, live), (step, key) = now, inputs
        for_action, for_step = jax.random.split(key)
        legal = choices(env.observation_space, observation)
        legal = jnp.ones((episodes, env.actions), bool) if legal is None else legal
        action = uniform_legal(for_action, legal)
        states, outcome = env.play_batch(for_step, states, action)
        figures = {
            "return": env.discount**step * outcome.reward,
            "length": 1,
            "penalties": outcome.reward < 0,
            **watched(name, outcome.observation, action),
        }
        figures = jax.tree.map(lambda figure: jnp.where(live, figure, 0.0), figures)
        observation = select_rows(live, outcome.observation, observation)
        return (states, observation, live & ~outcome.terminated & ~outcome.truncated), figures

    keys = jax.random.split(key, env.horizon + 1)
    first = *env.reset_batch(keys[0], episodes), jnp.ones(episodes, bool)
    _, figures = jax.lax.scan(advance, first, (jnp.arange(env.horizon), keys[1:]))
    totals = jax.tree.map(lambda rows: rows.sum(axis=0), figures)
    if "rock 0" in totals:
        # Repeated readings agree as often as the sensor is accurate.
        totals["rock 0, squared"] = totals["rock 0"] ** 2
    return totals


def statistics(episodes: int) -> bool:
    print(f"{'task':12}{'sum per episode':18}{'ours':>10}{'pobax':>10}{'errors apart':>14}")
    agree = True
    for name in pobax.NAMES:
        both = [
            episode_figures(env, name, jax.random.key(seed), episodes)
            for seed, env in enumerate((ours(name), pobax.make(name)))
        ]
        for figure in both[0]:
            samples = np.array([totals[figure] for totals in both], float)
            means, error = samples.mean(axis=1), np.sqrt(samples.var(axis=1).sum() / episodes)
            apart = abs(means[0] - means[1]) / error
            print(f"{name:12}{figure:18}{means[0]:10.3f}{means[1]:10.3f}{apart:14.1f}")
            agree &= apart < 4
    return agree


def stepper(reset, play, actions, episodes: int, steps: int):
    """A reset and `steps` steps on actions drawn beforehand. Every observation is written out."""
    drawn = jax.random.randint(jax.random.key(0), (steps, episodes), 0, actions)

    @jax.jit
    def run(key, drawn):
        keys = jax.random.split(key, steps + 1)
        states = reset(keys[0], episodes)[0]
        return jax.lax.scan(lambda now, row: play(row[0], now, row[1]), states, (keys[1:], drawn))

    return functools.partial(run, jax.random.key(1), drawn)


def bare(env):
    """pobax's own `reset_env` and `step_env` under `vmap`, and no automatic reset."""
    params = env.default_params

    def reset(key, episodes):
        return jax.vmap(env.reset_env, (0, None))(jax.random.split(key, episodes), params)[::-1]

    def play(key, states, actions):
        keys = jax.random.split(key, len(actions))
        seen, states, *rest = jax.vmap(env.step_env, (0, 0, 0, None))(keys, states, actions, params)
        return states, (seen, *rest)

    return reset, play


def speed(episodes: int, steps: int = 100) -> None:
    print(f"{'task':12}{'ours, M steps/s':>18}{'pobax':>10}{'ratio':>8}")
    for name in pobax.NAMES:
        env = ours(name)
        runs = [
            stepper(*functions, env.actions, episodes, steps)
            for functions in ((env.reset_batch, env.play_batch), bare(pobax.original(name)))
        ]
        own, theirs = (episodes * steps / seconds / 1e6 for seconds in in_turns(*runs))
        print(f"{name:12}{own:18.1f}{theirs:10.1f}{own / theirs:8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["statistics", "speed"])
    parser.add_argument("--episodes", type=int, help="8,192 for statistics and 1,024 for speed")
    flags = parser.parse_args()
    agree = flags.part == "speed" or statistics(flags.episodes or 8192)
    if flags.part != "statistics":
        speed(flags.episodes or 1024)
    raise SystemExit(not agree)


if __name__ == "__main__":
    main()
