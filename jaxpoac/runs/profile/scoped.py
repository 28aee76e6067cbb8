"""How a network's round divides among its labelled parts, read from a trace of the real program.

The time from the start of one operation to the start of the next belongs to the first, so work on
other threads and the cost of launches are counted too.
"""

import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxpoac.core import scopes

PHASES = (*(scope.removeprefix(scopes.PREFIX) for scope in scopes.SCOPES), "other")
_INSTRUCTION = re.compile(r'^\s*(?:ROOT )?%?([\w.-]+) = .*op_name="([^"]*/[^"]*)"', re.MULTILINE)
_LABEL = re.compile("|".join(map(re.escape, scopes.SCOPES)))
_CALL = "jaxpoac-profiled-call"

Mark = tuple[float, str | None]
"""The time from which a phase, or none, is under way."""


def phases_by_operation(program: str) -> dict[str, str]:
    """From the text of a compiled program. An operation that the compiler added has no phase."""
    return {
        operation: [PHASES[-1], *_LABEL.findall(path)][-1].removeprefix(scopes.PREFIX)
        for operation, path in _INSTRUCTION.findall(program)
    }


def traced_shares(phases: dict[str, str], calls: Sequence[Callable[[], Any]]) -> dict[str, float]:
    """Each phase's share of these calls, which wait for the program that `phases` describes."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            for call in calls:
                with jax.profiler.TraceAnnotation(_CALL):
                    call()
        (path,) = Path(folder).rglob("*.xplane.pb")
        return shares(_marks(jax.profiler.ProfileData.from_file(str(path)), phases))


def shares(marks: Iterable[Mark]) -> dict[str, float]:
    """With no marks, everything is `other`."""
    spent, ordered = dict.fromkeys(PHASES, 0.0), sorted(marks, key=lambda mark: mark[0])
    for (start, phase), (end, _) in itertools.pairwise(ordered):
        if phase is not None:
            spent[phase] += end - start
    total = sum(spent.values())
    return {
        name: own / total if total else float(name == PHASES[-1]) for name, own in spent.items()
    }


def _marks(trace: Any, phases: dict[str, str]) -> Iterator[Mark]:
    # An accelerator's host names operations too, as it launches them.
    on_cpu = jax.default_backend() == "cpu"
    for plane in trace.planes:
        runs_them = on_cpu or plane.name.startswith("/device:")
        for event in (event for line in plane.lines for event in line.events):
            if event.name == _CALL:
                yield event.end_ns, None
            elif runs_them:
                # A GPU's events are named after its kernels, and a TPU's by their whole text.
                name = event.name if on_cpu else dict(event.stats).get("hlo_op", event.name)
                if phase := phases.get(name.lstrip("%").partition(" ")[0]):
                    yield event.start_ns, phase
