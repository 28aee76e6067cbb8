"""Gymnasium environments as a learner knows them: their spaces, and how to make copies."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxpoac.core.env import MAX_HORIZON
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.extras import require
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.masks import OBSERVATION_FIELD, MaskField
from jaxpoac.core.products import MASK_FIELD, Product
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Discrete, Space
from jaxpoac.envs import gymnasium_sources as sources
from jaxpoac.envs.functions import checked_declaration
from jaxpoac.envs.hiding import View, hiding, parse_coordinates
from jaxpoac.envs.options import call_options, split_options
from jaxpoac.envs.outside import EndingOutsideEnv
from jaxpoac.envs.user_code import blaming, current_module, source_digest

ADAPTER_OPTIONS: dict[str, type] = {
    "horizon": int,
    "discount": float,
    "hide": str,
    "action_mask": bool,
    "subprocesses": int,
}
_MOST_SUBPROCESSES = 1024


@pytree_dataclass
class GymnasiumEnv(EndingOutsideEnv):
    source: Any = static()
    """An environment to copy, a function that makes one, or a vector environment to borrow."""
    info_mask: bool | None = static()
    """Whether the mask comes from `info`. None where no mask was found, nor turned off."""
    view: View | None = static()
    """What is left of an observation that has hidden coordinates."""
    subprocesses: int = static()

    @property
    def raised_limit(self) -> bool:
        """Whether episodes may run past the registered time limit."""
        return isinstance(self.source, sources.Prolonged)

    def with_horizon(self, horizon: int) -> "GymnasiumEnv":
        source = self.source.source if self.raised_limit else self.source
        with sources.opened(source) as env:
            source = sources.reaching(source, env, horizon)
        return dataclasses.replace(self, horizon=horizon, source=source)


def from_gymnasium(
    source: str | Callable[[], Any] | Any,
    *,
    horizon: int | None = None,
    discount: float = 1.0,
    hide: Iterable[int] | None = None,
    action_mask: bool = True,
    subprocesses: int = 0,
) -> GymnasiumEnv:
    """An ID, an environment to copy, a function that makes one, or a vector environment.

    `Discrete` spaces are renumbered from 0, unless they are parts of a larger one. `Box`
    observations become float32. `Box` actions are clipped to their bounds, and rounded if the box
    holds integers. Text fields are left out, with a notice.

    A mask in `info` becomes a field: an observation that was no `Dict` becomes `{"observation":
    ..., "action_mask": ...}`, which is what `policy.memory` and `tell` take.

    Args:
        source: An environment is deep-copied, with any changes made since it was built. A notice
            names what a copy cannot have of its own, such as a handle on a physics engine; a
            function avoids that. A vector environment is used as it is, in any autoreset mode, and
            left open. Its copies whose episodes have ended keep stepping, and those steps are
            neither used nor counted.
        horizon: Defaults to the environment's time limit. A longer one raises the limit that the ID
            was registered with. Past any other limit, or a vector environment's, it is refused.
        discount: The weight of each step's reward against the last one's.
        hide: Flat coordinates to drop from the observation.
        action_mask: Whether to honour an `action_mask` in `info`. It becomes a field of the
            observation.
        subprocesses: How many processes share the copies. With 0, this one steps them. More pay
            only where a step is slow. They need an ID or a function, and a script must keep its
            work under `if __name__ == "__main__":`.

    Examples:
        >>> pole = jaxpoac.from_gymnasium("CartPole-v1", hide=[1, 3])
        >>> pole.horizon, pole.observations
        (500, (2,))
    """
    gymnasium = require("gymnasium", "gymnasium")
    from jaxpoac.envs.gymnasium_rows import first_shown  # needs Gymnasium

    subprocesses = check_count("subprocesses", subprocesses, 0, _MOST_SUBPROCESSES)
    source = sources.Registered(source.strip()) if isinstance(source, str) else source
    with sources.opened(source) as env:
        if subprocesses:
            _check_suits_subprocesses(source, env)
        if horizon is None and (horizon := sources.time_limit(env)) is None:
            raise InputError("This Gymnasium environment has no time limit. Pass `horizon`.")
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
        reaching = sources.reaching(source, env, horizon)
        given_actions, given_observations = spaces_of(env)
        actions = _space("actions", given_actions)
        observations = _space("observations", given_observations)
        view, info_mask, mask = None, False, None
        if hide is not None:
            view, observations = hiding(observations, hide, actions)
        if action_mask and not observations.masked:
            mask = first_shown(env, 0)[1].get(MASK_FIELD)
            info_mask = None if mask is None else True  # type: ignore[assignment]
        if mask is not None:
            count = _checked_mask(mask[0] if sources.is_vector(env) else mask, actions)
            observations = _with_mask(observations, given_observations, count)
        elif observations.masked:
            _checked_mask(observations.legal(observations.blank()), actions)
    if isinstance(source, gymnasium.Env):
        sources.warn_of_shared_parts(source)
    declaration = checked_declaration(discount, horizon, actions, observations)
    return GymnasiumEnv(*declaration, reaching, info_mask, view, subprocesses)


def spaces_of(env: Any) -> tuple[Any, Any]:
    """Gymnasium's own spaces of one copy's actions and observations."""
    prefix = "single_" if sources.is_vector(env) else ""
    try:
        return getattr(env, f"{prefix}action_space"), getattr(env, f"{prefix}observation_space")
    except AttributeError as error:
        raise InputError(f"A Gymnasium environment must declare its spaces: {error}.") from None


def renumbered(space: Any) -> bool:
    """Whether values count from 0 here. Parts of a larger space keep their own numbers."""
    return isinstance(space, require("gymnasium", "gymnasium").spaces.Discrete)


def nests_under_mask(space: Any) -> bool:
    """Whether an observation moves into a field, to make room for the mask from `info`."""
    return not isinstance(space, require("gymnasium", "gymnasium").spaces.Dict)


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


def _checked_mask(mask: Any, actions: Space) -> int:
    if isinstance(mask, tuple) or np.shape(mask) != (actions.count,):
        raise InputError(
            f"An action_mask must be one vector, with an entry for each action of {actions}, "
            f"not {mask!r}. To ignore one in info, pass action_mask=False."
        )
    return len(mask)


def _with_mask(observations: Any, given: Any, actions: int) -> Product:
    parts: dict[str, Space] = {MASK_FIELD: MaskField(actions)}
    if nests_under_mask(given):
        parts[OBSERVATION_FIELD] = observations
    else:
        parts |= zip(observations.keys, observations.parts, strict=True)
    keys = tuple(sorted(parts))
    return Product(keys, tuple(parts[key] for key in keys))


def _check_suits_subprocesses(source: Any, env: Any) -> None:
    if not callable(source) or sources.is_vector(env):
        raise InputError("subprocesses needs an ID, or a function that makes one environment.")
    with sources.opened(source) as other:
        sources.check_distinct([env, other])
