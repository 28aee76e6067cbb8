"""The best policy of a given memory length, by coordinate ascent from many starts."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.exact.enumeration import better_policies
from jaxpoac.exact.evaluation import value
from jaxpoac.exact.planning import optimal_value
from jaxpoac.exact.state_bound import StateBound
from jaxpoac.exact.window_chain import WindowChain
from jaxpoac.memory.windows import make_windows
from jaxpoac.models.dynamics import dynamics_of
from jaxpoac.policies.tables import TablePolicy

_DEFAULT_STARTS = 512
_SMALL_ENTRIES = 2**14
_WAVE = 64
_WAVE_ENTRIES = 2**21
_MAX_SWEEPS = 50
_TIE_BREAK = 1e-9
_PLANNING_EFFORT = 0.05


class MemoryOptimum(NamedTuple):
    """`value` is exact for `policy`. If `certified`, no policy with this memory does better."""

    policy: Any
    value: float
    certified: bool
    certificate: str


def best_memory_policy(
    model: Env, memory: int, *, starts: int | None = None, seed: int = 0, certify: bool = True
) -> MemoryOptimum:
    """The best deterministic policy found. No stochastic policy beats the best such policy.

    `certify=False` skips the proofs that cost time; one that comes free is still reported.
    """
    model = dynamics_of(model)
    horizon = horizon_of(model)
    chain = WindowChain(model, make_windows(model.observations, model.actions, memory, horizon))
    chain.check_fits(4 * horizon)
    bound = StateBound(model)
    # A PSR has no state whose sight would bound the value.
    bounded = not model.signed
    if not bounded:
        sizes = np.abs(model.reward_at(0)).max(axis=0)
        least = sizes.min(where=sizes > 0, initial=sizes.max())
        bound.value, bound.tolerance = np.inf, 1e-11 * horizon * least
    if starts is None:
        starts = affordable_starts(chain, _DEFAULT_STARTS)
    rng = np.random.default_rng(check_count("seed", seed, 0))
    choices, best = _search(chain, bound, check_count("starts", starts), rng)

    certificate = ""
    if best >= bound.value - bound.tolerance:
        certificate = "meets the fully observed bound"
    elif certify and bounded and (better := better_policies(chain, bound, best)) is not None:
        choices = better[0] if len(better) else choices
        certificate = "enumeration"
    elif certify and best >= _global_optimum(model) - bound.tolerance - 1e-11 * abs(best):
        certificate = "meets the global optimum"
    probs = chain.one_hot(choices).astype(np.float32)
    policy = TablePolicy(probs, chain.windows)  # type: ignore[arg-type]
    return MemoryOptimum(policy, value(model, policy), bool(certificate), certificate or "none")


def affordable_starts(chain: WindowChain, most: int) -> int:
    """`most` for a small model, and fewer in proportion for a large one."""
    return min(max(most * _SMALL_ENTRIES // _entries(chain), 1), most)


def _global_optimum(model: Env) -> float:
    try:
        return optimal_value(model, effort=_PLANNING_EFFORT).value
    except InputError:
        return np.inf


def _entries(chain: WindowChain) -> int:
    model = chain.model
    return horizon_of(model) * chain.windows.count * max(model.states, model.actions)


def _search(
    chain: WindowChain, bound: StateBound, starts: int, rng: np.random.Generator
) -> tuple[Int[np.ndarray, "H W"], float]:
    """Climb from a guess, then from waves of mutants of the best policy so far."""
    guide = _guide(chain)
    choices, values = _climb(chain, guide, *_sweep(chain, list(guide[:, None])), bound)
    best, best_value = choices[0], values[0]
    size = max(min(_WAVE, _WAVE_ENTRIES // _entries(chain)), 1)
    for done in range(1, starts, size):
        if best_value >= bound.value - bound.tolerance:
            break
        mutants = _mutants(chain, best, min(size, starts - done), rng)
        choices, values = _climb(chain, guide, *_improve(chain, guide, mutants), bound)
        # Ties move too, to drift along a plateau.
        if values.max() >= best_value:
            best, best_value = choices[values.argmax()], values.max()
    return best, float(best_value)


def _mutants(
    chain: WindowChain, choices: Int[np.ndarray, "H W"], count: int, rng: np.random.Generator
) -> Float[np.ndarray, "B H W A"]:
    """Copies with some actions redrawn: anything from a few, over a few steps, to all.

    Each is then blurred, so that its first sweep sees paths that it would never take itself.
    """
    horizon, actions = len(choices), chain.model.actions
    centre = rng.integers(horizon, size=(count, 1, 1))
    reach = rng.integers(1, horizon + 1, size=(count, 1, 1))
    rate = np.minimum(rng.uniform(0, 2, size=(count, 1, 1)), 1)
    near = np.abs(np.arange(horizon)[:, None] - centre) < reach
    redrawn = near & (rng.random((count, *choices.shape)) < rate)
    mutants = np.where(redrawn, rng.integers(actions, size=redrawn.shape), choices)
    blur = rng.random((count, 1, 1, 1)) ** 2
    return (1 - blur) * chain.one_hot(mutants) + blur / actions


def _guide(chain: WindowChain) -> Float[np.ndarray, "H W S"]:
    """Occupancy under uniform actions, rescaled at each step so that all states weigh the same.

    It decides the action wherever a policy's own occupancy cannot: a policy that has already
    failed a long lock is indifferent to everything after.
    """
    actions = chain.model.actions
    uniform = np.full((1, chain.windows.count, actions), 1 / actions)
    if chain.model.signed:
        steps = uniform[:, None].repeat(horizon_of(chain.model), axis=1)
        return np.concatenate(list(chain.occupancies(steps)))
    guide, occupancy = [], chain.first()
    for step in range(horizon_of(chain.model)):
        mass = occupancy.sum(axis=1, keepdims=True)
        occupancy = occupancy / np.where(mass > 0, mass, 1)
        guide.append(occupancy[0])
        occupancy = chain.emit(chain.move(step, chain.choose(occupancy, uniform)))
    return np.stack(guide)


def _climb(
    chain: WindowChain,
    guide: Float[np.ndarray, "H W S"],
    choices: Int[np.ndarray, "B H W"],
    values: Float[np.ndarray, " B"],
    bound: StateBound,
) -> tuple[Int[np.ndarray, "B H W"], Float[np.ndarray, " B"]]:
    """Sweep each policy, in place, until it stops improving."""
    rising = np.arange(len(choices))
    for _ in range(_MAX_SWEEPS):
        if not len(rising) or values.max() >= bound.value - bound.tolerance:
            break
        before = values[rising]
        choices[rising], values[rising] = _improve(chain, guide, chain.one_hot(choices[rising]))
        rising = rising[values[rising] > before + bound.tolerance]
    return choices, values


def _improve(
    chain: WindowChain, guide: Float[np.ndarray, "H W S"], probs: Float[np.ndarray, "B H W A"]
) -> tuple[Int[np.ndarray, "B H W"], Float[np.ndarray, " B"]]:
    pairs = zip(chain.occupancies(probs), guide, strict=True)
    return _sweep(chain, [own + _TIE_BREAK * hint for own, hint in pairs])


def _sweep(
    chain: WindowChain, weights: list[Float[np.ndarray, "#B W S"]]
) -> tuple[Int[np.ndarray, "B H W"], Float[np.ndarray, " B"]]:
    """From the last step back, take the best action in each window against `weights`."""
    choices = np.empty((len(weights[-1]), len(weights), chain.windows.count), int)
    values = chain.no_future()
    for step in reversed(range(len(weights))):
        action_values = chain.action_values(step, values)
        choices[:, step] = chain.scores(action_values, weights[step]).argmax(axis=2)
        values = chain.values(action_values, chain.one_hot(choices[:, step]))
    return choices, (values * chain.first()).sum(axis=(1, 2))
