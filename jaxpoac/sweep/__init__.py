"""Many runs at once: batching, sharding, resuming and reports."""

from jaxpoac.formats.runs.sweep_folders import load_sweep
from jaxpoac.report.page import write_report
from jaxpoac.runs.hosts import join_processes
from jaxpoac.sweep.runner import preview_sweep, run_sweep

__all__ = ["join_processes", "load_sweep", "preview_sweep", "run_sweep", "write_report"]
