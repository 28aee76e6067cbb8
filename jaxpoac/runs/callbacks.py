"""Each round's figures, as plain numbers for a user's logger."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import take

Callback = Callable[[dict[str, Any]], Any]


def check_callback(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise InputError(f"`callback` must be a function, not {callback!r}.")


def round_record(index: int, info: Any) -> dict[str, Any]:
    """A figure that the round lacks is NaN in `info`, and is left out here."""
    figures = {name: np.asarray(value).item() for name, value in info.figures().items()}
    return {"round": index} | {name: x for name, x in figures.items() if math.isfinite(x)}


class RoundLog:
    """Hands a batch's rounds from `first` on to `callback`, once each, with their run's labels."""

    def __init__(
        self, callback: Callback | None, labels: Sequence[Mapping[str, Any]], first: int
    ) -> None:
        self._callback, self._labels, self._next = callback, labels, first

    def catch_up(self, rounds: int, history: Callable[[], Any]) -> None:
        if self._callback is None:
            return
        # Every process takes part in gathering the history.
        rows, new, self._next = history(), range(self._next, rounds), rounds
        # A run's rounds come together, so that a logger need not keep every run's file open.
        for run, labels in enumerate(self._labels if jax.process_index() == 0 else ()):
            for index in new:
                self._callback({**labels, **round_record(index, take(take(rows, run), index))})
