"""The model that treats windows as states: pooled means, and planning on them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxpoac.core.trajectories import Trajectory, Transitions, discounts
from jaxpoac.learn.search import Finding
from jaxpoac.learn.status import Status
from jaxpoac.learn.tallies import at_next_window, count_arrivals, sum_by_cell
from jaxpoac.memory.windows import Windows


class Outcomes(NamedTuple):
    """What followed each (step, window, action): next observations, and the sum of rewards."""

    arrivals: Int[Array, "H W A O"]
    reward: Float[Array, "H W A"]

    @property
    def visits(self) -> Float[Array, "H W A"]:
        return self.arrivals.sum(axis=-1).astype(jnp.float32)


class WindowModel(NamedTuple):
    """Rewards are discounted, and counted from the first one seen at their step.

    Shifting all rewards then changes nothing stored, and scaling them changes only the unit.
    """

    outcomes: Outcomes
    origin: Float[Array, " H"]
    bounds: Float[Array, "2 H"]

    @property
    def unit(self) -> Float[Array, ""]:
        """The widest range of rewards at one step. Zero until two rewards have differed."""
        return (self.bounds[1] - self.bounds[0]).max()

    def in_units(self, rewards: Float[Array, "..."]) -> Float[Array, "..."]:
        return rewards / jnp.where(self.unit > 0, self.unit, 1)

    def finding(self, value: Float[Array, ""], discount: Float[Array, ""]) -> Finding:
        """Report an optimistic value in units on the environment's own scale."""
        offset = (discounts(discount, len(self.origin)) * self.origin).sum()
        value = value * jnp.where(self.unit > 0, self.unit, 1) + offset
        finite = jnp.isfinite(value) & jnp.isfinite(self.outcomes.reward.sum())
        status = jnp.where(finite, Status.OK, Status.NONFINITE_ESTIMATE).astype(jnp.int32)
        return Finding(value, jnp.float32(jnp.nan), status)

    def means(self) -> tuple[Float[Array, "H W A O"], Float[Array, "H W A"]]:
        """Next-observation frequencies and mean rewards, in units. Untried cells are average."""
        arrivals, reward = self.outcomes
        visits = self.outcomes.visits
        tried, divisor = visits > 0, jnp.maximum(visits, 1)
        average = reward.sum(axis=(1, 2), keepdims=True) / visits.sum(axis=(1, 2), keepdims=True)
        frequency = arrivals.astype(jnp.float32) / divisor[..., None]
        return (
            jnp.where(tried[..., None], frequency, 1 / arrivals.shape[-1]),
            self.in_units(jnp.where(tried, reward / divisor, average)),
        )

    def pooled(self, discount: Float[Array, ""]) -> "WindowModel":
        """Every step with the data of all steps, as if nothing varied with time."""
        arrivals, reward = self.outcomes
        weights = discounts(discount, len(self.origin))[:, None, None]
        weighted = weights * self.outcomes.visits
        origins = (self.origin - self.origin[0])[:, None, None]
        mean = (reward + weighted * origins).sum(axis=0) / jnp.maximum(weighted.sum(axis=0), 1e-30)
        arrivals = jnp.broadcast_to(arrivals.sum(axis=0, dtype=jnp.int32), arrivals.shape)
        visits = arrivals.sum(axis=-1).astype(jnp.float32)
        return self._replace(outcomes=Outcomes(arrivals, weights * mean[None] * visits))

    def first_windows(self) -> Float[Array, " W"]:
        visits = self.outcomes.visits[0].sum(axis=-1)
        return visits / visits.sum()


def empty_window_model(windows: Windows, horizon: int, futures: int | None = None) -> WindowModel:
    """Arrivals are counted by next observation, or by each of so many next `futures`."""
    shape = (horizon, windows.count, windows.actions, futures or windows.observations)
    outcomes = Outcomes(jnp.zeros(shape, jnp.int32), jnp.zeros(shape[:3], jnp.float32))
    return WindowModel(
        outcomes, jnp.zeros(horizon, jnp.float32), jnp.zeros((2, horizon), jnp.float32)
    )


def observe(
    model: WindowModel, episodes: Trajectory, discount: Float[Array, ""], windows: Windows
) -> tuple[WindowModel, Outcomes, Transitions]:
    """Add whole episodes. Also return their own outcomes, and their steps with stored rewards."""
    steps = Transitions(episodes.carry[:-1], episodes.action, episodes.reward, episodes.carry[1:])
    return observe_steps(model, steps, discount, windows)


def observe_steps(
    model: WindowModel, steps: Transitions, discount: Float[Array, ""], windows: Windows
) -> tuple[WindowModel, Outcomes, Transitions]:
    """Add samples of every step. `windows` are the samples' own, which may include a future."""
    arrivals, reward = model.outcomes
    origin = jnp.where(arrivals[0].any(), model.origin, steps.reward[:, 0])
    rewards = discounts(discount, len(origin))[:, None] * (steps.reward - origin[:, None])
    steps = steps._replace(reward=rewards)
    pair = (steps.window * windows.actions + steps.action) // (windows.count // reward.shape[1])
    fresh = Outcomes(
        count_arrivals(steps, windows).reshape(arrivals.shape),
        sum_by_cell(rewards, pair, reward.shape[1:]),
    )
    low, high = model.bounds
    bounds = jnp.stack([jnp.minimum(low, rewards.min(1)), jnp.maximum(high, rewards.max(1))])
    return WindowModel(jax.tree.map(jnp.add, model.outcomes, fresh), origin, bounds), fresh, steps


def action_values(
    model: WindowModel, bonus: Float[Array, "H W A"], windows: Windows
) -> Float[Array, "H W A"]:
    """Optimal action values, in units, if windows were states and `bonus` were reward."""
    frequency, reward = model.means()

    def back_up(later: Float[Array, " W"], step: tuple[Array, Array]) -> tuple[Array, Array]:
        frequency, reward = step
        values = reward + (frequency * at_next_window(later, windows)).sum(axis=-1)
        return values.max(axis=-1), values

    last = jnp.zeros(windows.count, jnp.float32)
    return jax.lax.scan(back_up, last, (frequency, reward + bonus), reverse=True)[1]


def cautious_actions(model: WindowModel, windows: Windows) -> Int[Array, "H W"]:
    """The greedy policy, with a small charge on cells that have been tried little."""
    charge = 0.1 * jax.lax.rsqrt(model.outcomes.visits + 0.1)
    return action_values(model, -charge, windows).argmax(axis=-1).astype(jnp.int32)
