"""The learners. A variant is written `name` or `name:setting=value,...`, with values in JSON.

A field of `jaxpoac.Constants` counts as a setting.
"""

import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

import jaxpoac
from benchmarks.field import probed_ucbvi
from benchmarks.field.tasks import TASKS
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.learn.provable.tabular.sketches import SketchedMix
from jaxpoac.learn.provable.tabular.ucbvi import UCBVI

_CURVE_POINTS = 40
_CONSTANTS = vars(jaxpoac.Constants())
_POBAX = {"learning_rate": 2.5e-3, "gae_lambda": 0.7, "rollout_length": 128, "epochs": 4}
_POBAX_PPO = {
    "t-maze": _POBAX | {"width": 32, "batch": 4, "entropy_coef": 0.01},
    "rocksample": _POBAX | {"width": 256, "batch": 8, "entropy_coef": 0.2},
    "battleship": _POBAX | {"width": 512, "batch": 32, "entropy_coef": 0.05, "gamma": 1.0},
}
"""The settings that pobax 0.0.1 ships for its recurrent PPO. Other tasks get `ppo`'s own."""


class Trained(NamedTuple):
    policies: list[Any]
    """A learner with no rule to choose among its policies is credited with the best."""
    details: dict[str, Any]


def train(variant: str, task: str, env: Any, steps: int, key: PRNGKeyArray) -> Trained:
    name, settings = parse(variant)
    return VARIANTS[name](task, env, key, steps=steps, **settings)


def parse(variant: str) -> tuple[str, dict[str, Any]]:
    name, _, text = variant.partition(":")
    if name not in VARIANTS:
        raise ValueError(f"there is no variant {name!r}")
    pairs = (pair.partition("=") for pair in text.split(",") if pair)
    try:
        return name, {setting: json.loads(value) for setting, _, value in pairs}
    except json.JSONDecodeError:
        raise ValueError(f"{variant!r} must be name:setting=value,... in JSON") from None


def has_network(variant: str) -> bool:
    return parse(variant)[0] not in _WINDOW_VARIANTS


def _run(learner: Any, key: PRNGKeyArray) -> Trained:
    """Its `curve` lists steps and the mean return of the training episodes."""
    result = learner.run(key) if learner.env.runs_in_jax else jaxpoac.run_gymnasium(learner, key)
    history, curve = jax.device_get(result.history), []
    for part in np.array_split(np.arange(learner.budget.learning_rounds), _CURVE_POINTS):
        if (returns := np.ma.masked_invalid(history.measured_return[part])).count():
            curve.append([int(history.env_steps[part[-1]]), round(float(returns.mean()), 3)])
    status = jaxpoac.Status(int(result.status)).label
    return Trained([result.policy], {"finalist": result.finalist, "status": status, "curve": curve})


def _learner(
    method: str, change: Callable[[Any], Any] = lambda search: search, **fixed: Any
) -> Callable[..., Trained]:
    """One of the package's learners, with `change` made to its search."""

    def train(task: str, env: Any, key: PRNGKeyArray, **settings: Any) -> Trained:
        given = _POBAX_PPO.get(task, {}) if method == "ppo" else {}
        if method not in ("actor_critic", "ppo"):
            given = {"memory": TASKS[task].memory or 0, **TASKS[task].options(env)}
        given = given | fixed | settings
        if constants := {name: given.pop(name) for name in given.keys() & _CONSTANTS}:
            given["constants"] = jaxpoac.Constants(**constants)
        learner = getattr(jaxpoac, method)(env, **given)
        return _run(dataclasses.replace(learner, search=change(learner.search)), key)

    return train


def _without_links(search: Any) -> Any:
    return dataclasses.replace(search, sketch=SketchedMix(search.windows, 1))


@pytree_dataclass
class _StrayingUCBVI(UCBVI):
    """Each action is random with chance 1/H, and every step is kept."""

    def policy(self, state: Any) -> Any:
        table = super().policy(state)
        stray = (1 / self.windows.actions - table.probs) / self.horizon
        return dataclasses.replace(table, probs=table.probs + stray)


def _probed_ucbvi(task: str, env: Any, key: PRNGKeyArray, **settings: Any) -> Trained:
    return Trained(probed_ucbvi.train(env, key, TASKS[task].memory or 0, **settings), {})


def _rejax(task: str, env: Any, key: PRNGKeyArray, **settings: Any) -> Trained:
    from benchmarks.field import outside_ppo

    return Trained(outside_ppo.train(env, key, TASKS[task].memory, **settings), {})


_WINDOW_VARIANTS = {
    "provable": _learner("provable"),
    "disprovable": _learner("disprovable"),
    "no-links": _learner("provable", _without_links),
    "no-bonus": _learner("provable", optimism=0.0),
    "no-annealing": _learner(
        "provable", functools.partial(dataclasses.replace, before_annealing=1.0)
    ),
    "ucbvi": _learner("ucbvi"),
    "straying-ucbvi": _learner("ucbvi", lambda search: _StrayingUCBVI(**vars(search))),
    "probed-ucbvi": _probed_ucbvi,
}
VARIANTS: dict[str, Callable[..., Trained]] = {
    "defaults": _learner("actor_critic"),
    "no-attention": _learner("actor_critic", attention=False),
    "no-copying": _learner("actor_critic", copying=False, sums=True, filter=True),
    "no-filter": _learner("actor_critic", filter=False),
    "no-probes": _learner("actor_critic", probing_share=0),
    "no-records": _learner("actor_critic", records=False),
    "no-counts": _learner("actor_critic", counts=False),
    "no-step-embedding": _learner("actor_critic", step_embedding=False),
    "no-imitation": _learner("actor_critic", imitation_coef=0),
    "no-bonus-for-steps": _learner("actor_critic", bonus_deviation=0),
    "no-optimist": _learner("actor_critic", optimistic_claim=0),
    "no-forgiveness": _learner("actor_critic", forgiveness=0),
    "no-staying-pay": _learner("actor_critic", staying_pay=0),
    "no-replay": _learner("actor_critic", replayed_share=0),
    "no-rare-model": _learner("actor_critic", rare_chance=1e-30, rare_events=1),
    "fixed-shares": _learner("actor_critic", curious_claim=0),
    "bfloat16": jax.default_matmul_precision("BF16_BF16_F32")(_learner("actor_critic")),
    "ppo": _learner("ppo"),
    "rejax": _rejax,
    **_WINDOW_VARIANTS,
}
_BONUSES = [f"bonus={bonus}" for bonus in (0.01, 0.1, 0.3, 1.0, 3.0)]
_RATES = [f"learning_rate={a},entropy_coef={b}" for a in (0.001, 0.005) for b in (0.01, 0.1)]
TUNED = {
    f"tuned-{name}": [f"{name}:{setting}" for setting in (_BONUSES if "ucbvi" in name else _RATES)]
    for name in ("ucbvi", "straying-ucbvi", "probed-ucbvi", "ppo", "rejax")
}
"""Each stands for a baseline at several settings, of which a table shows the best."""
