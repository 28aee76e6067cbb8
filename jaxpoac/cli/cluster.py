"""The flags by which several processes run one command together."""

import argparse
import contextlib
import os
from collections.abc import Iterator

from jaxpoac.cli.compilation import spare_a_cpu_named_precisions
from jaxpoac.core.errors import InputError
from jaxpoac.runs.hosts import join_processes


@contextlib.contextmanager
def joined(flags: argparse.Namespace) -> Iterator[None]:
    cluster = (flags.coordinator, flags.processes, flags.process_id)
    if 0 < cluster.count(None) < len(cluster):
        raise InputError("--coordinator, --processes and --process-id go together.")
    if flags.coordinator is None:
        yield
        return
    # The library that connects processes greets on standard output, where the JSON goes.
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        join_processes(*cluster)
        spare_a_cpu_named_precisions()
        yield
    finally:
        os.dup2(output, 1)
        os.close(output)
