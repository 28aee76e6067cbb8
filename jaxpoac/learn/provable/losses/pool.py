"""The samples of the policy in play, and the test of tabular pairs against them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import matmul, sum_by_cell
from jaxpoac.core.pytrees import take
from jaxpoac.core.trajectories import Samples
from jaxpoac.learn.provable.losses.bellman import residual_sums
from jaxpoac.learn.provable.losses.radii import Radius, within_radius
from jaxpoac.learn.provable.tallies import Tallies, empty_tallies, tally
from jaxpoac.memory.windows import Windows


class StepTest(NamedTuple):
    """One step's test of a tile of critics, with all the work done that needs no policy."""

    mean: Float[Array, "W*A G"]
    mean_square: Float[Array, "W*A G"]
    samples: Float[Array, ""]
    multiple: Float[Array, ""]
    allowance: Float[Array, " G"]

    def passes(self, policies: Float[Array, "P W A"]) -> Bool[Array, "P G"]:
        weights = policies.reshape(len(policies), -1)
        mean, square = matmul(weights, self.mean), matmul(weights**2, self.mean_square)
        return within_radius(mean, square, self.samples, self.multiple, self.allowance)


class Pool(NamedTuple):
    repeats: Int[Array, ""]
    """For how many rounds in a row the same policy has played."""
    tallies: Tallies
    """Summed over those rounds: they share a roll-in, so the radius keeps shrinking."""
    endings: Tallies | None
    """The steps that ended an episode, which `tallies` leaves out. None if no episode can."""
    first_windows: Int[Array, " W"]
    """This and what follows are over the whole run."""
    reward_bounds: Float[Array, "2 H"]
    largest: Float[Array, ""]
    """The size of the largest critic or reward."""

    @property
    def samples(self) -> Float[Array, ""]:
        """Each step has this many. Those that follow an end count, with a loss of zero."""
        return self.counts[0].sum().astype(jnp.float32)

    @property
    def counts(self) -> Int[Array, "H W A O"]:
        return self.tallies.count + (0 if self.endings is None else self.endings.count)

    def summed(
        self, sums: Callable[[Tallies, Array], Any], step: Array, next_critics: Array
    ) -> Any:
        """`sums(tallies, next_critics)` of one step, where nothing follows an ending."""
        total = sums(take(self.tallies, step), next_critics)
        if self.endings is None:
            return total
        return jax.tree.map(jnp.add, total, sums(take(self.endings, step), 0 * next_critics))

    def add(self, samples: Samples, first: Int[Array, "1 m"], windows: Windows) -> "Pool":
        low = jnp.minimum(self.reward_bounds[0], samples.reward.min(axis=1))
        high = jnp.maximum(self.reward_bounds[1], samples.reward.max(axis=1))
        last = samples.live & ~samples.continues
        return Pool(
            self.repeats + 1,
            jax.tree.map(jnp.add, self.tallies, tally(samples, samples.continues, windows)),
            self.endings and jax.tree.map(jnp.add, self.endings, tally(samples, last, windows)),
            self.first_windows + sum_by_cell(jnp.ones_like(first), first, (windows.count,))[0],
            jnp.stack([low, high]),
            jnp.maximum(self.largest, jnp.maximum(-low, high).max()),
        )

    def kept_if(self, same_policy: Bool[Array, ""]) -> "Pool":
        pooled = jax.tree.map(lambda sums: jnp.where(same_policy, sums, 0), self[:3])
        return Pool._make(pooled + self[3:])

    def tests(self, rounds: int) -> Float[Array, ""]:
        """A pool may be tested at any length; the shares 1/(k(k+1)) of its delta sum to one."""
        repeats = self.repeats.astype(jnp.float32)
        return float(rounds * len(self.tallies.count)) * repeats * (repeats + 1)

    def fits_float32(self, weight: float | Float[Array, ""]) -> Bool[Array, ""]:
        """Whether the squared losses can be summed, with importance weights up to `weight`."""
        return jnp.isfinite(self.samples * (4 * weight * self.largest) ** 2)

    def step_test(
        self,
        step: Int[Array, ""],
        critics: Float[Array, "W G"],
        next_critics: Float[Array, "W G"],
        windows: Windows,
        radius: Radius,
        rounds: int,
        pairs: int,
    ) -> StepTest:
        actions, samples, (low, high) = windows.actions, self.samples, self.reward_bounds[:, step]
        first, second = self.summed(
            lambda tallies, later: residual_sums(tallies, critics, later, windows),
            step,
            next_critics,
        )
        if self.endings is not None:
            next_critics = jnp.pad(next_critics, ((0, 1), (0, 0)))
        # The largest loss that one sample could have, with rewards in the range seen so far.
        lowest = low + next_critics.min(axis=0) - critics.max(axis=0)
        highest = high + next_critics.max(axis=0) - critics.min(axis=0)
        loss_bound = actions * jnp.maximum(-lowest, highest)
        terms = radius.terms(samples, self.tests(rounds), pairs, loss_bound, actions * self.largest)
        return StepTest(
            first * (actions / samples), second * (actions**2 / samples), samples, *terms
        )


def empty_pool(critics: Float[Array, "G H W"], windows: Windows, can_end: bool) -> Pool:
    horizon = critics.shape[1]
    infinite = jnp.full(horizon, jnp.inf, jnp.float32)
    return Pool(
        jnp.int32(0),
        empty_tallies(windows, horizon),
        empty_tallies(windows, horizon) if can_end else None,
        jnp.zeros(windows.count, jnp.int32),
        jnp.stack([infinite, -infinite]),
        jnp.abs(critics).max(),
    )
