"""`jaxpoac evaluate`"""

import argparse
from pathlib import Path

from jaxpoac.classes.policies import Mixture
from jaxpoac.cli.output import Report, figure
from jaxpoac.cli.policy_view import policy_section
from jaxpoac.errors import InputError
from jaxpoac.exact.evaluation import uniform_value, value
from jaxpoac.formats.loading import is_task, load
from jaxpoac.formats.policies import load_policy
from jaxpoac.formats.runs import POLICY_FILE


def run(flags: argparse.Namespace) -> Report:
    model, path = load(flags.env, horizon=flags.horizon), Path(flags.policy)
    policy = load_policy(path / POLICY_FILE if path.is_dir() else path, model)
    table = policy.components if isinstance(policy, Mixture) else policy
    horizon, memory = table.probs.shape[-3], table.windows.memory

    if model.horizon != horizon:
        # A task's default horizon is no wish of the user's, so the policy's takes its place.
        by_default = is_task(flags.env) and "horizon" not in flags.env.lower()
        if flags.horizon is not None or not (model.horizon is None or by_default):
            raise InputError(
                f"The policy's horizon is {horizon}, but the environment's is {model.horizon}. "
                f"Pass --horizon {horizon} to evaluate it over its own."
            )
        model = load(flags.env, horizon=horizon)

    facts = {"value": value(model, policy), "uniform_value": uniform_value(model)}
    title = f"{flags.policy} on {flags.env}: horizon {horizon}, memory {memory}"
    rows = [
        ("Value", f"{figure(facts['value'])} (exact)"),
        ("Uniform policy", figure(facts["uniform_value"])),
    ]
    sections = {title: rows, **policy_section(model, policy)}
    return Report(facts | {"horizon": horizon, "memory": memory}, sections)
