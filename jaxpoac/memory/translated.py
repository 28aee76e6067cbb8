"""Windows over structured or masked spaces, fed with the user's own observations and actions."""

import dataclasses
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Bool

from jaxpoac.core.errors import InputError
from jaxpoac.core.masks import OBSERVATION_FIELD, beside_mask, choices, unmasked
from jaxpoac.core.products import field_of
from jaxpoac.core.spaces import Box, Discrete, Sizes, Space
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.memory.windows import Windows


class WindowCarry(NamedTuple):
    window: Array
    legal: Bool[Array, "*batch A"] | None


def check_carry(carry: Any) -> None:
    """A window alone would lose the legal actions."""
    if not isinstance(carry, WindowCarry):
        raise InputError(
            "The carry must be what `memory.first` or `memory.advance` returned, not a value of "
            f"type {type(carry).__name__}."
        )


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class TranslatedWindows:
    """Numbered `windows` get each observation's number, and vector ones its encoding."""

    windows: Windows | VectorWindows
    observation_space: Space
    action_space: Space

    @property
    def memory(self) -> int:
        return self.windows.memory

    def first(self, observation: Any) -> WindowCarry:
        legal = choices(self.observation_space, observation)
        return WindowCarry(self.windows.first(self._read(observation)), legal)

    def advance(self, carry: WindowCarry, action: Any, observation: Any) -> WindowCarry:
        check_carry(carry)
        legal = choices(self.observation_space, observation)
        window = self.windows.advance(carry.window, self.inward(action), self._read(observation))
        return WindowCarry(window, legal)

    def inward(self, action: Any) -> Array:
        """The user's action as the windows know it: by number, unless it is real."""
        return action if self.action_space.count is None else self.action_space.index(action)

    def outward(self, action: Array) -> Any:
        return action if self.action_space.count is None else self.action_space.member(action)

    def _read(self, observation: Any) -> Array:
        space = self.observation_space
        if isinstance(self.windows.observations, int):
            return space.index(observation)
        if not is_plain(own := _without_mask(space)):
            return space.encode(observation)
        return own.cast(
            field_of(observation, OBSERVATION_FIELD) if beside_mask(space) else observation
        )


def is_plain(*spaces: Space) -> bool:
    """Whether windows take the members of these spaces as they are."""
    return all(isinstance(x, Discrete) or (isinstance(x, Box) and not x.origin) for x in spaces)


def vector_sizes(observations: Space) -> Sizes:
    """What vector windows are told of these observations."""
    return own.sizes if is_plain(own := _without_mask(observations)) else (observations.width,)


def _without_mask(observations: Space) -> Space:
    """A mask, of either kind, changes nothing in how windows read the rest."""
    return beside_mask(observations) or unmasked(observations)
