"""PROVABLE over products of per-step classes: the exact optimistic pair among (P·G)^H.

Step h's constraint involves only (π_h, g_h, g_{h+1}). So a critic is viable at step h if some
policy and some viable next critic satisfy it, and one backward pass finds them all.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxpoac.core.pytrees import pytree_dataclass, stack
from jaxpoac.learn.collection.probes import Probe
from jaxpoac.learn.provable.finite.records import BY_RETURN, draw_lot, report
from jaxpoac.learn.provable.losses import feasible
from jaxpoac.learn.provable.losses.pool import Pool, StepTest
from jaxpoac.learn.provable.losses.windows import WindowLoss
from jaxpoac.learn.search import Finding, Round, Search
from jaxpoac.policies.tables import TablePolicy

_PAIR_TILE = 1024
_TILE_FLOATS = 2**24

Masks = UInt32[Array, "H P/32 G*G"]
"""For each step, a `feasible.Mask` whose column `g * G + next` stands for that pair of critics."""


class Leaders(NamedTuple):
    """The policies played with the best mean returns."""

    choices: Int[Array, "F H"]
    plays: Float[Array, " F"]
    total: Float[Array, " F"]

    @property
    def means(self) -> Float[Array, " F"]:
        return jnp.where(self.plays > 0, self.total / self.plays, -jnp.inf)

    def after(self, played: Int[Array, " H"], measured: Float[Array, ""]) -> "Leaders":
        same = (self.choices == played[None]).all(axis=1)
        worst = jnp.arange(len(same), dtype=jnp.int32) == self.means.argmin().astype(jnp.int32)
        enters = worst & ~same.any() & (measured > self.means)
        plays, total = (jnp.where(enters, 0, sums) for sums in (self.plays, self.total))
        return Leaders(
            jnp.where(enters[:, None], played[None], self.choices),
            plays + jnp.where(same | enters, 1, 0),
            total + jnp.where(same | enters, measured, 0),
        )


class ChainState(NamedTuple):
    masks: Masks
    playing: Int[Array, " H"]
    pool: Pool
    leaders: Leaders


@pytree_dataclass
class ChainSearch(Search):
    loss: WindowLoss

    name = "chain"
    candidate_names = BY_RETURN

    @property
    def probe(self) -> Probe:
        return self.loss.probe

    def default_rounds(self) -> int:
        return self.loss.windows.actions * self.loss.horizon + 8

    def init(self, key: PRNGKeyArray) -> ChainState:
        horizon, policies = self.loss.horizon, len(self.loss.policies)
        mask = feasible.full_mask(policies, len(self.loss.critics) ** 2)
        playing = jax.random.randint(key, (horizon,), 0, policies, jnp.int32)
        none = jnp.zeros(self.candidate_count, jnp.float32)
        return ChainState(
            masks=jnp.broadcast_to(mask, (horizon, *mask.shape)),
            playing=playing,
            pool=self.loss.init(),
            # One empty place names the first policy, so that there is always a candidate.
            leaders=Leaders(
                jnp.full((len(none), horizon), -1, jnp.int32).at[0].set(playing), none, none
            ),
        )

    def policy(self, state: ChainState) -> TablePolicy:
        return self._tables(state.playing)

    def candidates(self, state: ChainState) -> TablePolicy:
        return self._tables(state.leaders.choices[jnp.argsort(-state.leaders.means)])

    def update(
        self, state: ChainState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[ChainState, Finding]:
        pool, _ = self.loss.observe(state.pool, evidence)
        masks, promises = (
            self._eliminate(state.masks, pool, evidence.total),
            self.loss.promises(pool),
        )
        promise, chosen = self.optimistic_policy(masks, promises, state.playing, key)
        leaders = state.leaders.after(state.playing, evidence.returns.mean)
        state = ChainState(masks, chosen, pool.kept_if((chosen == state.playing).all()), leaders)
        triples = jax.lax.map(feasible.count_pairs, masks).sum()
        return state, report(promise, triples, pool.fits_float32(self.loss.windows.actions))

    def optimistic_policy(
        self, masks: Masks, promises: Float[Array, " G"], playing: Int[Array, " H"], key: Array
    ) -> tuple[Float[Array, ""], Int[Array, " H"]]:
        """The highest promise of any feasible pair, and that pair's policy at each step.

        Every bit left in `masks` leads to a viable next critic. Among ties, `playing` stays if it
        can, so that its samples pool; otherwise each step is drawn by lot.
        """
        count = len(self.loss.critics)
        by_critic = masks.reshape(*masks.shape[:2], count, count)
        promises = jnp.where((by_critic[0] != 0).any(axis=(0, 2)), promises, -jnp.inf)
        leading = promises == promises.max()

        def follow(reached: Bool[Array, " G"], step: tuple[Array, Array]) -> tuple[Array, None]:
            links = feasible.is_feasible(*step).reshape(count, count)
            return (links & reached[:, None]).any(axis=0), None

        def walk(critic: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            mask, key = step
            everyone = jnp.arange(len(self.loss.policies), dtype=jnp.int32)
            policy, later = jnp.divmod(
                draw_lot(key, feasible.is_feasible(mask[:, critic], everyone)), count
            )
            return later, policy

        keys = jax.random.split(key, self.loss.horizon + 1)
        _, drawn = jax.lax.scan(walk, draw_lot(keys[0], leading), (by_critic, keys[1:]))
        stays = jax.lax.scan(follow, leading, (masks, playing))[0].any()
        return promises.max(), jnp.where(stays | (promises.max() == -jnp.inf), playing, drawn)

    def _eliminate(self, masks: Masks, pool: Pool, rounds: int) -> Masks:
        """Test the triples that lead to a viable critic."""
        windows, count = self.loss.windows, len(self.loss.critics)
        triples = len(self.loss.policies) * count**2
        floats_per_pair = windows.count * windows.actions * windows.observations
        tile = min(_PAIR_TILE, max(1, _TILE_FLOATS // floats_per_pair))

        def test_step(later: tuple[Array, Array], step: tuple) -> tuple[tuple[Array, Array], Array]:
            (viable, next_critics), (index, mask, policies, critics) = later, step

            def prepare(pairs: Int[Array, " Gt"]) -> StepTest:
                here, there = critics[pairs // count].T, next_critics[pairs % count].T
                test = pool.step_test(
                    index, here, there, windows, self.loss.radius, rounds, triples
                )
                return stack(test)

            # A critic never becomes viable again, so the triples that lead to it can go for good.
            mask = jnp.where(jnp.tile(viable, count)[None], mask, 0)
            mask = feasible.eliminate(mask, policies[:, None], prepare, StepTest.passes, tile)
            viable = feasible.viable_critics(mask).reshape(count, count).any(axis=1)
            return (viable, self.loss.discount * critics), mask

        # After the last step there is one critic: zero.
        end = jnp.arange(count) == 0, jnp.zeros_like(self.loss.critics[:, 0])
        classes = self.loss.policies.swapaxes(0, 1), self.loss.critics.swapaxes(0, 1)
        steps = jnp.arange(self.loss.horizon, dtype=jnp.int32), masks, *classes
        return jax.lax.scan(test_step, end, steps, reverse=True)[1]

    def _tables(self, choices: Int[Array, "*batch H"]) -> TablePolicy:
        steps = jnp.broadcast_to(jnp.arange(self.loss.horizon), choices.shape)
        return TablePolicy(self.loss.policies[choices, steps], self.loss.windows)
