"""What logs give: `python -m benchmarks.logs PART...`. Each log's line is printed as it comes.

`values` and `confounded` measure errors and coverage, `learn` the policies, `hmm` the fit against
hmmlearn, which it needs, and `size` the time and memory of links. Public models are in ../shared.
"""

import argparse
import dataclasses
import functools
import resource
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxpoac
from benchmarks import log_cases as cases
from jaxpoac import exact
from jaxpoac.logs.planning import learned, planned_in_a_model


def compared(named: list[tuple[str, cases.Case, int]], episodes: int, recorded: bool) -> None:
    """Errors over those of the two plain estimators, and how often an interval holds the truth."""
    errors, covered = defaultdict(list), defaultdict(list)
    for name, case, seed in named:
        frame, truth = cases.logged(case.model, case.behaviour, episodes, seed), case.truth
        log = jaxpoac.load_log(frame if recorded else frame.drop(columns="probability"))
        found = jaxpoac.off_policy_value(log, case.policy)
        own = {"default": found._asdict(), "links": found.estimates["links"]}
        gaps = {key: own[key]["value"] - truth for key in own}
        gaps["importance"] = cases.weighted_importance(frame, case.policy) - truth
        gaps["as states"] = cases.observations_as_states(frame, case.policy) - truth
        for key in own:
            covered[key].append(own[key]["interval"][0] <= truth <= own[key]["interval"][1])
        errors[name.rstrip("0123456789 ")].append([*gaps.values()])
        shown = ", ".join(f"{key} {gap:.3g}" for key, gap in gaps.items())
        print(
            f"{name}, seed {seed}: {shown}; {covered['default'][-1]}",
            found.reason or "",
            flush=True,
        )
    for name, rows in errors.items():
        sizes = np.ma.sqrt((np.ma.masked_invalid(rows) ** 2).mean(axis=0)).filled(np.nan)
        print(
            f"RMSE of {name}:", {key: f"{size:.3g}" for key, size in zip(gaps, sizes, strict=True)}
        )
    answers = np.isfinite(np.concatenate([*errors.values()])).sum(axis=0)
    for key, count in zip(covered, answers, strict=False):
        print(f"{key}: {count} answers of {len(named)}, and {sum(covered[key])} cover the truth")


def values(episodes: int, recorded: bool, first: int) -> None:
    named = [
        (f"random {seed}", cases.case_of(cases.random_model(seed)), seed)
        for seed in range(first, first + 10)
    ]
    for name in "tiger", "paint", "network":
        case = cases.case_of(cases.public_model(name))
        named += [(name, case, first + seed) for seed in range(10)]
    compared(named, episodes, recorded)


def confounded(episodes: int, recorded: bool, first: int) -> None:
    seeds, toy = range(first, first + 10), cases.bennett_and_kallus()
    named = [
        (f"random {seed}", cases.case_of(cases.random_model(seed), True), seed) for seed in seeds
    ]
    compared(named + [("toy", toy, seed) for seed in seeds], episodes, recorded)


def learn(first: int, **_: Any) -> None:
    """With no horizon. A policy is simulated in the true model."""
    plan = functools.partial(planned_in_a_model, horizon=None, discount=0.95, seed=0)
    for name, episodes in ("tiger", 200), ("4x3", 1000), ("network", 1000):
        model = cases.public_model(name, None, 0.95)
        low, best = exact.uniform_value(model), exact.solve(model, seconds=3).lower
        behaviour = np.full(model.reward.shape, 1 / model.actions)
        for seed in range(first, first + 3):
            log = jaxpoac.load_log(cases.logged(model, behaviour, episodes, seed, 50))
            planned, found = learned(log, plan, None, 0.95, 0)
            value = exact.simulated_value(model, planned.policy, episodes=8192).value
            print(
                f"{name}, seed {seed}: worth {value:.4g}, {(value - low) / (best - low):.1%} of "
                f"the gap; promised {planned.facts['model_value']:.4g}; reported "
                f"{found.value:.4g} in {np.round(found.interval, 2)}",
                flush=True,
            )


def hmm(first: int, **_: Any) -> None:
    """Both have four states, one core's CPU time and a million steps. Ours includes compiling."""
    from hmmlearn.hmm import CategoricalHMM

    own = cases.random_model(first, horizon=100)
    model = dataclasses.replace(own, transition=own.transition[:, :1], reward=0 * own.reward[:, :1])
    training, testing = (
        cases.logged(model, np.ones((4, 1)), count, first + count).sort_values(["episode", "step"])
        for count in (10_000, 2_000)
    )

    def arrays(frame: Any) -> tuple:
        return frame.observation.to_numpy()[:, None], [100] * (len(frame) // 100)

    began = time.process_time()
    fitted = jaxpoac.fit_model(jaxpoac.load_log(training), jax.random.key(0), states=4)
    seconds, ours = time.process_time() - began, CategoricalHMM(4)
    ours.startprob_, ours.emissionprob_ = fitted.start, fitted.emission
    ours.transmat_ = fitted.transition[:, 0]
    print(f"ours: {seconds:.1f} s, {ours.score(*arrays(testing)) / len(testing):.5f} a step")
    # Its quicker implementation, from one start, until a pass gains a millionth for each step.
    began = time.process_time()
    theirs = CategoricalHMM(4, n_iter=500, tol=1.0, random_state=0, implementation="scaling")
    theirs.fit(*arrays(training))
    ratio, score = (time.process_time() - began) / seconds, theirs.score(*arrays(testing))
    passes = theirs.monitor_.iter
    print(f"hmmlearn: {ratio:.1f} times as long, {score / len(testing):.5f}, {passes} passes")


def size(first: int, **_: Any) -> None:
    case = cases.case_of(cases.random_model(first))
    with tempfile.TemporaryDirectory() as folder:
        # The first turn pays for the imports.
        for episodes in 200, 2_000, 20_000:
            path = Path(folder, "log.csv")
            cases.logged(case.model, case.behaviour, episodes, first).to_csv(path, index=False)
            began = time.process_time()
            found = jaxpoac.off_policy_value(jaxpoac.load_log(path), case.policy, estimator="links")
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(
                f"{50 * episodes:,} rows: {time.process_time() - began:.1f} s, {peak:.2f} GB, "
                f"an error of {found.value - case.truth:.2f}"
            )


if __name__ == "__main__":
    parts = {own.__name__: own for own in (values, confounded, learn, hmm, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--recorded", action="store_true", help="keep the probabilities")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    flags = vars(parser.parse_args())
    for part in flags.pop("parts"):
        parts[part](**flags)
