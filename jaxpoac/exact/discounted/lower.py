"""The lower bound: a controller whose every node has a vector that it is sure to earn.

A node takes an action, and moves to another node for each observation. Its vector is at most the
reward plus the discounted vectors of those successors. So the policy that always follows the best
vector earns at least that vector, provided that no successor has been dropped.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from jaxpoac.core.errors import memory_limit
from jaxpoac.core.ragged import members_of, ranks_of
from jaxpoac.exact.discounted.blocks import Blocks, Points, normalised, products
from jaxpoac.exact.discounted.linear import fixed_point
from jaxpoac.exact.discounted.shelves import Shelves, inner_products

_WITNESS_SHARE, _LEAST_WITNESSES = 1 / 4, 128
"""Of all the beliefs backed up so far, and in each block."""
_TURNS = 40


class Nodes(NamedTuple):
    block: Int[np.ndarray, " N"]
    action: Int[np.ndarray, " N"]
    vector: Float[np.ndarray, "N K"]
    successors: Int[np.ndarray, "N B"]
    """One for each branch of the node's block and action. The rest are 0."""

    def at(self, chosen: np.ndarray | slice) -> "Nodes":
        return Nodes(*(field[chosen] for field in self))


class Controller:
    """Backups choose among the nodes that are best at a witness: a belief backed up lately."""

    def __init__(
        self,
        blocks: Blocks,
        repeated: Float[np.ndarray, "X A K"],
        ceiling: Float[np.ndarray, "X K"],
    ) -> None:
        self.blocks, self.backups, self._ceiling = blocks, 0, ceiling
        count, actions, width = repeated.shape
        branches, first = int(np.diff(blocks.first_branch).max()), np.arange(count * actions)
        self._most = max(int(memory_limit() / 4) // (8 * (width + branches + 2)), 4 * len(first))
        none = np.zeros(0, int)
        self._nodes = Nodes(none, none, np.zeros((0, width)), np.zeros((0, branches), int))
        self._count, self._shelves = 0, Shelves((count, width), inner_products)
        self._anchors = Points.joined(
            normalised(blocks.roots),
            normalised(Points(np.arange(count), 1.0 * (blocks.states >= 0))),
        )
        self._witnesses = [self._anchors]
        pair, branch = members_of(blocks.first_branch, first)
        successors = self._table(pair, branch, blocks.target[branch] * actions + pair % actions)
        self._add(Nodes(*np.divmod(first, actions), repeated.reshape(-1, width), successors))
        self._root_nodes = self._shelves.best(normalised(blocks.roots))

    @property
    def full(self) -> bool:
        return self._count >= self._most

    def value(self) -> float:
        """At the start. It never falls."""
        roots, vectors = self.blocks.roots, self._nodes.vector
        rivals = np.stack([self._root_nodes, self._shelves.best(normalised(roots))])
        values = (vectors[rivals] * roots.rows).sum(axis=2)
        self._root_nodes = np.take_along_axis(rivals, values.argmax(axis=0)[None], 0)[0]
        return float(values.max(axis=0).sum())

    def policy_nodes(self) -> tuple[Nodes, Int[np.ndarray, " R"]]:
        """Those that earn `value`, and among them the first for each root."""
        nodes, renumbered = self._descendants(self._root_nodes)
        return nodes, renumbered[self._root_nodes]

    def at(self, beliefs: Points) -> tuple[Float[np.ndarray, " N"], Int[np.ndarray, " N"]]:
        """Each belief's value, and the action that earns it."""
        best = self._shelves.best(beliefs)
        return products(beliefs.rows, self._nodes.vector[best]), self._nodes.action[best]

    def use_float64(self) -> None:
        if self._shelves.dtype != np.float64:
            kept, _ = self.prune()
            self._shelves = Shelves(self.blocks.states.shape, inner_products, np.float64)
            self._shelve(kept)

    def back_up(self, beliefs: Points, least_gain: float) -> None:
        """Give each belief the best node that can be built from the present ones."""
        blocks, count = self.blocks, len(beliefs.block)
        every = np.broadcast_to(np.arange(blocks.actions), (count, blocks.actions))
        owner, branch, children = blocks.children(beliefs, every)
        best = self._shelves.best(Points.joined(self._conditioned(children, branch), beliefs))
        chosen, vectors = best[:-count], self._nodes.vector
        later = np.bincount(owner, products(children.rows, vectors[chosen])).reshape(every.shape)
        values = blocks.rewards_at(beliefs) + blocks.discount * later
        action, gain = values.argmax(axis=1), values.max(axis=1)
        gain -= products(beliefs.rows, vectors[best[-count:]])
        self.backups += count
        self._witnesses.append(beliefs)
        if not len(better := np.flatnonzero(gain > least_gain)):
            return
        taken = np.zeros(every.shape, bool)
        taken[better, action[better]] = True
        kept = taken.ravel()[owner]
        owner, branch, chosen = (
            np.searchsorted(better, owner[kept] // blocks.actions),
            branch[kept],
            chosen[kept],
        )
        block, action = beliefs.block[better], action[better]
        vector = blocks.reward[block, action] + blocks.ahead(owner, branch, chosen)(vectors)
        nodes = Nodes(
            block, action, vector * (1 + blocks.rounding), self._table(owner, branch, chosen)
        )
        # Neighbouring beliefs often build the same node.
        plans = np.column_stack([block, action, nodes.successors])
        self._add(nodes.at(np.unique(plans, axis=0, return_index=True)[1]))

    def prune(self) -> tuple[Int[np.ndarray, " N"], Points]:
        """Keep the nodes that are best at a witness. Gives them, and each one's mean witness."""
        self.value()
        witnesses = Points.joined(*reversed(self._witnesses))
        counts = np.bincount(witnesses.block, minlength=len(self._shelves.counts))
        quota = np.maximum(counts * self.backups * _WITNESS_SHARE / counts.sum(), _LEAST_WITNESSES)
        recent = (
            ranks_of(witnesses.block) < quota.clip(max=self._shelves.room // 2)[witnesses.block]
        )
        self._witnesses = [witnesses.at(recent)]
        witnesses = Points.joined(self._anchors, *self._witnesses)
        best, winner = np.unique(self._shelves.best(witnesses), return_inverse=True)
        sums = csr_array((np.ones(len(winner)), (winner, np.arange(len(winner))))) @ witnesses.rows
        self._nodes, renumbered = self._descendants(np.append(best, self._root_nodes))
        self._count, self._root_nodes = len(self._nodes.block), renumbered[self._root_nodes]
        self._shelve(best := renumbered[best])
        return best, normalised(Points(self._nodes.block[best], sums))

    def close_loops(self, tolerance: float) -> None:
        """Add copies of the kept nodes that lead only to each other, with their exact values.

        Backups alone need some 1 / (1 - discount) layers to learn what a cycle is worth.
        """
        blocks, (kept, witnesses) = self.blocks, self.prune()
        block, action, vector, _ = self._nodes.at(kept)
        owner, branch, children = blocks.children(witnesses, action[:, None])
        chosen = np.searchsorted(kept, self._shelves.best(self._conditioned(children, branch)))
        reward, expected = blocks.reward[block, action].ravel(), blocks.ahead(owner, branch, chosen)

        def ahead(values: Float[np.ndarray, " N*K"]) -> Float[np.ndarray, " N*K"]:
            return expected(values.reshape(vector.shape)).ravel()

        values = fixed_point(ahead, reward, vector.ravel(), _TURNS, tolerance)[0].clip(max=0)
        values = (values - blocks.excess(values, reward + ahead(values))).reshape(vector.shape)
        self._add(Nodes(block, action, values, self._table(owner, branch, self._count + chosen)))
        self.prune()

    def _conditioned(self, children: Points, branch: Int[np.ndarray, " C"]) -> Points:
        """A branch that cannot happen at this belief may at another, and needs a fair successor."""
        impossible = np.flatnonzero(children.rows.sum(axis=1) < 1e-25)
        rows = children.rows.copy() if len(impossible) else children.rows
        rows[impossible] = self.blocks.emission[branch[impossible]]
        return Points(children.block, rows)

    def _table(self, owner: np.ndarray, branch: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        table = np.zeros((owner[-1] + 1, self._nodes.successors.shape[1]), int)
        table[owner, ranks_of(owner)] = chosen
        return table

    def _add(self, nodes: Nodes) -> None:
        first, self._count = self._count, self._count + len(nodes.block)
        if self._count > len(self._nodes.block):
            grown = Nodes(
                *(np.empty((2 * self._count, *f.shape[1:]), f.dtype) for f in self._nodes)
            )
            for new, old in zip(grown, self._nodes, strict=True):
                new[:first] = old[:first]
            self._nodes = grown
        for field, rows in zip(self._nodes, nodes, strict=True):
            field[first : self._count] = rows
        self._shelve(np.arange(first, self._count), afresh=False)

    def _shelve(self, chosen: Int[np.ndarray, " N"], afresh: bool = True) -> None:
        if afresh:
            self._shelves.clear()
        block = self._nodes.block[chosen]
        # Taking the same vector from all leaves the best one best, and spares float32's digits.
        self._shelves.add(Points(block, self._nodes.vector[chosen] - self._ceiling[block]), chosen)

    def _descendants(self, firsts: Int[np.ndarray, " F"]) -> tuple[Nodes, Int[np.ndarray, " N"]]:
        """These nodes and all that they lead to, and each old node's new number."""
        nodes, kept = self._nodes, np.zeros(self._count, bool)
        branches = np.diff(self.blocks.first_branch).reshape(-1, self.blocks.actions)
        while len(firsts := np.unique(firsts[~kept[firsts]])):
            kept[firsts] = True
            used = branches[nodes.block[firsts], nodes.action[firsts], None]
            firsts = nodes.successors[firsts][np.arange(nodes.successors.shape[1]) < used]
        renumbered, nodes = (kept.cumsum() - 1).clip(0), nodes.at(np.flatnonzero(kept))
        return nodes._replace(successors=renumbered[nodes.successors]), renumbered
