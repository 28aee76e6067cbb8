"""How runs of one shape lie on the devices, and how many fit at once."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxpoac.core.devices import accelerator_room
from jaxpoac.core.errors import memory_limit
from jaxpoac.core.pytrees import tree_bytes
from jaxpoac.learn.loop import Learner
from jaxpoac.runs import costs, hosts

# A CPU gains nothing from wider batches, and narrow ones reach the disk sooner.
_WIDEST_ON_CPU, _WIDEST = 32, 4096


@dataclasses.dataclass(frozen=True)
class Layout:
    """Equal layouts of equal shapes share one compilation."""

    structure: Any
    shared: tuple[bool, ...]
    """For each leaf of the learner, whether all runs have the same, so that it is held once."""
    devices: tuple[Any, ...]
    width: int
    """Runs per device."""
    vectorize: bool
    """Whether a device steps its runs together, under `vmap`, or one after another."""
    run_bytes: int = dataclasses.field(compare=False)
    shared_bytes: int = dataclasses.field(compare=False)
    runs_per_file: int = dataclasses.field(default=2**31, compare=False)
    """How many states pass through the host at once, to or from a checkpoint."""
    divided: bool = False
    """Whether the devices share one run."""
    program: str | None = None
    """If given, a name that settles what a round does, under which its trace is kept."""

    def parts(self, runs: int) -> list[slice]:
        step = self.runs_per_file
        return [slice(first, min(first + step, runs)) for first in range(0, runs, step)]

    @property
    def size(self) -> int:
        return 1 if self.divided else self.width * len(self.devices)

    @property
    def device_bytes(self) -> int:
        return self.shared_bytes + self.width * self.run_bytes


def on_host(learner: Learner) -> Learner:
    """With NumPy leaves, which wait for their batch without taking a device's memory."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, jax.typeof(leaf).dtype), learner)


def shape_of(learner: Learner) -> Any:
    leaves, structure = jax.tree.flatten(learner)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def lay_out(
    learners: Sequence[Learner],
    runs: int,
    most_per_batch: int | None = None,
    vectorize: bool | None = None,
) -> Layout:
    """The layout for `runs` runs of these learners, which have one shape and are `on_host`."""
    first, structure = jax.tree.flatten(learners[0])
    columns = zip(*map(jax.tree.leaves, learners), strict=True)
    shared = tuple(all(np.array_equal(own, other) for other in rest) for own, *rest in columns)
    shared_bytes = tree_bytes([a for a, same in zip(first, shared, strict=True) if same])
    own_bytes = tree_bytes(first) - shared_bytes
    state_bytes = tree_bytes(costs.state_shapes(learners[0]))
    work_bytes = costs.peak_bytes(costs.round_program(learners[0]))

    devices = jax.devices()
    on_cpu = devices[0].platform == "cpu"
    vectorize = not on_cpu and runs > len(devices) if vectorize is None else vectorize
    # A chunk holds the state before and after. Runs that take turns share their working space.
    run_bytes = own_bytes + 2 * state_bytes + work_bytes * vectorize
    shared_bytes += work_bytes * (not vectorize)
    most = most_per_batch or runs
    if jax.process_count() == 1:
        fitting = int(memory_limit() // (shared_bytes + run_bytes)) if on_cpu else runs
        devices = devices[: max(min(runs, most, fitting), 1)]

    room = hosts.lead(_room, len(devices) // jax.process_count()) - shared_bytes
    widest = min(_WIDEST_ON_CPU if on_cpu else _WIDEST, room // run_bytes, most // len(devices))
    # The same number of batches, but evenly filled.
    batches = math.ceil(runs / (max(widest, 1) * len(devices)))
    width = math.ceil(runs / (batches * len(devices)))
    sizes = run_bytes, shared_bytes, hosts.lead(int, max(memory_limit() // state_bytes, 1))
    return Layout(structure, shared, tuple(devices), width, vectorize, *sizes)


def lay_out_sharded(learners: Sequence[Learner], *_: Any) -> Layout:
    """The memory counted is that of the whole run, which bounds a device's share."""
    learner = learners[0]
    run_bytes = costs.held_bytes(learner) + costs.peak_bytes(costs.round_program(learner))
    devices = learner.devices.members
    return Layout(jax.tree.structure(learner), (), devices, 1, False, run_bytes, 0, divided=True)


def lay_out_stepped(learners: Sequence[Learner], *_: Any) -> Layout:
    """One run in each process. The memory of the simulator's copies is unknown, and not counted."""
    learner = learners[0]
    devices = tuple({device.process_index: device for device in jax.devices()[::-1]}.values())
    return Layout(jax.tree.structure(learner), (), devices, 1, False, costs.held_bytes(learner), 0)


def alone(learner: Learner, program: str | None = None) -> Layout:
    """One run leaves nothing to choose, so no round is traced to estimate its memory."""
    leaves, structure = jax.tree.flatten(learner)
    shared, device = (True,) * len(leaves), jax.devices()[0]
    return Layout(structure, shared, (device,), 1, False, 0, 0, program=program)


def _room(local_devices: int) -> int:
    """Bytes per device. CPU devices state no size, and share the host's limit."""
    return int(accelerator_room() or memory_limit() / local_devices)
