"""PROVABLE over products of per-step classes: the exact optimistic pair among (P·G)^H.

Step h's constraint involves only (π_h, g_h, g_{h+1}). So a critic is viable at step h if some
policy and some viable next critic satisfy it, and one backward pass finds them all.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxpoac.classes.finite import Members, tabulate_classes
from jaxpoac.classes.policies import TablePolicy
from jaxpoac.classes.windows import Windows
from jaxpoac.envs.base import Env
from jaxpoac.errors import check_fits
from jaxpoac.learn import feasible
from jaxpoac.learn.assembly import assemble, checked_delta, simulator_and_windows
from jaxpoac.learn.bellman import matmul, residual_sums
from jaxpoac.learn.episodes import probed_transitions
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.probes import UniformProbe
from jaxpoac.learn.radii import Radius, make_radius, within_radius
from jaxpoac.learn.search import Finding, Round
from jaxpoac.learn.status import Status
from jaxpoac.learn.tallies import Tallies, empty_tallies, sum_by_cell, tally
from jaxpoac.pytrees import pytree_dataclass, static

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
    repeats: Int[Array, ""]
    tallies: Tallies
    """Pooled over the rounds in a row that this policy has played."""
    first_windows: Int[Array, " W"]
    reward_bounds: Float[Array, "2 H"]
    leaders: Leaders


@pytree_dataclass
class ChainSearch:
    policies: Float[Array, "P H W A"]
    critics: Float[Array, "G H W"]
    radius: Radius
    discount: Float[Array, ""]
    windows: Windows = static()

    finalist_count = 4

    @property
    def probe(self) -> UniformProbe:
        return UniformProbe(self.windows.actions)

    @property
    def horizon(self) -> int:
        return self.policies.shape[1]

    def default_rounds(self) -> int:
        return self.windows.actions * self.horizon + 8

    def init(self, key: PRNGKeyArray) -> ChainState:
        horizon, policies = self.horizon, len(self.policies)
        mask = feasible.full_mask(policies, len(self.critics) ** 2)
        playing = jax.random.randint(key, (horizon,), 0, policies, jnp.int32)
        infinite = jnp.full(horizon, jnp.inf, jnp.float32)
        none = jnp.zeros(self.finalist_count, jnp.float32)
        return ChainState(
            masks=jnp.broadcast_to(mask, (horizon, *mask.shape)),
            playing=playing,
            repeats=jnp.int32(0),
            tallies=empty_tallies(self.windows, horizon),
            first_windows=jnp.zeros(self.windows.count, jnp.int32),
            reward_bounds=jnp.stack([infinite, -infinite]),
            # One empty place names the first policy, so that there is always a finalist.
            leaders=Leaders(
                jnp.full((len(none), horizon), -1, jnp.int32).at[0].set(playing), none, none
            ),
        )

    def policy(self, state: ChainState) -> TablePolicy:
        return self._tables(state.playing)

    def finalists(self, state: ChainState) -> TablePolicy:
        return self._tables(state.leaders.choices[jnp.argsort(-state.leaders.means)])

    def update(
        self, state: ChainState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[ChainState, Finding]:
        samples = probed_transitions(evidence.episodes, self.horizon)
        first, (low, high) = evidence.episodes.window[:1], state.reward_bounds
        state = state._replace(
            repeats=state.repeats + 1,
            tallies=jax.tree.map(jnp.add, state.tallies, tally(samples, self.windows)),
            first_windows=state.first_windows
            + sum_by_cell(jnp.ones_like(first), first, (self.windows.count,))[0],
            reward_bounds=jnp.stack(
                [jnp.minimum(low, samples.reward.min(1)), jnp.maximum(high, samples.reward.max(1))]
            ),
            leaders=state.leaders.after(state.playing, evidence.returns.mean),
        )
        masks, finite = self._eliminate(state, evidence.total)

        visits = state.first_windows.astype(jnp.float32)
        promises = matmul(self.critics[:, 0], visits / visits.sum())
        promise, chosen = self.optimistic_policy(masks, promises, state.playing, key)
        survives = promise > -jnp.inf
        stays = (chosen == state.playing).all()
        state = state._replace(
            masks=masks,
            playing=chosen,
            repeats=jnp.where(stays, state.repeats, 0),
            tallies=jax.tree.map(lambda sums: jnp.where(stays, sums, 0), state.tallies),
        )
        status = jnp.select(
            [~finite, ~survives],
            [jnp.int32(Status.NONFINITE_ESTIMATE), jnp.int32(Status.EMPTY_FEASIBLE_SET)],
            jnp.int32(Status.OK),
        )
        triples = jax.lax.map(feasible.count_pairs, masks).sum()
        return state, Finding(jnp.where(survives, promise, jnp.nan), triples, status)

    def optimistic_policy(
        self, masks: Masks, promises: Float[Array, " G"], playing: Int[Array, " H"], key: Array
    ) -> tuple[Float[Array, ""], Int[Array, " H"]]:
        """The highest promise of any feasible pair, and that pair's policy at each step.

        Every bit left in `masks` leads to a viable next critic. Among ties, `playing` stays if it
        can, so that its samples pool; otherwise each step is drawn by lot.
        """
        count = len(self.critics)
        by_critic = masks.reshape(*masks.shape[:2], count, count)
        promises = jnp.where((by_critic[0] != 0).any(axis=(0, 2)), promises, -jnp.inf)
        leading = promises == promises.max()

        def follow(reached: Bool[Array, " G"], step: tuple[Array, Array]) -> tuple[Array, None]:
            links = feasible.is_feasible(*step).reshape(count, count)
            return (links & reached[:, None]).any(axis=0), None

        def walk(critic: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            mask, key = step
            everyone = jnp.arange(len(self.policies), dtype=jnp.int32)
            policy, later = jnp.divmod(
                _lot(key, feasible.is_feasible(mask[:, critic], everyone)), count
            )
            return later, policy

        keys = jax.random.split(key, self.horizon + 1)
        _, drawn = jax.lax.scan(walk, _lot(keys[0], leading), (by_critic, keys[1:]))
        stays = jax.lax.scan(follow, leading, (masks, playing))[0].any()
        return promises.max(), jnp.where(stays | (promises.max() == -jnp.inf), playing, drawn)

    def _eliminate(self, state: ChainState, rounds: int) -> tuple[Masks, Bool[Array, ""]]:
        """Test the triples that lead to a viable critic. Say also if float32 held the losses."""
        windows, actions, count = self.windows, self.windows.actions, len(self.critics)
        samples = state.tallies.count[0].sum().astype(jnp.float32)
        repeats = state.repeats.astype(jnp.float32)
        largest = jnp.maximum(jnp.abs(self.critics).max(), jnp.abs(state.reward_bounds).max())
        tile = min(
            _PAIR_TILE, max(1, _TILE_FLOATS // (windows.count * actions * windows.observations))
        )

        def test_step(later: tuple[Array, Array], step: tuple) -> tuple[tuple[Array, Array], Array]:
            (viable, next_critics), (mask, policies, critics, tallies, (low, high)) = later, step

            def prepare(pairs: Int[Array, " Gt"]) -> tuple[Array, ...]:
                here, there = critics[pairs // count].T, next_critics[pairs % count].T
                first, second = residual_sums(tallies, here, there, windows)
                lowest, highest = (
                    low + there.min(0) - here.max(0),
                    high + there.max(0) - here.min(0),
                )
                terms = self.radius.terms(
                    samples,
                    tests=rounds * self.horizon * repeats * (repeats + 1),
                    pairs=len(policies) * count**2,
                    loss_bound=actions * jnp.maximum(jnp.abs(lowest), jnp.abs(highest)),
                    class_bound=actions * largest,
                )
                return first * (actions / samples), second * (actions**2 / samples), *terms

            def passes(weights: Float[Array, "Pt W*A"], prepared: tuple[Array, ...]) -> Array:
                first, second, *terms = prepared
                mean, square = matmul(weights, first), matmul(weights**2, second)
                return within_radius(mean, square, samples, *terms)

            # A critic never becomes viable again, so the triples that lead to it can go for good.
            mask = jnp.where(jnp.tile(viable, count)[None], mask, 0)
            mask = feasible.eliminate(
                mask, policies.reshape(len(policies), -1), prepare, passes, tile
            )
            viable = feasible.viable_critics(mask).reshape(count, count).any(axis=1)
            return (viable, self.discount * critics), mask

        # After the last step there is one critic: zero.
        end = jnp.arange(count) == 0, jnp.zeros_like(self.critics[:, 0])
        classes = self.policies.swapaxes(0, 1), self.critics.swapaxes(0, 1)
        steps = state.masks, *classes, state.tallies, state.reward_bounds.T
        masks = jax.lax.scan(test_step, end, steps, reverse=True)[1]
        return masks, jnp.isfinite(samples * (3 * actions * largest) ** 2)

    def _tables(self, choices: Int[Array, "*batch H"]) -> TablePolicy:
        steps = jnp.broadcast_to(jnp.arange(self.horizon), choices.shape)
        return TablePolicy(self.policies[choices, steps], self.windows)


def _lot(key: PRNGKeyArray, allowed: Bool[Array, "..."]) -> Int[Array, ""]:
    """The flat index of an allowed entry, drawn uniformly."""
    lots = jnp.where(allowed, jax.random.uniform(key, allowed.shape, jnp.float32), -1)
    return lots.argmax().astype(jnp.int32)


def provable_chain(
    env: Env,
    *,
    policies: Members,
    critics: Members,
    memory: int = 0,
    steps: int = 1_000_000,
    radius: str | Float[ArrayLike, ""] = "studentized",
    delta: Float[ArrayLike, ""] = 0.05,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = "best",
) -> Learner:
    """`provable`, with `policies[:, h]` and `critics[:, h]` as the classes of step h."""
    env, windows = simulator_and_windows(env, memory)
    delta = checked_delta(delta)
    policies, critics = map(jnp.asarray, tabulate_classes(policies, critics, windows, env.horizon))
    count, pairs = len(policies), len(critics) ** 2
    check_fits(
        f"A chain of {count:,} policies and {len(critics):,} critics per step",
        3 * env.horizon * feasible.mask_bytes(count, pairs),
        "Use fewer critics: the size grows with the square of their number.",
    )
    discount = jnp.asarray(env.discount, jnp.float32)
    search = ChainSearch(policies, critics, make_radius(radius, delta), discount, windows)
    return assemble(env, search, steps, delta, batch, rounds, output)
