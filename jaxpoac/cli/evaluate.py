"""`jaxpoac evaluate`"""

import argparse
import os
import re
from pathlib import Path
from typing import Any, cast

import jax

from jaxpoac.cli import logs
from jaxpoac.cli.output import Report, figure, sampled
from jaxpoac.cli.policy_view import baseline_name, horizon_words, policy_section
from jaxpoac.core.env import Env, faded_horizon, fading_steps, is_endless
from jaxpoac.core.errors import InputError, check_count, if_in_reach
from jaxpoac.envs.wrappers.observed_rewards import observing_reward
from jaxpoac.exact.episodes import DEFAULT_EPISODES, play
from jaxpoac.exact.simulation import usual_episodes
from jaxpoac.formats.files import check_output_file
from jaxpoac.formats.loading import is_task, load, scheme_of
from jaxpoac.formats.policies.files import load_policy
from jaxpoac.formats.runs.episodes import save_episodes
from jaxpoac.formats.runs.folders import policy_file
from jaxpoac.formats.runs.sweep_folders import MANIFEST_FILE, POLICIES
from jaxpoac.policies.base import Mixture, WindowPolicy
from jaxpoac.policies.beliefs import BeliefPolicy
from jaxpoac.policies.graphs import GraphPolicy
from jaxpoac.policies.quantised import QuantisedPolicy
from jaxpoac.policies.tables import StationaryPolicy
from jaxpoac.runs.outcomes import baseline_value, exact_value
from jaxpoac.runs.values import check_episodes, counted_value

_STATIONARY = BeliefPolicy | StationaryPolicy


def run(flags: argparse.Namespace) -> Report:
    if logs.has_log(flags):
        return logs.evaluate(flags)
    _check_episode_flags(flags)
    stated = None if flags.horizon == "none" else flags.horizon
    # A simulator that has no horizon takes the policy's, which is not known yet.
    model = if_in_reach(lambda: load(flags.env, horizon=stated))
    provisional = model is None and stated is None and scheme_of(flags.env) is not None
    if model is None:
        model = load(flags.env, horizon=1 if provisional else stated)
    path = Path(flags.policy)
    if (path / MANIFEST_FILE).exists():
        raise InputError(f"{path} holds a sweep. Name one of the files in {path / POLICIES}.")
    policy, observes = _policy(policy_file(path), model, flags)
    single = policy.components if isinstance(policy, Mixture) else policy
    single = single.inner if isinstance(single, QuantisedPolicy) else single
    if provisional and flags.horizon is None and isinstance(single, _STATIONARY):
        model = load(flags.env)
    horizon = _horizon(single, model, flags)
    # The actor-critic's memory is no window.
    memory = cast(Any, single).windows.memory if isinstance(single, WindowPolicy) else None
    if model.horizon != horizon:
        model = load(flags.env, horizon=horizon or faded_horizon(model.discount))
        if isinstance(policy, GraphPolicy):
            # The first node of a .pg file is the best for the horizon.
            policy = load_policy(policy_file(path), model)
    model = observing_reward(model, observes)

    saved = []
    if flags.save_episodes is not None:
        # These come first, since too many are refused at once.
        played = play(model, policy, episodes=flags.episodes or DEFAULT_EPISODES)
        save_episodes(played, float(model.discount), flags.save_episodes, overwrite=flags.overwrite)
        saved = [("Saved", f"{len(played.returns):,} episodes in {flags.save_episodes}")]
    facts = _values(model, policy, flags.episodes)
    title = f"{flags.policy} on {flags.env}: {horizon_words(horizon)}"
    title += "" if memory is None else f", memory {memory}"
    value, uniform = facts["value"], facts["uniform_value"]
    if facts["value_episodes"]:
        rows = [("Value", sampled(value, facts["standard_error"], facts["value_episodes"]))]
    else:
        rows = [("Value", "not measured" if value is None else f"{figure(value)} (exact)")]
    rows += [("Note", model.value_note)] if model.value_note else []
    rows += [] if uniform is None else [(baseline_name(model), figure(uniform))]
    sections = {title: rows + saved, **policy_section(model, policy)}
    return Report(facts | {"horizon": horizon, "memory": memory}, sections)


def _values(env: Env, policy: Any, episodes: int | None) -> dict[str, Any]:
    # One episode may be saved, but a standard error takes two.
    episodes = episodes and max(episodes, 2)
    value, error, played = exact_value(env, policy), None, 0
    if value is None and episodes != 0:
        value, error, played, _ = counted_value(
            env, policy, 0, episodes or usual_episodes(env, policy)
        )
    facts = {"value": value, "standard_error": error, "value_episodes": played}
    return facts | {"value_note": env.value_note, "uniform_value": baseline_value(env, episodes)}


def _policy(path: Path, model: Env, flags: argparse.Namespace) -> tuple[Any, bool]:
    """The policy, and whether it observes rewards, which its stored spaces show."""
    if flags.observe_reward:
        return load_policy(path, observing_reward(model)), True
    try:
        return load_policy(path, model), False
    except InputError:
        if (policy := if_in_reach(lambda: load_policy(path, observing_reward(model)))) is None:
            raise
        return policy, True


def _check_episode_flags(flags: argparse.Namespace) -> None:
    if flags.save_episodes is not None:
        check_output_file("--save-episodes", Path(flags.save_episodes), (".npz",), flags.overwrite)
        inputs = flags.env, policy_file(flags.policy)
        if os.path.realpath(flags.save_episodes) in map(os.path.realpath, inputs):
            raise InputError("--save-episodes would replace the policy or the model.")
        if flags.episodes is not None:
            check_count("--episodes", flags.episodes)
    elif flags.overwrite:
        raise InputError("--overwrite has no effect without --save-episodes.")
    else:
        check_episodes(flags.episodes)


def _horizon(policy: Any, model: Env, flags: argparse.Namespace) -> int | None:
    """The one that the user or a file states, or else the policy's own."""
    wanted = None if flags.horizon == "none" else model.horizon
    if wanted is None and flags.horizon is not None and not model.discount < 1:
        raise InputError("--horizon none needs a discount below 1, and this environment's is 1.")
    if isinstance(policy, _STATIONARY) or (isinstance(policy, GraphPolicy) and not policy.horizon):
        return None if is_endless(model) else wanted
    # A default horizon is no wish of the user's, so the policy's takes its place.
    built = is_task(flags.env) or scheme_of(flags.env) is not None
    by_default = built and not re.search(r"[:,]\s*horizon\s*=", flags.env.lower())
    stated = flags.horizon is not None or not (model.horizon is None or by_default)
    if not isinstance(policy, WindowPolicy):
        # Trained with no horizon, a network has played until the discount had faded.
        faded = policy.horizon == fading_steps(float(model.discount))
        endless = model.horizon is None and faded and not isinstance(policy, GraphPolicy)
        return wanted if stated or endless else policy.horizon
    # Tables and gains are [...,H,_,_]; an actor says its own horizon.
    own = getattr(policy, "horizon", None) or jax.tree.leaves(policy)[0].shape[-3]
    if stated and own != wanted:
        raise InputError(
            f"The policy's horizon is {own}, but the environment's is {wanted or 'none'}. "
            f"Pass --horizon {own} to evaluate it over its own."
        )
    return own
