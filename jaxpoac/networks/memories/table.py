"""The trained memories that `memory` can name, as in "gru" or "traces+gru"."""

import functools
from collections.abc import Callable

from jaxpoac.networks.memories.base import TrainedMemory
from jaxpoac.networks.memories.bilinear import Bilinear
from jaxpoac.networks.memories.cells import GRU, LSTM, Recurrent

TRAINED_MEMORIES: dict[str, Callable[..., TrainedMemory]] = {
    "gru": functools.partial(Recurrent.of_kind, GRU),
    "lstm": functools.partial(Recurrent.of_kind, LSTM),
    "bilinear": Bilinear,
}
