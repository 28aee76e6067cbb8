"""What a suite's file provides, and the environment that is made of it."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, UInt32

from jaxpoac.core.checks import checked_discount
from jaxpoac.core.env import MAX_HORIZON, EndingEnv, Info, Outcome, State, faded_horizon
from jaxpoac.core.errors import InputError, check_count, unknown_name
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Space
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.base.infos import numbers_in
from jaxpoac.envs.base.libraries import default_settings, naming_trace
from jaxpoac.envs.base.observed_spaces import observed_space
from jaxpoac.envs.base.signatures import change_fault
from jaxpoac.envs.users.functions import checked_declaration
from jaxpoac.envs.wrappers.hiding import View, hiding


class Game(NamedTuple):
    """One environment of a suite. Its functions get legacy keys, which states may hold."""

    reset: Callable[[UInt32[Array, " 2"]], tuple[State, Any]]
    step: Callable[[UInt32[Array, " 2"], State, Any], tuple[State, Outcome, Any]]
    """From a key, a state and an action to the next state, the outcome and a dict of info."""
    actions: Space
    observations: Space | None = None
    """None for real arrays of the shapes that `reset` gives, and any `action_mask` field."""
    limit: int | None = None
    """The time limit, which is the default horizon."""


class Suite(NamedTuple):
    names: Callable[[], Iterable[str]]
    make: Callable[..., Game]
    """From one of the names, and options as keywords."""
    limit_option: str | None = None
    """The option that sets the time limit. Without one, the limit is only a default horizon."""
    limit_follows_horizon: bool = False
    """Whether a shorter horizon sets that option too."""


class TracedGame(NamedTuple):
    game: Game
    state: tuple[Any, tuple[Any, ...]]
    """The structure of a state, and the dtypes that a step leaves in it."""
    observations: Space
    info_names: tuple[str, ...]


@pytree_dataclass
class SuiteEnv(DeclaredEnv, EndingEnv):
    build: Callable[[int | None], TracedGame] = static()
    """From the horizon. Equal ones give the same game, and so share a compilation."""
    view: View | None = static()

    def with_horizon(self, horizon: int) -> "SuiteEnv":
        self.build(horizon)
        return dataclasses.replace(self, horizon=horizon)

    @jax.jit(inline=True)
    def reset(self, key: PRNGKeyArray) -> tuple[State, Any]:
        with default_settings():
            state, observation = self.build(self.horizon).game.reset(_legacy(key))
            return self._settled(state), self._shown(observation)

    @jax.jit(inline=True)
    def play_with_info(
        self, key: PRNGKeyArray, state: State, action: Any
    ) -> tuple[State, Outcome, Info]:
        with default_settings():
            state, outcome, info = _step(self.build(self.horizon).game, _legacy(key), state, action)
            shown = self._shown(outcome.observation)
            return self._settled(state), outcome._replace(observation=shown), info

    def _settled(self, state: State) -> State:
        structure, dtypes = self.build(self.horizon).state
        return structure.unflatten(map(jnp.asarray, jax.tree.leaves(state), dtypes))

    def _shown(self, observation: Any) -> Any:
        shown = observation if self.view is None else self.view(observation)
        return self.observation_space.cast(shown)


def traced(game: Game, name: str) -> TracedGame:
    def one_step(key: UInt32[Array, " 2"]) -> tuple[Any, ...]:
        state, first = game.reset(key)
        return state, first, *_step(game, key, state, game.actions.blank())

    with default_settings(), naming_trace(name):
        state, first, later, _, info = jax.eval_shape(one_step, jnp.zeros(2, jnp.uint32))
        if fault := change_fault("state", state, later, lambda *_: True):
            raise InputError(f"step {fault}.")
    leaves, structure = jax.tree.flatten(later)
    observations = game.observations or observed_space(None, first)
    return TracedGame(game, (structure, tuple(x.dtype for x in leaves)), observations, tuple(info))


def suite_env(
    build: Callable[[int | None], TracedGame],
    name: str,
    horizon: int | None = None,
    discount: Float[ArrayLike, ""] = 1.0,
    hide: Iterable[int] | None = None,
) -> SuiteEnv:
    if horizon is None and (horizon := build(None).game.limit) is None:
        horizon = faded_horizon(checked_discount(discount), f"{name} has no time limit")
    own = build(check_count("horizon", horizon, maximum=MAX_HORIZON))
    spaces = own.game.actions, own.observations
    discount, horizon, actions, seen = checked_declaration(discount, horizon, *spaces)
    view, seen = (None, seen) if hide is None else hiding(seen, hide, actions)
    return SuiteEnv(discount, horizon, actions, seen, build, view, info_names=own.info_names)


def named(what: str, typed: Any, names: Iterable[str]) -> str:
    """The one of `names` that was typed, in any case."""
    by_folded = {name.casefold(): name for name in names}
    if str(typed).casefold() not in by_folded:
        raise unknown_name(what, str(typed), sorted(by_folded.values()))
    return by_folded[str(typed).casefold()]


def _step(
    game: Game, key: UInt32[Array, " 2"], state: State, action: Any
) -> tuple[State, Outcome, Info]:
    state, (observation, reward, *flags), info = game.step(key, state, game.actions.cast(action))
    terminated, truncated = (jnp.asarray(flag, bool) for flag in flags)
    outcome = Outcome(observation, jnp.asarray(reward, jnp.float32), terminated, truncated)
    return state, outcome, numbers_in(info)


def _legacy(key: PRNGKeyArray) -> UInt32[Array, " 2"]:
    """Whatever kind of key the user has, a checkpoint can store this one."""
    return jax.random.bits(key, (2,), jnp.uint32)
