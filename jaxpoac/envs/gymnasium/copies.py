"""Copies of a Gymnasium environment, stepped side by side. Nothing here knows of a learner."""

import collections
import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxpoac.core.env import Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.origins import from_origin
from jaxpoac.core.products import MASK_FIELD, by_sorted_keys, origins_of, own_key
from jaxpoac.core.spaces import MAX_COUNT, Space
from jaxpoac.envs.gymnasium import sources
from jaxpoac.envs.gymnasium.env import GymnasiumEnv, nests_under_mask, renumbered, spaces_of
from jaxpoac.envs.gymnasium.rows import (
    MASK_METHOD,
    REWARD,
    RowField,
    RowLayout,
    Rows,
    named_numbers,
)

DEFAULT_COPIES = 256


class Copies(contextlib.ExitStack):
    """`count` copies, or as many as a user's vector environment has. Close them after use.

    `wanted[N]` picks among the first N copies, and the answer has a row for each of those N, in
    fresh NumPy arrays. Nothing resets by itself: reset a copy whose episode has ended. Those of
    a `trial` record no video.
    """

    def __init__(self, env: GymnasiumEnv, count: int, trial: bool = False) -> None:
        from jaxpoac.envs.gymnasium import groups
        from jaxpoac.envs.gymnasium.vectors import Borrowed

        super().__init__()
        with contextlib.ExitStack() as stack:
            given = stack.enter_context(sources.opened(env.source))
            self._env, (self._actions, observations) = env, spaces_of(given)
            self._numbered = renumbered(self._actions)
            self._start = int(observations.start) if renumbered(observations) else 0
            blanks, self._structure = jax.tree.flatten(env.own_observations.blank())
            self._kept = None if env.view is None else list(env.view.kept)
            self._dtypes = [blank.dtype for blank in blanks]
            self.fields, layout = _layout(env, observations)
            self.origins = origins_of(env.own_observations)
            self._borrowed: Borrowed | None = None
            self._group: groups.CopyGroup | groups.GroupsInSubprocesses
            if sources.is_vector(given):
                legal = self._legal_actions if env.own_observations.masked else None
                self._borrowed, count = Borrowed(given, layout, legal), given.num_envs
            else:
                if env.subprocesses:
                    source = sources.portable(env.source, given)
                    self._group = groups.GroupsInSubprocesses(
                        source, layout, count, env.subprocesses
                    )
                else:
                    self._group = groups.CopyGroup(env.source, layout, count, None if trial else 0)
                stack.callback(self._group.close)
            self.enter_context(stack.pop_all())
        self.count: int = count
        self.observation_space = env.observation_space
        self.borrowed, self.info_names = self._borrowed is not None, env.info_names
        self._last_rewards = np.zeros(count, np.float32)
        self.idle = np.zeros(count, bool) if self._borrowed is None else self._borrowed.idle
        """Those whose last `reset` could not begin an episode. Reset them again after a step."""

    def reset(self, wanted: Bool[np.ndarray, " N"], seeds: Sequence[int] | None = None) -> Any:
        """Begin an episode in the `wanted` copies. The others repeat their observation.

        `seeds[N]` reseeds those copies. Without it, each goes on with its own generator. If all N
        are wanted, none is left `idle`.
        """
        numbers, among = np.flatnonzero(wanted).tolist(), len(wanted)
        # Many simulators hold their seed in an int32.
        chosen = {n: None if seeds is None else int(seeds[n]) % 2**31 for n in numbers}
        self._last_rewards[numbers] = 0
        if self._borrowed is None:
            return self._shown(self._group.reset(chosen)[:among])
        return self._shown(self._borrowed.reset(chosen, among)[:among])

    def step(self, actions: Any, wanted: Bool[np.ndarray, " N"]) -> Outcome:
        """Step the `wanted` copies. The others repeat their observation and pay zero.

        A user's vector environment cannot hold a copy still, so reset one that has sat out.
        """
        actions = _native(self._actions, actions)
        if self._borrowed is None:
            each = actions.tolist() if self._numbered else _unbatched(actions)
            for number in np.flatnonzero(~wanted).tolist():
                each[number] = None
            rows = self._group.step(each)[: len(wanted)]
        else:
            rows = self._borrowed.step(actions, wanted)[: len(wanted)]
        rewards, terminated, truncated = rows[:, REWARD:].T
        with np.errstate(over="ignore"):
            rewards = rewards.astype(np.float32)
        np.copyto(self._last_rewards[: len(rows)], rewards, where=wanted)
        return Outcome._make((self._shown(rows), rewards, terminated != 0, truncated != 0))

    def numbers(self, wanted: Bool[np.ndarray, " N"]) -> Float[np.ndarray, "wanted names"]:
        """Those of `info_names` in the last step's `info`, for each `wanted` copy."""
        copies = np.flatnonzero(wanted).tolist()
        if self._borrowed is None:
            return np.array(self._group.numbers(copies, self.info_names))
        return np.array([named_numbers(self.info(number), self.info_names) for number in copies])

    def info(self, number: int) -> Any:
        """The whole `info` of one copy's last step. Subprocesses do not send it."""
        if self._borrowed is None:
            return cast(Any, self._group).infos[number]
        return self._borrowed.info(number)

    def allowed_actions(self, observation: Any) -> Any:
        """For each of a batch of observations, some action that may be taken."""
        own = observation[0] if self._env.shows_reward else observation
        return _allowed(self._env.own_observations, self._env.action_space, own)

    def readings(self) -> list[np.ndarray]:
        """The arrays of the last observations, in float64 where that may say more."""
        arrays = [self._values(field, self._rows) for field in self.fields]
        with np.errstate(over="ignore"):
            return [
                x.astype(np.float64 if field.wide or (x != np.float32(x)).any() else np.float32)
                for field, x in zip(self.fields, arrays, strict=True)
            ]

    def _values(self, field: RowField, rows: Rows) -> np.ndarray:
        hides = self._kept and field.root == "observation"
        return rows[:, field.columns][:, self._kept] if hides else field.within(rows)

    def _shown(self, rows: Rows) -> Any:
        self._rows = rows
        own = self._observations(rows)
        return (own, self._last_rewards[: len(rows)].copy()) if self._env.shows_reward else own

    def _observations(self, rows: Rows) -> Any:
        leaves = []
        for field, dtype, origin in zip(self.fields, self._dtypes, self.origins, strict=False):
            values = self._values(field, rows)
            if origin.any():
                values = from_origin(values, origin.reshape(values.shape[1:]))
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

    def _legal_actions(self, rows: Rows) -> Any:
        return _native(self._actions, self.allowed_actions(self._shown(rows)))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _allowed(observations: Space, actions: Space, observation: Any) -> Any:
    if (legal := observations.legal(observation)) is None:
        return jax.vmap(actions.blank, axis_size=len(jax.tree.leaves(observation)[0]))()
    return actions.member(legal.argmax(axis=-1))


