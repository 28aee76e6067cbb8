"""Exact answers for an LQG: values, the Kalman-Riccati optimum and the best linear policy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float

from jaxpoac.core.checks import finite_array
from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_fits, check_memory
from jaxpoac.exact.ascent import MemoryOptimum
from jaxpoac.exact.planning import Optimum
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.models.dynamics import in_float64
from jaxpoac.models.lqg import LQG
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.gains import LinearPolicy, windows_of_gains

Gains = LinearPolicy | Float[ArrayLike, "*batch H A D"]
Form = Float[np.ndarray, "*batch N N"]

_SWEEPS = 60
_DITHERS = (1e-1, 1e-2, 1e-3, 1e-5)
"""Action noise, as shares of the cost, under which the ascent runs in turn."""
_CERTAIN = 1e-7


class GaussianChain:
    """The linear system of (window, state) that a model and a memory length define.

    A value is a quadratic form of that vector plus a constant. An action value is a form of
    (window, action, state).
    """

    def __init__(self, model: Env, memory: int) -> None:
        self.model = model = require_lqg(model)
        memory = check_memory(memory)
        self.windows = windows = VectorWindows(model.observations, model.actions, memory)
        size, past, (actions,), states = (
            windows.size,
            windows.past_size,
            model.actions,
            model.states,
        )
        self.action = slice(size, size + actions)
        check_fits(
            f"Exact values with `memory={memory}`",
            8 * ((model.horizon or 1) + 8) * (size + actions + states) ** 2,
            "Lower `memory` or `horizon`.",
        )
        self.observe = scipy.linalg.block_diag(np.eye(past), np.vstack([model.C, np.eye(states)]))
        """(past, state) to the mean of (window, state)."""
        self.sensor_noise = np.pad(model.observation_noise, (past, states))
        kept = np.eye(past, size + actions + states, size + actions - past)
        moved = np.hstack([np.zeros((states, size)), model.B, model.A])
        self.move = self.observe @ np.vstack([kept, moved])
        self.reward = -np.pad(scipy.linalg.block_diag(model.R, model.Q), (size, 0))
        self.first, self.noise = (
            self.observe @ np.pad(spread, (past, 0)) @ self.observe.T + self.sensor_noise
            for spread in (model.start_covariance, model.state_noise)
        )

    def act(self, gain: Float[np.ndarray, "*batch A D"]) -> Float[np.ndarray, "*batch E N"]:
        """(window, state) to (window, action, state)."""
        joint = np.zeros((*gain.shape[:-2], *self.move.T.shape))
        joint += np.delete(np.eye(len(self.reward)), self.action, axis=1)
        joint[..., self.action, : self.windows.size] = gain
        return joint

    def action_value(self, later: Form) -> Form:
        return self.reward + self.model.discount * self.move.T @ later @ self.move

    def values(
        self, gains: Float[np.ndarray, "*batch H A D"], noise: Float[np.ndarray, "*batch A"]
    ) -> Iterator[tuple[Form, Float[np.ndarray, "*batch"]]]:
        """The form and the constant of each step, from the last to the first."""
        form, constant = np.zeros_like(self.first), np.zeros(gains.shape[:-3])
        for gain in np.moveaxis(gains, -3, 0)[::-1]:
            joint, action_value = self.act(gain), self.action_value(form)
            curvature = action_value.diagonal(axis1=-2, axis2=-1)[..., self.action]
            constant = self.model.discount * (constant + mean_of(form, self.noise))
            constant = constant + (curvature * noise**2).sum(axis=-1)
            form = joint.mT @ action_value @ joint
            yield form, constant

    def covariances(
        self, gains: Float[np.ndarray, "H A D"], noise: Float[np.ndarray, " A"]
    ) -> Iterator[Form]:
        """The covariance of (window, state) at each step in turn."""
        covariance, pushed = self.first, self.move[:, self.action] * noise
        for gain in gains:
            yield covariance
            closed = self.move @ self.act(gain)
            covariance = closed @ covariance @ closed.T + pushed @ pushed.T + self.noise


def mean_of(form: Form, covariance: Form) -> Float[np.ndarray, "*batch"]:
    return (form * covariance).sum(axis=(-2, -1))


def require_lqg(model: Env) -> LQG:
    if not isinstance(model, LQG):
        raise InputError(f"This needs an LQG model, not a {type(model).__name__}.")
    return in_float64(model)


def checked_gains(model: Env, policy: Gains) -> tuple[GaussianChain, np.ndarray, np.ndarray]:
    """The policy's chain, and its gains and noise in float64."""
    model = require_lqg(model)
    whole = isinstance(policy, LinearPolicy)
    gains = finite_array("policy", policy.gains if isinstance(policy, LinearPolicy) else policy)
    if gains.ndim < 3 or gains.size == 0 or gains.shape[-2:-1] != model.actions:
        raise InputError(f"policy has shape {gains.shape}; expected [...,H,{model.actions[0]},D].")
    if model.horizon not in (None, steps := gains.shape[-3]):
        raise InputError(f"The policy's horizon is {steps}, but the model's is {model.horizon}.")
    if whole and (seen := policy.windows.observations) != model.observations:  # type: ignore[union-attr]
        raise InputError(
            f"The policy's observations have shape {seen}, but the model's {model.observations}."
        )
    windows = windows_of_gains(gains.shape[-1], *model.observations, *model.actions)
    noise = finite_array("noise", getattr(policy, "noise", np.zeros(model.actions)))
    return GaussianChain(model, windows.memory), gains, noise


