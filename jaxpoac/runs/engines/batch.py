"""Runs of one shape, advanced together in chunks, and the compiled way to do that."""

import abc
import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Int, UInt32

from jaxpoac.core.compiling import QuickProgram
from jaxpoac.core.pytrees import select_rows, take
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result
from jaxpoac.learn.states import LearnerState
from jaxpoac.runs import hosts
from jaxpoac.runs.engines.layout import Layout
from jaxpoac.runs.engines.traced import kept_call
from jaxpoac.runs.termination import Terminated, asked_to_stop

CHECKPOINT_SECONDS = 5.0
ALL = slice(None)
_CHUNK_SECONDS = 0.5
# Slow writes are spaced out, so that they take a twentieth of the time at most.
_WORK_PER_SAVE = 20
_BY_RUN, _EVERYWHERE = PartitionSpec("runs"), PartitionSpec()

Leaves = tuple[list[Array], list[Array]]
"""The learners' shared leaves, and those with a row per run."""


class Batch(abc.ABC):
    """At most `layout.size` runs, all at the same round. Answers have a NumPy row for each run."""

    def __init__(self, rounds: int, parts: Sequence[slice]) -> None:
        self.rounds, self.round, self.parts = rounds, 0, parts

    @abc.abstractmethod
    def restore(self, round: int, leaves: Sequence[np.ndarray], part: slice = ALL) -> None: ...

    @abc.abstractmethod
    def advance(self, count: int) -> None: ...

    @abc.abstractmethod
    def compile(self) -> None:
        """Compile what `advance` needs, and stay at this round."""

    @abc.abstractmethod
    def state(self, part: slice = ALL) -> LearnerState: ...

    @abc.abstractmethod
    def history(self) -> Any: ...

    @abc.abstractmethod
    def result(self) -> Result: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def finish(
        self,
        watch: Callable[["Batch"], None],
        save: Callable[[slice, int, LearnerState], None] | None,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        curves: Any = None,
    ) -> Result:
        """Play the remaining rounds. `save` is called now and then, in the first process.

        It gets each of `parts` in turn, and is called at once if SIGTERM has been deferred. It
        is always called after the last round, so that a failure in what follows loses no work.
        A chunk ends at each of the marks of `curves`, a `ValueCurves`.
        """
        chunk, next_save = 1, None
        while self.round < self.rounds:
            began = time.perf_counter()
            ahead = [mark - self.round for mark in (curves.marks if curves else ())]
            count = min([chunk, *(rounds for rounds in ahead if rounds > 0)])
            self.advance(count)
            now = time.perf_counter()
            finished = self.round == self.rounds
            if curves and not finished:
                curves.note(self)
            # The clock starts after the first chunk, which may have been mostly compilation.
            next_save = next_save or now + checkpoint_seconds
            fitting = max(min(int(count * _CHUNK_SECONDS / (now - began)), 4 * chunk), 1)
            chunk, due = hosts.lead(tuple, (fitting, now >= next_save))
            stops = save is not None and asked_to_stop()
            if save is not None and (stops or due or finished):
                for part in self.parts:
                    hosts.lead(save, part, self.round, self.state(part))
                if stops:
                    raise Terminated
                after = time.perf_counter()
                next_save = after + max(checkpoint_seconds, _WORK_PER_SAVE * (after - now))
            watch(self)
        if curves:
            curves.note(self)
        return self.result()


class CompiledBatch(Batch):
    """Whole chunks are compiled, and run on every device. Spare places are padding."""

    def __init__(self, layout: Layout, learners: Sequence[Learner], seeds: Sequence[int]) -> None:
        super().__init__(learners[0].rounds, layout.parts(len(seeds)))
        self.layout = layout
        # Dealt out like cards, so that a short batch still uses every device.
        turns, devices = np.divmod(np.arange(len(seeds)), len(layout.devices))
        self._places = devices * layout.width + turns
        self._occupants = np.zeros(layout.size, int)
        self._occupants[self._places] = np.arange(len(seeds))
        self._active = self._place(np.isin(np.arange(layout.size), self._places), _BY_RUN)

        columns = list(zip(layout.shared, *map(jax.tree.leaves, learners), strict=True))
        self._leaves = (
            [self._place(first, _EVERYWHERE) for same, first, *_ in columns if same],
            [self._spread(rows) for same, *rows in columns if not same],
        )
        self._state = self._placed(self._first(self._spread(np.asarray(seeds, np.uint32))))

    def restore(self, round: int, leaves: Sequence[np.ndarray], part: slice = ALL) -> None:
        self.round, rows = round, jax.tree.unflatten(jax.tree.structure(self._state), leaves)
        if len(self.parts) == 1:
            self._state = jax.tree.map(self._spread, rows)
        else:
            self._state = _put_rows(self.layout, self._state, self._places[part], rows)

    def advance(self, count: int) -> None:
        scalars = np.int32(self.round), np.int32(count)
        state = _advance(self.layout, self._leaves, self._state, self._active, *scalars)
        self._state = jax.block_until_ready(self._placed(state))
        self.round = min(self.round + count, self.rounds)

    def compile(self) -> None:
        self.advance(0)

    def state(self, part: slice = ALL) -> LearnerState:
        if len(self.parts) == 1:
            return self._by_run(self._state)
        rows = _rows_at(self.layout, self._state, self._places[part])
        return jax.tree.map(lambda leaf: np.asarray(leaf.addressable_data(0)), rows)

    def history(self) -> Any:
        return self._by_run(self._state.history)

    def result(self) -> Result:
        return self._by_run(_result(self.layout, self._leaves, self._state))

    def close(self) -> None:
        # The next batch may need all of this one's memory.
        del self._state, self._leaves

    def _first(self, seeds: UInt32[Array, " runs"]) -> LearnerState:
        """Tracing needs Python and compiling does not, so a round is traced in the meantime."""
        start = _init.jitted.lower(self.layout, self._leaves, seeds)
        shapes = jax.tree.map(
            lambda own: jax.ShapeDtypeStruct(own.shape, own.dtype, sharding=seeds.sharding),
            start.out_info,
        )
        with ThreadPoolExecutor(1) as pool:
            compiled, zero = pool.submit(start.compile), np.int32(0)
            _advance.jitted.lower(self.layout, self._leaves, shapes, self._active, zero, zero)
        return compiled.result()(self._leaves, seeds)

    def _placed(self, state: LearnerState) -> LearnerState:
        """As a restored state is. One device's may be named otherwise, and be compiled for anew."""
        if len(self.layout.devices) > 1:
            return state
        return jax.device_put(state, NamedSharding(_mesh(self.layout), _BY_RUN))

    def _by_run(self, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[self._places], hosts.gather(tree))

    def _spread(self, rows: Any) -> Array:
        return self._place(np.asarray(rows)[self._occupants], _BY_RUN)

    def _place(self, array: np.ndarray, spec: PartitionSpec) -> Array:
        sharding = NamedSharding(_mesh(self.layout), spec)
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


