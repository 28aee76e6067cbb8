"""PROVABLE over finite classes: play the policy of the most optimistic surviving pair."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.core.trajectories import Trajectory, Transitions
from jaxpoac.learn.arithmetic import matmul
from jaxpoac.learn.episodes import probed_transitions
from jaxpoac.learn.finite import feasible
from jaxpoac.learn.finite.pool import Pool, StepTest, empty_pool
from jaxpoac.learn.finite.records import Records, draw_lot, no_records, report
from jaxpoac.learn.finite.tables import TableSearch
from jaxpoac.learn.search import Finding, Round
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy

_CRITIC_TILE = 1024
_TILE_FLOATS = 2**24


class GridState(NamedTuple):
    mask: feasible.Mask
    playing: Int[Array, ""]
    pool: Pool
    twins: Bool[Array, " P"]
    """Copies of a policy already played, which would only waste rounds."""
    records: Records


@pytree_dataclass
class GridSearch(TableSearch):
    @property
    def critic_windows(self) -> Windows:
        return self.windows

    def default_rounds(self) -> int:
        return 2 * self.horizon + 8

    def init(self, key: PRNGKeyArray) -> GridState:
        policies = len(self.policies)
        return GridState(
            mask=feasible.full_mask(policies, len(self.critics)),
            # No critic can be ranked before first observations have been seen.
            playing=jax.random.randint(key, (), 0, policies, jnp.int32),
            pool=empty_pool(self.critics, self.critic_windows),
            twins=jnp.zeros(policies, bool),
            records=no_records(policies),
        )

    def policy(self, state: GridState) -> TablePolicy:
        return TablePolicy(self.policies[state.playing], self.windows)

    def finalists(self, state: GridState) -> TablePolicy:
        return TablePolicy(self.policies[state.records.best(self.finalist_count)], self.windows)

    def update(
        self, state: GridState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[GridState, Finding]:
        samples, first = self._samples(evidence.episodes)
        pool = state.pool.add(samples, first, self.critic_windows)
        mask, finite = self._eliminate(state.mask, pool, evidence.total)
        survivors = feasible.count_pairs(mask)

        visits = self._first_inputs(pool)
        promises = matmul(self.critics[:, 0], visits / visits.sum())
        records = state.records.after(state.playing, evidence.returns)
        hopes = records.capped(
            feasible.best_feasible(mask, promises, len(self.policies)),
            samples.reward.shape[1],
            evidence.returns.bounds,
            self.radius.delta / evidence.total,
        )
        same = (self.policies == self.policies[state.playing][None]).all(axis=(1, 2, 3))
        twins = (state.twins | same).at[state.playing].set(False)
        hopes = jnp.where(twins, -jnp.inf, hopes)

        leading = hopes == hopes.max()
        stays = leading[state.playing] | (survivors == 0)
        playing = jnp.where(stays, state.playing, draw_lot(key, leading))
        state = GridState(mask, playing, pool.kept_if(stays), twins, records)
        return state, report(hopes.max(), survivors, finite)

    def _samples(self, episodes: Trajectory) -> tuple[Transitions, Int[Array, "1 m"]]:
        """The probed samples, and what the critics see at the first step."""
        return probed_transitions(episodes, self.horizon), episodes.carry[:1]

    def _first_inputs(self, pool: Pool) -> Float[Array, " W"]:
        """The law of what the critics see at the first step, up to a factor."""
        return pool.first_windows.astype(jnp.float32)

    def _by_step(self, chosen: Int[Array, " Gt"]) -> tuple[Float[Array, "H W Gt"], ...]:
        """These critics at each step, and discounted at the next."""
        critics = jnp.moveaxis(self.critics[chosen], 0, -1)
        return critics, self.discount * jnp.pad(critics[1:], ((0, 1), (0, 0), (0, 0)))

    def _eliminate(
        self, mask: feasible.Mask, pool: Pool, rounds: int
    ) -> tuple[feasible.Mask, Bool[Array, ""]]:
        """Test every feasible pair at every step. Also say whether float32 held the losses."""
        windows, pairs = self.windows, len(self.policies) * len(self.critics)

        def prepare(chosen: Int[Array, " Gt"]) -> StepTest:
            steps = jnp.arange(self.horizon, dtype=jnp.int32), *self._by_step(chosen)
            test = functools.partial(
                pool.step_test, windows=windows, radius=self.radius, rounds=rounds, pairs=pairs
            )
            return jax.vmap(test)(*steps)

        tile = min(_CRITIC_TILE, max(1, _TILE_FLOATS // pool.tallies.count.size))
        mask = feasible.eliminate(mask, self.policies, prepare, StepTest.passes, tile)
        return mask, pool.fits_float32(windows.actions)
