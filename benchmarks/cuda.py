"""What a round asks of an H100, from XLA's CUDA compiler and with no card: `scripts/check-cuda`.

These are counts, and none is a speed. The file uses only what every version of the package has, so
that PYTHONPATH can name another checkout.
"""

import argparse
import functools
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jaxpoac

_H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 2**10,
    "threads_per_core_limit": 2**11,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "cuda_compute_capability": "{major: 9 feature_extension: ACCELERATED_FEATURES}",
    **dict.fromkeys(("driver_version", "runtime_version"), '"13.0.0"'),
    "compile_time_toolkit_version": '"13.0.0"',
    "dnn_version": '"9.10.0"',
    "cub_version": '"3.1.2"',
}
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_FREE |= {"add-dependency", "opt-barrier"}
_COLLECTIVE = re.compile(r"all-(reduce|gather|to-all)|reduce-scatter|collective-")
_HEAD = re.compile(r"(ENTRY )?%([\w.-]+) \(.*\{$")
_KIND = re.compile(r" = .*?[)}\]] ([a-z][\w-]*)\(")
_CALLED = re.compile(r"(?:body|to_apply|_computation)=%([\w.-]+)|branch_computations=\{(.*?)\}")
_NOISY_LOCK = "lock:horizon=20,noise=0.3"
_MEASURING = "measuring", "labels"
KINDS = ("operations", "waits", "collectives")

Counts = Counter[tuple[str, str]]
"""By phase and kind."""


def counts(program: str) -> Counts:
    """In a learning round, from the text of a compiled program.

    The host waits at a branch, and at each turn of a loop of unknown length, which counts one turn.
    A branch counts its longest arm, of those that do not only measure.
    """
    bodies: dict[str, list[str]] = {}
    for line in program.splitlines():
        if head := _HEAD.match(line):
            body = bodies[head[1] or head[2]] = []
        elif bodies and line.startswith("  "):
            body.append(line)

    @functools.cache
    def of(name: str, outer: str) -> Counts:
        total: Counts = Counter()
        for line in bodies[name]:
            kind, phase = _KIND.search(line)[1], [outer, *re.findall(r"jaxpoac\.(\w+)", line)][-1]
            if kind in ("while", "conditional", "call"):
                names = re.findall(r"[\w.-]+", " ".join(map("".join, _CALLED.findall(line))))
                arms = [of(arm, phase) for arm in names]
                arm = max(arms, key=lambda own: (kind == "while" or _learns(own), own.total()))
                turns = re.search(r'known_trip_count":\{"n":"(\d+)"', line)
                total.update({key: int(turns[1]) * arm[key] for key in arm} if turns else arm)
                total[phase, "waits"] += kind != "call" and not turns
            elif kind not in _FREE and not kind.endswith("-done"):
                total[phase, "operations"] += 1
                total[_MEASURING] += "jaxpoac-measuring" in line
                moves = _COLLECTIVE.search(line.partition(" = ")[0] if "async" in kind else kind)
                total[phase, "collectives"] += bool(moves)
        return +total

    return Counter({key: n for key, n in of("ENTRY ", "other").items() if key != _MEASURING})


def _learns(arm: Counts) -> bool:
    """A function that both kinds of round call may carry either's label."""
    return not arm[_MEASURING] or arm["gradients", "operations"] > 0


@functools.cache
def _cards(count: int) -> list[Any]:
    jax.devices()
    facts = " ".join(f"{name}: {fact}" for name, fact in _H100.items())
    card = f'gpu_device_info {{{facts}}} platform_name: "CUDA" device_description_str: "H100"'
    card += " dnn_version_info {major: 9 minor: 10}"
    shape = f"1x1x{count}"
    return topologies.get_topology_desc("h100", "cuda", target_config=card, topology=shape).devices


def _round(build: Callable[..., Any], task: str, **settings: Any) -> Callable[[int], tuple]:
    def program(devices: int) -> tuple:
        env, shared = jaxpoac.load(task), {"devices": devices} if devices > 1 else {}
        with mock.patch("jax.devices", return_value=_cards(devices)):
            learner = build(env, steps=10**7, **settings, **shared)
        state = jax.eval_shape(lambda own: own.init(jax.random.PRNGKey(0)), learner)
        return type(learner).step, learner, state

    return program


def _grid(devices: int) -> tuple:
    index, critics = np.zeros(4096, np.int32), np.zeros((512, 48), np.float32)
    batch = jaxpoac.Transitions(index, index, np.float32(index), index)
    return jaxpoac.bellman_errors, np.ones((512, 48, 3), np.float32) / 3, critics, critics, batch


CASES = {
    "actor-critic": (1, _round(jaxpoac.actor_critic, _NOISY_LOCK, batch=64)),
    "actor-critic-4": (4, _round(jaxpoac.actor_critic, "rocksample", batch=1024)),
    "ppo": (1, _round(jaxpoac.ppo, _NOISY_LOCK, batch=16)),
    "ppo-4": (4, _round(jaxpoac.ppo, "rocksample", batch=1024)),
    "provable": (1, _round(jaxpoac.provable, _NOISY_LOCK)),
    "provable-lqg": (1, _round(jaxpoac.provable, "lqg", memory=1)),
    "provable-features": (1, _round(jaxpoac.provable, "rich-lock")),
    "disprovable": (1, _round(jaxpoac.disprovable, "decodable:delay=2", memory=2)),
    "ucbvi": (1, _round(jaxpoac.ucbvi, _NOISY_LOCK)),
    "grid": (1, _grid),
}
"""Only the network learners share a run among devices. A sweep gives each device its own runs."""


def compiled(case: str, triton: bool) -> Any:
    devices, program = CASES[case]
    function, *arguments = program(devices)
    whole = NamedSharding(Mesh(np.array(_cards(devices)), ("environments",)), PartitionSpec())
    shapes = jax.eval_shape(lambda given: given, arguments)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=whole), shapes)
    # Autotuning needs a card, and LLVM's optimisations change no count.
    options = {"xla_gpu_autotune_level": 0, "xla_backend_optimization_level": 0}
    options |= {} if triton else {"xla_gpu_enable_triton_gemm": False}
    return jax.jit(function).lower(*shapes).compile(options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--no-triton", action="store_true", help="give every product to cuBLAS")
    parser.add_argument("--text", help="write the last compiled program to this file")
    flags = parser.parse_args()
    if unknown := set(flags.cases) - CASES.keys():
        parser.error(f"there is no case {min(unknown)!r}")
    os.environ.setdefault("CUDA_ROOT", "/usr/local/cuda")
    jax.config.update("jax_platforms", "cpu")
    print(f"| Case | Phase | {' | '.join(KINDS)} | Peak MB |\n{'|---' * (len(KINDS) + 3)}|")
    for case in flags.cases or CASES:
        program = compiled(case, not flags.no_triton)
        found, memory = counts(text := program.as_text()), program.memory_analysis()
        if flags.text:
            with open(flags.text, "w") as file:
                file.write(text)
        phases = sorted({phase for phase, _ in found})
        totals = [sum(found[phase, kind] for phase in phases) for kind in KINDS]
        size = memory.temp_size_in_bytes + memory.argument_size_in_bytes
        size += memory.output_size_in_bytes
        print(f"| `{case}` | all | {' | '.join(map(str, totals))} | {size / 1e6:.0f} |")
        for phase in phases * (len(phases) > 1):
            print(f"| | {phase} | {' | '.join(str(found[phase, kind]) for kind in KINDS)} | |")


if __name__ == "__main__":
    main()
