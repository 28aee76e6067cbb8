"""The classes as tables over windows, which the grid and the chain both search."""

from jaxtyping import Array, Float

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.finite.radii import Radius
from jaxpoac.learn.probes.base import Probe, UniformProbe
from jaxpoac.memory.windows import Windows


@pytree_dataclass
class TableSearch:
    policies: Float[Array, "P H W A"]
    critics: Float[Array, "G H W"]
    radius: Radius
    discount: Float[Array, ""]
    windows: Windows = static()

    finalist_count = 4

    @property
    def probe(self) -> Probe:
        return UniformProbe(self.windows.actions)

    @property
    def horizon(self) -> int:
        return self.policies.shape[1]
