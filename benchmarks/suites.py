"""Uniform episodes in one environment of each real suite: `python -m benchmarks.suites [ENV ...]`.

It needs the extra of each suite.
"""

import sys

import jax
import numpy as np

import jaxpoac

CHECKED = (
    "navix:Navix-DoorKey-5x5-v0:observation_fn=symbolic_first_person,max_steps=40",
    "xminigrid:MiniGrid-MemoryS8:max_steps=40",
    "jumanji:Snake-v1:num_rows=3,num_cols=3,time_limit=40",
    "craftax:Craftax-Classic-Symbolic-v1:horizon=150",
    "brax:inverted_pendulum:hide=0+1,horizon=6",
    "pgx:2048:horizon=110",
)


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


if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKED:
        print(check(name), flush=True)
