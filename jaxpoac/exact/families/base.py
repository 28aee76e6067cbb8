"""What a family of models is asked."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.core.rows import Rows
from jaxpoac.core.spaces import Space
from jaxpoac.exact.ascent import MemoryOptimum
from jaxpoac.exact.planning import Optimum
from jaxpoac.models.dynamics import Dynamics, Names
from jaxpoac.models.psr import PSR
from jaxpoac.models.tabular import Tabular

Model = TypeVar("Model", bound=Env)

_USUAL_HORIZON = 10


class Diagnosis(NamedTuple):
    facts: dict[str, Any]
    sections: dict[str, Rows]
    """Settings are written as in Python, such as `memory=1`; `inspect` shows them as flags."""


class FileForm(NamedTuple):
    """A model as the arrays of an `.npz` file, besides its `discount` and `horizon`."""

    required: tuple[str, ...]
    build: Callable[..., Env]
    """Checks the model. Its keywords are the arrays, `discount`, `horizon` and any `names`."""
    optional: tuple[str, ...] = ()
    named: bool = False
    """Whether the file keeps the family's `names`."""


class Family(Generic[Model]):
    """A model's answers. A family overrides those that it has; the others are refused here.

    This class itself stands for environments that can only be stepped.
    """

    file_form: ClassVar[FileForm | None] = None
    default_variants: ClassVar[int] = 64

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def names(self) -> Names:
        return Names()

    @property
    def state_space(self) -> Space | None:
        return None

    @property
    def time_varying(self) -> bool:
        return False

    def with_horizon(self, horizon: int) -> Model:
        return dataclasses.replace(self.model, horizon=horizon)  # type: ignore[type-var]

    def arrays(self) -> Mapping[str, Any]:
        """What `file_form` lists. By default they are the model's fields of the same names."""
        assert self.file_form is not None
        keys = (*self.file_form.required, *self.file_form.optional)
        return {key: getattr(self.model, key) for key in keys}

    def as_dynamics(self) -> Dynamics | None:
        """The same model as true probabilities, however they are stored."""
        return None

    def as_tabular(self) -> Tabular | None:
        """The same model as dense tables of true probabilities, if it has such a form."""
        return None

    def as_psr(self) -> PSR:
        raise self._lacks("predictive state")

    def value(self, policy: Any) -> Any:
        raise self._lacks("exact values")

    def uniform_value(self) -> float:
        raise self._lacks("exact values")

    def optimal_value(self, effort: float) -> Optimum:
        raise self._lacks("known optimum")

    def optimal_policy(self, effort: float) -> tuple[Optimum, Any]:
        """The optimum, and a policy that earns it."""
        raise self._lacks("known optimal policy")

    def best_memory_policy(self, memory: int, **search: Any) -> MemoryOptimum:
        """`search` holds `starts`, `seed` and `certify`, which a family may ignore."""
        raise self._lacks("known best policy")

    def reference_value(self, memory: int, only_if_quick: bool) -> float | None:
        """The best value known with this memory, against which a learner's is shown."""
        return self.best_memory_policy(memory, certify=False).value

    def reference_name(self, memory: int) -> str:
        return f"Best known, memory {memory}"

    def variants(self, count: int, seed: int) -> list[Any]:
        raise self._lacks("variants")

    def classes(self, models: Sequence[Env], memory: int, **critics: Any) -> Any:
        """From `models`, of which this is the first.

        `critics` holds `future`, `future_policy` and `decodable`.
        """
        raise self._lacks("classes of policies and critics")

    def check_classes_suit(self, search: str) -> None:
        """Refuse a search over finite classes that `classes` could not supply."""
        raise InputError(
            f"`search='{search}'` builds its classes from tables, and this environment has none. "
            "Use `search='linear'`."
        )

    def diagnose(self) -> Diagnosis:
        return Diagnosis({}, {"Diagnostics": [("None", "they need tables or an LQG")]})

    def policy_rows(self, policy: object) -> Rows:
        """A small policy in the model's own words, or nothing."""
        return []

    def _over_a_horizon(self, diagnose: Callable[[Model, str], Diagnosis]) -> Diagnosis:
        """For diagnostics that need a horizon. `diagnose` also gets words that say which."""
        horizon = self.model.horizon or _USUAL_HORIZON
        span = f"over {horizon} steps{'' if self.model.horizon else ' (see `horizon`)'}"
        found = diagnose(Family.with_horizon(self, horizon), span)
        return found._replace(facts={"diagnostic_horizon": horizon} | found.facts)

    def _lacks(self, what: str) -> InputError:
        kind = type(self.model).__name__
        return InputError(f"{kind} has no {what}. This needs a model such as a tabular one.")
