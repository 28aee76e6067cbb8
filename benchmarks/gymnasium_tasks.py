"""POPGym's easy tasks and a MiniGrid one, played at random through the Gymnasium adapter.

Run as `python -m benchmarks.gymnasium_tasks`, after `pip install popgym minigrid`. Each mean
return is set beside that of a plain Gymnasium loop. `--learn STEPS` also runs a learner briefly.
"""

import argparse

import gymnasium
import jax
import minigrid  # noqa: F401
import numpy as np
import popgym  # noqa: F401

import jaxpoac
from jaxpoac.envs.gymnasium_copies import Copies
from jaxpoac.exact import simulated_value
from jaxpoac.policies.uniform import UniformPolicy

HORIZON = 250


def plain_returns(name: str, episodes: int) -> np.ndarray:
    env, returns = gymnasium.make(name), np.zeros(episodes)
    env.action_space.seed(0)
    for episode in range(episodes):
        env.reset(seed=episode)
        for _ in range(HORIZON):
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            returns[episode] += reward
            if terminated or truncated:
                break
    return returns


def seed_fixes_episode(env) -> bool:
    """Whether a copy that has been used repeats an episode, as exact resuming needs."""
    policy, traces = UniformPolicy(env.action_space, env.observation_space), []
    actions = policy.act(jax.random.key(0), 0, np.zeros(HORIZON))
    with Copies(env, 1) as copies:
        for seed in (1, 2, 1):
            live = np.ones(1, bool)
            traces.append([copies.reset(live, [seed])])
            for action in np.asarray(actions):
                traces[-1].append(outcome := copies.step(action[None], live))
                live = live & ~(outcome.terminated | outcome.truncated)
    return jax.tree.all(jax.tree.map(np.array_equal, traces[0], traces[2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--learn", type=int, metavar="STEPS")
    flags = parser.parse_args()

    easy = [name for name in gymnasium.registry if "popgym" in name and "Easy" in name]
    for name in [*easy, "MiniGrid-MemoryS7-v0"]:
        env = jaxpoac.load(f"gymnasium:{name}", horizon=HORIZON)
        value, error = simulated_value(env, None, episodes=flags.episodes)
        plain = plain_returns(name, flags.episodes)
        spread = np.hypot(error, plain.std(ddof=1) / np.sqrt(len(plain)))
        line = (
            f"{name:42} adapter {value:7.3f}, plain {plain.mean():7.3f}, "
            f"{abs(value - plain.mean()) / spread:.1f} standard errors apart; "
            f"a seed {'fixes' if seed_fixes_episode(env) else 'does not fix'} the episode"
        )
        if flags.learn:
            short = jaxpoac.load(f"gymnasium:{name}", horizon=4)
            learner = jaxpoac.provable(short, steps=flags.learn)
            result = jaxpoac.run_gymnasium(learner, jax.random.key(0))
            line += f"; {result.algorithm}: {jaxpoac.Status(int(result.status)).label}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
