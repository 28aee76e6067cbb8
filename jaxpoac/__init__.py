"""Optimistic actor-critic learning under partial observability, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxpoac import exact, geometry, sweep
    from jaxpoac.core.errors import InputError
    from jaxpoac.core.status import Status
    from jaxpoac.core.trajectories import Transitions
    from jaxpoac.envs.draws import draw_per_episode
    from jaxpoac.envs.families import make_low_rank
    from jaxpoac.envs.functions import make_env
    from jaxpoac.envs.gymnasium import from_gymnasium
    from jaxpoac.envs.gymnax import from_gymnax
    from jaxpoac.envs.gymnax_export import to_gymnax
    from jaxpoac.envs.outside import outside_env
    from jaxpoac.exact.episodes import play
    from jaxpoac.formats.loading import load
    from jaxpoac.formats.models import save_model
    from jaxpoac.formats.policies import load_policy, save_policy
    from jaxpoac.learn.builders.public import disprovable, provable, ucbvi
    from jaxpoac.learn.builders.public_networks import actor_critic, ppo
    from jaxpoac.learn.losses.bellman import bellman_errors
    from jaxpoac.learn.losses.discriminators import discriminator_losses
    from jaxpoac.learn.losses.standalone import bellman_loss, optimistic_value
    from jaxpoac.memory.traces import traces
    from jaxpoac.models.dynamics import Names
    from jaxpoac.models.lqg import make_lqg
    from jaxpoac.models.psr import make_psr
    from jaxpoac.models.tabular import make_tabular
    from jaxpoac.policies.features import fourier_features
    from jaxpoac.policies.populations import Population
    from jaxpoac.runs.gymnasium import run_gymnasium

# Names load on first use, so that `jaxpoac --help` need not wait for JAX.
_SUBPACKAGES = ("exact", "geometry", "sweep")
_HOMES = {
    "InputError": "core.errors",
    "Names": "models.dynamics",
    "Population": "policies.populations",
    "Status": "core.status",
    "Transitions": "core.trajectories",
    "actor_critic": "learn.builders.public_networks",
    "bellman_errors": "learn.losses.bellman",
    "bellman_loss": "learn.losses.standalone",
    "discriminator_losses": "learn.losses.discriminators",
    "disprovable": "learn.builders.public",
    "draw_per_episode": "envs.draws",
    "fourier_features": "policies.features",
    "from_gymnasium": "envs.gymnasium",
    "from_gymnax": "envs.gymnax",
    "load": "formats.loading",
    "load_policy": "formats.policies",
    "make_env": "envs.functions",
    "make_low_rank": "envs.families",
    "make_lqg": "models.lqg",
    "make_psr": "models.psr",
    "make_tabular": "models.tabular",
    "optimistic_value": "learn.losses.standalone",
    "outside_env": "envs.outside",
    "play": "exact.episodes",
    "ppo": "learn.builders.public_networks",
    "provable": "learn.builders.public",
    "run_gymnasium": "runs.gymnasium",
    "save_model": "formats.models",
    "save_policy": "formats.policies",
    "to_gymnax": "envs.gymnax_export",
    "traces": "memory.traces",
    "ucbvi": "learn.builders.public",
}
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"jaxpoac.{name}")
    if name in _HOMES:
        if _HOMES[name].startswith("learn.builders"):
            _let_flax_store_states()
        return getattr(importlib.import_module(f"jaxpoac.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxpoac' has no attribute {name!r}")


def _let_flax_store_states() -> None:
    """Learners know nothing of files, and so nothing of older states' layouts."""
    from jaxpoac.formats.flax_states import register_state
    from jaxpoac.learn.states import LearnerState

    register_state(LearnerState)


def __dir__() -> list[str]:
    return __all__
