"""`jaxpoac envs`"""

import argparse

from jaxpoac.cli.output import Report, Rows
from jaxpoac.envs.tasks.table import TASKS


def run(flags: argparse.Namespace) -> Report:
    facts = {}
    sections: dict[str, Rows] = {}
    for name, task in TASKS.items():
        needs = task.needs(task.defaults)
        facts[name] = {"summary": task.summary, "options": task.defaults, "needs": needs}
        options = (
            f"{key}={'auto' if item is None else item}" for key, item in task.defaults.items()
        )
        rows = [("About", task.summary), ("Options", ", ".join(options))]
        if needs:
            rows.append(("Implies", " ".join(f"--{key} {item}" for key, item in needs.items())))
        sections[name] = rows
    sections["Setting options"] = [("Example", "jaxpoac learn lock:horizon=20,noise=0.3")]
    return Report(facts, sections)
