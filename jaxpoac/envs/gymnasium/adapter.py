"""From a Gymnasium environment, or its ID and options, to a checked `GymnasiumEnv`."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from jaxpoac.core.checks import checked_discount
from jaxpoac.core.env import MAX_HORIZON, faded_horizon
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.extras import require
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.masks import OBSERVATION_FIELD, MaskField
from jaxpoac.core.products import MASK_FIELD, Product, by_sorted_keys
from jaxpoac.core.spaces import Discrete, Space
from jaxpoac.envs.base.options import call_options, split_options
from jaxpoac.envs.gymnasium import sources
from jaxpoac.envs.gymnasium.checks import check_usable
from jaxpoac.envs.gymnasium.clipping import clipping_note
from jaxpoac.envs.gymnasium.env import GymnasiumEnv, nests_under_mask, renumbered, spaces_of
from jaxpoac.envs.gymnasium.infos import found_info_names
from jaxpoac.envs.gymnasium.masks import READINGS, first_mask, mask_field
from jaxpoac.envs.gymnasium.origins import with_found_origins
from jaxpoac.envs.users.code import blaming, current_module, source_digest
from jaxpoac.envs.users.functions import checked_declaration
from jaxpoac.envs.wrappers.hiding import hiding, parse_coordinates
from jaxpoac.envs.wrappers.observed_rewards import observing_reward

ADAPTER_OPTIONS: dict[str, type] = {
    "horizon": int,
    "discount": float,
    "hide": str,
    "action_mask": object,
    "subprocesses": int,
}
_MOST_SUBPROCESSES = 1024


def from_gymnasium(
    source: str | Callable[[], Any] | Any,
    *,
    horizon: int | None = None,
    discount: float = 1.0,
    hide: Iterable[int] | None = None,
    action_mask: bool | str = True,
    subprocesses: int = 0,
    observe_reward: bool = False,
    info_names: Iterable[str] | None = None,
) -> GymnasiumEnv:
    """An ID, an environment to copy, a function that makes one, or a vector environment.

    `Discrete` spaces are renumbered from 0, unless they are parts of a larger one. `Box`
    observations become float32. Where that would blur a reading, such as a clock's, an offset is
    subtracted first; a few short episodes are tried to find it. `Box` actions are clipped to their
    bounds, and rounded if the box holds integers. Text fields are left out, with a notice. Keys
    that cannot be sorted, such as an enum's, go by their `str`.

    Each seeded reset also seeds any generator of NumPy or `random` that a copy holds, unless it
    is in a subprocess of your own vector environment. Each copy's `RecordVideo` gets its own name.

    A mask in `info["action_mask"]`, or else from an `action_masks()` method, becomes a field: an
    observation that was no `Dict` becomes `{"observation": ..., "action_mask": ...}`, which is what
    `policy.memory` and `tell` take.

    A wrapper with running statistics, such as `NormalizeObservation` or `NormalizeReward`, is
    refused unless they are frozen. A saved policy would lack them, and learners normalise anyway.

    A vector environment is used in any autoreset mode, and left open. Gymnasium's own two kinds,
    ALE's and EnvPool's have each copy reset when its episode stops. Any other kind, or one behind a
    wrapper that may keep state, is left to reset itself. A copy then idles from the end of one
    episode to the start of the next, and those steps use up the budget but teach nothing. EnvPool
    takes its seed when it is made, and not from the run's key.

    Args:
        source: An environment is deep-copied, with any changes made since it was built. A notice
            names what a copy cannot have of its own, such as a handle on a physics engine; a
            function avoids that. A vector environment's copies that are not in use keep stepping,
            and those steps are not counted.
        horizon: Defaults to the environment's time limit or, with none, to where `discount` has
            fallen to 10⁻⁶. A longer one raises the limit that the ID was registered with. Past any
            other limit, or a vector environment's, it is refused.
        discount: The weight of each step's reward against the last one's.
        hide: Flat coordinates to drop from the observation.
        action_mask: Whether to honour a mask from `info` or from the method. For actions with
            several entries, a mask has a value for each combination ("joint"), or a vector for each
            entry, joined or in a tuple ("entries"). Give that word where the length fits both.
        subprocesses: How many processes share the copies. With 0, this one steps them. More pay
            only where a step is slow. They need an ID or a function, and a script must keep its
            work under `if __name__ == "__main__":`.
        observe_reward: Whether the learner sees the pair of the observation, with any mask, and
            the last reward, which is 0 at first.
        info_names: The numbers of `info` that `actor_critic` and `ppo` record, as they stand at an
            episode's last step. One in a nested dict is named `outer/inner`. By default they are
            found here, by playing one episode for at most 256 steps, or a vector environment for
            one step. Give the names, or `()`, and no step is played for them.

    Examples:
        >>> pole = jaxpoac.from_gymnasium("CartPole-v1", hide=[1, 3])
        >>> pole.horizon, pole.observations
        (500, (2,))
    """
    gymnasium = require("gymnasium", "gymnasium")
    if action_mask not in (True, False, *READINGS):
        raise InputError(
            f"action_mask must be true, false, 'joint' or 'entries', not {action_mask!r}."
        )
    subprocesses = check_count("subprocesses", subprocesses, 0, _MOST_SUBPROCESSES)
    source = sources.Registered(source.strip()) if isinstance(source, str) else source
    with sources.opened(source) as env:
        check_usable(env)
        if subprocesses:
            _check_suits_subprocesses(source, env)
        if horizon is None and (horizon := sources.time_limit(env)) is None:
            horizon = faded_horizon(checked_discount(discount))
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
        reaching, clipping = sources.reaching(source, env, horizon), clipping_note(env)
        given_actions, given_observations = spaces_of(env)
        actions = _space("actions", given_actions)
        observations = _space("observations", given_observations)
        view, reading = None, action_mask if action_mask in READINGS else True
        mask_source: str | None = ""
        if hide is not None:
            view, observations = hiding(observations, hide, actions)
        if observations.masked:
            mask = np.asarray(observations.legal(observations.blank()))
        elif action_mask:
            mask_source, mask = first_mask(env)
        if observations.masked or mask_source:
            field = mask_field(mask, actions, reading)
            observations = _with_mask(observations, given_observations, field)
    if isinstance(source, gymnasium.Env) and not sources.is_vector(source):
        sources.warn_of_shared_parts(source)
    declaration = checked_declaration(discount, horizon, actions, observations)
    made = with_found_origins(
        GymnasiumEnv(*declaration, reaching, mask_source, view, subprocesses, clipping)
    )
    if info_names is None:
        info_names = found_info_names(made)
    names = (info_names,) if isinstance(info_names, str) else tuple(map(str, info_names))
    made = dataclasses.replace(made, info_names=names)
    return cast(GymnasiumEnv, observing_reward(made, observe_reward))


def load_gymnasium(text: str, horizon: int | None = None) -> GymnasiumEnv:
    """`ID:option=value,...` or `module:ID:...`. An option is the constructor's or the adapter's."""
    source, adapter, _ = _parse(text, horizon)
    return from_gymnasium(source, **adapter)


def gymnasium_identity(text: str, horizon: int | None) -> tuple[str, dict[str, Any]]:
    """The ID, with a digest of the source where a module is named, and its options."""
    source, adapter, code = _parse(text, horizon)
    name = source.name.rpartition(":")[2]
    values = dict(source.options).values()
    digest = f" in a source file with digest {source_digest(*code, options=values)}" if code else ""
    return f"gymnasium:{name}{digest}", dict(source.options) | adapter


def as_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """`ADAPTER_OPTIONS` as the adapters take them."""
    if options.get("action_mask") in (0, 1):
        options = options | {"action_mask": bool(options["action_mask"])}
    return options | ({"hide": parse_coordinates(options["hide"])} if "hide" in options else {})


def _parse(text: str, horizon: int | None) -> tuple[sources.Registered, dict[str, Any], list[Any]]:
    gymnasium = require("gymnasium", "gymnasium")
    name, options = split_options(text)
    module, _, identifier = name.rpartition(":")
    code: list[Any] = [current_module(module)] if module else []
    build: Any = getattr(gymnasium.registry.get(identifier), "entry_point", None)
    if isinstance(build, str):
        with blaming(name):
            build = gymnasium.envs.registration.load_env_creator(build)
    if build is None:
        # Gymnasium refuses the ID, or completes it with a version.
        build = lambda **options: None  # noqa: E731
    elif module:
        code.append(build)
    # A horizon only ever caps the episodes. It is never the constructor's.
    kinds = ADAPTER_OPTIONS | {"max_episode_steps": int}
    own, adapter = call_options(options, build, kinds, identifier, None)
    if "max_episode_steps" in adapter:
        own["max_episode_steps"] = check_count(
            "max_episode_steps", adapter.pop("max_episode_steps")
        )
    adapter |= {} if horizon is None else {"horizon": horizon}
    return sources.Registered(name, tuple(sorted(own.items()))), as_arguments(adapter), code


def _space(field: str, space: Any) -> Space:
    return Discrete(int(space.n)) if renumbered(space) else convert_space(space, field)


def _with_mask(observations: Any, given: Any, mask: MaskField) -> Product:
    parts: dict[str, Space] = {OBSERVATION_FIELD: observations}
    if not nests_under_mask(given):
        parts = dict(zip(observations.keys, observations.parts, strict=True))
    parts = by_sorted_keys(parts | {MASK_FIELD: mask})
    return Product(tuple(parts), tuple(parts.values()))


def _check_suits_subprocesses(source: Any, env: Any) -> None:
    if not callable(source) or sources.is_vector(env):
        raise InputError("subprocesses needs an ID, or a function that makes one environment.")
    with sources.opened(source) as other:
        sources.check_distinct([env, other])
