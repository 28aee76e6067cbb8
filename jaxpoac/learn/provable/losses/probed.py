"""The losses of tables with K-step futures, a user's probe, or discriminators."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.learn.provable.losses import feasible
from jaxpoac.learn.provable.losses.base import Elimination
from jaxpoac.learn.provable.losses.discriminators import Discriminators, by_cell
from jaxpoac.learn.provable.losses.pool import Pool, empty_pool
from jaxpoac.learn.provable.losses.radii import within_radius
from jaxpoac.learn.provable.losses.windows import WindowLoss
from jaxpoac.learn.provable.probes.scripted import ScriptedProbe, Weights
from jaxpoac.learn.provable.tallies import Tallies
from jaxpoac.learn.search import Round
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.futures import critic_windows

_CRITIC_TILE = 64
_TILE_FLOATS = 2**21


class LossSums(NamedTuple):
    """One sample's loss is `π(a|w)·Y - B`. These are sums over the samples of each (w, a)."""

    y: Float[Array, "W*A G"]
    yy: Float[Array, "W*A G"]
    yb: Float[Array, "W*A G"]
    b: Float[Array, "W*A G"]
    bb: Float[Array, "W*A G"]
    bound: Float[Array, " G"]
    """No one sample has a larger loss."""

    def moments(
        self, policies: Float[Array, "P W*A"], cells: int
    ) -> tuple[Float[Array, "P G C"], Float[Array, "P G C"]]:
        """Each cell's sum of losses, and of their squares."""
        ones = jnp.ones_like(policies[:1])
        first = by_cell(policies, self.y, cells) - by_cell(ones, self.b, cells)
        second = by_cell(policies**2, self.yy, cells) - by_cell(2 * policies, self.yb, cells)
        return first, jnp.maximum(second + by_cell(ones, self.bb, cells), 0)


