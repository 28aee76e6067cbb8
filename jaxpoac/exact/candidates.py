"""Finite policy and critic classes from candidate models, as in Section 8.2 of the paper."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.exact.ascent import affordable_starts, best_memory_policy
from jaxpoac.exact.links import link_functions
from jaxpoac.exact.residuals import window_values
from jaxpoac.exact.window_chain import WindowChain
from jaxpoac.memory.windows import make_windows
from jaxpoac.models.dynamics import DenseDynamics, Dynamics, dynamics_of
from jaxpoac.policies.finite import FiniteClasses
from jaxpoac.policies.futures import critic_windows

_STARTS = 128


def classes_from_models(
    models: Sequence[Env],
    memory: int,
    *,
    future: int = 1,
    future_policy: Float[ArrayLike, "... A"] | None = None,
    decodable: bool = False,
) -> FiniteClasses:
    """Each candidate's best policy, and the link of each such policy under each candidate.

    With N candidates, `critics[i * N + j]` is the link of `policies[j]` under candidate i. So if
    candidate i is the truth, the true pair is `(i, i * N + i)`. For `decodable` models the
    critics are expected returns given the window, as discriminators of the window require.
    """
    if decodable and future != 1:
        raise InputError("A decodable model needs no future. Use `future=1`.")
    tables = _comparable(models)
    first, count = tables[0], len(tables)
    horizon = horizon_of(first)
    windows = make_windows(first.observations, first.actions, memory, horizon)
    inputs = critic_windows(windows, future).count
    check_fits(
        f"The classes of {count:,} candidates with `memory={memory}`",
        count * horizon * (4 * count * inputs + 20 * windows.count * first.actions),
        "Use fewer candidates, or lower `memory`" + (" or `future`." if future > 1 else "."),
    )
    policies = np.empty((count, horizon, windows.count, first.actions), np.float32)
    critics = np.empty((count, count, horizon, inputs), np.float32)
    for index, model in enumerate(tables):
        starts = affordable_starts(WindowChain(model, windows), _STARTS)
        best = best_memory_policy(model, memory, starts=starts, certify=False)
        policies[index] = best.policy.probs
    for index, model in enumerate(tables):
        if decodable:
            critics[index] = window_values(model, policies)
        else:
            critics[index] = link_functions(model, policies, future, future_policy).critics
    return FiniteClasses(policies, critics.reshape(-1, horizon, inputs))


def _comparable(models: Sequence[Env]) -> list[Dynamics]:
    tables = [dynamics_of(model) for model in models]
    if not tables:
        raise InputError("candidates is empty; give at least one model.")
    for field in ("actions", "observations", "horizon", "discount"):
        wanted = getattr(tables[0], field)
        for index, model in enumerate(tables):
            if getattr(model, field) != wanted:
                raise InputError(
                    f"The candidates differ in {field}: number {index + 1} has "
                    f"{getattr(model, field)}, but the first has {wanted}."
                )
    return tables


def model_variants(model: Env, count: int = 64, seed: int = 0) -> list[DenseDynamics]:
    """`count` rival hypotheses about `model`. One of them, at a random position, is `model`.

    A rival relabels the actions and blurs the tables. Where transitions vary with time, it
    relabels afresh at each step from a random one on, so that rivals agree with the model for a
    while and only deep exploration tells them apart. Each keeps the model's shapes,
    and transitions of low rank keep their rank.
    """
    model = dynamics_of(model).dense()
    count = check_count("count", count)
    size = model.transition.size + model.emission.size + model.reward.size
    check_fits(f"{count:,} variants of this model", 8 * count * size, "Use fewer candidates.")
    rng = np.random.default_rng(check_count("seed", seed, 0))
    moves = model.transition.reshape(-1, model.states)
    factored = model.signed or 4 * np.linalg.matrix_rank(moves) <= model.states
    variants = [_variant(model, rng, bool(factored)) for _ in range(count - 1)]
    variants.insert(rng.integers(count), model)
    return variants


def _variant(model: DenseDynamics, rng: np.random.Generator, factored: bool) -> DenseDynamics:
    transition, emission, reward = model.transition, model.emission, model.reward
    if transition.ndim == 4 and reward.ndim == 3:
        labels = _labels_by_step(len(reward), horizon_of(model), model.actions, rng)
        transition = np.take_along_axis(transition, labels[:, None, :, None], axis=2)
        reward = np.take_along_axis(reward, labels[:, None, :], axis=2)
    else:
        labels = rng.permutation(model.actions)
        transition, reward = transition[..., labels, :], reward[..., labels]
        emission = emission[labels] if emission.ndim == 3 else emission
        # Few relabellings exist here, so rivals also disagree about what pays.
        reward = reward + rng.uniform(0, 0.5) * np.ptp(reward) * rng.uniform(-1, 1, reward.shape)
        reward = reward.clip(model.reward.min(), model.reward.max())
    if rng.random() < 0.25:
        emission = emission[..., rng.permutation(model.observations)]
    return dataclasses.replace(
        model,
        transition=transition if factored else _blurred(transition, rng),
        emission=_blurred(emission, rng),
        reward=reward,
    )


def _labels_by_step(
    steps: int, horizon: int, actions: int, rng: np.random.Generator
) -> Int[np.ndarray, "H A"]:
    """Unchanged up to a random step, all different there, and random after."""
    unchanged = np.arange(actions)
    labels = rng.permuted(np.tile(unchanged, (steps, 1)), axis=1)
    fork = rng.integers(min(horizon, steps))
    labels[:fork] = unchanged
    labels[fork] = np.roll(unchanged, rng.integers(1, max(actions, 2)))
    return labels


def _blurred(
    probs: Float[np.ndarray, "*rows K"], rng: np.random.Generator
) -> Float[np.ndarray, "*rows K"]:
    """Nearby distributions with the same support.

    Equal rows stay equal: a faint new difference between them would make the links enormous.
    """
    weights = probs ** rng.uniform(0.7, 1.4) * rng.uniform(0.8, 1.25, probs.shape[-1])
    return weights / weights.sum(axis=-1, keepdims=True)
