"""The diagnostics of a PSR and of an LQG, in plain words."""

from typing import Any

import numpy as np

from jaxpoac.cli.diagnoses import Diagnosis
from jaxpoac.cli.output import figure
from jaxpoac.core.errors import InputError
from jaxpoac.exact import core_tests, lqg
from jaxpoac.exact.lqg_links import smallest_future
from jaxpoac.models.lqg import LQG
from jaxpoac.models.psr import PSR

_MOST_LQG_MEMORY = 3
_MOST_LQG_WORK = 2e7
_NEAR_OPTIMAL = 1.01


def diagnose_psr(model: PSR) -> Diagnosis:
    tests, future, _ = core_tests(model)
    words = ["".join(f" {'oa'[i % 2]}{item}" for i, item in enumerate(test)) for test in tests]
    rows = [
        ("Dimension", f"{len(tests)}; there is no latent state"),
        ("Core tests", ",".join(words).strip()),
        ("Use", f"--future {future}, which covers every core test"),
    ]
    facts = {"dimension": len(tests), "core_tests": tests, "suggested_future": future}
    return Diagnosis(facts, {"Diagnostics": rows})


def diagnose_lqg(model: LQG, span: str) -> Diagnosis:
    growth, future = float(np.abs(np.linalg.eigvals(model.A)).max()), smallest_future(model)
    rank = int(np.linalg.matrix_rank(model.C))
    facts: dict[str, Any] = {"spectral_radius": growth, "emission_rank": rank}
    links = f"exist with --future {future}" if future else "none: part of the state never shows"
    rows = [
        ("Left alone", f"the state's largest mode is multiplied by {growth:.3g} each step"),
        ("Sensor", f"C has rank {rank} of {model.states}"),
        ("Links", links),
    ]
    values, memory = [], None
    try:
        idle, optimum = lqg.zero_action_value(model), lqg.optimal_value(model).value
        facts |= {"uniform_value": idle, "optimal_value": optimum}
        rows += [
            ("Zero action", figure(idle)),
            ("Any memory", f"{figure(optimum)} (Kalman-Riccati)"),
        ]
        for memory in range(_MOST_LQG_MEMORY + 1):
            size = model.states + (memory + 1) * (len(model.C) + len(model.R))
            if model.horizon * (size**3 + 30_000) > _MOST_LQG_WORK:  # type: ignore[operator]
                rows.append((f"Memory {memory}", "skipped: too slow at this size"))
                break
            value = lqg.best_memory_policy(model, memory).value
            values.append({"memory": memory, "value": value})
            rows.append((f"Memory {memory}", f"at least {figure(value)}"))
            if value >= _NEAR_OPTIMAL * optimum:
                break
    except InputError as error:
        rows.append(("Values", f"skipped. {error}"))
    facts |= {"memory_values": values, "suggested_memory": memory, "suggested_future": future}
    advice = (
        f"--future {future or 1}" if memory is None else f"--memory {memory} --future {future or 1}"
    )
    return Diagnosis(facts, {f"Diagnostics, {span}": rows, "Advice": [("Use", advice)]})
