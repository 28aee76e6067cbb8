"""PROVABLE over every linear policy and quadratic critic, with no candidate models."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.core import linalg
from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.provable.probes.design import DesignProbe, probed
from jaxpoac.learn.provable.quadratic.regression import (
    Fit,
    Moments,
    empty_moments,
    fits,
    inverse_of,
    moments,
    sandwich,
)
from jaxpoac.learn.search import Best, Finding, Round, Search
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.gains import LinearPolicy

_STARTS = 6
_SWEEPS = 4
_EXTRA_PAIRS = 2
"""Beyond M + K. The past must say more than the policy remembers, to tell critics apart."""
_EXPLORING_COST = 0.25
"""The share of a step's cost that exploring aims to add."""
_FASTEST_RESCALING = 4.0
_TRUSTED = 2.0
"""How far one round may move the actions, in units of their size so far, noise included."""
_PLANNING_NOISE = 0.1
"""A share of the exploring noise. It keeps remembered actions from being collinear."""


class QuadraticState(NamedTuple):
    moments: Moments
    first: Float[Array, "O O"]
    """The mean of the first observation's square."""
    playing: Float[Array, "H A D"]
    noise: Float[Array, " A"]
    greedy: Float[Array, "H A D"]
    estimate: Float[Array, ""]
    """What the greedy policy's critic promises."""
    best: Best


