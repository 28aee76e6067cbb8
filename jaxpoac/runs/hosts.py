"""Several processes in step. The first alone reads, writes and decides, and tells the others."""

import contextlib
import functools
import ipaddress
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxpoac.core.errors import InputError, check_count


def join_processes(coordinator: str, processes: int, process_id: int) -> None:
    """Call this in each process before JAX computes. Process 0 listens at `coordinator`.

    Args:
        coordinator: `HOST:PORT`.
        processes: How many there are.
        process_id: Which one this is, from 0.

    Examples:
        >>> jaxpoac.sweep.join_processes("127.0.0.1:29500", 2, 0)
    """
    host, _, port = coordinator.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise InputError(f"`coordinator` must be HOST:PORT, not {coordinator!r}.")
    processes = check_count("`processes`", processes)
    # JAX's handler would swallow SIGTERM, and wait to be asked about it.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator_address=coordinator,
        coordinator_bind_address=coordinator if _is_address(host) else f"[::]:{port}",
        num_processes=processes,
        process_id=check_count("`process_id`", process_id, 0, processes - 1),
        local_device_ids=own_gpus(os.environ),
        # Detection would otherwise run even with every argument given, and query the network.
        cluster_detection_method="deactivate",
    )


def own_gpus(variables: Mapping[str, str]) -> list[int] | None:
    """This Slurm task's share of the GPUs that it sees, if its node's other tasks see them too."""
    shared, tasks = variables.get("SLURM_GPUS_ON_NODE"), variables.get("SLURM_STEP_TASKS_PER_NODE")
    settled = variables.keys() & {"JAX_LOCAL_DEVICE_IDS", "SLURM_GPUS_PER_TASK"}
    if not shared or not tasks or settled or variables.get("JAX_PLATFORMS") == "cpu":
        return None
    # As in "2(x3),1", for four nodes.
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", tasks)
    by_node = [int(count) for count, nodes in groups for _ in range(int(nodes or 1))]
    count, gpus = by_node[int(variables["SLURM_NODEID"])], int(shared)
    visible = variables.get("CUDA_VISIBLE_DEVICES")
    if count == 1 or gpus == 1 or (visible is not None and len(visible.split(",")) < gpus):
        return None
    # Processes must have equally many, so a few may be left over.
    each = max(gpus // count, 1)
    first = int(variables["SLURM_LOCALID"]) * each % gpus
    return list(range(first, first + each))


def _is_address(host: str) -> bool:
    """A machine's name often stands for loopback on that machine, where no other could reach it."""
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host.strip("[]")))
    return host.lower() == "localhost"


def lead(action: Callable[..., Any], *arguments: Any) -> Any:
    """Call `action` in the first process. All get its JSON result, or raise its refusal."""
    if jax.process_count() == 1:
        return action(*arguments)

    def reply() -> bytes:
        try:
            return json.dumps({"result": action(*arguments)}).encode()
        except (InputError, OSError) as error:
            return json.dumps({"refusal": str(error)}).encode()

    answer = json.loads(broadcast(reply))
    if "refusal" in answer:
        raise InputError(answer["refusal"])
    return answer["result"]


def broadcast(produce: Callable[[], bytes]) -> bytes:
    """The bytes that `produce` gives in the first process."""
    data = produce() if jax.process_index() == 0 else b""
    if jax.process_count() == 1:
        return data
    length = int.from_bytes(_share(len(data).to_bytes(8)))
    # Each size of message is a compilation, so there are few sizes.
    return _share(data.ljust(max(1 << length.bit_length(), 256)))[:length]


def broadcast_rows(
    read: Callable[[], Sequence[np.ndarray]], rows: int, shapes: Any
) -> list[np.ndarray]:
    """The arrays that `read` gives in the first process: `rows` of each leaf of `shapes`."""
    read = functools.cache(read)
    return [
        np.frombuffer(
            broadcast(functools.partial(lambda at: read()[at].tobytes(), index)), leaf.dtype
        ).reshape(rows, *leaf.shape)
        for index, leaf in enumerate(jax.tree.leaves(shapes))
    ]


def same_everywhere(text: str) -> bool:
    """Whether every process holds this text. They must all hold texts of one length."""
    if jax.process_count() == 1:
        return True
    texts = multihost_utils.process_allgather(np.frombuffer(text.encode(), np.uint8))
    return bool((texts == texts[0]).all())


def true_anywhere(flag: bool) -> bool:
    if jax.process_count() == 1:
        return flag
    return bool(multihost_utils.process_allgather(np.uint8(flag)).any())


def gather(tree: Any) -> Any:
    """Arrays that are sharded along their first axis, whole and in NumPy."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)


def _share(data: bytes) -> bytes:
    shared = multihost_utils.broadcast_one_to_all(np.frombuffer(data, np.uint8))
    return np.asarray(shared, np.uint8).tobytes()
