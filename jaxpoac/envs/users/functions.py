"""Environments made from a user's own `reset` and `step`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from jaxpoac.core.checks import checked_discount
from jaxpoac.core.env import MAX_HORIZON, EndingEnv, Env, Info, Outcome, State
from jaxpoac.core.errors import InputError, check_count, if_in_reach
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.masks import Masked
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.core.spaces import Space
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.base.observed_spaces import in_types_of
from jaxpoac.envs.base.offsets import check_offsets
from jaxpoac.envs.base.signatures import check_mask, check_signatures, interchangeable, split_info
from jaxpoac.envs.wrappers.observed_rewards import observing_reward


@pytree_dataclass
class FunctionEnv(DeclaredEnv):
    reset_fn: jax.tree_util.Partial
    step_fn: jax.tree_util.Partial

    def reset(self, key: PRNGKeyArray) -> tuple[State, Shaped[Array, "..."]]:
        state, observation = self.reset_fn(key)
        return state, self.observation_space.cast(observation)

    def step(self, key: PRNGKeyArray, state: State, action: Any) -> tuple:
        return self._stepped(key, state, action)[0]

    def play_with_info(
        self, key: PRNGKeyArray, state: State, action: Any
    ) -> tuple[State, Outcome, Info]:
        (later, observation, reward, *ends), info = self._stepped(key, state, action)
        never = jnp.bool_(False)
        return later, Outcome(observation, reward, ends[0] if ends else never, never), info

    def _stepped(self, key: PRNGKeyArray, state: State, action: Any) -> tuple[tuple, Info]:
        (later, observation, reward, *ends), info = split_info(self.step_fn(key, state, action))
        later = jax.tree.map(_in_dtype_of, state, later)
        observation = self.observation_space.cast(observation)
        ends = [jnp.asarray(flag, bool) for flag in ends]
        return (later, observation, jnp.asarray(reward, jnp.float32), *ends), info

    def simulator(self) -> "FunctionEnv":
        check_signatures(self.reset_fn, self.step_fn, self.action_space, self.observation_space)
        return self


@pytree_dataclass
class EndingFunctionEnv(FunctionEnv, EndingEnv):
    """Its `step` says when an episode has ended."""


def _in_dtype_of(before: Any, after: Any) -> Any:
    """`scan` needs one dtype throughout, which Python numbers and x64 would otherwise upset."""
    old, new = jax.typeof(before), jax.typeof(after)
    differs = old.dtype != new.dtype and not old.weak_type
    return jnp.asarray(after, old.dtype) if differs and interchangeable(old, new) else after


def make_env(
    reset: Callable[..., Any],
    step: Callable[..., Any],
    *,
    horizon: int,
    actions: Any,
    observations: Any,
    discount: Float[ArrayLike, ""] = 1.0,
    action_mask: Callable[[Any], ArrayLike] | None = None,
    observe_reward: bool = False,
) -> Env:
    """Wrap `reset(key) -> (state, obs)` and `step(key, state, action) -> (state, obs, reward)`.

    Both are pure JAX functions of one episode. Bind parameters with `jax.tree_util.Partial`
    and they stay inputs of the compiled program: new values compile nothing. `step` may return a
    fourth value, `terminated`; `horizon` is then a cap. It may also end with a dict, `info`, whose
    numbers `actor_critic` and `ppo` record.

    `actions` and `observations` are counts, shapes, gymnax or Gymnasium spaces, or dicts and
    tuples of these. `action_mask(obs)` gives a boolean for each action, true where it is legal.

    Building a learner traces both, and refuses a wrong number of outputs, an observation or reward
    of the wrong shape or dtype, and a state that `step` changes in structure, shape or dtype.

    Args:
        reset: Starts one episode.
        step: Takes one step of it.
        horizon: The steps in an episode.
        actions: A count, a shape, a gymnax or Gymnasium space, or a dict or tuple of these.
        observations: As for `actions`.
        discount: The weight of each step's reward against the last one's.
        action_mask: From one observation to a boolean for each action, true where it is legal.
        observe_reward: Whether the learner sees the pair of the observation and the last reward,
            which is 0 at first. `observations` and `action_mask` are about the observation alone.

    Examples:
        >>> def reset(key):
        ...     return 0, 0
        >>> def step(key, state, action):
        ...     return state, 0, 1.0 * action
        >>> jaxpoac.make_env(reset, step, horizon=5, actions=2, observations=1).horizon
        5
    """
    functions = _as_pytree("reset", reset), _as_pytree("step", step)
    actions, seen = checked_declaration(discount, horizon, actions, observations)[2:]
    # Faulty functions are refused when a learner is built.
    found = if_in_reach(lambda: check_signatures(*functions, actions, seen))
    example, ends, names = found or (None, False, ())
    seen = in_types_of(seen, example)
    if found:
        reset, step = functions
        check_offsets(seen, example, reset, lambda *given: step(*given, actions.blank())[:2])
    declaration = checked_declaration(discount, horizon, actions, seen, action_mask)
    env = (EndingFunctionEnv if ends else FunctionEnv)(*declaration, *functions, info_names=names)
    return observing_reward(env, observe_reward)


def checked_declaration(
    discount: Float[ArrayLike, ""],
    horizon: int,
    actions: Any,
    observations: Any,
    action_mask: Callable[[Any], ArrayLike] | None = None,
) -> tuple[Float[ArrayLike, ""], int, Space, Space]:
    """The fields of a `DeclaredEnv`."""
    horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    taken, seen = convert_space(actions, "actions"), convert_space(observations, "observations")
    if action_mask is not None:
        if seen.masked:
            raise InputError("The observation has an `action_mask` field. Leave the function out.")
        seen = Masked(seen, action_mask)
    check_mask(seen, taken)
    return checked_discount(discount), horizon, taken, seen


def _as_pytree(field: str, function: Callable[..., Any]) -> jax.tree_util.Partial:
    if not callable(function):
        raise InputError(f"{field} must be a function, not {function!r}.")
    partial = jax.tree_util.Partial
    return function if isinstance(function, partial) else partial(function)