def loss_sums(
    tallies: Tallies,
    critics: Float[Array, "X G"],
    next_critics: Float[Array, "X G"],
    weights: Weights,
    reward_bounds: Float[Array, " 2"],
) -> LossSums:
    """`tallies` are one step's, over the critics' inputs."""
    shape = windows, actions, _ = weights.future.shape
    action, future, next_future = (weight[..., None] for weight in weights)
    count = tallies.count.astype(jnp.float32).reshape(*shape, 1)
    reward = tallies.reward.reshape(*shape, 1)
    here = critics.repeat(count.size // len(critics), axis=0).reshape(*shape, -1)
    later = jnp.tile(next_critics, (count.size // len(critics), 1)).reshape(*shape, -1)
    # Taking a function of the window from both terms keeps the mean, and sheds the variance that
    # grows with the size of the critic.
    centre = critics.reshape(windows, 1, 1, -1, critics.shape[1]).mean(axis=3)
    unpaid, b = next_future * later - action * centre, future * here - centre
    y = next_future * reward + count * unpaid
    squares = (next_future[..., 0] ** 2).reshape(*tallies.count.shape)[..., 0]
    squares = (squares * tallies.reward_squared).reshape(windows, actions, -1, 1).sum(axis=2)
    extremes = jnp.maximum(*(jnp.abs(next_future * end + unpaid) for end in reward_bounds))
    sums = (
        y.sum(axis=2),
        ((y + next_future * reward) * unpaid).sum(axis=2) + squares,
        (y * b).sum(axis=2),
        (count * b).sum(axis=2),
        (count * b**2).sum(axis=2),
    )
    bound = (extremes + jnp.abs(b)).max(axis=(0, 1, 2))
    return LossSums._make([*(total.reshape(windows * actions, -1) for total in sums), bound])


@pytree_dataclass
class ProbedLoss(WindowLoss):
    """Without discriminators this is Algorithm 2; with them, Algorithm 3."""

    scripted: ScriptedProbe
    weights: Weights
    discriminators: Discriminators | None

    @property
    def name(self) -> str:
        return "probed" if self.discriminators is None else "discriminator"

    @property
    def probe(self) -> ScriptedProbe:
        return self.scripted

    @property
    def critic_windows(self) -> Windows:
        return critic_windows(self.windows, self.scripted.future)

    def init(self) -> Pool:
        return empty_pool(self.critics, self.critic_windows, self.can_end)

    def observe(self, pool: Pool, evidence: Round) -> tuple[Pool, None]:
        samples = self.scripted.samples(evidence.episodes)
        first = evidence.episodes.carry if self.scripted.future == 1 else samples.window
        return pool.add(samples, first[:1], self.critic_windows), None

    def flops(self) -> None:
        return None

    def eliminate(self, mask: feasible.Mask, pool: Pool, _: None, rounds: int) -> Elimination:
        family, samples = self.discriminators, pool.samples
        tests = pool.tests(rounds) * (max(family.finite_count, 1) if family else 1)
        pairs = len(self.policies) * len(self.critics)
        weight = jnp.maximum(self.weights.future, self.weights.next_future).max()

        def prepare_step(step: tuple) -> tuple:
            index, critics, next_critics, bounds = step
            sums = pool.summed(
                lambda tallies, later: loss_sums(tallies, critics, later, self.weights, bounds),
                index,
                next_critics,
            )
            radius = self.radius.terms(samples, tests, pairs, sums.bound, weight * pool.largest)
            return sums, radius

        def prepare(chosen: Int[Array, " Gt"]) -> tuple:
            steps = jnp.arange(self.horizon), *self.by_step(chosen), pool.reward_bounds.T
            return *jax.lax.map(prepare_step, steps), pool.counts, family

        def passes(prepared: tuple, policies: Float[Array, "Pt W A"]) -> Bool[Array, "Pt Gt"]:
            (sums, radius, count, family), weights = prepared, policies.reshape(len(policies), -1)
            if family is None:
                mean, square = (total[..., 0] / samples for total in sums.moments(weights, 1))
                return within_radius(mean, square, samples, *radius)
            first, second = sums.moments(weights, family.cells)
            counts = count.reshape(family.cells, -1).sum(axis=1).astype(jnp.float32)
            return _undisproved(family, first, second, counts, samples, *radius)

        per_pair = family.floats_per_pair if family else 1
        floats_per_critic = max(
            self.weights.future.size, feasible.policy_tile(len(self.policies)) * per_pair
        )
        tile = min(_CRITIC_TILE, max(1, _TILE_FLOATS // floats_per_critic))
        mask = feasible.eliminate(mask, self.policies, prepare, passes, tile)
        to_future_policy = self.weights.future.reshape(len(pool.first_windows), -1)[:, 0]
        return Elimination(mask, self.promises(pool, to_future_policy), pool.fits_float32(weight))


def _undisproved(
    family: Discriminators,
    sums: Float[Array, "P G C"],
    squares: Float[Array, "P G C"],
    counts: Float[Array, " C"],
    samples: Float[Array, ""],
    multiple: Float[Array, ""],
    allowance: Float[Array, " G"],
) -> Bool[Array, "P G"]:
    """Whether the loss is no more than the best discriminator would fit to noise alone.

    The radius applies to the root of twice the loss, which is in the units of the rewards.
    """
    variances = squares / jnp.maximum(counts, 1)[None, None]
    noise = multiple**2 * variances.max(axis=-1)
    if not family.finite_count:
        # The tail of a weighted sum of chi-squares (Laurent and Massart).
        fitted = family.leverage(counts / samples)[None, None] * variances
        noise += jnp.where(multiple > 0, fitted.sum(axis=-1), 0)
        noise += multiple * jnp.sqrt(2 * (fitted * variances).sum(axis=-1))
    # The sums are of r + g_next - g; the paper's discriminators predict the opposite.
    loss = family.loss(-sums / samples, counts / samples)
    return jnp.sqrt(2 * jnp.maximum(loss, 0)) <= jnp.sqrt(noise / samples) + allowance[None]
