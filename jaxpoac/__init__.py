"""Optimistic actor-critic learning under partial observability, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxpoac import exact, geometry, sweep
    from jaxpoac.classes.features import fourier_features
    from jaxpoac.classes.populations import Population
    from jaxpoac.envs.families import make_low_rank
    from jaxpoac.envs.functions import make_env
    from jaxpoac.envs.gymnasium import from_gymnasium
    from jaxpoac.envs.gymnax import from_gymnax
    from jaxpoac.envs.gymnax_export import to_gymnax
    from jaxpoac.envs.lqg import make_lqg
    from jaxpoac.envs.outside import outside_env
    from jaxpoac.envs.psr import make_psr
    from jaxpoac.envs.tabular import Names, make_tabular
    from jaxpoac.errors import InputError
    from jaxpoac.formats.loading import load
    from jaxpoac.formats.models import save_model
    from jaxpoac.formats.policies import load_policy, save_policy
    from jaxpoac.learn.bellman import bellman_errors
    from jaxpoac.learn.builders.public import disprovable, provable, ucbvi
    from jaxpoac.learn.discriminators import discriminator_losses
    from jaxpoac.learn.episodes import Transitions
    from jaxpoac.learn.gymnasium import run_gymnasium
    from jaxpoac.learn.losses import bellman_loss, optimistic_value
    from jaxpoac.learn.status import Status

# Names load on first use, so that `jaxpoac --help` need not wait for JAX.
_SUBPACKAGES = ("exact", "geometry", "sweep")
_HOMES = {
    "InputError": "errors",
    "Names": "envs.tabular",
    "Population": "classes.populations",
    "Status": "learn.status",
    "Transitions": "learn.episodes",
    "bellman_errors": "learn.bellman",
    "bellman_loss": "learn.losses",
    "discriminator_losses": "learn.discriminators",
    "disprovable": "learn.builders.public",
    "fourier_features": "classes.features",
    "from_gymnasium": "envs.gymnasium",
    "from_gymnax": "envs.gymnax",
    "load": "formats.loading",
    "load_policy": "formats.policies",
    "make_env": "envs.functions",
    "make_low_rank": "envs.families",
    "make_lqg": "envs.lqg",
    "make_psr": "envs.psr",
    "make_tabular": "envs.tabular",
    "optimistic_value": "learn.losses",
    "outside_env": "envs.outside",
    "provable": "learn.builders.public",
    "run_gymnasium": "learn.gymnasium",
    "save_model": "formats.models",
    "save_policy": "formats.policies",
    "to_gymnax": "envs.gymnax_export",
    "ucbvi": "learn.builders.public",
}
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"jaxpoac.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxpoac.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxpoac' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
