"""How hard a tabular model's partial observability is."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import check_count, check_memory
from jaxpoac.exact.window_chain import WindowChain
from jaxpoac.memory.windows import make_windows
from jaxpoac.models.dynamics import DenseDynamics, dynamics_of

_ROUNDING = 1e-6
"""Published tables round their probabilities about this much."""
_RANK_TOLERANCE = 1e-10
_SPARE_POLICIES = 8
_EPISODES = 400


class Emission(NamedTuple):
    """Each figure is that of the action after which it is worst."""

    rank: int
    smallest_singular_value: float
    sigma: float
    """σ₁ as 1/‖O†‖₁: exactly min ‖Ox‖₁/‖x‖₁ for a square table, and at most that otherwise."""


def emission_strength(model: Env) -> Emission:
    """How well one observation tells beliefs apart."""
    model = dynamics_of(model)
    tables = model.emission.reshape(-1, model.states, model.observations)
    strengths = np.linalg.svd(tables, compute_uv=False)
    rank = int((strengths > _ROUNDING * strengths[:, :1]).sum(axis=1).min())
    if rank < model.states:
        return Emission(rank, 0.0, 0.0)
    norm = np.abs(np.linalg.pinv(tables)).sum(axis=2).max()
    return Emission(rank, float(strengths.min()), float(1 / norm))


def decodable_memory(model: Env) -> int | None:
    """The least memory whose windows always determine the state; None if whole histories do not."""
    model = dynamics_of(model).dense()
    horizon = horizon_of(model)
    if not _is_decodable(model, horizon - 1):
        return None
    return next(memory for memory in range(horizon) if _is_decodable(model, memory))


def _is_decodable(model: DenseDynamics, memory: int) -> bool:
    """Follow pairs of states that one window could end in, not the windows, which are many."""
    horizon, emits = horizon_of(model), model.later_emission() > 0
    alike = _joined(emits, emits.mT)
    seen = (model.start[:, None] > 0) & (model.first_emission() > 0)
    for start in range(max(horizon - memory, 1)):
        pairs = _joined(seen, seen.T)
        for step in range(start, start + memory + 1):
            # Windows that begin with the episode are complete at every length.
            if (start == 0 or step == start + memory) and pairs.sum() > pairs.trace():
                return False
            moves = model.transition_at(step).swapaxes(0, 1) > 0
            pairs = (_joined(_joined(moves.mT, pairs), moves) & alike).any(axis=0)
        reached = model.transition_at(start)[seen.any(axis=1)].sum(axis=0)
        seen = np.einsum("as,aso->so", reached, emits) > 0
    return True


def _joined(left: Bool[np.ndarray, "*A N K"], right: Bool[np.ndarray, "*A K M"]) -> np.ndarray:
    # NumPy's own boolean product does not use BLAS.
    return left.astype(np.float32) @ right.astype(np.float32) > 0


def rank_bound(model: Env, memory: int) -> int:
    """Table 1's (OA)^M·S. Where the last action shapes the observation, it counts as state."""
    model = dynamics_of(model)
    pasts = (model.observations * model.actions) ** check_memory(memory)
    return int(model.states * max(pasts, model.actions if model.emits_by_action else 1))


def bilinear_rank(model: Env, memory: int) -> int:
    """The largest rank, over steps, of the Bellman errors of random pairs under random roll-ins."""
    model = dynamics_of(model)
    horizon, count = horizon_of(model), rank_bound(model, memory) + _SPARE_POLICIES
    chain = WindowChain(model, make_windows(model.observations, model.actions, memory, horizon))
    chain.check_fits(6 * count)
    scale = max(np.abs(model.reward_at(h)).max() for h in range(model.covered_steps or 1)) or 1
    rng, shape = np.random.default_rng(0), (count, chain.windows.count)

    def policies() -> Float[np.ndarray, "B W A"]:
        return rng.dirichlet(np.full(model.actions, 0.3), shape)

    def critics() -> Float[np.ndarray, "B W S"]:
        return np.repeat(scale * rng.normal(size=(*shape, 1)), model.states, axis=2)

    rank, occupancy = 0, chain.first()
    for step in range(horizon):
        later = critics() if step < horizon - 1 else chain.no_future()
        residuals = chain.values(chain.action_values(step, later), policies()) - critics()
        errors = occupancy.reshape(len(occupancy), -1) @ residuals.reshape(count, -1).T
        rank = max(rank, int(np.linalg.matrix_rank(errors, rtol=_RANK_TOLERANCE)))
        occupancy = chain.emit(chain.move(step, chain.choose(occupancy, policies())))
    return rank


def belief_errors(model: Env, memories: int) -> Float[np.ndarray, " memories"]:
    """For M = 0, 1, ...: how far the last belief is from one that starts afresh M steps earlier.

    It is the total variation distance, averaged over seeded episodes of uniform actions. The fresh
    start is uniform over the states. M stops at H - 2, past which nothing is forgotten.
    """
    model = dynamics_of(model)
    horizon, rng = horizon_of(model), np.random.default_rng(0)
    memories, episodes = min(check_count("memories", memories), horizon - 1), np.arange(_EPISODES)
    # Row 0 is the true belief; later rows start later.
    beliefs = np.tile(model.start, (1, _EPISODES, 1))
    emission = np.broadcast_to(model.first_emission(), (_EPISODES, *model.emission.shape[-2:]))
    for step in range(horizon):
        if step >= horizon - memories:
            beliefs = np.concatenate([beliefs, np.ones_like(beliefs[:1])])
        chances = np.einsum("ns,nso->no", beliefs[0], emission).cumsum(axis=1)
        observation = (chances < rng.random((_EPISODES, 1)) * chances[:, -1:]).sum(axis=1)
        beliefs = beliefs * emission[episodes, :, observation]
        beliefs /= beliefs.sum(axis=2, keepdims=True)
        if step < horizon - 1:
            taken = rng.integers(model.actions, size=_EPISODES)
            for action in range(model.actions):
                rows = beliefs[:, taken == action]
                moved = model.push(step, action, rows.reshape(-1, model.states))
                beliefs[:, taken == action] = moved.reshape(rows.shape)
            emission = model.later_emission()[taken]
    return np.abs(beliefs[:0:-1] - beliefs[0]).sum(axis=2).mean(axis=1) / 2
