"""Environments whose parameters are drawn anew for each episode."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, UInt32

from jaxpoac.core.env import EndingEnv, Env, Info, Outcome, State
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.base.signatures import tracing_fault


class DrawnState(NamedTuple):
    seed: UInt32[Array, " 2"]
    """Every step repeats the draw from this, so that functions may close over what was drawn."""
    inner: State


@pytree_dataclass
class DrawnEnv(DeclaredEnv):
    build: jax.tree_util.Partial

    def reset(self, key: PRNGKeyArray) -> tuple[DrawnState, Any]:
        draw_key, key = jax.random.split(key)
        seed = jax.random.bits(draw_key, (2,), jnp.uint32)
        state, observation = self._drawn(seed).reset(key)
        return DrawnState(seed, state), observation

    def step(self, key: PRNGKeyArray, state: DrawnState, action: Any) -> tuple:
        return self._call("step", key, state, action)

    def play_with_info(
        self, key: PRNGKeyArray, state: DrawnState, action: Any
    ) -> tuple[DrawnState, Outcome, Info]:
        return self._call("play_with_info", key, state, action)

    def _call(self, method: str, key: PRNGKeyArray, state: DrawnState, action: Any) -> Any:
        later, *rest = getattr(self._drawn(state.seed), method)(key, state.inner, action)
        return DrawnState(state.seed, later), *rest

    def _drawn(self, seed: UInt32[Array, " 2"]) -> Env:
        return self.build(jax.random.wrap_key_data(seed, impl="threefry2x32"))


@pytree_dataclass
class EndingDrawnEnv(DrawnEnv, EndingEnv):
    def play(self, key: PRNGKeyArray, state: DrawnState, action: Any) -> tuple[State, Outcome]:
        return self._call("play", key, state, action)


def draw_per_episode(build: Callable[[PRNGKeyArray], Env]) -> Env:
    """An environment that plays `build(key)`, with a new key for each episode.

    The learner is not shown what was drawn. Spaces, horizon, discount and a mask function must
    not depend on the key. The draw is repeated at every step, so make a costly one in your own
    `reset`, and keep it in the state.

    Args:
        build: A pure JAX function from a key to an environment, such as one from `from_gymnax`,
            `make_env` or `make_tabular`. Values bound with `jax.tree_util.Partial` stay inputs of
            the compiled program.

    Examples:
        >>> def bandit(key):
        ...     best = jax.random.randint(key, (), 0, 2)
        ...     step = lambda key, state, action: (state, 0, 1.0 * (action == best))
        ...     sizes = {"horizon": 10, "actions": 2, "observations": 1}
        ...     return jaxpoac.make_env(lambda key: (0, 0), step, **sizes, observe_reward=True)
        >>> jaxpoac.draw_per_episode(bandit).horizon
        10
    """
    if not callable(build):
        raise InputError(f"build must be a function from a key to an environment, not {build!r}.")
    env = build(key := jax.random.key(0))
    if not isinstance(env, Env) or not env.runs_in_jax:
        raise InputError(f"build must return an environment that runs in JAX, not {env!r}.")
    _check_traces(build, key)
    partial, kind = jax.tree_util.Partial, EndingDrawnEnv if env.can_end else DrawnEnv
    declared = env.discount, env.horizon, env.action_space, env.observation_space
    held = build if isinstance(build, partial) else partial(build)
    return kind(*declared, held, info_names=env.info_names)


def _check_traces(build: Callable[[PRNGKeyArray], Env], key: PRNGKeyArray) -> None:
    def discount(key: PRNGKeyArray) -> Any:
        env = build(key)
        # A user's own functions are checked here.
        env.simulator()
        return env.discount

    keys = jax.random.split(key, 1)
    try:
        # With out_axes=None, vmap refuses an output that depends on the key.
        jax.eval_shape(jax.vmap(discount, out_axes=None), keys)
    except InputError:
        raise
    except Exception as error:
        if "out_axes" in str(error):
            raise InputError("The discount must not depend on the key that build gets.") from None
        raise InputError(f"build {tracing_fault(error)}.") from error
