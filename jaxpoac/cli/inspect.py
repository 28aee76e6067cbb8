"""`jaxpoac inspect`"""

import argparse
import dataclasses
from typing import Any

from jaxpoac.cli.flags import in_flags
from jaxpoac.cli.output import Report, figure
from jaxpoac.exact.families import family_of
from jaxpoac.exact.families.base import Diagnosis, Family
from jaxpoac.formats.loading import load

_NAMES_SHOWN = 12
_ADVISED = argparse.Namespace(horizon=None, memory=None, future=None, method=None, search=None)


def run(flags: argparse.Namespace) -> Report:
    family = family_of(load(flags.env, horizon=flags.horizon))
    (facts, sections), found = _sizes(family, flags.env), family.diagnose()
    for title, rows in found.sections.items():
        spelt = [(label, in_flags(text, _ADVISED)) for label, text in rows]
        sections[in_flags(title, _ADVISED)] = spelt
    return Report(facts | found.facts, sections)


def _sizes(family: Family[Any], title: str) -> Diagnosis:
    model, states, names = family.model, family.state_space, dataclasses.asdict(family.names)
    sizes = {
        "states": None if states is None else states.sizes,
        "actions": model.actions,
        "observations": model.observations,
    }
    facts: dict[str, Any] = sizes | {"states": None if states is None else states.width}
    rows = []
    for field, size in sizes.items():
        words = names[field]
        more = " ..." if len(words or ()) > _NAMES_SHOWN else ""
        listed = f": {' '.join(words[:_NAMES_SHOWN])}{more}" if words else ""
        if isinstance(size, tuple):
            rows.append((field.capitalize(), f"real, of size {' x '.join(map(str, size)) or 1}"))
        elif size is not None:
            rows.append((field.capitalize(), f"{size:,}{listed}"))
    varies = family.time_varying
    facts |= {"discount": float(model.discount), "horizon": model.horizon, "time_varying": varies}
    rows += [
        ("Discount", figure(facts["discount"])),
        ("Horizon", f"{model.horizon or 'none'}{' (the tables vary with time)' if varies else ''}"),
    ]
    return Diagnosis(facts | {"names": names}, {title: rows})
