"""PROVABLE over finite classes: play the policy of the most optimistic surviving pair."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.classes.policies import TablePolicy
from jaxpoac.classes.windows import Windows
from jaxpoac.learn import feasible
from jaxpoac.learn.bellman import matmul, residual_sums
from jaxpoac.learn.episodes import Episodes, Transitions, probed_transitions
from jaxpoac.learn.probes import Probe, UniformProbe
from jaxpoac.learn.radii import Radius, within_radius
from jaxpoac.learn.results import margin
from jaxpoac.learn.search import Finding, Round
from jaxpoac.learn.status import Status
from jaxpoac.learn.tallies import Tallies, empty_tallies, sum_by_cell, tally
from jaxpoac.pytrees import pytree_dataclass, static

_CRITIC_TILE = 1024
_TILE_FLOATS = 2**24


class GridState(NamedTuple):
    mask: feasible.Mask
    playing: Int[Array, ""]
    repeats: Int[Array, ""]
    """For how many rounds in a row that policy has played."""
    tallies: Tallies
    """Pooled over those rounds: they share a roll-in, so the radius keeps shrinking."""
    first_windows: Int[Array, " W"]
    reward_bounds: Float[Array, "2 H"]
    twins: Bool[Array, " P"]
    """Copies of a policy already played, which would only waste rounds."""
    record: Float[Array, "3 P"]
    """Each policy's rounds played, and their sums of mean returns and squared standard errors."""


