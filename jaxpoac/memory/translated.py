"""Windows over structured or masked spaces, fed with the user's own observations and actions."""

import dataclasses
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxpoac.core.masks import choices, unmasked
from jaxpoac.core.products import MASK_FIELD, Product
from jaxpoac.core.spaces import Box, Discrete, Sizes, Space
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.memory.windows import Windows


class WindowCarry(NamedTuple):
    window: Array
    legal: Bool[Array, "*batch A"] | None


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class TranslatedWindows:
    """Numbered `windows` get each observation's number, and vector ones its encoding."""

    windows: Windows | VectorWindows
    observations: Space
    actions: Space

    @property
    def memory(self) -> int:
        return self.windows.memory

    def first(self, observation: Any) -> WindowCarry:
        observation = self._whole(observation)
        window = self.windows.first(self._read(observation))
        return WindowCarry(window, choices(self.observations, observation))

    def advance(self, carry: WindowCarry, action: Any, observation: Any) -> WindowCarry:
        observation = self._whole(observation)
        window = self.windows.advance(carry.window, self.inward(action), self._read(observation))
        return WindowCarry(window, choices(self.observations, observation))

    def inward(self, action: Any) -> Array:
        """The user's action as the windows know it: by number, unless it is real."""
        return action if self.actions.count is None else self.actions.index(action)

    def outward(self, action: Array) -> Any:
        return action if self.actions.count is None else self.actions.member(action)

    def _whole(self, observation: Any) -> Any:
        """An observation given without the mask that an adapter set beside it allows any action."""
        space: Any = self.observations
        beside = isinstance(space, Product) and space.keys == (MASK_FIELD, "observation")
        if not beside or not isinstance(observation, numbers.Real | np.ndarray | jax.Array):
            return observation
        mask, part = space.parts
        legal = jnp.ones((*jnp.shape(part.contains(observation)), mask.actions), bool)
        return {MASK_FIELD: legal, "observation": observation}

    def _read(self, observation: Any) -> Array:
        if isinstance(self.windows.observations, int):
            return self.observations.index(observation)
        space = self.observations
        return space.cast(observation) if is_plain(unmasked(space)) else space.encode(observation)


def is_plain(*spaces: Space) -> bool:
    """Whether windows take the members of these spaces as they are."""
    return all(isinstance(space, Discrete | Box) for space in spaces)


def vector_sizes(observations: Space) -> Sizes:
    """What vector windows are told of these observations."""
    return observations.sizes if is_plain(unmasked(observations)) else (observations.width,)
