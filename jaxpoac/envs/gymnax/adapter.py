"""gymnax environments as episodes that end. Versions 1.x and 0.0.9 both work."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.env import MAX_HORIZON, EndingEnv, Env, Info, Outcome, State, faded_horizon
from jaxpoac.core.errors import InputError, check_count, unknown_name
from jaxpoac.core.extras import require
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.masks import unmasked
from jaxpoac.core.pytrees import pytree_dataclass, select, stack, static
from jaxpoac.core.spaces import Discrete, Space
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.base.libraries import building, default_settings, naming_trace
from jaxpoac.envs.base.observed_spaces import observed_space
from jaxpoac.envs.base.offsets import check_offsets
from jaxpoac.envs.base.options import parse_options
from jaxpoac.envs.base.signatures import change_fault
from jaxpoac.envs.gymnax.limits import LIMIT, limit_refusal, params_reaching, time_limit
from jaxpoac.envs.gymnax.steps import advance, begin
from jaxpoac.envs.users.functions import checked_declaration
from jaxpoac.envs.wrappers.hiding import hiding, parse_coordinates
from jaxpoac.envs.wrappers.observed_rewards import observing_reward
from jaxpoac.envs.wrappers.ranges import split_ranges, with_ranges

_OWN_OPTIONS = {"horizon": int, "discount": float, "hide": str}


class HeldState(NamedTuple):
    inner: State
    ended: Bool[Array, ""]
    steps: Int[Array, ""]


@pytree_dataclass
class GymnaxEnv(DeclaredEnv, EndingEnv):
    """gymnax starts afresh when an episode ends. This stays where it was."""

    params: Any
    inner: Any = static()
    static_params: Callable[[], Any] | None = static()
    """In place of `params`, for an environment that cannot be traced with them as inputs."""
    view: Callable[[Any], Any] | None = static()
    prolonged: bool = static()
    """Whether episodes may run past the default params' time limit."""

    @property
    def raised_limit(self) -> bool:
        return self.prolonged

    def with_horizon(self, horizon: int) -> "GymnaxEnv":
        given = self.params if self.static_params is None else self.static_params()
        with default_settings():
            params = params_reaching(self.inner, given, horizon, self.prolonged)
        if params is given:
            return dataclasses.replace(self, horizon=horizon)
        held: Any = {"static_params": lambda: params} if self.static_params else {"params": params}
        return dataclasses.replace(self, horizon=horizon, prolonged=True, **held)

    @jax.jit(inline=True)
    def reset(self, key: PRNGKeyArray) -> tuple[HeldState, Any]:
        with default_settings():
            observation, state = begin(self.inner, key, self._params)
            # Python numbers would otherwise leave `jit` as 64-bit, where x64 is on.
            state = jax.tree.map(jnp.asarray, state)
            return HeldState(state, jnp.bool_(False), jnp.int32(0)), self._shown(observation)

    @jax.jit(inline=True)
    def play_with_info(
        self, key: PRNGKeyArray, state: HeldState, action: Any
    ) -> tuple[HeldState, Outcome, Info]:
        action, steps = self.action_space.cast(action), state.steps + 1
        with default_settings():
            later, outcome, info, true = advance(
                self.inner, key, state.inner, action, self._params, steps
            )
            ended = state.ended | outcome.terminated | outcome.truncated
            # As in gymnax, no step is ever taken from a terminal state.
            held = HeldState(select(ended, state.inner, later), ended, steps)
            observation = self._shown(outcome.observation)
        observation = observation if true else self._blanked(observation, ended)
        return held, outcome._replace(observation=observation), info

    def step(
        self, key: PRNGKeyArray, state: HeldState, action: Any
    ) -> tuple[HeldState, Any, Float[Array, ""]]:
        """With no flag to give, this shows an ending by a terminal observation."""
        later, (observation, reward, _, _) = self.play(key, state, action)
        return later, self._blanked(observation, later.ended), jnp.where(state.ended, 0, reward)

    @property
    def _params(self) -> Any:
        return _narrowed(self.params) if self.static_params is None else self.static_params()

    def _shown(self, observation: Any) -> Any:
        shown = observation if self.view is None else self.view(observation)
        return self.observation_space.cast(shown)

    def _blanked(self, observation: Any, ended: Bool[Array, ""]) -> Any:
        space = unmasked(self.observation_space)
        terminal = space.n - 1 if isinstance(space, Discrete) else space.blank()
        return select(ended, terminal, observation)


