"""`jaxpoac evaluate`"""

import argparse
import re
from pathlib import Path
from typing import Any, cast

import jax

from jaxpoac.cli.output import Report, figure
from jaxpoac.cli.policy_view import baseline_name, horizon_words, policy_section
from jaxpoac.core.env import Env, fading_steps, is_endless
from jaxpoac.core.errors import InputError, if_in_reach
from jaxpoac.exact import simulated_value
from jaxpoac.formats.loading import is_task, load, scheme_of
from jaxpoac.formats.policies import load_policy
from jaxpoac.formats.runs import POLICY_FILE
from jaxpoac.formats.sweep_folders import MANIFEST_FILE, POLICIES
from jaxpoac.policies.base import Mixture, WindowPolicy
from jaxpoac.policies.beliefs import BeliefPolicy
from jaxpoac.policies.tables import StationaryPolicy
from jaxpoac.runs.outcomes import baseline_value, exact_value

_STATIONARY = BeliefPolicy | StationaryPolicy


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
    if provisional and isinstance(policy, _STATIONARY):
        model = load(flags.env)
    single = policy.components if isinstance(policy, Mixture) else policy
    horizon = _horizon(single, model)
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
    title = f"{flags.policy} on {flags.env}: {horizon_words(horizon)}"
    title += "" if memory is None else f", memory {memory}"
    how = "exact" if error is None else f"simulated; standard error {error:.2g}"
    rows = [("Value", f"{figure(value)} ({how})")]
    if uniform is not None:
        baseline = baseline_name(model)
        rows.append((baseline, figure(uniform)))
    sections = {title: rows, **policy_section(model, policy)}
    return Report(facts | {"horizon": horizon, "memory": memory}, sections)


def _horizon(policy: Any, model: Env) -> int | None:
    if isinstance(policy, _STATIONARY):
        return None if is_endless(model) else model.horizon
    if isinstance(policy, WindowPolicy):
        # Tables and gains are [...,H,_,_]; an actor says its own horizon.
        return getattr(policy, "horizon", None) or jax.tree.leaves(policy)[0].shape[-3]
    # With no horizon, the actor-critic's episodes last until the discount has faded.
    endless = model.horizon is None and policy.horizon == fading_steps(float(model.discount))
    return None if endless else policy.horizon
