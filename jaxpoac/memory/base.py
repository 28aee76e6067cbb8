"""What every kind of memory offers."""

from typing import Any, Protocol

Carry = Any
"""What a memory holds at one step: any pytree of arrays, of the same shapes at every step."""


class Memory(Protocol):
    """A pytree that folds one episode's past into a carry. Rollouts map it over episodes."""

    def first(self, observation: Any) -> Carry: ...

    def advance(self, carry: Carry, action: Any, observation: Any) -> Carry:
        """`observation` is the one that `action` led to."""
