"""`jaxpoac inspect`"""

import argparse
import dataclasses
from typing import Any

from jaxpoac.cli.diagnoses import Diagnosis, diagnose
from jaxpoac.cli.family_diagnoses import diagnose_lqg, diagnose_psr
from jaxpoac.cli.output import Report, figure
from jaxpoac.core.env import Env
from jaxpoac.formats.loading import load
from jaxpoac.models.lqg import LQG
from jaxpoac.models.psr import PSR
from jaxpoac.models.tabular import Names, Tabular

_NAMES_SHOWN = 12
_USUAL_HORIZON = 10


def run(flags: argparse.Namespace) -> Report:
    model = load(flags.env, horizon=flags.horizon)
    facts, sections = _sizes(model, flags.env)
    if isinstance(model, PSR):
        found = diagnose_psr(model)
        return Report(facts | found.facts, sections | found.sections)
    if not isinstance(model, Tabular | LQG):
        return Report(facts, sections | {"Diagnostics": [("None", "they need tables or an LQG")]})
    horizon = model.horizon or _USUAL_HORIZON
    span = f"over {horizon} steps{'' if model.horizon else ' (see --horizon)'}"
    model = dataclasses.replace(model, horizon=horizon)
    found = diagnose(model, span) if isinstance(model, Tabular) else diagnose_lqg(model, span)
    return Report(facts | {"diagnostic_horizon": horizon} | found.facts, sections | found.sections)


def _sizes(model: Env, title: str) -> Diagnosis:
    names = dataclasses.asdict(getattr(model, "names", Names()))
    facts: dict[str, Any] = {field: getattr(model, field, None) for field in names}
    rows = []
    for field, words in names.items():
        size = (model.states,) if field == "states" and isinstance(model, LQG) else facts[field]
        more = " ..." if len(words or ()) > _NAMES_SHOWN else ""
        listed = f": {' '.join(words[:_NAMES_SHOWN])}{more}" if words else ""
        if isinstance(size, tuple):
            rows.append((field.capitalize(), f"real, of size {' x '.join(map(str, size)) or 1}"))
        elif size is not None:
            rows.append((field.capitalize(), f"{size:,}{listed}"))
    varies = getattr(model, "time_varying", False)
    facts |= {"discount": float(model.discount), "horizon": model.horizon, "time_varying": varies}
    rows += [
        ("Discount", figure(facts["discount"])),
        ("Horizon", f"{model.horizon or 'none'}{' (the tables vary with time)' if varies else ''}"),
    ]
    return Diagnosis(facts | {"names": names}, {title: rows})