@pytree_dataclass
class QuadraticSearch(Search):
    """Alternates the least-squares critic of a policy with the best gains for that critic.

    Each start does so on regressions moved by their own uncertainty, and the start that promises
    most is played.
    """

    discount: Float[Array, ""]
    optimism: Float[Array, ""]
    action_scale: Float[Array, ""]
    truncation: Float[Array, ""]
    windows: VectorWindows = static()
    future: int = static()
    horizon: int = static()

    name = "quadratic"
    candidate_names = ("greedy", "best-played")

    @property
    def probe(self) -> DesignProbe:
        return DesignProbe(None, self.windows.action_width, self.future)

    @property
    def pairs(self) -> int:
        memory = self.windows.memory
        return max(memory + 1, min(memory + self.future + _EXTRA_PAIRS, self.horizon))

    @property
    def history(self) -> int:
        return self.pairs * (self.windows.observation_width + self.windows.action_width)

    def default_rounds(self) -> int:
        return 16

    def init(self, key: PRNGKeyArray) -> QuadraticState:
        observations, actions = self.windows.observation_width, self.windows.action_width
        idle = jnp.zeros((self.horizon, actions, self.windows.size), jnp.float32)
        return QuadraticState(
            empty_moments(self.horizon, self.history, self.future * observations),
            first=jnp.zeros((observations, observations), jnp.float32),
            playing=idle,
            noise=jnp.full(actions, self.action_scale / actions**0.5, jnp.float32),
            greedy=idle,
            estimate=jnp.float32(jnp.nan),
            best=Best(idle, jnp.float32(-jnp.inf)),
        )

    def policy(self, state: QuadraticState) -> LinearPolicy:
        return LinearPolicy(state.playing, state.noise, self.windows)

    def update(
        self, state: QuadraticState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[QuadraticState, Finding]:
        sizes = self.windows.observation_width, self.horizon, self.pairs, self.future
        samples = probed(evidence.episodes, *sizes, self.truncation)
        sums = jax.tree.map(jnp.add, state.moments, jax.vmap(linalg.unbatched(moments))(samples))
        seen = evidence.episodes.carry[0, :, self.windows.past_size :]
        rounds = (evidence.index + 1).astype(jnp.float32)
        first = state.first + (matmul(seen.T, seen) / len(seen) - state.first) / rounds

        optimism = jnp.where(jnp.arange(_STARTS) == 0, 0, self.optimism)
        fit = linalg.unbatched(functools.partial(fits, windows=self.windows))
        moved = jax.vmap(fit, (0, 0, None))(sums, jax.random.split(key, self.horizon), optimism)
        gains, promises, curvatures = jax.vmap(self._plan, (1, None, None, None))(
            moved, first, state.greedy, state.noise
        )
        # Early fits can promise a profit from a wild policy. Such a start stays where it was, and
        # no other is played that promises more than the best episode so far.
        best_return = evidence.returns.bounds[1]
        sane = jnp.isfinite(gains).all(axis=(1, 2, 3)) & (promises <= jnp.maximum(best_return, 0))
        gains = jnp.where(sane[:, None, None, None], gains, state.greedy[None])
        leader = jnp.where(sane & (promises <= best_return), promises, -jnp.inf).argmax()

        # Units are the user's, so the noise is sized by what it costs.
        step_cost = jnp.fmin(jnp.abs(promises[0]), jnp.abs(evidence.returns.mean)) / self.horizon
        wanted = jnp.sqrt(_EXPLORING_COST * step_cost / (len(state.noise) * curvatures[0]))
        change = jnp.nan_to_num(wanted / state.noise, nan=1.0)
        state = QuadraticState(
            sums,
            first,
            playing=gains[leader],
            noise=state.noise * change.clip(1 / _FASTEST_RESCALING, _FASTEST_RESCALING),
            greedy=gains[0],
            estimate=promises[0],
            best=state.best.challenged_by(state.playing, evidence.returns.mean),
        )
        finite = jnp.isfinite(sums.quadratic).all() & jnp.isfinite(sums.linear).all()
        return state, Finding.of(jnp.where(sane[leader], promises[leader], jnp.nan), finite)

    def candidates(self, state: QuadraticState) -> LinearPolicy:
        """Greedy for the critic, and the best played; both without noise."""
        gains = jnp.stack([state.greedy, state.best.policy])
        return LinearPolicy(gains, jnp.zeros_like(gains[:, 0, :, 0]), self.windows)

    def _plan(
        self, fit: Fit, first: Array, start: Float[Array, "H A D"], noise: Float[Array, " A"]
    ) -> tuple[Float[Array, "H A D"], Float[Array, ""], Float[Array, " A"]]:
        """Better gains, their critic's promise, and the mean cost of a unit of each action.

        Before acting, the history v is the last step's u, shifted, with the new observation.
        """
        actions, size, window = len(noise), self.history, self.windows.size
        known, observations = size - actions, len(first)
        shift = jnp.eye(known - observations, size, observations + actions, jnp.float32)
        dither = jnp.diag(jnp.pad((_PLANNING_NOISE * noise) ** 2, (known, 0)))

        def newest(covariance: Array) -> Array:
            return jnp.pad(covariance, (known - observations, 0))

        def acting(gain: Array) -> Array:
            padded = jnp.pad(gain, ((0, 0), (known - window, 0)))
            return jnp.concatenate([jnp.eye(known, dtype=jnp.float32), padded])

        def forward(covariance: Array, step: tuple[Fit, Array]) -> tuple[Array, Array]:
            fit, gain = step
            seen = sandwich(fit.visible, sandwich(acting(gain), covariance) + dither) + fit.hidden
            later = sandwich(jnp.concatenate([shift, fit.predictor]), seen)
            return later + newest(fit.surprise), covariance

        def backward(later: tuple[Array, Array], step: tuple) -> tuple[tuple, tuple]:
            (form, constant), (fit, covariance, precision, before) = later, step
            target = sandwich(jnp.concatenate([shift, fit.predictor]).T, form)
            constant += (form * newest(fit.surprise)).sum() + (target * fit.hidden).sum()
            # The mean, given u, of the critic that fits the target best.
            discount = self.discount * fit.survival
            action_value = fit.reward + discount * sandwich(fit.visible.T, target)

            # Noise can make an action look free or profitable, which no cost allows.
            curvature = -action_value[known:, known:] * noise[None] * noise[:, None]
            costs, axes = _principal_axes(curvature)
            costs = jnp.maximum(jnp.abs(costs), 1e-3 * jnp.abs(costs).max())
            inverse = sandwich(noise[:, None] * axes, jnp.diag(1 / costs))
            informed = matmul(inverse, action_value[known:, :known])
            wanted = matmul(covariance[-window:], informed.T)
            spread = covariance[-window:, -window:]
            change = jnp.where(costs.max() == 0, 0, matmul(precision, wanted).T - before)
            probed_size = noise**2 + sandwich(before, spread).diagonal()
            moves = (sandwich(change, spread).diagonal() / probed_size).sum()
            gain = before + change * jnp.minimum(_TRUSTED * jax.lax.rsqrt(jnp.abs(moves)), 1)
            earlier = sandwich(acting(gain).T, action_value)
            constant = fit.reward_constant + discount * constant
            return (earlier, constant), (gain, jnp.abs(action_value.diagonal()[known:]))

        def sweep(gains: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            covariances = jax.lax.scan(forward, newest(first), (fit, gains))[1]
            precisions = jax.vmap(linalg.unbatched(inverse_of))(covariances[:, -window:, -window:])
            nothing = jnp.zeros((known, known), jnp.float32), jnp.float32(0)
            (form, constant), (gains, curvatures) = jax.lax.scan(
                backward, nothing, (fit, covariances, precisions, start), reverse=True
            )
            return gains, ((form * newest(first)).sum() + constant, curvatures.mean(axis=0))

        gains, (promises, curvatures) = jax.lax.scan(sweep, start, length=_SWEEPS)
        return gains, promises[-1], curvatures[-1]


def _principal_axes(form: Float[Array, "A A"]) -> tuple[Float[Array, " A"], Float[Array, "A A"]]:
    """`eigh`, in any order. On an accelerator that is a library call, which one rotation saves."""
    if len(form) > 2:
        return tuple(linalg.eigh(form))
    axes = jnp.ones_like(form)
    if len(form) == 2:
        angle = jnp.arctan2(form[0, 1] + form[1, 0], form[0, 0] - form[1, 1]) / 2
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        axes = jnp.array([[cos, -sin], [sin, cos]])
    return sandwich(axes.T, form).diagonal(), axes
