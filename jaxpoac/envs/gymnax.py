"""gymnax environments as fixed-horizon episodes. Versions 1.x and 0.0.9 both work."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from jaxpoac.core.env import MAX_HORIZON, EndingEnv, Env, Outcome, State
from jaxpoac.core.errors import InputError, check_count, unknown_name
from jaxpoac.core.extras import require
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import as_space
from jaxpoac.envs.functions import DeclaredEnv
from jaxpoac.envs.options import parse_options


class HeldState(NamedTuple):
    inner: State
    ended: Bool[Array, ""]


@pytree_dataclass
class GymnaxEnv(DeclaredEnv, EndingEnv):
    """gymnax starts afresh when an episode ends. This holds a terminal observation instead."""

    params: Any
    inner: Any = static()

    def reset(self, key: PRNGKeyArray) -> tuple[HeldState, Shaped[Array, "..."]]:
        with _default_settings():
            observation, state = self.inner.reset(key, _narrowed(self.params))
        return HeldState(state, jnp.bool_(False)), self.observation_space.cast(observation)

    def step(
        self, key: PRNGKeyArray, state: HeldState, action: Shaped[Array, "..."]
    ) -> tuple[HeldState, Shaped[Array, "..."], Float[Array, ""]]:
        action = self.action_space.cast(action)
        with _default_settings():
            outputs = self.inner.step(key, state.inner, action, _narrowed(self.params))
        # 0.0.9 has one flag, `done`; 1.x has two, `terminated` and `truncated`.
        observation, inner, reward, *flags, _ = outputs
        ended = state.ended | jnp.stack([jnp.asarray(flag, bool) for flag in flags]).any()
        terminal = self.observations - 1 if isinstance(self.observations, int) else 0
        observation = jnp.where(ended, terminal, self.observation_space.cast(observation))
        reward = jnp.where(state.ended, 0, jnp.asarray(reward, jnp.float32).reshape(()))
        return HeldState(inner, ended), observation, reward

    def play(
        self, key: PRNGKeyArray, state: HeldState, action: Shaped[Array, "..."]
    ) -> tuple[HeldState, Outcome]:
        state, observation, reward = self.step(key, state, action)
        return state, Outcome(observation, reward, state.ended, jnp.bool_(False))


def from_gymnax(env: Any, params: Any = None, *, horizon: int | None = None) -> Env:
    """A gymnax environment, wrapped or not. `params` stay inputs of the compiled program.

    Once an episode ends, rewards are zero and the observation is all zeros or, where
    observations are counted, one extra value after the last. `horizon` may be left out where
    every episode has the same length.
    """
    if not all(hasattr(env, name) for name in ("reset", "step", "action_space")):
        raise InputError(f"env must be a gymnax environment, not {env!r}.")
    params = env.default_params if params is None else params
    name = getattr(env, "name", type(env).__name__)
    with _default_settings():
        actions, declared = env.action_space(params), env.observation_space(params)
        first, _ = jax.eval_shape(env.reset, jax.random.key(0), _narrowed(params))
    if not hasattr(first, "shape") or not hasattr(actions, "shape"):
        raise InputError(f"The observations and actions of {name} must be single arrays.")
    # A declared box is not trusted: some observations break its bounds, and some its shape.
    counted = hasattr(declared, "n") and first.shape == ()
    held = GymnaxEnv(
        1.0,
        MAX_HORIZON,
        as_space(int(actions.n) if hasattr(actions, "n") else tuple(actions.shape)),
        as_space(int(declared.n) + 1 if counted else first.shape),
        params,
        env,
    )
    if horizon is None and (horizon := _fixed_length(held)) is None:
        raise InputError(f"Episodes of {name} have no fixed length. Pass `horizon`.")
    return dataclasses.replace(held, horizon=check_count("horizon", horizon, maximum=MAX_HORIZON))


def load_gymnax(text: str, horizon: int | None = None) -> Env:
    """`ID:option=value,...`, where an option belongs to the constructor or to the params."""
    gymnax = require("gymnax", "gymnax")
    typed, _, options = (part.strip() for part in text.partition(":"))
    by_folded = {name.casefold(): name for name in gymnax.registered_envs}
    if typed.casefold() not in by_folded:
        raise unknown_name("gymnax environment", typed, gymnax.registered_envs)
    name = by_folded[typed.casefold()]
    with _default_settings(), _blaming(text):
        env, params = _make(name)
        for_constructor, for_params = _option_kinds(type(env)), _option_kinds(type(params))
        given = parse_options(options, {"horizon": int} | for_params | for_constructor, name)
        own_horizon = given.pop("horizon", None)
        if arguments := {key: given.pop(key) for key in for_constructor if key in given}:
            env, params = _make(name, **arguments)
        params = dataclasses.replace(params, **given)
        return from_gymnax(env, params, horizon=own_horizon if horizon is None else horizon)


@functools.cache
def _make(name: str, **arguments: Any) -> tuple[Any, Any]:
    """One instance for each setting: it is part of the compiled program, known by identity."""
    return require("gymnax", "gymnax").make(name, **arguments)


def _fixed_length(env: GymnaxEnv) -> int | None:
    """The length of every episode, if neither chance nor any action can change it."""

    def length(key: PRNGKeyArray, action: Array) -> Int[Array, ""]:
        _, steps = jax.lax.while_loop(
            lambda carry: ~carry[0].ended & (carry[1] <= MAX_HORIZON),
            lambda carry: (env.step(key, carry[0], action)[0], carry[1] + 1),
            (env.reset(key)[0], jnp.int32(0)),
        )
        return steps

    with jax.ensure_compile_time_eval():
        keys, actions = jax.random.split(jax.random.key(0), 1), env.action_space.blank()[None]
    # With out_axes=None, vmap refuses an output that depends in any way on a mapped input.
    # That is a proof for all keys and actions, which no sample of episodes could give.
    try:
        traced = jax.jit(jax.vmap(length, out_axes=None)).trace(keys, actions)
    except ValueError as error:
        if "out_axes" not in str(error):
            raise
        return None
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(env.params)):
        raise InputError("Traced params leave the length of an episode open. Pass horizon=.")
    steps = int(traced.lower().compile()(keys, actions))
    return steps if steps <= MAX_HORIZON else None


def _option_kinds(build: type) -> dict[str, type]:
    """The arguments that text can give: by annotation, or else by the type of the default."""
    kinds = {}
    for name, parameter in inspect.signature(build).parameters.items():
        for kind in (parameter.annotation, type(parameter.default)):
            if kind in (bool, int, float, str):
                kinds[name] = kind
                break
    return kinds


@contextlib.contextmanager
def _default_settings() -> Iterator[None]:
    """gymnax's environments rely on 32-bit defaults and on implicit promotion."""
    with (
        jax.enable_x64(False),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        yield


def _narrowed(params: Any) -> Any:
    """Where x64 is on, Python numbers have become 64-bit on their way into `jit`."""

    def narrow(leaf: Any) -> Any:
        wide = isinstance(leaf, jax.Array) and leaf.dtype in (jnp.float64, jnp.int64)
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype)) if wide else leaf

    return jax.tree.map(narrow, params)


@contextlib.contextmanager
def _blaming(text: str) -> Iterator[None]:
    """gymnax checks few of its options, so a bad one can surface as any of these."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AssertionError, LookupError, OSError, TypeError, ValueError) as error:
        raise InputError(f"gymnax could not build {text.strip()}: {error}") from error
