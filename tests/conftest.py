import gc
import itertools
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

# Compiling is most of the tests' time, and these flags halve it.
QUICK = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
if jax.__version__.startswith("0.10."):
    QUICK += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", QUICK)
# With a core each, the workers' XLA threads do not spin against each other.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) == int(os.environ["PYTEST_XDIST_WORKER_COUNT"]):
        os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw"))]])
# Tracing makes many objects that last, which each collection would scan again.
gc.set_threshold(200_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that neither worker is left waiting at the end."""
    slowest = {"test_lowering", "test_docs", "test_interrupted_runs", "test_devices"}
    slowest |= {"test_shared_runs", "test_runs", "test_abilities"}
    items.sort(key=lambda item: item.path.stem not in slowest)


@pytest.fixture(scope="session")
def shared():
    """The folder of public model files beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="module")
def quick_compilation():
    """These runs are tiny, so optimising them would take far longer than running them."""
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(scope="module", autouse=True)
def few_compiled_programs(modules=itertools.count(1)):  # noqa: B008
    """Each takes memory maps, and a process that passes Linux's limit on those crashes."""
    yield
    if next(modules) % 12 == 0:
        jax.clear_caches()
