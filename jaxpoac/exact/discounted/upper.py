"""The upper bound: beliefs with bounds of their own, which bound the beliefs around them.

The optimal value is convex. So a belief that holds a `share` of a point's belief is worth at most
that share of the point's bound, plus the informed bound of what remains (a sawtooth). Each child
of a point is tied to one point in this way, and value iteration runs over those ties.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.errors import memory_limit
from jaxpoac.core.ragged import members_of, starts_of
from jaxpoac.exact.discounted.blocks import Blocks, Points, normalised, products, products_by_action
from jaxpoac.exact.discounted.lower import Controller
from jaxpoac.exact.discounted.shelves import Shelves, sawtooth

_SWEEPS, _TRIED_PER_ADDED = 12, 2


class _Ties(NamedTuple):
    point: Int[np.ndarray, " E"]
    share: Float[np.ndarray, " E"]
    rest: Float[np.ndarray, " E"]
    """The informed bound of what remains of the child."""
    whole: Float[np.ndarray, " E"]
    """That of all of it."""
    loose: Float[np.ndarray, " E"]
    """The chance that remains."""

    def bounds(self, values: Float[np.ndarray, " N"]) -> Float[np.ndarray, " E"]:
        return np.minimum(self.share * values[self.point] + self.rest, self.whole)


class Sawtooth:
    def __init__(self, blocks: Blocks, informed: Float[np.ndarray, "X A K"]) -> None:
        self._blocks, self._informed = blocks, informed
        self._shelves = Shelves(blocks.states.shape, sawtooth)
        self._points, self._known = blocks.roots.at(slice(0)), dict[bytes, int]()
        self._values, self._visits = np.zeros((2, 0))
        self._rewards, self._first_tie = np.zeros((0, blocks.actions)), np.zeros(1, int)
        self._ties = _Ties(np.zeros(0, int), *np.zeros((4, 0)))
        # A root's own belief is a point, so that a tie to it loses nothing.
        self._root_ties = self._tie(blocks.roots, self._add(normalised(blocks.roots)))

    @property
    def full(self) -> bool:
        return 8 * (2 * self._points.rows.size + 10 * len(self._ties.point)) > memory_limit() / 8

    def value(self) -> float:
        return float(self._root_ties.bounds(self._values).sum())

    def refine(self, controller: Controller, count: int) -> Points:
        """Add up to `count` points where the start's gap comes from. Gives beliefs to back up."""
        blocks, action = self._blocks, self._sweep()
        everyone = np.arange(len(action))
        parent, edge = members_of(self._first_tie, everyone * blocks.actions + action)
        ties = _Ties(*(field[edge] for field in self._ties))
        starts = np.bincount(self._root_ties.point, self._root_ties.share, len(action))
        for _ in range(_SWEEPS):
            flow = np.bincount(ties.point, self._visits[parent] * ties.share, len(action))
            self._visits = starts + blocks.discount * flow
        visited = np.flatnonzero(self._visits > 1e-12)
        weight = np.zeros(len(action))
        weight[visited] = self._values[visited] - controller.at(self._points.at(visited))[0]
        weight *= self._visits

        tried = np.sort(_largest(weight[parent] * ties.loose, _TRIED_PER_ADDED * count))
        parents, place = np.unique(parent[tried], return_inverse=True)
        worth = self._points.at(np.union1d(parents[:count], _largest(weight, count)))
        if not len(tried):
            return worth
        owner, _, children = blocks.children(self._points.at(parents), action[parents, None])
        first = self._first_tie[parents * blocks.actions + action[parents]]
        children = children.at(starts_of(owner, len(parents))[place] + edge[tried] - first[place])
        self._shelve()
        fresh = self._tie(children, self._shelves.best(children))
        self._retie(edge[tried], fresh)
        gaps = fresh.bounds(self._values) - controller.at(children)[0]
        chosen = _largest(
            self._visits[parent[tried]] * gaps * fresh.loose / (fresh.loose + fresh.share), count
        )
        if not len(chosen):
            return worth
        children = children.at(chosen)
        point = self._add(added := normalised(children))
        np.minimum.at(
            self._values,
            point,
            fresh.bounds(self._values)[chosen] / children.rows.sum(axis=1) * (1 - blocks.rounding),
        )
        self._retie(
            edge[tried][chosen], self._tie(children, point)._replace(loose=np.zeros(len(point)))
        )
        return Points.joined(added, worth)

    def _sweep(self) -> Int[np.ndarray, " N"]:
        """Gives each point's best action."""
        blocks = self._blocks
        for _ in range(_SWEEPS):
            later = np.add.reduceat(self._ties.bounds(self._values), self._first_tie[:-1])
            options = (self._rewards.ravel() + blocks.discount * later).reshape(-1, blocks.actions)
            best = options.argmax(axis=1)
            backed = options[np.arange(len(best)), best] * (1 - blocks.rounding)
            self._values = np.minimum(self._values, backed)
        return best

    def _add(self, beliefs: Points) -> Int[np.ndarray, " N"]:
        """Each belief's point, which is an old one if they agree to about ten digits."""
        blocks, before = self._blocks, len(self._values)
        point = np.array(
            [self._known.setdefault(key, len(self._known)) for key in beliefs.fingerprints()]
        )
        numbers, first = np.unique(point, return_index=True)
        if not len((new := beliefs.at(first[numbers >= before])).block):
            return point
        self._points = Points.joined(self._points, new)
        self._values = np.append(self._values, self._informed_bound(new))
        self._visits = np.append(self._visits, np.zeros(len(new.block)))
        self._rewards = np.concatenate([self._rewards, blocks.rewards_at(new)])
        every = np.broadcast_to(np.arange(blocks.actions), (len(new.block), blocks.actions))
        owner, _, children = blocks.children(new, every)
        ties = self._tie(children, self._shelves.best(children))
        self._ties = _Ties(*map(np.concatenate, zip(self._ties, ties, strict=True)))
        ends = self._first_tie[-1] + starts_of(owner, every.size)[1:]
        self._first_tie = np.append(self._first_tie, ends)
        return point

    def _tie(self, children: Points, point: Int[np.ndarray, " C"]) -> _Ties:
        (block, rows), safe = self._points.at(point), 1 - self._blocks.rounding
        with np.errstate(over="ignore"):
            ratios = np.divide(children.rows, rows, np.full_like(rows, np.inf), where=rows > 0)
        # A block with no point yet has no vector on the shelves, and any label may come back.
        share = np.where(block == children.block, ratios.min(axis=1) * safe**2, 0)
        rest = Points(children.block, (children.rows * safe - share[:, None] * rows).clip(0))
        bounds = self._informed_bound(rest), self._informed_bound(children)
        return _Ties(point, share, *bounds, rest.rows.sum(axis=1))

    def _retie(self, edges: Int[np.ndarray, " E"], ties: _Ties) -> None:
        for field, new in zip(self._ties, ties, strict=True):
            field[edges] = new

    def _informed_bound(self, beliefs: Points) -> Float[np.ndarray, " N"]:
        return products_by_action(beliefs, self._informed).max(axis=1) * (1 - self._blocks.rounding)

    def _shelve(self) -> None:
        (block, rows), corners = self._points, self._informed.max(axis=1)
        gain = products(rows, corners[block]) - self._values
        useful = np.flatnonzero(gain > 0)
        useful = useful[np.argsort(-self._visits[useful], kind="stable")]
        with np.errstate(divide="ignore", over="ignore"):
            teeth = gain[useful, None] / rows[useful]
        self._shelves.clear()
        self._shelves.add(Points(block[useful], teeth), useful)


def _largest(weights: Float[np.ndarray, " N"], count: int) -> Int[np.ndarray, " n"]:
    """The places of at most `count` of the largest weights, if they are positive."""
    order = np.argpartition(-weights, min(count, len(weights) - 1))[:count]
    return order[weights[order] > 0]
