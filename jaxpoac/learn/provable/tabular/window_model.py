"""The model that treats windows as states: pooled means, and planning on them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import sum_by_cell
from jaxpoac.core.masks import only_legal
from jaxpoac.core.trajectories import Samples, discounts
from jaxpoac.learn.provable.tallies import count_arrivals
from jaxpoac.learn.search import Finding
from jaxpoac.memory.windows import Windows, at_next_window

BARRED = 4
"""An action is barred where it loses this many times what all the steps offer."""


class Outcomes(NamedTuple):
    """What followed each (step, window, action): next observations, and the sum of rewards."""

    arrivals: Int[Array, "H W A O"]
    reward: Float[Array, "H W A"]
    endings: Int[Array, "H W A O"] | None
    """The arrivals with which an episode ended. None if no episode can."""

    @property
    def continuing(self) -> Float[Array, "H W A O"]:
        return (self.arrivals - (0 if self.endings is None else self.endings)).astype(jnp.float32)

    @property
    def visits(self) -> Float[Array, "H W A"]:
        return self.arrivals.sum(axis=-1).astype(jnp.float32)


class WindowModel(NamedTuple):
    """Rewards are discounted, and counted from the greatest of the first round at their step.

    Shifting all rewards then changes nothing stored, and scaling them changes only the unit.
    A step that ends an episode also holds the zeros of the later steps, counted in the same way.
    """

    outcomes: Outcomes
    origin: Float[Array, " H"]
    bounds: Float[Array, "2 H"]
    offered: Int[Array, "H W A"] | None = None
    """How many of the visits to a window found each action legal. None without a mask."""

    @property
    def availability(self) -> Float[Array, "H W A"] | None:
        """Each action's chance of being legal. In a window not yet seen, any may be."""
        if self.offered is None:
            return None
        visits = self.outcomes.visits.sum(axis=-1, keepdims=True)
        return jnp.where(visits > 0, self.offered.astype(jnp.float32) / visits, 1)

    @property
    def allowed(self) -> Bool[Array, "H W A"] | None:
        return None if (chance := self.availability) is None else chance > 0

    @property
    def barred(self) -> Bool[Array, "H W A"]:
        """Actions that lose far more at once than all the steps together have to offer."""
        tried, mean = self._mean_rewards()
        best = jnp.where(tried, mean, -jnp.inf).max(axis=-1, keepdims=True)
        loss = jnp.where(tried, best - mean, 0)
        # Where just one action was tried, the best may be barred too.
        known = (tried if self.offered is None else tried | (self.offered == 0)).all(axis=-1)
        high = self.bounds[1, :, None]
        safe = jnp.where(known & tried.any(axis=-1), best[..., 0], high).min(axis=1, keepdims=True)
        least = jnp.where(loss > 1e-5 * jnp.abs(mean), loss, jnp.inf).min()
        offer = (high - safe).sum() + len(loss) * least
        if self.outcomes.endings is not None:
            offer += jnp.abs(self.origin).sum()
        return tried & (safe[..., None] - mean > BARRED * offer)

    @property
    def suspect(self) -> Bool[Array, "H W A"]:
        """Actions not tried here, and barred elsewhere."""
        return (self.outcomes.visits == 0) & self.barred.any(axis=(0, 1), keepdims=True)

    @property
    def prudent(self) -> Bool[Array, "H W A"]:
        """The allowed actions that are neither barred nor suspect, or else the next best."""
        doubt = 2 * self.barred.astype(jnp.int32) + self.suspect.astype(jnp.int32)
        doubt = doubt if (allowed := self.allowed) is None else jnp.where(allowed, doubt, 3)
        return doubt == doubt.min(axis=-1, keepdims=True)

    @property
    def unit(self) -> Float[Array, ""]:
        """The widest range of rewards at one step, barred ones apart. Zero until two differ."""
        (low, high), (tried, mean), barred = self.bounds, self._mean_rewards(), self.barred
        lowest_kept = jnp.where(tried & ~barred, mean, high[:, None, None]).min(axis=(1, 2))
        return (high - jnp.where(barred.any(axis=(1, 2)), lowest_kept, low)).max()

    def _mean_rewards(self) -> tuple[Bool[Array, "H W A"], Float[Array, "H W A"]]:
        visits = self.outcomes.visits
        return visits > 0, self.outcomes.reward / visits.clip(1)

    @property
    def penalty(self) -> float:
        """In units, what a barred action is taken to pay. Its own size would drown the rest."""
        return -2.0 * len(self.origin)

    def without_penalties(self, steps: Samples) -> Samples:
        """A barred action's own penalty would drown the returns of every step before it."""
        cell = jnp.arange(len(self.origin), dtype=jnp.int32)[:, None], steps.window, steps.action
        paid = jnp.where(self.barred[cell] & steps.live, -self.unit, steps.reward)
        return steps._replace(reward=paid)

    def in_units(self, rewards: Float[Array, "..."]) -> Float[Array, "..."]:
        return rewards / jnp.where(self.unit > 0, self.unit, 1)

    def finding(self, value: Float[Array, ""], discount: Float[Array, ""]) -> Finding:
        """Report an optimistic value in units on the environment's own scale."""
        offset = (discounts(discount, len(self.origin)) * self.origin).sum()
        value = value * jnp.where(self.unit > 0, self.unit, 1) + offset
        return Finding.of(value, jnp.isfinite(value) & jnp.isfinite(self.outcomes.reward.sum()))

    def means(self) -> tuple[Float[Array, "H W A O"], Float[Array, "H W A"]]:
        """Chances of going on to each observation, and rewards in units. Untried is average."""
        arrivals, reward, _ = self.outcomes
        visits = self.outcomes.visits
        tried, divisor = visits > 0, jnp.maximum(visits, 1)
        barred = self.barred
        total, earned = (
            jnp.where(barred, 0, own).sum((1, 2), keepdims=True) for own in (visits, reward)
        )
        # A step that no episode has lasted until is taken to pay well, so that one will.
        average = jnp.where(total > 0, earned / total, self.unit)
        frequency = self.outcomes.continuing / divisor[..., None]
        return (
            jnp.where(tried[..., None], frequency, 1 / arrivals.shape[-1]),
            jnp.where(
                barred, self.penalty, self.in_units(jnp.where(tried, reward / divisor, average))
            ),
        )

    def pooled(self, discount: Float[Array, ""]) -> "WindowModel":
        """Every step with the data of all steps, as if nothing varied with time."""
        arrivals, reward, endings = self.outcomes
        weights = discounts(discount, len(self.origin))[:, None, None]
        weighted = weights * self.outcomes.visits

        def after_endings(endings: Array | None, origin: Float[Array, " H"]) -> Array | float:
            if endings is None:
                return 0.0
            return (
                endings.sum(axis=-1).astype(jnp.float32)
                * rest_after(discount, origin)[:, None, None]
            )

        reward += weighted * (self.origin - self.origin[0])[:, None, None]
        reward -= after_endings(endings, self.origin)
        mean = reward.sum(axis=0) / jnp.maximum(weighted.sum(axis=0), 1e-30)
        arrivals, endings, offered = jax.tree.map(
            lambda counts: jnp.broadcast_to(counts.sum(axis=0, dtype=jnp.int32), counts.shape),
            (arrivals, endings, self.offered),
        )
        reward = weights * mean[None] * arrivals.sum(axis=-1).astype(jnp.float32)
        reward += after_endings(endings, jnp.full_like(self.origin, self.origin[0]))
        return self._replace(outcomes=Outcomes(arrivals, reward, endings), offered=offered)

    def first_windows(self) -> Float[Array, " W"]:
        visits = self.outcomes.visits[0].sum(axis=-1)
        return visits / visits.sum()