def _layout(env: GymnasiumEnv, given: Any) -> tuple[list[RowField], RowLayout]:
    """Where each leaf of the learner's observation is found, and where it lies in a row."""
    fields, mask, stop = [], None, 0
    for steps, blank in jax.tree.leaves_with_path(env.own_observations.blank()):
        keys = tuple(step.key if hasattr(step, "key") else step.idx for step in steps)
        is_mask = bool(env.mask_source) and keys == (MASK_FIELD,)
        shape = blank.shape if env.view is None or is_mask else given.shape
        columns = slice(stop, stop := stop + math.prod(shape))
        if is_mask:
            place = ("info", keys) if env.mask_source == "info" else (f"{MASK_METHOD}()", ())
            fields.append(mask := RowField(*place, shape, columns))
        else:
            keys = keys[1:] if env.mask_source and nests_under_mask(given) else keys
            part, path = given, []
            for key in keys:
                path.append(own_key(part.spaces, key))
                part = part[path[-1]]
            kinds = not np.can_cast(part.dtype, np.float32), part.dtype.kind in "iu"
            fields.append(RowField("observation", tuple(path), shape, columns, *kinds))
    observed = tuple(field for field in fields if field is not mask)
    return fields, RowLayout(observed, mask, stop - REWARD, env.mask_source is None)


def _native(space: Any, actions: Any, top: bool = True) -> Any:
    """A batch of the learner's actions as members of Gymnasium's space."""
    if hasattr(space, "spaces"):
        if hasattr(space, "keys"):
            # JAX would try to sort the keys of a plain dict.
            return collections.OrderedDict(
                (own_key(space.spaces, name), _native(part, actions[name], False))
                for name, part in by_sorted_keys(space.spaces).items()
            )
        return tuple(_native(part, actions[key], False) for key, part in enumerate(space))
    values = np.asarray(actions)
    if top and renumbered(space):
        values = values + space.start
    elif hasattr(space, "low"):
        values = np.clip(values, space.low, space.high)
        values = values if space.dtype.kind == "f" else np.rint(values)
    return values.astype(space.dtype)


def _unbatched(actions: Any) -> list[Any]:
    if isinstance(actions, dict):
        columns = map(_unbatched, actions.values())
        return [dict(zip(actions, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(actions, tuple):
        return list(zip(*map(_unbatched, actions), strict=True))
    return list(actions)
