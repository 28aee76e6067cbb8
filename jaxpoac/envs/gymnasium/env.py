"""A Gymnasium environment as a learner knows it: its spaces, and how to make copies."""

import dataclasses
from typing import Any

from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Space
from jaxpoac.envs.gymnasium import sources
from jaxpoac.envs.users.outside import EndingOutsideEnv
from jaxpoac.envs.wrappers.hiding import View
from jaxpoac.envs.wrappers.observed_rewards import paired_with_reward


@pytree_dataclass
class GymnasiumEnv(EndingOutsideEnv):
    source: Any = static()
    """An environment to copy, a function that makes one, or a vector environment to borrow."""
    mask_source: str | None = static()
    """Either "info" or "method". It is empty if none was looked for, and None if none was found."""
    view: View | None = static()
    """What is left of an observation that has hidden coordinates."""
    subprocesses: int = static()
    clipping: str | None = static()
    shows_reward: bool = static(default=False)

    @property
    def value_note(self) -> str | None:
        return self.clipping

    @property
    def own_observations(self) -> Space:
        """Without the reward."""
        space: Any = self.observation_space
        return space.parts[0] if self.shows_reward else space

    def observing_reward(self) -> "GymnasiumEnv":
        paired = paired_with_reward(self.own_observations)
        return dataclasses.replace(self, declared_observations=paired, shows_reward=True)

    @property
    def raised_limit(self) -> bool:
        return isinstance(self.source, sources.Prolonged)

    def with_horizon(self, horizon: int) -> "GymnasiumEnv":
        source = self.source.source if self.raised_limit else self.source
        with sources.opened(source) as env:
            source = sources.reaching(source, env, horizon)
        return dataclasses.replace(self, horizon=horizon, source=source)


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
    """Whether an observation moves into a field, to make room for a mask from outside it."""
    return not isinstance(space, require("gymnasium", "gymnasium").spaces.Dict)