def empty_window_model(
    windows: Windows, horizon: int, can_end: bool, futures: int | None = None, masked: bool = False
) -> WindowModel:
    """Arrivals are counted by next observation, or by each of so many next `futures`."""
    shape = (horizon, windows.count, windows.actions, futures or windows.observations)
    none = jnp.zeros(shape, jnp.int32)
    outcomes = Outcomes(none, jnp.zeros(shape[:3], jnp.float32), none if can_end else None)
    origin, bounds = jnp.zeros(horizon, jnp.float32), jnp.zeros((2, horizon), jnp.float32)
    return WindowModel(outcomes, origin, bounds, none[..., 0] if masked else None)


def observe(
    model: WindowModel, steps: Samples, discount: Float[Array, ""], windows: Windows
) -> tuple[WindowModel, Outcomes, Samples]:
    """Add samples of every step. Also return their own outcomes, and them with stored rewards.

    `windows` are the samples' own, which may include a future.
    """
    arrivals, reward, endings = model.outcomes
    origin = jnp.where(arrivals[0].any(), model.origin, steps.reward.max(axis=1))
    rewards = discounts(discount, len(origin))[:, None] * (steps.reward - origin[:, None])
    low, high = model.bounds
    bounds = jnp.stack([jnp.minimum(low, rewards.min(1)), jnp.maximum(high, rewards.max(1))])
    pair = (steps.window * windows.actions + steps.action) // (windows.count // reward.shape[1])

    def count(counted: Bool[Array, "H m"]) -> Int[Array, "H W A O"]:
        if arrivals.shape[-1] == 1:
            return sum_by_cell(counted.astype(jnp.int32), pair, arrivals.shape[1:])
        return count_arrivals(steps, counted, windows).reshape(arrivals.shape)

    if endings is not None:
        last = steps.live & ~steps.continues
        endings = count(last)
        rewards = jnp.where(steps.live, rewards, 0) + jnp.where(
            last, rest_after(discount, origin)[:, None], 0
        )
    fresh = Outcomes(count(steps.live), sum_by_cell(rewards, pair, reward.shape[1:]), endings)
    offered = model.offered
    if offered is not None and steps.legal is not None:
        cell = jnp.arange(len(origin), dtype=jnp.int32)[:, None], steps.window
        offered = offered.at[cell].add((steps.legal & steps.live[..., None]).astype(jnp.int32))
    model = WindowModel(jax.tree.map(jnp.add, model.outcomes, fresh), origin, bounds, offered)
    return model, fresh, steps._replace(reward=rewards)


