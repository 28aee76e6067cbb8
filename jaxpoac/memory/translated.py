"""Windows over structured or masked spaces, fed with the user's own observations and actions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Bool

from jaxpoac.core.masks import (
    OBSERVATION_FIELD,
    all_legal,
    bare_part,
    beside_mask,
    choices,
    unmasked,
)
from jaxpoac.core.products import field_of
from jaxpoac.core.spaces import Box, Discrete, Sizes, Space
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.memory.windows import Windows


class WindowCarry(NamedTuple):
    window: Array
    legal: Bool[Array, "*batch A"] | None


def as_carry(carry: WindowCarry | Array) -> WindowCarry:
    """A window alone allows any action."""
    return carry if isinstance(carry, WindowCarry) else WindowCarry(carry, None)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class TranslatedWindows:
    """Numbered `windows` get each observation's number, and vector ones its encoding.

    An observation that comes without the mask that an adapter set beside it gives a window alone.
    """

    windows: Windows | VectorWindows
    observation_space: Space
    action_space: Space

    @property
    def memory(self) -> int:
        return self.windows.memory

    @property
    def observations(self) -> Sizes:
        return self.windows.observations

    @property
    def actions(self) -> Sizes:
        return self.windows.actions

    @property
    def count(self: Any) -> int:
        """Of numbered windows."""
        return self.windows.count

    def first(self, observation: Any) -> Any:
        return self._carry(self.windows.first, observation)

    def advance(self, carry: WindowCarry | Array, action: Any, observation: Any) -> Any:
        move = functools.partial(self.windows.advance, as_carry(carry).window, self.inward(action))
        return self._carry(move, observation)

    def inward(self, action: Any) -> Array:
        """The user's action as the windows know it: by number, unless it is real."""
        return action if self.action_space.count is None else self.action_space.index(action)

    def outward(self, action: Array) -> Any:
        return action if self.action_space.count is None else self.action_space.member(action)

    def _carry(self, move: Callable[[Array], Array], observation: Any) -> WindowCarry | Array:
        space = self.observation_space
        if part := bare_part(space, observation):
            return move(self._read(all_legal(space, part.cast(observation))))
        return WindowCarry(move(self._read(observation)), choices(space, observation))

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
    return all(isinstance(space, Discrete | Box) for space in spaces)


def vector_sizes(observations: Space) -> Sizes:
    """What vector windows are told of these observations."""
    return own.sizes if is_plain(own := _without_mask(observations)) else (observations.width,)


def _without_mask(observations: Space) -> Space:
    """A mask, of either kind, changes nothing in how windows read the rest."""
    return beside_mask(observations) or unmasked(observations)
