"""How a run ended. A compiled run cannot raise, so its faults are values."""

import enum

from jaxpoac.core.errors import InputError


class Status(enum.IntEnum):
    """How a run ended. Each code has a `label` and an `explanation`.

    Examples:
        >>> jaxpoac.Status(0).label
        'ok'
    """

    OK = 0
    EMPTY_FEASIBLE_SET = 1
    NONFINITE_ESTIMATE = 2
    NONFINITE_REWARD = 3
    INVALID_OBSERVATION = 4
    NO_LEGAL_ACTION = 5
    UNASKED_ACTION = 6

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]

    @property
    def environment_fault(self) -> bool:
        """Such a fault stops the run. The others stop only the search."""
        return self >= Status.NONFINITE_REWARD


class FaultError(InputError):
    """The environment failed while a policy was played outside a run."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return self.status.explanation.replace(", and the run stopped", "")


_EXPLANATIONS = {
    Status.OK: "The run used its budget.",
    Status.EMPTY_FEASIBLE_SET: (
        "The data ruled out every policy-critic pair: the classes hold no link function, or the "
        "radius is too small. The result comes from the policies played until then."
    ),
    Status.NONFINITE_ESTIMATE: (
        "An estimate became NaN or infinite. Observations, rewards or critics may be too large "
        "for float32, or training may have diverged. The result comes from the policies played "
        "until then."
    ),
    Status.NONFINITE_REWARD: "The environment gave a NaN or infinite reward, and the run stopped.",
    Status.INVALID_OBSERVATION: (
        "The environment gave an observation that is NaN, out of range, or infinite where its "
        "space has a bound, and the run stopped."
    ),
    Status.NO_LEGAL_ACTION: (
        "The action mask allowed nothing in an episode that had not ended, and the run stopped."
    ),
    Status.UNASKED_ACTION: "`tell` got actions that `ask` had not given, and the run stopped.",
}
