"""Choosing the returned policy on evidence: successive halving, then a fresh measurement."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxpoac.learn.search import Measurement


class Standings(NamedTuple):
    order: Int[Array, " F"]
    """The candidates, leader first."""
    total: Float[Array, " F"]


class Halving(NamedTuple):
    """In stage k the best `widths[k]` candidates play one round each.

    All of a stage's rounds share their random numbers, so that luck cancels between similar
    policies. Stages of width one choose nothing, which leaves their measurement unbiased.
    """

    widths: tuple[int, ...]
    repeats: int = 1
    """Where rounds are small, each stage is played this many times."""

    @classmethod
    def within(cls, rounds: int, candidates: int, repeats: int = 1) -> "Halving":
        """The widest schedule that fits in `rounds`. Spare rounds repeat the narrow stages."""
        if repeats > 1:
            once = cls.within(rounds // repeats, candidates).widths
            return cls((*sorted(once * repeats, reverse=True), *[1] * (rounds % repeats)), repeats)
        while candidates and 2 * candidates - 1 > rounds:
            candidates //= 2
        widths = [candidates >> halvings for halvings in range(candidates.bit_length())]
        while spare := rounds - sum(widths):
            widths += [2] * (candidates > 1 and spare > 2) + [1]
        return cls(tuple(sorted(widths, reverse=True)))

    @property
    def rounds(self) -> int:
        return sum(self.widths)

    @property
    def measuring_rounds(self) -> int:
        return self.widths.count(1)

    def stage(self, index: Int[Array, ""]) -> tuple[Array, Array, Array]:
        """Which stage round `index` belongs to, the stage's width, and the round's place in it."""
        rows = [(k, width, place) for k, width in enumerate(self.widths) for place in range(width)]
        stage, width, place = jnp.array(rows or [(0, 1, 0)], jnp.int32).at[index].get(mode="clip")
        return stage, width, place

    def record(
        self, standings: Standings, index: Int[Array, ""], returns: Measurement
    ) -> Standings:
        _, width, place = self.stage(index)
        order = standings.order
        # All the earlier data speaks for the search's favourite, who plays first.
        error = returns.standard_error * self.repeats**0.5
        # One huge penalty raises the standard error by as much as it lowers the mean.
        head_start = jnp.where(
            index == 0, jnp.minimum(error, (returns.bounds[1] - returns.mean) / 2), 0
        )
        total = standings.total.at[order[place]].add(returns.mean + head_start)
        running = jnp.arange(len(order), dtype=jnp.int32) < width
        ranked = order[jnp.argsort(jnp.where(running, -total[order], jnp.inf))]
        return Standings(jnp.where(place == width - 1, ranked, order), total)


def first_standings(candidates: int) -> Standings:
    return Standings(jnp.arange(candidates, dtype=jnp.int32), jnp.zeros(candidates, jnp.float32))
