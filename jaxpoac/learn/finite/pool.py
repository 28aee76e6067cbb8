"""The samples of the policy in play, and the test of tabular pairs against them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.pytrees import take
from jaxpoac.core.trajectories import Transitions
from jaxpoac.learn.arithmetic import matmul
from jaxpoac.learn.bellman import residual_sums
from jaxpoac.learn.finite.radii import Radius, within_radius
from jaxpoac.learn.tallies import Tallies, empty_tallies, sum_by_cell, tally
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
    first_windows: Int[Array, " W"]
    """This and what follows are over the whole run."""
    reward_bounds: Float[Array, "2 H"]
    largest: Float[Array, ""]
    """The size of the largest critic or reward."""

    @property
    def samples(self) -> Float[Array, ""]:
        return self.tallies.count[0].sum().astype(jnp.float32)

    def add(self, samples: Transitions, first: Int[Array, "1 m"], windows: Windows) -> "Pool":
        low = jnp.minimum(self.reward_bounds[0], samples.reward.min(axis=1))
        high = jnp.maximum(self.reward_bounds[1], samples.reward.max(axis=1))
        return Pool(
            self.repeats + 1,
            jax.tree.map(jnp.add, self.tallies, tally(samples, windows)),
            self.first_windows + sum_by_cell(jnp.ones_like(first), first, (windows.count,))[0],
            jnp.stack([low, high]),
            jnp.maximum(self.largest, jnp.maximum(-low, high).max()),
        )

    def kept_if(self, same_policy: Bool[Array, ""]) -> "Pool":
        repeats, tallies = jax.tree.map(lambda sums: jnp.where(same_policy, sums, 0), self[:2])
        return self._replace(repeats=repeats, tallies=tallies)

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
        first, second = residual_sums(take(self.tallies, step), critics, next_critics, windows)
        # The largest loss that one sample could have, with rewards in the range seen so far.
        lowest = low + next_critics.min(axis=0) - critics.max(axis=0)
        highest = high + next_critics.max(axis=0) - critics.min(axis=0)
        loss_bound = actions * jnp.maximum(-lowest, highest)
        terms = radius.terms(samples, self.tests(rounds), pairs, loss_bound, actions * self.largest)
        return StepTest(
            first * (actions / samples), second * (actions**2 / samples), samples, *terms
        )


def empty_pool(critics: Float[Array, "G H W"], windows: Windows) -> Pool:
    horizon = critics.shape[1]
    infinite = jnp.full(horizon, jnp.inf, jnp.float32)
    return Pool(
        jnp.int32(0),
        empty_tallies(windows, horizon),
        jnp.zeros(windows.count, jnp.int32),
        jnp.stack([infinite, -infinite]),
        jnp.abs(critics).max(),
    )
