"""Core tests of a PSR, and the PSR of a POMDP."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.models.dynamics import dynamics_of
from jaxpoac.models.psr import PSR
from jaxpoac.policies.futures import Scripts

_INDEPENDENT = 1e-8

Test = tuple[int, ...]
"""Observations and actions in turn. It begins and ends with an observation."""


class CoreTests(NamedTuple):
    """The fewest tests whose chances predict all others, shortest first.

    `future` and `future_policy` are the learner's settings that try each of them.
    """

    tests: tuple[Test, ...]
    future: int
    future_policy: Scripts | None


def core_tests(model: PSR) -> CoreTests:
    system = _reachable(model)
    tests = tuple(_closure(_observations(system), system.operators))
    sequences = {test[1::2] for test in tests}
    future = 1 + max(map(len, sequences))
    if future == 1:
        return CoreTests(tests, 1, None)
    # A test whose actions begin another's is tried along with it.
    prefixes = {sequence[:end] for sequence in sequences for end in range(len(sequence))}
    padded = [[*actions, *[0] * future][: future - 1] for actions in sorted(sequences - prefixes)]
    scripts = np.eye(system.actions)[padded][:, :, None].repeat(system.observations, axis=2)
    return CoreTests(tests, future, scripts)


def smallest(model: PSR) -> PSR:
    """The same PSR on the chances of its core tests, and whatever else its rewards need."""
    system = _reachable(model)
    tested = _closure(_observations(system), system.operators)
    rewards = system.reward.reshape(-1, len(system.start))
    rewards = rewards / (np.abs(rewards).max() or 1)
    seeds = [*tested.items(), *(((-1 - index,), row) for index, row in enumerate(rewards))]
    rows = np.array(list(_closure(seeds, system.operators).values()))
    return _in_basis(system, rows, np.linalg.pinv(rows))


def _observations(system: PSR) -> list[tuple[Test, Float[np.ndarray, " D"]]]:
    return [((seen,), row) for seen, row in enumerate(system.observe)]


def _closure(
    seeds: Iterable[tuple[Test, Float[np.ndarray, " D"]]], operators: Float[np.ndarray, "O A D D"]
) -> dict[Test, Float[np.ndarray, " D"]]:
    """Breadth first, the independent ones among the seed rows times products of operators."""
    found: dict[Test, np.ndarray] = {}
    queue, basis = (
        deque((test, row, 1.0) for test, row in seeds),
        np.zeros((0, operators.shape[-1])),
    )
    while queue and len(found) < basis.shape[1]:
        test, row, scale = queue.popleft()
        novelty = row - basis @ row @ basis
        novelty -= basis @ novelty @ basis
        if (length := np.linalg.norm(novelty)) > _INDEPENDENT * scale:
            found[test], basis = row, np.vstack([basis, novelty / length])
            longer, scale = row @ operators, float(np.linalg.norm(row))
            queue.extend(
                ((*pair, *test), longer[pair], scale) for pair in np.ndindex(longer.shape[:2])
            )
    return found


def _reachable(system: PSR) -> PSR:
    """The model's operators, on an orthonormal basis of the states that histories reach."""
    states = _closure([((), system.start)], system.operators.swapaxes(2, 3))
    basis = np.linalg.qr(np.array(list(states.values())).T)[0]
    return _in_basis(system, basis.T, basis)


def _in_basis(system: PSR, into: Float[np.ndarray, "E D"], back: Float[np.ndarray, "D E"]) -> PSR:
    return PSR(
        into @ system.operators @ back,
        system.observe @ back,
        system.reward @ back,
        into @ system.start,
        system.discount,
        system.horizon,
    )


def belief_operators(model: Env) -> PSR:
    """Operators on the law of the state and of whatever picks its emission table."""
    model = dynamics_of(model).dense()
    if model.time_varying:
        raise InputError("A PSR's operators are the same at every step, but this model's vary.")
    emission, picks = model.first_emission()[None], np.ones((model.actions, 1))
    if model.emission.ndim == 3:
        emission = np.concatenate([emission, model.emission])
        picks = np.eye(model.actions + 1)[1:]
    size = len(emission) * model.states
    shape = (model.observations, model.actions, size)
    check_fits("This model's operators", 24 * math.prod(shape) * size, "Use a smaller model.")
    return PSR(
        np.einsum("eso,sat,aE->oaEtes", emission, model.transition, picks).reshape(*shape, size),
        emission.reshape(size, -1).T,
        np.einsum("eso,sa->oaes", emission, model.reward).reshape(shape),
        np.pad(model.start, (0, size - model.states)),
        model.discount,
        model.horizon,
    )