def value(model: Env, policy: Gains | Mixture) -> Any:
    """The expected discounted return: a float, or an array if the policy has batch axes."""
    if isinstance(policy, Mixture):
        values = np.mean(value(model, policy.components), axis=-1)
    else:
        chain, gains, noise = checked_gains(model, policy)
        with np.errstate(over="ignore", invalid="ignore"):
            for form, constant in chain.values(gains, noise):
                values = mean_of(form, chain.first) + constant
        # Rewards are never positive, so an overflow can only be a cost past float64.
        values = np.where(np.isfinite(values), values, -np.inf)
    return values if values.ndim else float(values)


def zero_action_value(model: Env) -> float:
    """The value of never acting, which takes the place of the uniform policy's."""
    model = require_lqg(model)
    return value(model, np.zeros((horizon_of(model), *model.actions, *model.observations)))


def optimal_value(model: Env) -> Optimum:
    """The best value over all policies: the Riccati controller on the Kalman filter's estimate."""
    model = require_lqg(model)
    A, B, C, discount = model.A, model.B, model.C, model.discount
    errors, predicted = [], model.start_covariance
    for _ in range(horizon_of(model)):
        innovation = C @ predicted @ C.T + model.observation_noise
        gain = predicted @ C.T @ np.linalg.pinv(innovation, hermitian=True)
        errors.append(_symmetric(predicted - gain @ C @ predicted))
        predicted = A @ errors[-1] @ A.T + model.state_noise
        _check_finite(predicted)
    cost, constant = np.zeros_like(A), np.zeros(())
    for error in reversed(errors):
        later = discount * cost
        # What acting on the true state would save; the filter's error forfeits part of it.
        saving = A.T @ later @ B @ np.linalg.solve(model.R + B.T @ later @ B, B.T @ later @ A)
        constant = discount * constant + mean_of(later, model.state_noise) + mean_of(saving, error)
        cost = _symmetric(model.Q + A.T @ later @ A - saving)
        _check_finite(cost)
    return Optimum(-float(mean_of(cost, model.start_covariance) + constant), "Kalman-Riccati")


def best_memory_policy(model: Env, memory: int) -> MemoryOptimum:
    """The best linear policy found, by exact improvement of one step at a time.

    Past actions are functions of past observations, which leaves some gains undetermined. Fading
    action noise settles them. The result is certified where it meets the global optimum.
    """
    chain = GaussianChain(model, memory)
    model, horizon = chain.model, horizon_of(model)
    optimum, silent = optimal_value(model).value, np.zeros(model.actions)
    # The first sweep takes the windows' covariance from a single step, as the zero action may
    # let it overflow.
    gains = _improve(chain, [chain.first] * horizon)
    best, best_value = gains, value(model, gains)
    reach = model.R.diagonal() + (model.B * (model.Q @ model.B)).sum(axis=0)
    for share in _DITHERS:
        noise, before = np.sqrt(share * -optimum / horizon / reach), -np.inf
        for _ in range(_SWEEPS):
            gains = _improve(chain, list(chain.covariances(gains, noise)))
            if (reached := value(model, gains)) > best_value:
                best, best_value = gains, reached
            if abs(reached - before) <= 1e-4 * share * -optimum:
                break
            before = reached
    certified = bool(best_value >= optimum * (1 + _CERTAIN))
    policy: Any = LinearPolicy(best, silent, chain.windows)  # type: ignore[arg-type]
    return MemoryOptimum(
        policy, best_value, certified, "meets the global optimum" if certified else "none"
    )


def _improve(chain: GaussianChain, covariances: list[Form]) -> Float[np.ndarray, "H A D"]:
    """From the last step back, the best gain against these covariances of (window, state)."""
    size, action, form, gains = chain.windows.size, chain.action, np.zeros_like(chain.first), []
    for covariance in reversed(covariances):
        action_value = chain.action_value(form)
        _check_finite(covariance + form)
        informed = -np.linalg.solve(
            action_value[action, action], np.delete(action_value[action], action, axis=1)
        )
        # The best action given the state too, regressed on the window in each entry's own units.
        unit = np.sqrt(covariance.diagonal()[:size].clip(0)) + np.finfo(float).tiny ** 0.25
        inverse = np.linalg.pinv(covariance[:size, :size] / np.outer(unit, unit), 1e-12, True)
        gains.append(informed @ (covariance[:, :size] / unit) @ inverse / unit)
        joint = chain.act(gains[-1])
        form = _symmetric(joint.T @ action_value @ joint)
    return np.stack(gains[::-1])


def _symmetric(matrix: Form) -> Form:
    return (matrix + matrix.T) / 2


def _check_finite(matrix: Form) -> None:
    if not np.abs(matrix).max() < 1e150:
        raise InputError("This system's variance or cost outgrows float64. Lower `horizon`.")