def rest_after(discount: Float[Array, ""], origin: Float[Array, " H"]) -> Float[Array, " H"]:
    """What the steps after each one add up to, as stored, if they all pay zero."""
    later = jnp.pad((discounts(discount, len(origin)) * origin)[1:], (0, 1))
    return -jax.lax.cumsum(later, reverse=True)


def action_values(
    model: WindowModel,
    bonus: Float[Array, "H W A"],
    windows: Windows,
    onward: Float[Array, "W A O"] | float = 1.0,
) -> Float[Array, "H W A"]:
    """Optimal action values, in units, if windows were states and `bonus` were reward.

    `onward` has the chances of the next observations, for a model that does not count them.
    """
    frequency, reward = model.means()

    def back_up(later: Float[Array, " W"], step: tuple) -> tuple[Array, Array]:
        frequency, reward, availability = step
        values = reward + (frequency * onward * at_next_window(later, windows)).sum(axis=-1)
        return best_on_offer(values, availability), values

    last = jnp.zeros(windows.count, jnp.float32)
    steps = frequency, reward + bonus, model.availability
    return jax.lax.scan(back_up, last, steps, reverse=True)[1]


def best_on_offer(
    values: Float[Array, "W A"], availability: Float[Array, "W A"] | None
) -> Float[Array, " W"]:
    """The expected value of the best legal action, if each is legal independently of the rest."""
    if availability is None:
        return values.max(axis=-1)
    losses, chances = jax.lax.sort_key_val(-values, availability)
    none_better = jnp.pad(jnp.cumprod(1 - chances, axis=-1), ((0, 0), (1, 0)), constant_values=1)
    taken = chances * none_better[:, :-1]
    return -(taken * losses).sum(axis=-1) / taken.sum(axis=-1)


def evenly_best(
    values: Float[Array, "H W A"], among: Bool[Array, "H W A"] | None
) -> Float[Array, "H W A"]:
    """The greedy policy, with ties shared evenly."""
    scores = only_legal(values, among)
    leading = (scores == scores.max(axis=-1, keepdims=True)).astype(jnp.float32)
    return leading / leading.sum(axis=-1, keepdims=True)


def cautious_values(
    model: WindowModel, windows: Windows, onward: Float[Array, "W A O"] | float = 1.0
) -> Float[Array, "H W A"]:
    """Action values with a small charge on cells that have been tried little."""
    charge = -0.1 * jax.lax.rsqrt(model.outcomes.visits + 0.1)
    return action_values(
        model, jnp.where(model.suspect, model.penalty / 2, charge), windows, onward
    )


def cautious_actions(model: WindowModel, windows: Windows) -> Int[Array, "H W"]:
    values = only_legal(cautious_values(model, windows), model.allowed)
    return values.argmax(axis=-1).astype(jnp.int32)
