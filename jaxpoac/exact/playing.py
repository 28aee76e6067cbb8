"""A group of episodes under a fixed policy, on a JAX simulator or on Gymnasium's copies.

Only the current observations and carries are held, unless the caller asks for a recording.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import exactly
from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError
from jaxpoac.core.products import origins_of, with_origins
from jaxpoac.core.pytrees import take, tree_bytes
from jaxpoac.core.spaces import Space
from jaxpoac.core.status import FaultError, Status
from jaxpoac.core.stored_spaces import check_same_space
from jaxpoac.envs.gymnasium.copies import Copies
from jaxpoac.memory.beliefs import Beliefs
from jaxpoac.memory.rollout import Position, host_rollout, move
from jaxpoac.memory.translated import is_plain
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.base import Mixture, Policy, WindowPolicy, spaces_of
from jaxpoac.policies.graphs import GraphPolicy
from jaxpoac.policies.translated import in_spaces
from jaxpoac.policies.uniform import UniformPolicy

_GROUP_BYTES = 2**26


class Recording(NamedTuple):
    first: Any
    """`[N,...]`: the observations that begin the episodes."""
    actions: Any
    """`[L,N,...]`"""
    observations: Any
    """`[L,N,...]`: those that follow the actions."""


class PlayedGroup(NamedTuple):
    """L is at least the longest episode's length. After an episode's end its rewards are zero."""

    rewards: Float[Array | np.ndarray, "L N"]
    lengths: Int[Array | np.ndarray, " N"]
    terminated: Bool[Array | np.ndarray, " N"]
    recording: Recording | None
    status: Int[ArrayLike, ""]
    """For `refuse_faults`."""


def components_of(env: Env, policy: Policy | Mixture | None) -> tuple[Any, int]:
    """The policies that act in `env`, stacked on a leading axis, and their number."""
    if policy is None:
        policy = UniformPolicy(env.action_space, env.observation_space)
    if isinstance(policy, Mixture):
        components = policy.components
        count = len(jax.tree.leaves(components)[0])
    elif hasattr(policy, "memory") and hasattr(policy, "act"):
        components, count = _stacked_alone(policy), 1
    else:
        raise InputError(
            f"A policy needs a `memory` and an `act`, and this {type(policy).__name__} lacks one."
        )
    spaces = with_origins(env.observation_space), env.action_space
    if own := _spaces_of(components):
        for field, *pair in zip(("observations", "actions"), own, spaces, strict=True):
            check_same_space(field, *pair)
    elif isinstance(components, WindowPolicy) and not is_plain(*spaces):
        return in_spaces(components, *spaces), count
    elif isinstance(memory := components.memory, Windows | VectorWindows | Beliefs | GraphPolicy):
        # A table would clip an index that is out of range, and act on.
        sizes, wanted = (memory.observations, memory.actions), (env.observations, env.actions)
        if sizes != wanted:
            raise InputError(
                f"The policy's observations and actions have sizes {sizes}, but the environment's "
                f"have {wanted}."
            )
    return components, count


def _spaces_of(policy: Any) -> tuple[Space, ...]:
    """Those of its observations and actions, if it knows more than their sizes."""
    knows = any(hasattr(policy.memory, name) for name in ("observation_space", "distribution"))
    return (spaces_of(policy) or ()) if knows else ()


def refuse_faults(status: Int[ArrayLike, "..."]) -> None:
    """From the `status` of any number of groups."""
    if code := int(np.max(status)):
        raise FaultError(Status(code))


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _fault(space: Space, observation: Any, acts: Bool[Array, " N"]) -> Int[Array, ""]:
    """The status that observations deserve where a policy `acts` on them. None reads the last."""
    status = jnp.int32(Status.INVALID_OBSERVATION) * (acts & ~space.contains(observation)).any()
    if (legal := space.legal(observation)) is None:
        return status
    stuck = jnp.int32(Status.NO_LEGAL_ACTION) * (acts & ~legal.any(axis=-1)).any()
    return jnp.maximum(status, stuck)


def step_bytes(env: Env) -> int:
    """What a recording takes for one step of one episode."""
    return 4 + tree_bytes(
        jax.eval_shape(lambda: (env.observation_space.blank(), env.action_space.blank()))
    )


@jax.jit
def _stacked_alone(policy: Policy) -> Any:
    """Outside `jit`, each leaf's shape would be a compilation."""
    return take(policy, None)


