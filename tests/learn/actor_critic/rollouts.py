"""Rounds of parallel environments, made by hand."""

from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np

from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.collection.parallel_envs import Rollout


def times(lengths):
    """`[L]`: each row's step, and whether it is an episode's last, for episodes back to back."""
    time = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    return time, np.append(time[1:] == 0, True)


def rollout(reward, time, ends, head, observation=None, action=None, returns=None, probe=None):
    ended = jnp.concatenate([time[:1] == 0, ends])
    steps = Trajectory(observation, None, action, jnp.float32(reward), ended, ended & False)
    policy = SimpleNamespace(head=jnp.asarray(head, jnp.int32))
    probe = jnp.full(time.shape[1], -1) if probe is None else jnp.asarray(probe)
    cut = jnp.zeros_like(ends)
    return Rollout(steps, jnp.asarray(time), cut, None, policy, returns, probe, jnp.asarray(ends))
