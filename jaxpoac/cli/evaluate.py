"""`jaxpoac evaluate`"""

import argparse
import re
from pathlib import Path
from typing import Any, cast

import jax

from jaxpoac.cli.output import Report, figure
from jaxpoac.cli.policy_view import baseline_name, policy_section
from jaxpoac.core.errors import InputError, if_in_reach
from jaxpoac.exact import simulated_value
from jaxpoac.formats.loading import is_task, load, scheme_of
from jaxpoac.formats.policies import load_policy
from jaxpoac.formats.runs import POLICY_FILE
from jaxpoac.formats.sweep_folders import MANIFEST_FILE, POLICIES
from jaxpoac.policies.base import Mixture, WindowPolicy
from jaxpoac.runs.outcomes import baseline_value, exact_value


def run(flags: argparse.Namespace) -> Report:
    # A simulator that has no horizon takes the policy's, which is not known yet.
    model = if_in_reach(lambda: load(flags.env, horizon=flags.horizon))
    provisional = model is None and flags.horizon is None and scheme_of(flags.env) is not None
    if model is None:
        model = load(flags.env, horizon=1 if provisional else flags.horizon)
    path = Path(flags.policy)
    if (path / MANIFEST_FILE).exists():
        raise InputError(f"{path} holds a sweep. Name one of the files in {path / POLICIES}.")
    policy = load_policy(path / POLICY_FILE if path.is_dir() else path, model)
    single = policy.components if isinstance(policy, Mixture) else policy
    # Tables and gains are [...,H,_,_]; an actor says its own horizon.
    horizon = getattr(single, "horizon", None) or jax.tree.leaves(single)[0].shape[-3]
    # The actor-critic's memory is no window.
    memory = cast(Any, single).windows.memory if isinstance(single, WindowPolicy) else None

    if model.horizon != horizon:
        # A default horizon is no wish of the user's, so the policy's takes its place.
        built = is_task(flags.env) or scheme_of(flags.env) is not None
        by_default = built and not re.search(r"[:,]\s*horizon\s*=", flags.env.lower())
        if flags.horizon is not None or not (model.horizon is None or by_default):
            raise InputError(
                f"The policy's horizon is {horizon}, but the environment's is {model.horizon}. "
                f"Pass --horizon {horizon} to evaluate it over its own."
            )
        model = load(flags.env, horizon=horizon)

    value, error = exact_value(model, policy), None
    if value is None:
        value, error = simulated_value(model, policy)
    uniform = baseline_value(model)
    facts = {"value": value, "standard_error": error, "uniform_value": uniform}
    title = f"{flags.policy} on {flags.env}: horizon {horizon}"
    title += "" if memory is None else f", memory {memory}"
    how = "exact" if error is None else f"simulated; standard error {error:.2g}"
    rows = [("Value", f"{figure(value)} ({how})")]
    if uniform is not None:
        baseline = baseline_name(model)
        rows.append((baseline, figure(uniform)))
    sections = {title: rows, **policy_section(model, policy)}
    return Report(facts | {"horizon": horizon, "memory": memory}, sections)
