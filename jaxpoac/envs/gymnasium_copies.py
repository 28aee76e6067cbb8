"""Copies of a Gymnasium environment, stepped side by side. Nothing here knows of a learner."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxpoac.core.env import Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.products import MASK_FIELD
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.envs import gymnasium_sources as sources
from jaxpoac.envs.gymnasium import GymnasiumEnv, nests_under_mask, renumbered, spaces_of

DEFAULT_COPIES = 256


class Copies(contextlib.ExitStack):
    """`count` copies, or as many as a user's vector environment has. Close them after use.

    `wanted[N]` picks among the first N copies, and the answer has a row for each of those N, in
    fresh NumPy arrays. Nothing resets by itself: reset a copy whose episode has ended.
    """

    def __init__(self, env: GymnasiumEnv, count: int) -> None:
        from jaxpoac.envs import gymnasium_vectors as vectors  # needs Gymnasium

        super().__init__()
        with contextlib.ExitStack() as stack:
            given = stack.enter_context(sources.opened(env.source))
            self._actions, observations = spaces_of(given)
            self._start = int(observations.start) if renumbered(observations) else 0
            blanks, self._structure = jax.tree.flatten(env.observation_space.blank())
            self._kept = None if env.view is None else list(env.view.kept)
            self._dtypes = [blank.dtype for blank in blanks]
            self._fields = list(_fields(env, observations))
            self._vector: vectors.Borrowed | vectors.Owned
            if sources.is_vector(given):
                self._vector = vectors.Borrowed(given, self._fields)
            else:
                self._vector = vectors.Owned(env, self._fields, count, self._actions)
                stack.callback(self._vector.close)
            self.enter_context(stack.pop_all())
        self.count: int = self._vector.count
        self.idle = np.zeros(self.count, bool)

    def reset(self, wanted: Bool[np.ndarray, " N"], seeds: Sequence[int] | None = None) -> Any:
        """Begin an episode in the `wanted` copies. The others repeat their observation.

        `seeds[N]` reseeds those copies. Without it, each goes on with its own generator.
        """
        numbers = np.flatnonzero(wanted).tolist()
        chosen = {number: None if seeds is None else int(seeds[number]) for number in numbers}
        return self._observations(self._vector.reset(chosen, len(wanted))[: len(wanted)])

    def step(self, actions: Any, wanted: Bool[np.ndarray, " N"]) -> Outcome:
        """Step the `wanted` copies. The others repeat their observation and pay zero.

        A user's vector environment cannot hold a copy still, so reset one that has sat out.
        """
        rows = self._vector.step(_native(self._actions, actions), wanted)[: len(wanted)]
        rewards, terminated, truncated = rows[:, -3:].T
        with np.errstate(over="ignore"):
            rewards = rewards.astype(np.float32)
        return Outcome._make((self._observations(rows), rewards, terminated != 0, truncated != 0))

    def _observations(self, rows: Float[np.ndarray, "N width"]) -> Any:
        leaves = []
        for field, dtype in zip(self._fields, self._dtypes, strict=True):
            values = rows[:, field.columns].reshape(len(rows), *field.shape)
            if self._kept and dtype == np.float32:
                values = rows[:, field.columns][:, self._kept]
            if dtype == np.int32:
                if (broken := values != np.rint(values)).any():
                    raise InputError(
                        f"The environment's {field.name} holds {values[broken][0]}, but its space "
                        "has whole numbers only."
                    )
                # A cast alone would wrap a huge value round to a valid one.
                values = (values - self._start).clip(-MAX_COUNT, MAX_COUNT)
            leaves.append(values.astype(dtype))
        return jax.tree.unflatten(self._structure, leaves)


def _fields(env: GymnasiumEnv, given: Any) -> Iterator[Any]:
    """Where each leaf of the learner's observation is found, and where it lies in a row."""
    from jaxpoac.envs.gymnasium_rows import MASK_IN_INFO, RowField

    stop = 0
    for steps, blank in jax.tree.leaves_with_path(env.observation_space.blank()):
        keys = tuple(step.key if hasattr(step, "key") else step.idx for step in steps)
        path = (0, *keys[1:]) if env.info_mask and nests_under_mask(given) else (0, *keys)
        shape = blank.shape if env.view is None else given.shape
        if env.info_mask and keys == (MASK_FIELD,):
            path, shape = MASK_IN_INFO, blank.shape
        start, stop = stop, stop + math.prod(shape)
        yield RowField(path, shape, slice(start, stop))


def _native(space: Any, actions: Any, top: bool = True) -> Any:
    """A batch of the learner's actions as members of Gymnasium's space."""
    if hasattr(space, "spaces"):
        if hasattr(space, "keys"):
            return {key: _native(part, actions[key], False) for key, part in space.items()}
        return tuple(_native(part, actions[key], False) for key, part in enumerate(space))
    values = np.asarray(actions)
    if top and renumbered(space):
        values = values + space.start
    elif hasattr(space, "low"):
        values = np.clip(values, space.low, space.high)
        values = values if space.dtype.kind == "f" else np.rint(values)
    return values.astype(space.dtype)