def from_gymnax(
    env: Any,
    params: Any = None,
    *,
    horizon: int | None = None,
    discount: Float[ArrayLike, ""] = 1.0,
    action_mask: Callable[[Any], ArrayLike] | None = None,
    hide: Iterable[int] | None = None,
    observe_reward: bool = False,
) -> Env:
    """A gymnax environment, wrapped or not.

    If you call `step` yourself, rewards after an episode's end are zero and the observation is
    all zeros or, where observations are counted, one extra value after the last.

    The state needs no `time`; `max_steps_in_episode` then applies if it is above gymnax's default
    of 1. Wrappers always run. gymnax's reset on every step is skipped, except under a wrapper of
    your own or where the environment overrides `step`. An episode's last observation passes
    through every wrapper. It is blank where gymnax's own `step` cannot be reached through their
    attributes: `info["final_observation"]` is never read, since wrappers seldom change it.

    Args:
        env: From gymnax 1.x or 0.0.9, and not already batched.
        params: They stay inputs of the compiled program, unless the environment needs them static.
        horizon: Defaults to the length of an episode if neither chance nor any action changes that,
            and otherwise to `max_steps_in_episode`, or to where a discount has fallen to 10⁻⁶. A
            longer horizon raises that limit if it is the default one, and is refused otherwise.
        discount: The weight of each step's reward against the last one's.
        action_mask: From one observation to a boolean for each action, true where it is legal.
        hide: Flat coordinates to drop from the observation. `action_mask` still sees them, and the
            observation is then a dict of `observation` and `action_mask`.
        observe_reward: Whether the learner sees the pair of the observation and the last reward.

    Examples:
        >>> import gymnax
        >>> pole = jaxpoac.from_gymnax(*gymnax.make("CartPole-v1"), horizon=50, hide=[1, 3])
        >>> pole.observations
        (2,)
    """
    if isinstance(env, type) or not all(
        hasattr(env, name) for name in ("reset", "step", "action_space")
    ):
        raise InputError(f"env must be a gymnax environment, not {env!r}.")
    params = given = env.default_params if params is None else params
    if horizon is not None:
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    name = getattr(env, "name", type(env).__name__)
    with default_settings():
        with naming_trace(name), jax.ensure_compile_time_eval():
            if horizon is not None:
                params = params_reaching(env, params, horizon)
            actions, declared = (
                _action_space(env.action_space(params)),
                env.observation_space(params),
            )
        try:
            inputs, fixed = params, None
            first, names = _traced(env, actions, name, lambda inputs: inputs, _narrowed(params))
        except InputError:
            inputs, fixed = None, lambda: params
            first, names = _traced(env, actions, name, lambda _: params, None)
    observations = observed_space(declared, first)
    if isinstance(observations, Discrete):
        observations = Discrete(observations.n + 1)
    stated = MAX_HORIZON if horizon is None else horizon
    factor, steps, _, observations = checked_declaration(
        discount, stated, actions, observations, action_mask
    )

    def step(key: PRNGKeyArray, state: State) -> tuple[State, Any]:
        later, outcome, *_ = advance(env, key, state, actions.blank(), narrow, jnp.int32(1))
        return later, outcome.observation

    view, narrow = None, _narrowed(params)
    if hide is not None:
        view, observations = hiding(observations, hide, actions)
    else:
        with default_settings():
            check_offsets(observations, first, lambda key: begin(env, key, narrow)[::-1], step)
    own = inputs, env, fixed, view, params is not given
    held = GymnaxEnv(factor, steps, actions, observations, *own, info_names=names)
    if (horizon := horizon or _fixed_length(held) or time_limit(params)) is None:
        lack = f"no fixed length, and no {LIMIT} that is known to be at most {MAX_HORIZON:,}"
        horizon = faded_horizon(factor, f"Episodes of {name} have {lack}")
    return observing_reward(dataclasses.replace(held, horizon=horizon), observe_reward)


