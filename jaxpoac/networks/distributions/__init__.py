"""From a network's outputs to a distribution of actions. Methods take a row for each state."""

from jaxpoac.core.errors import InputError
from jaxpoac.core.products import MultiDiscrete, Product, has_real_part
from jaxpoac.core.spaces import Box, Space
from jaxpoac.networks.distributions.base import Likelihood
from jaxpoac.networks.distributions.categorical import Categorical
from jaxpoac.networks.distributions.gaussian import Gaussian, is_wide
from jaxpoac.networks.distributions.independent import Independent

__all__ = ["Categorical", "Distribution", "Gaussian", "Independent", "Likelihood"]

_MOST_COMBINATIONS = 4096
"""A tuple or dict with no more than these has a logit for each."""

Distribution = Categorical | Gaussian | Independent


def has_wide_bounds(actions: Space) -> bool:
    if isinstance(actions, Product):
        return any(map(has_wide_bounds, actions.parts))
    return isinstance(actions, Box) and bool(is_wide(*actions.bounds).any())


def distribution_for(actions: Space, joint: bool, action_map: str) -> Distribution:
    """With `joint`, each combination of discrete parts or entries has a logit of its own."""
    if action_map != "linear" and not has_real_part(actions):
        raise InputError("`action_map` has no effect on discrete actions. Leave it out.")
    if joint and actions.count is not None:
        return Categorical(actions, factored=False)
    return _by_parts(actions, action_map == "sinh")


def _by_parts(actions: Space, sinh: bool) -> Distribution:
    if isinstance(actions, Box):
        return Gaussian(actions, sinh)
    if isinstance(actions, Product) and not 0 < (actions.count or 0) <= _MOST_COMBINATIONS:
        return Independent(actions, tuple(_by_parts(part, sinh) for part in actions.parts))
    return Categorical(actions, factored=isinstance(actions, MultiDiscrete))
