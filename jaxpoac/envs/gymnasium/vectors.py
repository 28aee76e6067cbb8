"""A user's own vector environment, as copies that begin an episode when they are asked to."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from jaxtyping import Bool

from jaxpoac.core.errors import InputError
from jaxpoac.envs.gymnasium import resets
from jaxpoac.envs.gymnasium.generators import OwnGenerators
from jaxpoac.envs.gymnasium.rows import MASK_KEY, MASK_METHOD, REWARD, RowLayout, Rows, Seeds
from jaxpoac.envs.gymnasium.sources import layers


class Borrowed:
    """It steps all of its copies every time. Those not in use take any legal action, unseen.

    Where one copy cannot be reset apart from the others, it is `idle` until the environment has
    reset it, or until no copy is in use and all can be reset. Meanwhile it repeats the first
    observation and reward of its last episode, so that it shows nothing unusual.
    """

    def __init__(
        self, vector: Any, layout: RowLayout, legal_actions: Callable[[Rows], Any] | None
    ) -> None:
        """`legal_actions` gives a batch that the masks in the rows allow, if there are any."""
        self._vector, self._layout, self._legal_actions = vector, layout, legal_actions
        self.count, base = vector.num_envs, vector.unwrapped
        # Gymnasium's own kinds write their mode into a `metadata` that the whole class shares.
        mode = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(base, "autoreset_mode", mode))
        piped = isinstance(base, AsyncVectorEnv) and not base.shared_memory
        if piped and self._mode is not AutoresetMode.SAME_STEP:
            raise InputError(
                "Without shared memory, an AsyncVectorEnv loses the step after a reset. Make it "
                "with shared_memory=True, or with autoreset_mode='SameStep'."
            )
        self._apart = self._mode is AutoresetMode.DISABLED or resets.can_reset_apart(vector)
        self._shown, self._actual, self._first = np.zeros((3, self.count, layout.width))
        self.idle, self._in_use = np.zeros((2, self.count), bool)
        self._info: Any = {}
        self._generators = OwnGenerators(base.envs if isinstance(base, SyncVectorEnv) else [])
        self._spent = np.zeros(self.count, bool)
        """Copies whose episode has ended, and which nothing has reset yet."""
        self._fresh = np.zeros(self.count, bool)
        """Copies that have been reset, and not stepped since."""

    def reset(self, seeds: Seeds, among: int) -> Rows:
        """Only the first `among` copies are wanted from now on."""
        chosen = np.zeros(self.count, bool)
        chosen[list(seeds)] = True
        self._in_use[chosen] = self._in_use[among:] = False
        if len(seeds) == among or (seeds and not (self._apart or self._in_use.any())):
            self._reset_all(seeds)
        elif seeds and self._apart:
            self._reset_some(chosen, seeds)
        begun = chosen & self._fresh
        self.idle[chosen] = ~self._fresh[chosen]
        self._in_use |= begun
        self._first[begun, :REWARD] = self._actual[begun, :REWARD]
        self._shown[chosen] = self._first[chosen]
        return self._shown

    def step(self, actions: Any, wanted: Bool[np.ndarray, " N"]) -> Rows:
        if self._mode is AutoresetMode.DISABLED and self._spent.any():
            self._reset_some(self._spent.copy(), {})
        wanted = np.concatenate([wanted, np.zeros(self.count - len(wanted), bool)])
        self.idle &= wanted
        used = wanted & ~self.idle
        observation, *figures, info = self._vector.step(self._filled(actions, used))
        if len(figures) != 3 or any(np.size(figure) != self.count for figure in figures):
            raise InputError(
                "A vector environment's step must give one reward, terminated and truncated for "
                "each copy."
            )
        self._actual[:, REWARD:] = np.array([np.ravel(figure) for figure in figures]).T
        ended = self._actual[:, REWARD + 1 :].any(axis=1)
        np.copyto(self._first[:, REWARD], self._actual[:, REWARD], where=used & self._fresh)
        if same_step := self._mode is AutoresetMode.SAME_STEP:
            self._fresh = ended
        else:
            self._fresh, self._spent = self._spent, ended
        self._write(observation, info, np.ones(self.count, bool))
        self._in_use, self._info = used & ~ended, info

        self._shown[:, REWARD:] = 0
        np.copyto(self._shown, self._first, where=self.idle[:, None])
        np.copyto(self._shown, self._actual, where=used[:, None])
        for number in np.flatnonzero(used & ended).tolist() if same_step else ():
            if (last := entry_of(info, "final_obs", number)) is None:
                raise InputError("In same-step mode, a vector environment must give final_obs.")
            for field in self._layout.observed:
                field.within(self._shown)[number] = field.read(last)
        return self._shown

    def info(self, number: int) -> dict[str, Any]:
        """Of one copy's last step."""
        own = self._info[number] if isinstance(self._info, list) else _of_copy(self._info, number)
        return own.get("final_info") or own

    def _filled(self, actions: Any, used: Bool[np.ndarray, " count"]) -> Any:
        if used.all():
            return actions
        numbers = np.flatnonzero(used)

        def filled(given: np.ndarray, legal: np.ndarray | None = None) -> np.ndarray:
            others = given[numbers] if len(numbers) else given
            batch = np.resize(others if legal is None else legal, (self.count, *given.shape[1:]))
            batch[numbers] = given[numbers]
            return batch

        if self._legal_actions is None:
            return jax.tree.map(filled, actions)
        return jax.tree.map(filled, actions, self._legal_actions(self._actual))

    def _reset_all(self, seeds: Seeds) -> None:
        each = list(itertools.islice(itertools.cycle(seeds.values()), self.count))
        self._spent, self._fresh = np.zeros(self.count, bool), np.ones(self.count, bool)
        self._generators.seed(dict(enumerate(each)))
        self._write(*resets.reset_all(self._vector, each), self._fresh)

    def _reset_some(self, chosen: Bool[np.ndarray, " count"], seeds: Seeds) -> None:
        self._spent, self._fresh = self._spent & ~chosen, self._fresh | chosen
        self._generators.seed(seeds)
        self._write(*resets.reset_some(self._vector, chosen, seeds), chosen)

    def _write(self, observation: Any, info: Any, chosen: Bool[np.ndarray, " count"]) -> None:
        """After a partial reset, some kinds answer for every copy, and some for the `chosen`."""
        numbers = np.flatnonzero(chosen)
        first = observation
        while isinstance(first, Mapping | tuple):
            first = next(iter(first.values() if isinstance(first, Mapping) else first))
        whole = np.shape(first)[:1] != (len(numbers),) or chosen.all()
        for field in self._layout.observed:
            values = field.read(observation, (self.count if whole else len(numbers),))
            field.within(self._actual)[numbers] = values[numbers] if whole else values
        if (mask := self._layout.mask) is not None:
            if self._layout.asks_for_mask:
                info, whole = {MASK_KEY: asked_masks(self._vector)}, True
            # No action follows an end, so it needs no mask.
            for place in np.flatnonzero(~self._spent[numbers]).tolist():
                given = entry_of(info, MASK_KEY, numbers[place] if whole else place)
                self._actual[numbers[place], mask.columns] = mask._replace(keys=()).read(given)


def entry_of(info: Any, key: str, number: int) -> Any:
    """One copy's, or None. `info` is a list of dicts, or a dict of batches."""
    if isinstance(info, list):
        return info[number].get(key)
    # The key with an underscore before it says which copies gave a value.
    if f"_{key}" in info and not info[f"_{key}"][number]:
        return None
    if isinstance(batch := info.get(key), Mapping):
        return _of_copy(batch, number)
    return batch[number] if isinstance(batch, list | tuple) or np.ndim(batch) else batch


def _of_copy(info: Any, number: int) -> dict[str, Any]:
    return {key: entry_of(info, key, number) for key in info if not str(key).startswith("_")}


def asked_masks(vector: Any) -> Any:
    """What the method of the vector environment, or else of each copy, gives."""
    for layer in layers(vector):
        if callable(method := getattr(layer, MASK_METHOD, None)):
            return method()
    return vector.unwrapped.call(MASK_METHOD)
