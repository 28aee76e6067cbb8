"""Kept traces, a named precision, and the GPUs of a Slurm task."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from jaxpoac.runs.engines.traced import kept_call
from jaxpoac.runs.hosts import own_gpus


def test_a_trace_is_kept_by_its_name_and_shapes_and_redone_if_damaged(tmp_path, monkeypatch):
    values = jax.config.values | {"jax_compilation_cache_dir": str(tmp_path)}
    monkeypatch.setattr(type(jax.config), "values", values)
    traces = []

    def doubled(name, size):
        def double(rows):
            traces.append(size)
            return 2 * rows

        return jax.jit(lambda rows: kept_call(name, double, rows))(np.ones(size))[0].tolist()

    assert doubled("a", 2) == doubled("a", 2) == [2, 2] and traces == [2]
    (path,) = tmp_path.glob("traced-*")
    path.write_bytes(path.read_bytes()[:-9])
    assert doubled("a", 2) == doubled("a", 2) == [2, 2] and traces == [2, 2]
    assert doubled("a", 1) == doubled("b", 1) == [2] and traces == [2, 2, 1, 1]


def test_a_command_on_a_cpu_takes_bfloat16():
    """Left to XLA, this product of a matrix and a vector does not compile."""
    code = (
        "from jaxpoac.cli.main import main; main(['envs']); import jax, numpy as np;"
        "jax.jit(lambda x, m: jax.numpy.tanh(m.T @ (x + 1)))(np.ones(5), np.ones((5, 4)))"
    )
    variables = os.environ | {"JAX_DEFAULT_MATMUL_PRECISION": "BF16_BF16_F32"}
    subprocess.run([sys.executable, "-c", code], env=variables, check=True, capture_output=True)


SLURM = {"SLURM_GPUS_ON_NODE": "4", "SLURM_STEP_TASKS_PER_NODE": "2(x3),1"}
SLURM |= {"SLURM_NODEID": "2", "SLURM_LOCALID": "1", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ({}, [2, 3]),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x3)"}, [1]),
        ({"SLURM_STEP_TASKS_PER_NODE": "3(x3)"}, [1]),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x3)", "SLURM_LOCALID": "6"}, [2]),
        ({"SLURM_GPUS_PER_TASK": "4"}, None),
        ({"JAX_PLATFORMS": "cpu"}, None),
        ({"SLURM_NODEID": "3", "SLURM_LOCALID": "0"}, None),
        ({"CUDA_VISIBLE_DEVICES": "2,3"}, None),
        ({"JAX_LOCAL_DEVICE_IDS": "0"}, None),
        ({"SLURM_GPUS_ON_NODE": ""}, None),
    ],
)
def test_a_nodes_tasks_share_the_gpus_that_they_all_see(changes, wanted):
    assert own_gpus(SLURM | changes) == wanted
