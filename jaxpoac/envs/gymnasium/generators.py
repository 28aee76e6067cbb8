"""Random generators that an environment holds, and that its `reset` may leave unseeded.

Copies would then all play one episode. Subprocesses import this, so it loads no JAX.
"""

import gc
import random
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpoac.envs.gymnasium.rows import Seeds

_MOST_OBJECTS = 10_000
_CODE = type | types.ModuleType


class OwnGenerators:
    def __init__(self, envs: Sequence[Any]) -> None:
        # Copies are built alike, so the first says whether the others are worth searching.
        self._held = [*map(_generators, envs)] if envs and _generators(envs[0]) else []

    def seed(self, seeds: Seeds) -> None:
        for number, seed in seeds.items() if self._held else ():
            for place, generator in enumerate(self._held[number] if seed is not None else ()):
                stream = np.random.SeedSequence(seed, spawn_key=(place,))
                if isinstance(generator, random.Random):
                    generator.seed(int(stream.generate_state(1, np.uint64)[0]))
                else:
                    generator.state = type(generator)(stream).state


def _generators(env: Any) -> list[Any]:
    """Those of NumPy and `random`, nearest first. The global ones are the user's to seed."""
    shared = np.random.get_bit_generator(), random.random.__self__  # type: ignore[attr-defined]
    queue, known, found = [env], {id(env), *map(id, shared)}, []
    for item in queue:
        if isinstance(item, np.random.BitGenerator | random.Random):
            found.append(item)
        elif len(queue) < _MOST_OBJECTS and not isinstance(item, _CODE):
            # A function holds its closure and its defaults, and not its module's globals.
            function = isinstance(item, types.FunctionType)
            held = (item.__closure__, item.__defaults__) if function else gc.get_referents(item)
            fresh = {id(one): one for one in held if id(one) not in known}
            # A long list holds data, and must not use up the search.
            queue += [*fresh.values()][: _MOST_OBJECTS // 20]
            known.update(fresh)
    return found
