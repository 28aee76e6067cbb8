"""SIGTERM, which a scheduler sends before it kills a job, asks a run to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from jaxpoac.runs import hosts

_asked = threading.Event()


class Terminated(SystemExit):
    """Ends the process with the status that SIGTERM would have."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@contextlib.contextmanager
def deferring_sigterm() -> Iterator[None]:
    """A handler of the caller's own is left alone."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda *_: _asked.set())
    try:
        yield
        if _asked.is_set():
            raise Terminated
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _asked.clear()


def asked_to_stop() -> bool:
    """Whether any process was. All of them must call this together."""
    return hosts.true_anywhere(_asked.is_set())
