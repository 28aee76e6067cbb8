"""Link functions: critics of the window whose expectation is the policy's value.

A link satisfies E[g_h(z, o_h) | history before o_h] = E[return from h on | the same history] for
every history that can occur, whatever policy produced it. With a future of K steps, the critic also
sees the next K-1 actions, which are uniform unless a future policy is given, and the observations
that follow them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.exact.belief_spans import spanning_beliefs
from jaxpoac.exact.evaluation import Tables, checked_policies
from jaxpoac.exact.window_chain import WindowChain
from jaxpoac.memory.windows import make_windows
from jaxpoac.models.dynamics import dynamics_of
from jaxpoac.policies.futures import (
    Scripts,
    action_chances,
    check_future_fits,
    critic_windows,
    future_scripts,
)

_CUTOFF = 1e-9
"""Weaker signals than this are left in the residual, not amplified into the critic."""
_GENERIC_POLICIES = 4
_ROUNDING = 1e-13
_UNDERFLOW = 1e-290


class Links(NamedTuple):
    """`critics[h]` estimates the return from step h on, discounted to step h.

    `residual` is the largest error of that estimate over histories that span all others: zero
    where a link exists. It is a float, or an array with the policy's batch axes.
    """

    critics: Float[np.ndarray, "*batch H W"]
    residual: Any


def link_functions(
    model: Env,
    policy: Tables,
    future: int = 1,
    future_policy: Float[ArrayLike, "... A"] | None = None,
) -> Links:
    """Each policy's link of least norm, or the least-squares fit where it has none.

    Links are solved per step and remembered past, on beliefs that span all those that can occur
    there. The emission matrix need not have full rank. A link is zero on windows that cannot occur.

    Args:
        model: A model whose tables or matrices are known.
        policy: A table policy, or its probabilities `[...,H,W,A]`.
        future: How many observations, from the current one on, the critics see.
        future_policy: What acts during a future, as in `provable`.

    Returns:
        The `critics`, and the `residual`: their largest error, in units of reward.

    Examples:
        >>> links = exact.link_functions(tiger, exact.best_memory_policy(tiger, 1).policy)
        >>> links.critics.shape, bool(links.residual < 1e-9)
        ((4, 12), True)
    """
    chain, probs, batch = checked_policies(model, policy)
    chain.check_fits(4 * len(probs))
    scripts = _checked_scripts(chain, future, future_policy, probs.shape[1] * len(probs))
    count = critic_windows(chain.windows, future).count
    critics, residual = np.empty((*probs.shape[:2], count)), np.zeros(len(probs))
    for step, fit in _fits(chain, probs, scripts):
        critics[:, step], residual = fit.critics, np.maximum(residual, fit.error)
    critics = critics.reshape(*batch, *critics.shape[1:])
    return Links(critics, residual.reshape(batch) if batch else float(residual[0]))


def link_residual(
    model: Env, memory: int, future: int = 1, future_policy: Float[ArrayLike, "... A"] | None = None
) -> float:
    """Zero, up to rounding, if every policy with this memory has a link.

    Otherwise it is the error as a share of half the values' range at its step. Errors are
    polynomials in the policy's probabilities, so if they vanish at random policies they vanish at
    all.

    Args:
        model: A model whose tables or matrices are known.
        memory: How many past observation-action pairs the policy sees.
        future: How many observations, from the current one on, the critics see.
        future_policy: What acts during a future, as in `provable`.

    Returns:
        Read anything below 1e-6 as zero.

    Examples:
        >>> [exact.link_residual(tiger, memory) < 1e-6 for memory in (0, 1)]
        [False, True]
    """
    model = dynamics_of(model)
    horizon = horizon_of(model)
    chain = WindowChain(model, make_windows(model.observations, model.actions, memory, horizon))
    chain.check_fits(_GENERIC_POLICIES * (horizon + 4))
    scripts = _checked_scripts(chain, future, future_policy, _GENERIC_POLICIES)
    shape = (_GENERIC_POLICIES, horizon, chain.windows.count)
    probs = np.random.default_rng(0).dirichlet(np.full(model.actions, 0.5), shape)
    fits = _fits(chain, probs, scripts, centred=True)
    return max(float(fit.error.max()) / (fit.scale + _UNDERFLOW) for _, fit in fits)


def _checked_scripts(
    chain: WindowChain, future: int, policy: Float[ArrayLike, "... A"] | None, tables: int
) -> Scripts:
    """The future policy, if so many tables of critics fit besides the work of one step."""
    tables += 4 * chain.model.actions * chain.model.states
    size = 8 * tables * critic_windows(chain.windows, future).count
    check_future_fits("Link functions", chain.windows, future, size)
    return future_scripts(policy, chain.windows, int(future))


class _Fit(NamedTuple):
    critics: Float[np.ndarray, "B W"]
    error: Float[np.ndarray, " B"]
    scale: float


def _fits(
    chain: WindowChain, probs: Float[np.ndarray, "B H W A"], scripts: Scripts, centred: bool = False
) -> Iterator[tuple[int, _Fit]]:
    """A constant always has a link, so `centred` takes the values' middle off before the fit."""
    values, chances = chain.no_future(), action_chances(scripts)[:, None]
    for step, beliefs in reversed(list(enumerate(spanning_beliefs(chain, probs.shape[1])))):
        values = chain.values(chain.action_values(step, values), probs[:, step])
        returns = chain.before_observing(step, values)
        futures = chain.futures_at(step, scripts.shape[1] + 1) * chances
        middle = centred * (returns.max() / 2 + returns.min() / 2)
        fit = _fit(beliefs, futures, returns - middle, chain.windows.pasts)
        yield step, fit._replace(error=(fit.error - _ROUNDING * abs(middle)).clip(0))


def _fit(
    beliefs: Float[np.ndarray, "K A R S"],
    futures: Float[np.ndarray, "A F S"],
    returns: Float[np.ndarray, "B K A S"],
    pasts: int,
) -> _Fit:
    """Solve one step, per past. `futures` is the law of whatever the critic sees after it."""
    chances = (beliefs @ futures.swapaxes(1, 2)).reshape(pasts, -1, futures.shape[1])
    targets = (beliefs @ np.moveaxis(returns, 0, -1)).reshape(pasts, -1, len(returns))
    occurs = chances.any(axis=(1, 2))
    chances, targets = chances[occurs], targets[occurs]
    left, strengths, right = np.linalg.svd(chances, full_matrices=False)
    gains = (strengths > _CUTOFF) / np.maximum(strengths, _CUTOFF)
    solution = right.swapaxes(1, 2) @ (gains[..., None] * (left.swapaxes(1, 2) @ targets))
    critics = np.zeros((len(returns), pasts, futures.shape[1]))
    critics[:, occurs] = np.moveaxis(solution, -1, 0)
    error = np.abs(chances @ solution - targets).max(axis=(0, 1))
    return _Fit(critics.reshape(len(returns), -1), error, float(np.abs(returns).max()))
