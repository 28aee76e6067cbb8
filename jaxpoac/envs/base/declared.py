"""Environments whose sizes are stated, not read from tables."""

from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env
from jaxpoac.core.masks import beside_mask
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Sizes, Space


@pytree_dataclass
class DeclaredEnv(Env):
    discount: Float[ArrayLike, ""]
    horizon: int = static()
    declared_actions: Space = static()
    declared_observations: Space = static()
    info_names: tuple[str, ...] = static(default=(), kw_only=True)

    @property
    def action_space(self) -> Space:
        return self.declared_actions

    @property
    def observation_space(self) -> Space:
        return self.declared_observations

    @property
    def actions(self) -> Sizes:
        return self.declared_actions.sizes

    @property
    def observations(self) -> Sizes:
        return (beside_mask(self.declared_observations) or self.declared_observations).sizes
