"""Playing a round's episodes, and picking out their probed steps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import exactly
from jaxpoac.core.env import Env
from jaxpoac.core.trajectories import Samples, Trajectory
from jaxpoac.learn.collection.probes import Probe
from jaxpoac.memory.rollout import rollout
from jaxpoac.policies.base import Policy


class RoundPlan(NamedTuple):
    """The episodes that a round asks for, stratum by stratum."""

    key: PRNGKeyArray
    policy: Policy
    switch: Int[Array, " N"]
    length: Int[Array, " N"]

    def wanted(self, steps: int) -> Bool[Array, "steps N"]:
        """Which steps lie within each episode's length. The others are padding."""
        return jnp.arange(steps, dtype=jnp.int32)[:, None] < self.length[None]


def round_keys(plan: RoundPlan, steps: int) -> tuple[PRNGKeyArray, Array]:
    """A key for the reset, and for each step three: the policy's, the probe's and the step's."""
    keys = jax.random.split(plan.key, 3 * steps + 1)
    return keys[0], keys[1:].reshape(steps, 3, *keys.shape[1:])


def choose(probe: Probe, plan: RoundPlan, keys: Array, step: Int[Array, ""], carry: Any) -> Array:
    """The actions of the plan's episodes at one step, given that step's three keys."""
    planned = plan.policy.act(keys[0], step, carry)
    return probe.act(keys[1], plan.switch - step, carry, planned)


def play(env: Env, probe: Probe, plan: RoundPlan, steps: int) -> Trajectory:
    reset_key, keys = round_keys(plan, steps)
    return rollout(
        plan.policy.memory,
        lambda step, position: choose(probe, plan, keys[step], step, position.carry),
        lambda step, states, _, action: exactly(env.play_batch)(keys[step, 2], states, action),
        exactly(env.reset_batch)(reset_key, len(plan.switch)),
        steps,
        env.can_end,
    )


def at_probe(values: Array, horizon: int, later: int = 0) -> Array:
    """Step `h + later` of stratum h, for every h, on a leading step axis."""
    steps = jnp.arange(horizon)
    return values.reshape(len(values), horizon + 1, -1, *values.shape[2:])[steps + later, steps]


def probed_samples(episodes: Trajectory, horizon: int) -> Samples:
    carry, alive = (
        [at_probe(rows, horizon, later) for later in (0, 1)]
        for rows in (episodes.carry, ~episodes.ended)
    )
    action, reward = at_probe(episodes.action, horizon), at_probe(episodes.reward, horizon)
    legal = None if episodes.legal is None else at_probe(episodes.legal, horizon)
    return Samples(carry[0], action, reward, carry[1], alive[0], alive[1], legal)
