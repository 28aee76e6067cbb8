"""Playing a round's episodes, and checking what the environment gave back."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from jaxpoac.classes.policies import Policy
from jaxpoac.envs.base import Env, Space
from jaxpoac.learn.probes.base import Probe
from jaxpoac.learn.status import Status


class Plan(NamedTuple):
    """The episodes that a round asks for, stratum by stratum."""

    key: PRNGKeyArray
    policy: Policy
    switch: Int[Array, " N"]
    length: Int[Array, " N"]


class Episodes(NamedTuple):
    """Time runs along the first axis. Entries past an episode's length are padding."""

    observation: Shaped[Array, "L+1 N ..."]
    window: Shaped[Array, "L+1 N ..."]
    action: Shaped[Array, "L N ..."]
    reward: Float[Array, "L N"]


class Transitions(NamedTuple):
    """Samples of one step."""

    window: Shaped[Array, "m ..."]
    action: Shaped[Array, "m ..."]
    reward: Float[Array, " m"]
    next_window: Shaped[Array, "m ..."]


def round_keys(plan: Plan, steps: int) -> tuple[PRNGKeyArray, Array]:
    """A key for the reset, and for each step three: the policy's, the probe's and the step's."""
    keys = jax.random.split(plan.key, 3 * steps + 1)
    return keys[0], keys[1:].reshape(steps, 3, *keys.shape[1:])


def choose(probe: Probe, plan: Plan, keys: Array, step: Int[Array, ""], window: Any) -> Array:
    """The actions of the plan's episodes at one step, given that step's three keys."""
    planned = plan.policy.act(keys[0], step, window)
    return probe.act(keys[1], plan.switch - step, window, planned)


def play(env: Env, probe: Probe, plan: Plan, steps: int) -> Episodes:
    """Step all of the plan's episodes together."""
    windows = plan.policy.windows
    reset_key, step_keys = round_keys(plan, steps)
    states, first_observation = env.reset_batch(reset_key, len(plan.switch))
    first_window = windows.first(first_observation)

    def advance(carry: tuple[Any, Array], inputs: tuple[Array, Array]) -> tuple[Any, Episodes]:
        (states, window), (step, keys) = carry, inputs
        action = choose(probe, plan, keys, step, window)
        states, observation, reward = env.step_batch(keys[2], states, action)
        window = windows.advance(window, action, observation)
        return (states, window), Episodes(observation, window, action, reward)

    _, later = jax.lax.scan(
        advance, (states, first_window), (jnp.arange(steps, dtype=jnp.int32), step_keys)
    )
    return later._replace(
        observation=jnp.concatenate([first_observation[None], later.observation]),
        window=jnp.concatenate([first_window[None], later.window]),
    )


def fault(episodes: Episodes, plan: Plan, observations: Space) -> Int[Array, ""]:
    """The status that the steps in use deserve."""
    steps = jnp.arange(len(episodes.observation), dtype=jnp.int32)[:, None]
    seen = episodes.observation
    valid: Bool[Array, "L+1 N"]
    if isinstance(observations, int):
        valid = (seen >= 0) & (seen < observations)
    else:
        valid = jnp.isfinite(seen).all(axis=range(2, seen.ndim))
    bad_observation = (~valid & (steps <= plan.length[None])).any()
    bad_reward = (~jnp.isfinite(episodes.reward) & (steps[:-1] < plan.length[None])).any()
    return jnp.select(
        [bad_observation, bad_reward],
        [jnp.int32(Status.INVALID_OBSERVATION), jnp.int32(Status.NONFINITE_REWARD)],
        jnp.int32(Status.OK),
    )


def discounts(discount: Float[Array, ""], horizon: int) -> Float[Array, " H"]:
    return discount ** jnp.arange(horizon, dtype=jnp.float32)


def probed_transitions(episodes: Episodes, horizon: int) -> Transitions:
    """Step h of stratum h, for every h, on a leading step axis."""
    steps = jnp.arange(horizon)

    def at(values: Array, later: int = 0) -> Array:
        by_stratum = values.reshape(len(values), horizon + 1, -1, *values.shape[2:])
        return by_stratum[steps + later, steps]

    return Transitions(
        at(episodes.window), at(episodes.action), at(episodes.reward), at(episodes.window, 1)
    )
