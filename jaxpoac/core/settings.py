"""The settings of `actor_critic` and `ppo`, each declared once.

Keywords, flags, sweep keys and the reference all follow from `TrainingSettings`. The commands read
it before JAX is imported.
"""

import dataclasses
import math
from typing import Any, NamedTuple

NETWORK_METHODS = ("actor-critic", "ppo")

STEPS, OPTIMISM, DELTA = 1_000_000, 1.0, 0.05
"""The defaults that all learners share."""
DEFAULT_MEMORY = {"actor-critic": "traces", "ppo": "gru"}

SWITCH = ("off", "on")
_BY_DEFAULT = ": on or off. The actor-critic has it with its traces, where the spaces allow"


class Setting(NamedTuple):
    kind: type
    summary: str
    defaults: dict[str, Any]
    """By method. A method that is absent lacks the setting; None follows from the task."""
    low: float = 0
    high: float = math.inf
    positive: bool = False
    choices: tuple[str, ...] = ()
    """The first is the plain one, which like a default does not enter a run's name."""


def _setting(kind: type, summary: str, *defaults: Any, **limits: Any) -> Any:
    by_method = dict(zip(NETWORK_METHODS, defaults or (None, None), strict=False))
    declared = Setting(kind, summary, by_method, **limits)
    return dataclasses.field(default=None, metadata={"setting": declared})


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """None stands for the method's default."""

    learning_rate: float | None = _setting(
        float,
        "The first step size, which falls linearly to a twentieth: 0.002, or 0.001 for ppo, and "
        "up to twice that with a wide batch",
    )
    entropy_coef: float | None = _setting(
        float, "The weight of the entropy bonus. Every head's schedule scales with it", 0.01, 0.01
    )
    gae_lambda: float | None = _setting(
        float, "The lambda of generalised advantage estimation", 0.7, 0.95, high=1
    )
    gamma: float | None = _setting(
        float, "The learner's own discount. Reported values always use the environment's", high=1
    )
    clip_eps: float | None = _setting(
        float, "How far PPO's probability ratio may move from 1", 0.2, 0.2, positive=True
    )
    value_coef: float | None = _setting(float, "The weight of the squared value error", 0.5, 0.5)
    max_grad_norm: float | None = _setting(
        float, "The norm to which gradients are clipped", 1.0, 0.5, positive=True
    )
    imitation_coef: float | None = _setting(float, "The weight of self-imitation", 1.0)
    auxiliary_coef: float | None = _setting(
        float, "The weight of predicting rewards and observations", 1.0
    )
    epochs: int | None = _setting(int, "Passes over each rollout", 2, 4, low=1, high=1000)
    minibatches: int | None = _setting(
        int,
        "Gradient steps in a pass: 4, doubled each time that the batch is four times the usual",
        low=1,
        high=2**20,
    )
    rollout_length: int | None = _setting(
        int, "Steps of each environment in a round", 32, 128, low=1, high=2**16
    )
    width: int | None = _setting(
        int, "Units in each layer of the trunk, and in a GRU or LSTM", 128, 128, low=1, high=2**14
    )
    encoder: str | None = _setting(
        str,
        "What reads an observation before the memory: conv for images, and otherwise flat",
        choices=("flat", "conv"),
    )
    action_map: str | None = _setting(
        str,
        "How outputs become real actions: sinh where bounds are wide or absent, else linear",
        choices=("linear", "sinh"),
    )
    attention: str | None = _setting(
        str, f"Attention over the episode's events{_BY_DEFAULT}", choices=SWITCH
    )
    copying: str | None = _setting(
        str,
        "Whether attention reads whole, whitened events, and also returns what followed a match "
        "and how many matched: on with the default trunk",
        choices=SWITCH,
    )
    filter: str | None = _setting(
        str,
        "The bilinear cell: on with traces and copying, unless there is another cell",
        choices=SWITCH,
    )
    sums: str | None = _setting(
        str,
        "Whether linear sums stand in the traces for the total, the recency and the recent events: "
        "on with copying",
        choices=SWITCH,
    )
    reach: int | None = _setting(
        int,
        "How many events attention keeps: the horizon, or that of the discount, up to 512",
        low=1,
        high=2**16,
    )
    records: str | None = _setting(
        str, f"A record for each discrete action{_BY_DEFAULT}", choices=SWITCH
    )
    products: str | None = _setting(
        str,
        "Whether the traces hold each product of an action and an observed entry, where there are "
        "at most 512: off with copying, and otherwise on up to 128",
        choices=SWITCH[::-1],
    )
    counts: str | None = _setting(str, f"Counts of the values on show{_BY_DEFAULT}", choices=SWITCH)
    step_embedding: str | None = _setting(
        str,
        "A learned row of the trunk for each step: on where attention reaches the horizon, and "
        "that is at most 256",
        choices=SWITCH,
    )


SETTINGS: dict[str, Setting] = {
    field.name: field.metadata["setting"] for field in dataclasses.fields(TrainingSettings)
}


def defaults_of(method: str) -> dict[str, Any]:
    """The settings that `method` has."""
    return {name: own.defaults[method] for name, own in SETTINGS.items() if method in own.defaults}


def is_default(name: str, value: Any, method: str) -> bool:
    own = SETTINGS.get(name)
    return own is not None and value in (own.defaults.get(method), *own.choices[:1])
