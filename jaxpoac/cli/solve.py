"""`jaxpoac solve`"""

import argparse
from typing import Any

from jaxpoac.cli.output import Report, figure
from jaxpoac.cli.policy_view import baseline_name, policy_section
from jaxpoac.core.env import horizon_of
from jaxpoac.exact import best_memory_policy, optimal_value, uniform_value
from jaxpoac.formats.loading import load


def run(flags: argparse.Namespace) -> Report:
    model = load(flags.env, horizon=flags.horizon)
    facts: dict[str, Any] = {"horizon": horizon_of(model), "uniform_value": uniform_value(model)}
    title = f"{flags.env}: horizon {model.horizon}"
    uniform = (
        baseline_name(model),
        figure(facts["uniform_value"]),
    )
    if flags.memory is None:
        optimum = optimal_value(model)
        facts |= {"optimal_value": optimum.value, "method": optimum.method}
        best = ("Optimal value", f"{figure(optimum.value)} (over all histories; {optimum.method})")
        return Report(facts, {title: [best, uniform]})

    found = best_memory_policy(model, flags.memory)
    facts |= {
        "memory": flags.memory,
        "memory_value": found.value,
        "certified": found.certified,
        "certificate": found.certificate,
    }
    proof = (
        f"certified: {found.certificate}" if found.certified else "the best found; not certified"
    )
    best = (f"Best, memory {flags.memory}", f"{figure(found.value)} ({proof})")
    return Report(facts, {title: [best, uniform], **policy_section(model, found.policy)})
