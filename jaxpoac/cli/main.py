"""The `jaxpoac` command: parse, run one command, and turn what went wrong into a message."""

import _thread
import argparse
import contextlib
import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

from jaxpoac.cli.compilation import (
    healing_cache,
    rare_collections,
    spare_a_cpu_named_precisions,
    use_cache,
)
from jaxpoac.cli.flags import in_flags, parse
from jaxpoac.core.errors import InputError

_BAD_INPUT = 2
# What a shell reports for SIGINT, SIGPIPE and SIGTERM.
_INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 130, 141, 143


def main(arguments: Sequence[str] | None = None) -> int:
    flags = argparse.Namespace()
    try:
        flags = parse(sys.argv[1:] if arguments is None else arguments)
        use_cache()
        several = flags.command in ("sweep", "profile") or getattr(flags, "devices", None)
        if several and not getattr(flags, "coordinator", None):
            _use_every_core()
        if not getattr(flags, "coordinator", None):
            spare_a_cpu_named_precisions()
        # Whatever a user's code prints must not spoil the JSON.
        aside = contextlib.redirect_stdout(sys.stderr if flags.json else sys.stdout)
        with (
            _insistent_interrupts(),
            _each_notice_once(),
            healing_cache(),
            rare_collections(),
            aside,
        ):
            # Imported only now, so that --help and a mistyped flag never wait for JAX.
            report = importlib.import_module(f"jaxpoac.cli.{flags.command}").run(flags)
        print(report.as_json() if flags.json else report.as_text(), flush=True)
        return int(report.failed)
    except BrokenPipeError:
        # Python flushes once more at exit, which would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (InputError, OSError) as error:
        return _stop(in_flags(str(error), flags), _BAD_INPUT)
    except MemoryError:
        return _stop("Out of memory. Lower --memory, --horizon or --batch.", _BAD_INPUT)
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        remedy = "Lower --memory, --batch or, in a sweep, --runs-per-batch."
        return _stop(f"The device is out of memory. {remedy}", _BAD_INPUT)
    except KeyboardInterrupt:
        return _stop("Interrupted.", _INTERRUPTED)
    except SystemExit as stop:
        if stop.code != _TERMINATED:
            raise
        return _stop(
            "Terminated. The work so far is saved, and the same command resumes it.", _TERMINATED
        )


def _stop(message: str, exit_status: int) -> int:
    print(f"jaxpoac: {message}", file=sys.stderr)
    return exit_status


@contextlib.contextmanager
def _each_notice_once() -> Iterator[None]:
    """A command may build its environment many times over."""
    seen, handler = set(), logging.lastResort
    assert handler is not None

    def is_new(record: logging.LogRecord) -> bool:
        repeated = (message := record.getMessage()) in seen
        seen.add(message)
        return not repeated

    handler.addFilter(is_new)
    try:
        yield
    finally:
        handler.removeFilter(is_new)


@contextlib.contextmanager
def _insistent_interrupts() -> Iterator[None]:
    """Repeat a Ctrl-C until it gets through. JAX's collector callback and imports can drop one."""
    repeats, usual_hook = [], sys.unraisablehook

    def interrupt(*_: object) -> None:
        repeats.append(threading.Timer(0.5, _thread.interrupt_main))
        repeats[-1].start()
        raise KeyboardInterrupt

    usual_handler = signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = lambda dropped: None if repeats else usual_hook(dropped)
    try:
        yield
    except ImportError:
        if repeats:  # An extension module that is interrupted reports it as its own failure.
            raise KeyboardInterrupt from None
        raise
    finally:
        for repeat in repeats:
            repeat.cancel()
        signal.signal(signal.SIGINT, usual_handler)
        sys.unraisablehook = usual_hook


def _use_every_core() -> None:
    """A small run keeps one core busy, so each core becomes a device with runs of its own."""
    if "jax" not in sys.modules and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        # A job on a cluster may use only some of its machine's cores.
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(cores))