@QuickProgram
def _init(layout: Layout, leaves: Leaves, seeds: UInt32[Array, " runs"]) -> LearnerState:
    # A plain array of the same bits as `jax.random.key(seed)`, which a checkpoint can hold.
    return _each(
        layout, lambda learner, seed: learner.init(jax.random.PRNGKey(seed)), leaves, (seeds,)
    )


@QuickProgram
def _advance(
    layout: Layout,
    leaves: Leaves,
    states: LearnerState,
    active: Bool[Array, " runs"],
    round: Int[Array, ""],
    count: Int[Array, ""],
) -> LearnerState:
    def advance(
        learner: Learner, state: LearnerState, active: Array, round: Array, count: Array
    ) -> LearnerState:
        # Under vmap, a round or a count that varied by run would run both arms of each branch.
        count = count if layout.vectorize else jnp.where(active, count, 0)
        return learner.advance(state._replace(round=round), count)

    each, arguments = functools.partial(_each, layout, advance), (leaves, (states, active))
    if layout.program is None:
        return each(*arguments, (round, count))
    found = kept_call(f"{layout.program} {layout.structure}", each, *arguments, (round, count))
    return jax.tree.unflatten(jax.tree.structure(states), found)


@QuickProgram
def _result(layout: Layout, leaves: Leaves, states: LearnerState) -> Result:
    return _each(layout, lambda learner, state: learner.result(state), leaves, (states,))


@functools.partial(jax.jit, static_argnums=0)
def _rows_at(layout: Layout, states: LearnerState, places: Int[Array, " part"]) -> LearnerState:
    def on_device(states: LearnerState, places: Array) -> LearnerState:
        local, own = _local(layout, places)
        rows = take(states, local.clip(0, layout.width - 1))
        rows = select_rows(own, rows, jax.tree.map(jnp.zeros_like, rows))
        return jax.tree.map(lambda leaf: jax.lax.psum(leaf, "runs").astype(leaf.dtype), rows)

    specs: Any = {"in_specs": (_BY_RUN, _EVERYWHERE), "out_specs": _EVERYWHERE}
    return jax.shard_map(on_device, mesh=_mesh(layout), **specs, check_vma=False)(states, places)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _put_rows(
    layout: Layout, states: LearnerState, places: Int[Array, " part"], rows: LearnerState
) -> LearnerState:
    def on_device(states: LearnerState, places: Array, rows: LearnerState) -> LearnerState:
        local, own = _local(layout, places)
        local = jnp.where(own, local, layout.width)
        return jax.tree.map(lambda old, new: old.at[local].set(new, mode="drop"), states, rows)

    specs: Any = {"in_specs": (_BY_RUN, _EVERYWHERE, _EVERYWHERE), "out_specs": _BY_RUN}
    placing = jax.shard_map(on_device, mesh=_mesh(layout), **specs, check_vma=False)
    return placing(states, places, rows)


def _local(layout: Layout, places: Int[Array, " part"]) -> tuple[Array, Bool[Array, " part"]]:
    """Each place on this device, and whether it is there."""
    local = places - layout.width * jax.lax.axis_index("runs")
    return local, (local >= 0) & (local < layout.width)


def _each(
    layout: Layout, function: Callable[..., Any], leaves: Leaves, rows: tuple, common: tuple = ()
) -> Any:
    """`function(learner, *row, *common)` for every run. Devices never wait for each other."""

    def on_device(everywhere: tuple, by_run: tuple) -> Any:
        def on_run(inputs: tuple) -> Any:
            (shared, common), (own, row) = everywhere, inputs
            sources = {True: iter(shared), False: iter(own)}
            learner = layout.structure.unflatten([next(sources[same]) for same in layout.shared])
            return function(learner, *row, *common)

        return jax.vmap(on_run)(by_run) if layout.vectorize else jax.lax.map(on_run, by_run)

    return jax.shard_map(
        on_device,
        mesh=_mesh(layout),
        in_specs=(_EVERYWHERE, _BY_RUN),
        out_specs=_BY_RUN,
        # The learner's loops start from constants, which this check takes for replicated.
        check_vma=False,
    )((leaves[0], common), (leaves[1], rows))


def _mesh(layout: Layout) -> Mesh:
    return Mesh(np.array(layout.devices), ("runs",))
