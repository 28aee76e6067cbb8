"""The settings of `provable`, `disprovable` and `ucbvi`, whose docstrings say what each means."""

import dataclasses
import numbers
from typing import Any

from jaxpoac.core.settings import DELTA, OPTIMISM, STEPS


@dataclasses.dataclass(frozen=True)
class Options:
    memory: Any = 0
    future: int = 1
    steps: int = STEPS
    search: str | None = None
    policies: Any = None
    critics: Any = None
    discriminators: Any = None
    span: bool = False
    optimism: Any = OPTIMISM
    bonus: Any = 1.0
    radius: Any = "studentized"
    delta: Any = DELTA
    min_reward: Any = None
    max_reward: Any = None
    batch: int | None = None
    rounds: int | None = None
    output: str = "best"
    future_policy: Any = None
    estimation_policy: Any = None
    actor: Any = None
    optimizer: Any = None
    features: Any = None
    width: int | None = None
    action_scale: Any = 1.0
    truncation: Any = 6.0

    def changed(self) -> set[str]:
        """The settings that differ from their defaults."""

        def same(value: object, default: object) -> bool:
            plain = isinstance(value, str | numbers.Real | tuple)
            return value is default or (plain and value == default)

        return {name for name, value in vars(self).items() if not same(value, vars(DEFAULTS)[name])}


DEFAULTS = Options()
