"""Hiding coordinates of an observation, which makes a control task partially observable."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.masks import OBSERVATION_FIELD, MaskField, unmasked
from jaxpoac.core.products import MASK_FIELD, Product
from jaxpoac.core.spaces import Box, Space, flattened

_LONGEST_SPAN = 2**20


@dataclasses.dataclass(frozen=True)
class View:
    """From a member of `whole` to its `kept` flat coordinates.

    A mask may read hidden coordinates, so it is computed first and becomes a field.
    """

    whole: Space
    kept: tuple[int, ...]

    def __call__(self, observation: Any) -> Any:
        values = self.whole.cast(observation)
        shown = flattened(values, self.whole.blank().shape)[..., np.array(self.kept, np.int32)]
        legal = self.whole.legal(observation)
        return shown if legal is None else {MASK_FIELD: legal, OBSERVATION_FIELD: shown}


def hiding(whole: Space, hide: Iterable[int], actions: Space) -> tuple[View, Space]:
    """The function that drops the coordinates in `hide`, and the space of what is left."""
    box = unmasked(whole)
    if not isinstance(box, Box):
        raise InputError("`hide` needs observations that are one real array.")
    listed = np.ravel(list(hide) if isinstance(hide, Iterable) else hide).tolist()
    hidden = {check_count("Each coordinate in `hide`", i, 0, box.width - 1) for i in listed}
    if not (kept := tuple(sorted(set(range(box.width)) - hidden))):
        raise InputError(f"`hide` lists all {box.width} coordinates. Leave at least one.")
    bounds = box.low, box.high
    low, high = (bound if len(bound) == 1 else tuple(bound[i] for i in kept) for bound in bounds)
    shown: Space = dataclasses.replace(box, shape=(len(kept),), low=low, high=high)
    if whole.masked:
        shown = Product((MASK_FIELD, OBSERVATION_FIELD), (MaskField(actions.count or 0), shown))
    return View(whole, kept), shown


def parse_coordinates(text: str) -> list[int]:
    """Commas part the options, so a list is written `1+3`. `0..4` stands for five coordinates."""
    try:
        spans = [[int(end) for end in part.split("..", 1)] for part in text.split("+")]
    except ValueError:
        spans = []
    if not spans or not all(0 <= span[-1] - span[0] < _LONGEST_SPAN for span in spans):
        raise InputError(
            f"The option hide lists coordinates, as in hide=1+3 or hide=0..4, not {text!r}."
        )
    return [place for span in spans for place in range(span[0], span[-1] + 1)]