def _action_space(declared: Any) -> Space:
    known = any(hasattr(declared, name) for name in ("n", "nvec", "low", "minimum", "spaces"))
    return convert_space(declared if known else getattr(declared, "shape", declared), "actions")


def _traced(env: Any, actions: Space, name: str, read: Callable[[Any], Any], inputs: Any) -> Any:
    """The shapes of an observation and the info's names, once a step fits with a reset."""

    def one_step(key: PRNGKeyArray, inputs: Any) -> tuple[Any, ...]:
        first, state = begin(env, key, read(inputs))
        action = actions.blank()
        later, outcome, info, _ = advance(env, key, state, action, read(inputs), jnp.int32(1))
        return first, state, outcome.observation, later, info

    with naming_trace(name):
        first, state, second, later, info = jax.eval_shape(one_step, jax.random.key(0), inputs)
        fault = change_fault("observation", first, second, lambda *_: True)
        if fault := fault or change_fault("state", state, later, _holds):
            raise InputError(f"step {fault}.")
    return first, tuple(info)


def _holds(first: Any, later: Any) -> bool:
    """Whether a loop that starts with `first` can carry `later`."""
    same = first.dtype == later.dtype
    return same or first.weak_type or jnp.result_type(first, later) == first.dtype


def load_gymnax(text: str, horizon: int | None = None) -> Env:
    """`ID:option=value,...`, where an option is the constructor's, the params' or our own."""
    gymnax = require("gymnax", "gymnax")
    typed, _, options = (part.strip() for part in text.partition(":"))
    by_folded = {name.casefold(): name for name in gymnax.registered_envs}
    if typed.casefold() not in by_folded:
        raise unknown_name("gymnax environment", typed, gymnax.registered_envs)
    name = by_folded[typed.casefold()]
    with default_settings(), building("gymnax", text):
        env, params = _make(name)
        for_constructor, for_params = _option_kinds(type(env)), _option_kinds(type(params))
        theirs = for_params | for_constructor
        options, ranges = split_ranges(options, _OWN_OPTIONS | theirs, name)
        if fixed := ranges.keys() - (for_params.keys() - for_constructor.keys() - {LIMIT}):
            raise InputError(f"The option {min(fixed)} takes one value, and no range.")
        given = parse_options(options, _OWN_OPTIONS | theirs, name)
        own_horizon = given.pop("horizon", None)
        own = {key: given.pop(key) for key in _OWN_OPTIONS.keys() - theirs.keys() if key in given}
        if "hide" in own:
            own["hide"] = parse_coordinates(own["hide"])
        if arguments := {key: given.pop(key) for key in for_constructor if key in given}:
            env, params = _make(name, **arguments)
        params = dataclasses.replace(params, **given)
        horizon = own_horizon if horizon is None else horizon
        # A length that is fixed under one draw need not be under the next.
        horizon = time_limit(params) if horizon is None and ranges else horizon
        made = from_gymnax(env, params, horizon=horizon, **own)
    # A limit that was typed is the user's own, even if it equals the default.
    if LIMIT in given and made.horizon > given[LIMIT]:
        raise limit_refusal(made.horizon, int(given[LIMIT]))
    return with_ranges(made, ranges)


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
        keys, actions = jax.random.split(jax.random.key(0), 1), stack(env.action_space.blank())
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


def _narrowed(params: Any) -> Any:
    """Where x64 is on, Python numbers have become 64-bit on their way into `jit`."""

    def narrow(leaf: Any) -> Any:
        wide = isinstance(leaf, jax.Array) and leaf.dtype in (jnp.float64, jnp.int64)
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype)) if wide else leaf

    return jax.tree.map(narrow, params)