@pytree_dataclass
class GridSearch:
    policies: Float[Array, "P H W A"]
    critics: Float[Array, "G H W"]
    radius: Radius
    discount: Float[Array, ""]
    windows: Windows = static()

    finalist_count = 4

    @property
    def probe(self) -> Probe:
        return UniformProbe(self.windows.actions)

    @property
    def critic_windows(self) -> Windows:
        return self.windows

    @property
    def horizon(self) -> int:
        return self.policies.shape[1]

    def default_rounds(self) -> int:
        return 2 * self.horizon + 8

    def init(self, key: PRNGKeyArray) -> GridState:
        policies, infinite = len(self.policies), jnp.full(self.horizon, jnp.inf, jnp.float32)
        return GridState(
            mask=feasible.full_mask(policies, len(self.critics)),
            # No critic can be ranked before first observations have been seen.
            playing=jax.random.randint(key, (), 0, policies, jnp.int32),
            repeats=jnp.int32(0),
            tallies=empty_tallies(self.critic_windows, self.horizon),
            first_windows=jnp.zeros(self.critic_windows.count, jnp.int32),
            reward_bounds=jnp.stack([infinite, -infinite]),
            twins=jnp.zeros(policies, bool),
            record=jnp.zeros((3, policies), jnp.float32),
        )

    def policy(self, state: GridState) -> TablePolicy:
        return TablePolicy(self.policies[state.playing], self.windows)

    def update(
        self, state: GridState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[GridState, Finding]:
        samples, first = self._samples(evidence.episodes)
        (low, high), returns = state.reward_bounds, evidence.returns
        same = (self.policies == self.policies[state.playing][None]).all(axis=(1, 2, 3))
        state = state._replace(
            repeats=state.repeats + 1,
            tallies=jax.tree.map(jnp.add, state.tallies, tally(samples, self.critic_windows)),
            first_windows=state.first_windows
            + sum_by_cell(jnp.ones_like(first), first, state.first_windows.shape)[0],
            reward_bounds=jnp.stack(
                [jnp.minimum(low, samples.reward.min(1)), jnp.maximum(high, samples.reward.max(1))]
            ),
            twins=(state.twins | same).at[state.playing].set(False),
            record=state.record.at[:, state.playing].add(
                jnp.stack([jnp.float32(1), returns.mean, returns.standard_error**2])
            ),
        )
        mask, finite = self._eliminate(state, evidence.total)

        visits = self._first_inputs(state)
        promises = matmul(self.critics[:, 0], visits / visits.sum())
        hopes = feasible.best_feasible(mask, promises, len(self.policies))
        survives = (hopes > -jnp.inf).any()
        # Returns bound a policy's value far more tightly than H separate radii do.
        hopes = jnp.minimum(hopes, self._ceilings(state, evidence, samples.reward.shape[1]))
        hopes = jnp.where(state.twins, -jnp.inf, hopes)
        leading = hopes == hopes.max()
        stays = leading[state.playing] | ~survives
        lots = jnp.where(leading, jax.random.uniform(key, leading.shape, jnp.float32), -1)
        state = state._replace(
            mask=mask,
            playing=jnp.where(stays, state.playing, lots.argmax().astype(jnp.int32)),
            repeats=jnp.where(stays, state.repeats, 0),
            tallies=jax.tree.map(lambda sums: jnp.where(stays, sums, 0), state.tallies),
        )
        status = jnp.select(
            [~finite, ~survives],
            [jnp.int32(Status.NONFINITE_ESTIMATE), jnp.int32(Status.EMPTY_FEASIBLE_SET)],
            jnp.int32(Status.OK),
        )
        promise = jnp.where(survives, hopes.max(), jnp.nan)
        return state, Finding(promise, feasible.count_pairs(mask), status)

    def finalists(self, state: GridState) -> TablePolicy:
        """The policies with the best measured returns."""
        plays, sums, _ = state.record
        score = jnp.where(plays > 0, sums / plays, -jnp.inf)
        _, best = jax.lax.top_k(score, min(self.finalist_count, len(score)))
        return TablePolicy(self.policies[jnp.resize(best, (self.finalist_count,))], self.windows)

    def _samples(self, episodes: Episodes) -> tuple[Transitions, Int[Array, "1 m"]]:
        """The probed samples, and what the critics see at the first step."""
        return probed_transitions(episodes, self.horizon), episodes.window[:1]

    def _first_inputs(self, state: GridState) -> Float[Array, " W"]:
        """The law of what the critics see at the first step, up to a factor."""
        return state.first_windows.astype(jnp.float32)

    def _ceilings(self, state: GridState, evidence: Round, batch: int) -> Float[Array, " P"]:
        """Upper confidence bounds on the values of the policies played so far."""
        plays, sums, squared_errors = state.record
        delta = self.radius.delta / evidence.total
        above = margin(
            jnp.sqrt(squared_errors) / plays, plays * batch, evidence.returns.bounds, delta
        )
        return jnp.where(plays > 0, sums / plays + above, jnp.inf)

    def _eliminate(self, state: GridState, rounds: int) -> tuple[feasible.Mask, Bool[Array, ""]]:
        """Test every feasible pair at every step. Also say whether float32 held the losses."""
        windows, actions = self.windows, self.windows.actions
        samples = state.tallies.count[0].sum().astype(jnp.float32)
        repeats = state.repeats.astype(jnp.float32)
        loss_bound = self._loss_bound(state.reward_bounds)
        largest = jnp.maximum(jnp.abs(self.critics).max(), jnp.abs(state.reward_bounds).max())
        multiple, allowance = self.radius.terms(
            samples,
            # A pool may be tested at any length; the shares 1/(k(k+1)) of its delta sum to one.
            tests=rounds * self.horizon * repeats * (repeats + 1),
            pairs=len(self.policies) * len(self.critics),
            loss_bound=loss_bound,
            class_bound=actions * largest,
        )

        def prepare(chosen: Int[Array, " Gt"]) -> tuple[Array, Array, Array]:
            critics = jnp.moveaxis(self.critics[chosen], 0, -1)
            later = self.discount * jnp.concatenate([critics[1:], jnp.zeros_like(critics[:1])])
            first, second = jax.lax.map(
                lambda step: residual_sums(step[0], step[1], step[2], windows),
                (state.tallies, critics, later),
            )
            return first * (actions / samples), second * (actions**2 / samples), allowance[chosen].T

        def passes(policies: Float[Array, "Pt H W A"], prepared: tuple[Array, ...]) -> Array:
            def test_step(alive: Array, step: tuple[Array, ...]) -> tuple[Array, None]:
                weights, first, second, slack = step
                mean, square = matmul(weights, first), matmul(weights**2, second)
                return alive & within_radius(mean, square, samples, multiple, slack), None

            weights = jnp.moveaxis(policies.reshape(*policies.shape[:2], -1), 1, 0)
            everyone = jnp.ones((len(policies), prepared[0].shape[-1]), bool)
            return jax.lax.scan(test_step, everyone, (weights, *prepared))[0]

        floats_per_critic = windows.count * actions * max(self.horizon, windows.observations)
        tile = min(_CRITIC_TILE, max(1, _TILE_FLOATS // floats_per_critic))
        mask = feasible.eliminate(state.mask, self.policies, prepare, passes, tile)
        return mask, jnp.isfinite(samples * loss_bound**2).all()

    def _loss_bound(self, reward_bounds: Float[Array, "2 H"]) -> Float[Array, "G H"]:
        """The largest loss that one sample could have, with rewards in the range seen so far."""
        low, high = self.critics.min(axis=2), self.critics.max(axis=2)
        next_low, next_high = (
            self.discount * jnp.pad(bound[:, 1:], ((0, 0), (0, 1))) for bound in (low, high)
        )
        lowest = reward_bounds[:1] + next_low - high
        highest = reward_bounds[1:] + next_high - low
        return self.windows.actions * jnp.maximum(jnp.abs(lowest), jnp.abs(highest))
