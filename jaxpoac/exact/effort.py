"""Whether an exact figure that nobody asked for is cheap enough to show anyway."""

from jaxpoac.core.env import horizon_of
from jaxpoac.memory.windows import Windows
from jaxpoac.models.tabular import Tabular

_MOST_MULTIPLY_ADDS = 2e9


def is_quick(model: Tabular, memory: int) -> bool:
    """Judged by one pass over the steps, windows and states. Never by the clock, so it repeats."""
    cells = horizon_of(model) * Windows(model.observations, model.actions, memory).count
    return cells * model.states * (model.states + model.actions) <= _MOST_MULTIPLY_ADDS