def largest_group(env: Env, components: Any, record: bool) -> int:
    """How many episodes to play side by side at most, where each may hold images or logits."""
    size = tree_bytes(jax.eval_shape(_held, env, components)) + 16 * getattr(
        components, "outputs", 0
    )
    if record:
        size += horizon_of(env) * step_bytes(env)
    return max(_GROUP_BYTES // size, 1)


@functools.partial(jax.jit, static_argnums=(3, 4))
def play_in_jax(
    env: Env, policy: Any, key: PRNGKeyArray, episodes: int, record: bool
) -> PlayedGroup:
    reset_key, key = jax.random.split(key)
    states, first = exactly(env.reset_batch)(reset_key, episodes)
    # XLA would spend seconds on checking first observations that are constant.
    first = jax.lax.optimization_barrier(first)
    memory, space, never = policy.memory, env.observation_space, jnp.zeros(episodes, bool)

    def advance(now: Any, step: Int[Array, ""]) -> tuple[Any, Any]:
        states, position, lengths, status = now
        act_key, step_key = jax.random.split(jax.random.fold_in(key, step))
        action = policy.act(act_key, step, position.carry)
        states, outcome = exactly(env.play_batch)(step_key, states, action)
        live = ~position.ended
        lengths = jnp.where(live, step + 1, lengths)
        position, reward = move(memory, position, action, outcome, env.can_end)
        kept = (action, position.observation) if record else None
        acts = ~position.ended & (step + 1 < horizon_of(env))
        status = jnp.maximum(status, _fault(space, position.observation, acts))
        return (states, position, lengths, status), (reward, kept)

    position = Position(first, jax.vmap(memory.first)(first), never, never)
    start = states, position, jnp.zeros(episodes, jnp.int32), _fault(space, first, ~never)
    scan: Any = _scan_while_live if env.can_end else jax.lax.scan
    steps = jnp.arange(horizon_of(env), dtype=jnp.int32)
    (_, last, lengths, status), (rewards, kept) = scan(advance, start, steps)
    recording = Recording(first, *kept) if record else None
    return PlayedGroup(rewards, lengths, last.ended & ~last.truncated, recording, status)


def play_on_host(
    copies: Copies, horizon: int, policy: Any, key: PRNGKeyArray, episodes: int, record: bool
) -> PlayedGroup:
    """`episodes` is at most the number of copies. Each gets a seed of its own from `key`."""
    act_key, reset_key = jax.random.split(key)
    seeds = np.asarray(jax.random.bits(reset_key, (episodes,), np.uint32))
    space, every = copies.observation_space, np.ones(episodes, bool)
    # A policy measures readings from the origins that it learned with, and a user's own from zero.
    copies.origins = origins_of((*_spaces_of(policy), with_origins(space))[0])
    first = copies.reset(every, seeds.tolist())
    refuse_faults(_fault(space, first, every))
    act, limits = jax.tree_util.Partial(_act, policy, act_key), np.full(episodes, horizon)
    lengths, terminated = np.zeros(episodes, np.int32), np.zeros(episodes, bool)
    rewards, kept = [], []
    for action, outcome, live in host_rollout(policy.memory, act, copies.step, first, limits):
        rewards.append(outcome.reward)
        if record:
            kept.append((action, outcome.observation))
        lengths += live
        acts = live & ~(outcome.terminated | outcome.truncated) & (lengths < horizon)
        refuse_faults(_fault(space, outcome.observation, acts))
        terminated |= live & outcome.terminated
    recording = None
    if record:
        recording = Recording(first, *jax.tree.map(lambda *rows: np.stack(rows), *kept))
    return PlayedGroup(np.stack(rewards), lengths, terminated, recording, 0)


def _act(policy: Any, key: PRNGKeyArray, step: Int[Array, ""], carry: Any) -> Any:
    return policy.act(jax.random.fold_in(key, step), step, carry)


def _scan_while_live(body: Callable[..., Any], start: Any, steps: Int[Array, " L"]) -> Any:
    """A `scan` whose rows are zeros, and cost nothing, once every episode has ended."""
    shapes = jax.eval_shape(body, start, steps[0])
    # The first step settles the dtypes of Python numbers in a user's first state.
    start = jax.tree.map(lambda leaf, shape: jnp.asarray(leaf, shape.dtype), start, shapes[0])
    idle = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes[1])

    def advance(now: Any, step: Int[Array, ""]) -> Any:
        return jax.lax.cond(now[1].ended.all(), lambda now, _: (now, idle), body, now, step)

    return jax.lax.scan(advance, start, steps)


def _held(env: Env, components: Any) -> tuple[Any, Any, Any]:
    """One episode's state, observation and carry."""
    blank = None, env.observation_space.blank()
    state, observation = env.reset(jax.random.key(0)) if env.runs_in_jax else blank
    return state, observation, take(components, 0).memory.first(observation)
