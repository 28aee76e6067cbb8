"""Quadratic link functions of an LQG, and finite classes from candidate models."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Float

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.exact.lqg import (
    Gains,
    GaussianChain,
    best_memory_policy,
    checked_gains,
    mean_of,
    require_lqg,
)
from jaxpoac.models.lqg import LAYOUTS, LQG
from jaxpoac.policies.quadratics import QuadraticClasses

_CUTOFF = 1e-9


def free_response(
    model: LQG, future: int
) -> tuple[Float[np.ndarray, "K*O S"], Float[np.ndarray, "K*O K*O"]]:
    """The next K observations under the zero action: their map from the state, and covariance."""
    rows = [model.C]
    for _ in range(future - 1):
        rows.append(rows[-1] @ model.A)
    response = np.vstack(rows)
    covariance = np.kron(np.eye(future), model.observation_noise)
    for start in range(len(model.C), len(response), len(model.C)):
        covariance[start:, start:] += response[:-start] @ model.state_noise @ response[:-start].T
    return response, covariance


def smallest_future(model: Env) -> int | None:
    """The fewest observations that reveal the state on average; None if no number does."""
    model = require_lqg(model)
    seen, newest = np.zeros((0, model.states)), model.C
    for future in range(1, model.states + 1):
        # An orthonormal basis, as high powers of A would drown the early rows.
        _, strengths, axes = np.linalg.svd(np.vstack([seen, newest]), full_matrices=False)
        before, seen = len(seen), axes[strengths > _CUTOFF * strengths[0]]
        if len(seen) in (before, model.states):
            return future if len(seen) > before else None
        newest = seen @ model.A
    return None


def link_functions(model: Env, policy: Gains, future: int = 1) -> Float[np.ndarray, "*batch H Y Y"]:
    """Each policy's link, laid out as the critics of `QuadraticClasses`."""
    chain, gains, noise = checked_gains(model, policy)
    future, needed = check_count("`future`", future, maximum=1000), smallest_future(model)
    if needed is None:
        raise InputError("No link exists: part of the state never shows in the observations.")
    if future < needed:
        raise InputError(
            f"No link exists with `future={future}`: it takes {needed} observations to reveal "
            f"the state. Pass `future={needed}`."
        )
    response, covariance = free_response(chain.model, future)
    past = chain.windows.past_size
    decode = chain.observe @ scipy.linalg.block_diag(np.eye(past), np.linalg.pinv(response))
    covariance = np.pad(covariance, (past, 0))
    critics = np.zeros((*gains.shape[:-2], len(covariance) + 1, len(covariance) + 1))
    for back, (form, constant) in enumerate(chain.values(gains, noise), 1):
        critics[..., -back, 1:, 1:] = link = decode.T @ form @ decode
        # The future's own noise would inflate the form's mean, so the constant takes it off.
        excess = mean_of(link, covariance) - mean_of(form, chain.sensor_noise)
        critics[..., -back, 0, 0] = constant - excess
    return critics


def classes_from_models(models: Sequence[Env], memory: int, future: int = 1) -> QuadraticClasses:
    """Each candidate's best policy; `critics[i * N + j]` is policy j's link under candidate i."""
    systems = [require_lqg(model) for model in models]
    if not systems:
        raise InputError("candidates is empty; give at least one model.")
    for field in ("actions", "observations", "horizon", "discount"):
        if len(found := {getattr(system, field) for system in systems}) > 1:
            raise InputError(f"The candidates differ in {field}: {', '.join(map(str, found))}.")
    first, count = systems[0], len(systems)
    chains = [GaussianChain(system, memory) for system in systems]
    size = 1 + chains[0].windows.past_size + check_count("`future`", future) * len(first.C)
    check_fits(
        f"The classes of {count:,} candidates with `memory={memory}`",
        12 * count**2 * horizon_of(first) * size**2,
        "Use fewer candidates, or lower `memory`.",
    )
    policies = np.stack([best_memory_policy(system, memory).policy.gains for system in systems])  # type: ignore[attr-defined]
    critics = [link_functions(system, policies, future).astype(np.float32) for system in systems]
    squares = [
        np.trace(gain @ covariance[: len(gain.T), : len(gain.T)] @ gain.T)
        for chain, gains in zip(chains, policies, strict=True)
        for gain, covariance in zip(gains, chain.covariances(gains, np.zeros(1)), strict=True)
    ]
    scale = float(np.sqrt(np.mean(squares))) or 1.0
    return QuadraticClasses(policies.astype(np.float32), np.concatenate(critics), scale)


def model_variants(model: Env, count: int = 64, seed: int = 0) -> list[LQG]:
    """`count` rival hypotheses about `model`. One of them, at a random position, is `model`.

    A rival scales each entry of A and B by its own factor, and may reverse an action's effect.
    """
    model, count = require_lqg(model), check_count("count", count)
    size = sum(getattr(model, field).size for field in LAYOUTS)
    check_fits(f"{count:,} variants of this model", 8 * count * size, "Use fewer candidates.")
    rng = np.random.default_rng(check_count("seed", seed, 0))

    def variant() -> LQG:
        signs = rng.choice([1, -1], model.actions, p=[0.75, 0.25])
        A = model.A * rng.uniform(0.6, 1.3, model.A.shape)
        return dataclasses.replace(
            model, A=A, B=model.B * signs * rng.uniform(0.5, 2, model.B.shape)
        )

    variants = [variant() for _ in range(count - 1)]
    variants.insert(rng.integers(count), model)
    return variants
