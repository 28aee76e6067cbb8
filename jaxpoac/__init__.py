"""Optimistic actor-critic learning under partial observability, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxpoac import exact, geometry, sweep
    from jaxpoac.core.errors import InputError
    from jaxpoac.core.status import Status
    from jaxpoac.core.trajectories import Transitions
    from jaxpoac.envs.gymnasium.adapter import from_gymnasium
    from jaxpoac.envs.gymnax.adapter import from_gymnax
    from jaxpoac.envs.gymnax.export import to_gymnax
    from jaxpoac.envs.tasks.families import make_low_rank
    from jaxpoac.envs.users.functions import make_env
    from jaxpoac.envs.users.outside import outside_env
    from jaxpoac.envs.wrappers.draws import draw_per_episode
    from jaxpoac.exact.episodes import play
    from jaxpoac.formats.loading import load
    from jaxpoac.formats.logs.loading import load_log
    from jaxpoac.formats.models.files import save_model
    from jaxpoac.formats.policies.files import load_policy, save_policy
    from jaxpoac.learn.actor_critic.constants import Constants
    from jaxpoac.learn.actor_critic.public import actor_critic, ppo
    from jaxpoac.learn.provable.losses.bellman import bellman_errors
    from jaxpoac.learn.provable.losses.discriminators import discriminator_losses
    from jaxpoac.learn.provable.losses.standalone import bellman_loss, optimistic_value
    from jaxpoac.learn.provable.public import disprovable, provable, ucbvi
    from jaxpoac.logs.evaluation import off_policy_value
    from jaxpoac.logs.models import fit_model
    from jaxpoac.memory.traces import traces
    from jaxpoac.models.dynamics import Names
    from jaxpoac.models.lqg import make_lqg
    from jaxpoac.models.psr import make_psr
    from jaxpoac.models.tabular import make_tabular
    from jaxpoac.networks.populations import Population
    from jaxpoac.policies.export import export_policy
    from jaxpoac.policies.features import fourier_features
    from jaxpoac.runs.engines.gymnasium import run_gymnasium

# Names load on first use, so that `jaxpoac --help` need not wait for JAX.
_SUBPACKAGES = ("exact", "geometry", "sweep")
_HOMES = {
    "Constants": "learn.actor_critic.constants",
    "InputError": "core.errors",
    "Names": "models.dynamics",
    "Population": "networks.populations",
    "Status": "core.status",
    "Transitions": "core.trajectories",
    "actor_critic": "learn.actor_critic.public",
    "bellman_errors": "learn.provable.losses.bellman",
    "bellman_loss": "learn.provable.losses.standalone",
    "discriminator_losses": "learn.provable.losses.discriminators",
    "disprovable": "learn.provable.public",
    "draw_per_episode": "envs.wrappers.draws",
    "export_policy": "policies.export",
    "fit_model": "logs.models",
    "fourier_features": "policies.features",
    "from_gymnasium": "envs.gymnasium.adapter",
    "from_gymnax": "envs.gymnax.adapter",
    "load": "formats.loading",
    "load_log": "formats.logs.loading",
    "load_policy": "formats.policies.files",
    "make_env": "envs.users.functions",
    "make_low_rank": "envs.tasks.families",
    "make_lqg": "models.lqg",
    "make_psr": "models.psr",
    "make_tabular": "models.tabular",
    "off_policy_value": "logs.evaluation",
    "optimistic_value": "learn.provable.losses.standalone",
    "outside_env": "envs.users.outside",
    "play": "exact.episodes",
    "ppo": "learn.actor_critic.public",
    "provable": "learn.provable.public",
    "run_gymnasium": "runs.engines.gymnasium",
    "save_model": "formats.models.files",
    "save_policy": "formats.policies.files",
    "to_gymnax": "envs.gymnax.export",
    "traces": "memory.traces",
    "ucbvi": "learn.provable.public",
}
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"jaxpoac.{name}")
    if name in _HOMES:
        if _HOMES[name].endswith(".public"):
            _let_flax_store_states()
        return getattr(importlib.import_module(f"jaxpoac.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxpoac' has no attribute {name!r}")


def _let_flax_store_states() -> None:
    """Learners know nothing of files, and so nothing of older states' layouts."""
    from jaxpoac.formats.runs.flax_states import register_state
    from jaxpoac.learn.states import LearnerState

    register_state(LearnerState)


def __dir__() -> list[str]:
    return __all__
