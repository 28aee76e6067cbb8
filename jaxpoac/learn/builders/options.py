"""Every setting of every learner, with its default. The public builders say what each means."""

import dataclasses
import numbers
from typing import Any

from jaxpoac.core.settings import TrainingSettings


@dataclasses.dataclass(frozen=True)
class Options(TrainingSettings):
    memory: Any = 0
    future: int = 1
    steps: int = 1_000_000
    search: str | None = None
    policies: Any = None
    critics: Any = None
    discriminators: Any = None
    span: bool = False
    optimism: Any = 1.0
    bonus: Any = 1.0
    radius: Any = "studentized"
    delta: Any = 0.05
    min_reward: Any = None
    max_reward: Any = None
    batch: int | None = None
    devices: int | None = None
    rounds: int | None = None
    output: str = "best"
    future_policy: Any = None
    estimation_policy: Any = None
    actor: Any = None
    optimizer: Any = None
    features: Any = None
    exploration_bonus: Any = "elliptical"
    losses: Any = ()
    action_scale: Any = 1.0
    truncation: Any = 6.0

    def changed(self) -> set[str]:
        """The settings that differ from their defaults."""

        def same(value: object, default: object) -> bool:
            plain = isinstance(value, str | numbers.Real | tuple)
            return value is default or (plain and value == default)

        return {name for name, value in vars(self).items() if not same(value, vars(DEFAULTS)[name])}


DEFAULTS = Options()
