"""DISPROVABLE's classes from candidate models: critics of decodable models, and discriminators."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxpoac.core.checks import check_shape, finite_array
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.exact.evaluation import Tables, checked_policies
from jaxpoac.exact.window_chain import WindowChain
from jaxpoac.models.psr import IMPOSSIBLE
from jaxpoac.policies.finite import FiniteClasses
from jaxpoac.policies.futures import action_chances, critic_windows, future_scripts


def window_values(model: Env, policy: Tables) -> Float[np.ndarray, "*batch H W"]:
    """The expected return given the window, in a model where the window reveals the state.

    This is the link whose residual vanishes given the window, and not only given its past.
    """
    chain, probs, batch = checked_policies(model, policy)
    chain.check_fits(probs.shape[1] + 3 * len(probs))
    critics, values = np.empty(probs.shape[:-1]), chain.no_future()
    for step, (_, joint) in reversed(list(enumerate(_uniform_laws(chain, probs.shape[1])))):
        possible = joint[0] != 0
        if chain.model.signed or possible.sum(axis=1).max() > 1:
            raise InputError(
                f"This model is not decodable with `memory={chain.windows.memory}`: at step "
                f"{step}, a window leaves the state open. Raise `memory`, or use discriminators "
                "of the past."
            )
        values = chain.values(chain.action_values(step, values), probs[:, step])
        critics[:, step] = (values * possible).sum(axis=-1)
    return critics.reshape(*batch, *critics.shape[1:])


def discriminators_from_models(
    models: Sequence[Env],
    classes: FiniteClasses,
    *,
    future: int = 1,
    future_policy: Float[ArrayLike, "... A"] | None = None,
    decodable: bool = False,
) -> Float[np.ndarray, "F H C"]:
    """Every pair's expected residual `g - r - g_next` under every candidate, as in equation 10.

    The expectation is given the past, or for `decodable` models the window, after uniform
    actions. Row `(k * P + p) * G + g` belongs to candidate k, policy p and critic g.

    N candidates give N⁴ rows, so keep N near a dozen.

    Args:
        models: Candidates, which may differ in their states but not in actions, observations,
            horizon or discount.
        classes: From `classes_from_models`, with the same keywords.
        future: How many observations, from the current one on, the critics see.
        future_policy: What acts during a future, as in `provable`.
        decodable: Whether the window reveals the state. Critics and discriminators are then
            functions of it.

    Examples:
        >>> models = exact.model_variants(tiger, 2)
        >>> exact.discriminators_from_models(models, exact.classes_from_models(models, 1)).shape
        (16, 4, 6)
    """
    if not models:
        raise InputError("candidates is empty; give at least one model.")
    if decodable and future != 1:
        raise InputError("A decodable model needs no future. Use `future=1`.")
    chain, probs, _ = checked_policies(models[0], classes.policies)
    windows, horizon = chain.windows, probs.shape[1]
    critics = finite_array("critics", classes.critics)
    sizes = {"H": horizon, "W": critic_windows(windows, future).count}
    check_shape("critics", critics, sizes, "G H W")
    shape = (len(models), len(probs), len(critics), horizon)
    cells = windows.count if decodable else windows.pasts
    check_fits(
        f"The {math.prod(shape[:3]):,} discriminators of {len(models):,} candidates",
        20 * cells * math.prod(shape),
        'Use fewer candidates, or discriminators="past".',
    )
    chances = action_chances(future_scripts(future_policy, windows, future))[:, None]
    table = np.empty((*shape, cells), np.float32)
    for rows, model in zip(table, models, strict=True):
        chain = checked_policies(model, probs)[0]
        for step, residuals in enumerate(_residuals(chain, probs, critics, future, chances, cells)):
            rows[:, :, step] = residuals
    return table.reshape(-1, horizon, cells)


def _residuals(
    chain: WindowChain,
    probs: Float[np.ndarray, "P H W A"],
    critics: Float[np.ndarray, "G H X"],
    future: int,
    chances: Float[np.ndarray, "F 1"],
    cells: int,
) -> Iterator[Float[np.ndarray, "P G C"]]:
    count, horizon, _ = critics.shape
    later = np.pad(critics[:, 1:], ((0, 0), (0, 1), (0, 0)))
    for step, (before, joint) in enumerate(_uniform_laws(chain, horizon)):
        here, ahead = (chain.futures_at(now, future) * chances for now in (step, step + 1))
        inputs = np.einsum("kas,afs->kaf", before[0], here)
        inputs = inputs.reshape(chain.windows.pasts, -1, len(chances)).sum(axis=1).ravel()
        arrival = later[:, step].reshape(count, chain.kept, -1, 1, len(chances)) @ ahead
        scores = chain.scores(chain.before_acting(step, arrival[..., 0, :]), joint)
        earned = np.einsum(
            "pck,gck->pgc",
            probs[:, step].reshape(len(probs), cells, -1),
            scores.reshape(count, cells, -1),
        )
        promised = (critics[:, step] * inputs).reshape(count, cells, -1).sum(axis=2)
        mass = inputs.reshape(cells, -1).sum(axis=1)
        yield (promised - earned) * (mass > IMPOSSIBLE) / np.maximum(mass, IMPOSSIBLE)


def _uniform_laws(
    chain: WindowChain, horizon: int
) -> Iterator[tuple[Float[np.ndarray, "1 K A S"], Float[np.ndarray, "1 W S"]]]:
    """Under uniform actions, the law of the state with the past, and with the window."""
    model = chain.model
    uniform = np.full((1, chain.windows.count, model.actions), 1 / model.actions)
    before, joint = np.zeros((1, chain.kept, model.actions, model.states)), chain.first()
    before[0, 0, 0] = model.start
    for step in range(horizon):
        yield before, joint
        before = chain.move(step, chain.choose(joint, uniform))
        joint = chain.emit(before)
