"""Two ways to fill the rows of `Copies`: a vector environment made here, or a user's own."""

import itertools
from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, iterate
from jaxtyping import Bool, Float

from jaxpoac.core.errors import InputError
from jaxpoac.core.products import MASK_FIELD
from jaxpoac.envs import gymnasium_rows
from jaxpoac.envs.gymnasium import GymnasiumEnv, renumbered
from jaxpoac.envs.gymnasium_rows import MASK_IN_INFO, REWARD, RowField, row_width, write_fields

Rows = Float[np.ndarray, "copies width"]
Seeds = dict[int, int | None]
"""An entry for each copy that is to reset."""


class Owned:
    def __init__(
        self, env: GymnasiumEnv, fields: Sequence[RowField], count: int, actions: Any
    ) -> None:
        self.count, self._width = count, row_width(fields)
        self._actions = None if renumbered(actions) else batch_space(actions, count)
        warn = env.info_mask is None
        self._blocks: list[range] = []
        if env.subprocesses:
            size = -(-count // env.subprocesses)
            self._blocks = [range(first, first + size) for first in range(0, count, size)]
            self._vector = gymnasium_rows.in_subprocesses(env.source, fields, self._blocks, warn)
        else:
            self._vector = gymnasium_rows.in_this_process(env.source, fields, range(count), warn)

    def reset(self, seeds: Seeds, among: int) -> Rows:
        return self._vector.reset(options={"seeds": seeds})[0].reshape(-1, self._width)

    def step(self, actions: Any, wanted: Bool[np.ndarray, " N"]) -> Rows:
        each = actions.tolist() if self._actions is None else iterate(self._actions, actions)
        pairs = zip(each, wanted.tolist(), strict=True)
        orders: list[Any] = [action if taken else None for action, taken in pairs]
        orders += [None] * ((self._blocks[-1].stop if self._blocks else self.count) - len(orders))
        if self._blocks:
            orders = [orders[block.start : block.stop] for block in self._blocks]
        return self._vector.step(orders)[0].reshape(-1, self._width)

    def close(self) -> None:
        # After Ctrl-C, the subprocesses may never answer the step that is pending.
        self._vector.close(timeout=1)


class Borrowed:
    """It steps all of its copies every time. Those not wanted take any legal action, unseen."""

    def __init__(self, vector: Any, fields: Sequence[RowField]) -> None:
        self.count, self._vector, self._fields = vector.num_envs, vector, fields
        # Gymnasium's own kinds write their mode into a `metadata` that the whole class shares.
        mode = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(vector.unwrapped, "autoreset_mode", mode))
        piped = isinstance(vector.unwrapped, AsyncVectorEnv) and not vector.unwrapped.shared_memory
        if piped and self._mode is not AutoresetMode.SAME_STEP:
            raise InputError(
                "Without shared memory, an AsyncVectorEnv loses the step after a reset. Make it "
                "with shared_memory=True, or with autoreset_mode='SameStep'."
            )
        self._mask = next((field for field in fields if field.path[-1] == MASK_FIELD), None)
        self._shown, self._actual = np.zeros((2, self.count, row_width(fields)))
        self._spent = np.zeros(self.count, bool)
        """Copies whose episode has ended, and which nothing has reset yet."""
        space = vector.single_action_space
        self._spare = gymnasium.vector.utils.create_empty_array(space, self.count)
        self._start = int(space.start) if renumbered(space) else None

    def reset(self, seeds: Seeds, among: int) -> Rows:
        if len(seeds) == among:
            self._reset_all(seeds)
        elif seeds:
            self._reset_some(seeds)
        self._shown[list(seeds)] = self._actual[list(seeds)]
        return self._shown

    def step(self, actions: Any, wanted: Bool[np.ndarray, " N"]) -> Rows:
        if self._mode is AutoresetMode.DISABLED and self._spent.any():
            self._reset_some(dict.fromkeys(np.flatnonzero(self._spent).tolist()))
        numbers = np.flatnonzero(wanted)

        def filled(spare: np.ndarray, given: np.ndarray) -> np.ndarray:
            batch = np.resize(given[numbers if len(numbers) else slice(None)], spare.shape)
            if self._mask is not None and self._start is not None:
                batch = self._actual[:, self._mask.columns].argmax(axis=1) + self._start
            batch[numbers] = given[numbers]
            return batch

        shown, *figures, info = self._vector.step(jax.tree.map(filled, self._spare, actions))
        if len(figures) != 3 or any(np.size(figure) != self.count for figure in figures):
            raise InputError(
                "A vector environment's step must give one reward, terminated and truncated for "
                "each copy."
            )
        self._actual[:, REWARD:] = np.reshape(figures, (3, self.count)).T
        self._spent = self._actual[:, REWARD + 1 :].any(axis=1)
        self._write(shown, info)
        self._shown[:, REWARD:] = 0
        self._shown[numbers] = self._actual[numbers]
        if self._mode is AutoresetMode.SAME_STEP:
            fields = [field for field in self._fields if field.path != MASK_IN_INFO]
            for number in numbers[self._spent[numbers]]:
                write_fields(self._shown[number], fields, (info["final_obs"][number], {}))
        return self._shown

    def _reset_all(self, seeds: Seeds) -> None:
        given = list(itertools.islice(itertools.cycle(seeds.values()), self.count))
        # Other kinds take one seed for all of their copies.
        self._write(*self._vector.reset(seed=given if self._is_gymnasiums else given[0]))
        self._spent[:] = False

    def _reset_some(self, seeds: Seeds) -> None:
        if not self._is_gymnasiums:
            raise InputError(
                f"{type(self._vector.unwrapped).__name__} cannot reset only some of its copies. "
                "Pass an ID, or a SyncVectorEnv or AsyncVectorEnv."
            )
        chosen = np.isin(np.arange(self.count), list(seeds))
        given = [seeds.get(number) for number in range(self.count)]
        before = self._actual.copy()
        self._write(*self._vector.reset(seed=given, options={"reset_mask": chosen.copy()}))
        # The info of a partial reset has no masks for the other copies.
        self._actual[~chosen] = before[~chosen]
        self._spent &= ~chosen

    def _write(self, observation: Any, info: dict[str, Any]) -> None:
        # Copies that have just ended need give no mask, and they may be all of them.
        maskless = MASK_FIELD not in info and self._spent.all()
        fields = [field for field in self._fields if not maskless or field.path != MASK_IN_INFO]
        write_fields(self._actual, fields, (observation, info))

    @property
    def _is_gymnasiums(self) -> bool:
        return isinstance(self._vector.unwrapped, SyncVectorEnv | AsyncVectorEnv)
