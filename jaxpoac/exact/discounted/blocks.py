"""A model cut into blocks of states, such that each belief that can occur lies within one block.

Whatever the agent always knows, such as a robot's cell, picks the block. Beliefs and vectors then
have an entry for each state of one block, and not for every state.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array, csr_array, hstack, vstack
from scipy.sparse.csgraph import connected_components

from jaxpoac.core.errors import check_fits
from jaxpoac.core.ragged import members_of, ranks_of, starts_of
from jaxpoac.models.sparse import SparseTabular

_MOST_PADDING = 8
_DENSE_SHARE = 1 / 64


class Points(NamedTuple):
    """Beliefs or vectors, each over the slots of its block."""

    block: Int[np.ndarray, " N"]
    rows: Float[np.ndarray, "N K"]

    def at(self, chosen: np.ndarray | slice) -> "Points":
        return Points(self.block[chosen], self.rows[chosen])

    def fingerprints(self) -> list[bytes]:
        """Equal for rows that agree to about ten digits."""
        digits = (np.ascontiguousarray(self.rows).view(np.int64) + 2**17) >> 18
        table = np.column_stack([self.block, digits])
        return table.view(f"V{8 * table.shape[1]}").ravel().tolist()

    @staticmethod
    def joined(*parts: "Points") -> "Points":
        return Points(*map(np.concatenate, zip(*parts, strict=True)))


def normalised(beliefs: Points) -> Points:
    return Points(beliefs.block, beliefs.rows / beliefs.rows.sum(axis=1, keepdims=True))


def products(left: Float[np.ndarray, "N K"], right: Float[np.ndarray, "N K"]) -> np.ndarray:
    return np.einsum("nk,nk->n", left, right)


def products_by_action(beliefs: Points, table: Float[np.ndarray, "X A K"]) -> np.ndarray:
    if len(beliefs.block) * table.shape[1] * table.shape[2] < 2**12 * len(table):
        return np.matvec(table[beliefs.block], beliefs.rows)
    return _by_group(table.mT, beliefs.block, beliefs.rows)


def _by_group(
    matrices: Float[np.ndarray, "G K L"], group: Int[np.ndarray, " N"], rows: np.ndarray
) -> Float[np.ndarray, "N L"]:
    """Each row times the matrix of its group."""
    order, results = np.argsort(group, kind="stable"), np.empty((len(rows), matrices.shape[2]))
    for alike in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        results[alike] = rows[alike] @ matrices[group[alike[0]]]
    return results


@dataclasses.dataclass(frozen=True, eq=False)
class Blocks:
    """X blocks of K slots. Pair `x*A + a` has one branch for each observation that can follow it.

    A branch applies its `move`, a K by K matrix from one block to another, and then its `emission`.
    """

    states: Int[np.ndarray, "X K"]
    """The state in each slot. It is -1 for padding, and S for a state that stands for the start."""
    reward: Float[np.ndarray, "X A K"]
    """Less `shift`, the largest, so that none is positive."""
    shift: float
    discount: float
    first_branch: Int[np.ndarray, " X*A+1"]
    observation: Int[np.ndarray, " B"]
    move: Int[np.ndarray, " B"]
    target: Int[np.ndarray, " B"]
    emission: Float[np.ndarray, "B K"]
    moves: csr_array
    """The matrices of all moves, one below the other."""
    first_observations: Int[np.ndarray, " R"]
    roots: Points
    """The belief after each of those, times its chance."""
    model: SparseTabular

    @property
    def actions(self) -> int:
        return self.reward.shape[1]

    @property
    def width(self) -> int:
        return self.states.shape[1]

    @property
    def has_start_state(self) -> bool:
        return len(self.first_observations) == 1

    @functools.cached_property
    def rounding(self) -> float:
        """A bound on the relative error of one backup in float64."""
        terms = 2 * self.width + self.model.observations + int(np.diff(self.moves.indptr).max())
        return 4 * (terms + np.count_nonzero(self.model.start) + 8) * 2.0**-53

    def excess(self, values: np.ndarray, backed_up: np.ndarray) -> float:
        """How far `values` must be lowered, so that they are at most their own backup."""
        return float((values - backed_up * (1 + self.rounding)).max(initial=0)) / (
            1 - self.discount
        )

    def rewards_at(self, beliefs: Points) -> Float[np.ndarray, "N A"]:
        return products_by_action(beliefs, self.reward)

    def children(
        self, beliefs: Points, actions: Int[np.ndarray, "N #A"]
    ) -> tuple[Int[np.ndarray, " C"], Int[np.ndarray, " C"], Points]:
        """Each belief after each of its actions and each observation, times that one's chance.

        Before those come each child's flat place in `actions`, and its branch.
        """
        pairs = (beliefs.block[:, None] * self.actions + actions).ravel()
        owner, branch = members_of(self.first_branch, pairs)
        fresh = self._starts_a_move(owner, branch)
        rows = beliefs.rows[owner[fresh] // actions.shape[1]]
        moved = self._apply(self._forward, self.move[branch[fresh]], rows)[fresh.cumsum() - 1]
        moved *= self.emission[branch]
        return owner, branch, Points(self.target[branch], moved)

    def ahead(
        self,
        owner: Int[np.ndarray, " C"],
        branch: Int[np.ndarray, " C"],
        chosen: Int[np.ndarray, " C"],
    ) -> Callable[[Float[np.ndarray, "V K"]], Float[np.ndarray, "N K"]]:
        """From vectors to each owner's discounted mean of those `chosen` for its branches."""
        fresh = np.flatnonzero(self._starts_a_move(owner, branch))
        emission, move = self.discount * self.emission[branch], self.move[branch[fresh]]
        by_move = _adder(fresh, len(owner))
        by_owner = _adder(np.flatnonzero(np.diff(owner[fresh], prepend=-1)), len(fresh))
        return lambda vectors: (
            by_owner @ self._apply(self._backward, move, by_move @ (vectors[chosen] * emission))
        )

    def _starts_a_move(self, owner: np.ndarray, branch: np.ndarray) -> np.ndarray:
        return (np.diff(owner, prepend=-1) != 0) | (np.diff(self.move[branch], prepend=-1) != 0)

    def _apply(
        self, matrices: np.ndarray | csr_array, move: Int[np.ndarray, " N"], rows: np.ndarray
    ) -> Float[np.ndarray, "N K"]:
        if isinstance(matrices, csr_array):
            row, slot = np.nonzero(rows)
            placed = rows[row, slot], move[row] * self.width + slot, starts_of(row, len(rows))
            return (csr_array(placed, (len(rows), matrices.shape[0])) @ matrices).toarray()
        return _by_group(matrices, move, rows)

    @functools.cached_property
    def _forward(self) -> np.ndarray | csr_array:
        if self.moves.nnz < _DENSE_SHARE * self.moves.shape[0] * self.width:
            return self.moves
        return self.moves.toarray().reshape(-1, self.width, self.width)

    @functools.cached_property
    def _backward(self) -> np.ndarray | csr_array:
        if isinstance(self._forward, np.ndarray):
            return self._forward.mT
        entries = self.moves.tocoo()
        move, slot = np.divmod(entries.row, self.width)
        return csr_array((entries.data, (move * self.width + entries.col, slot)), entries.shape)


def _adder(firsts: Int[np.ndarray, " N"], rows: int) -> csr_array:
    """The matrix of `np.add.reduceat`, which is itself slow along a first axis."""
    return csr_array((np.ones(rows), np.arange(rows), np.append(firsts, rows)), (len(firsts), rows))


def cut_into_blocks(model: SparseTabular) -> Blocks:
    states, actions, observations = model.states, model.actions, model.observations
    shift = float(model.reward.max())
    reward, entries = model.reward - shift, model.moves.tocoo()
    action, state = np.divmod(entries.row.astype(np.int64), states)
    # From each state to every action and next state.
    arrivals = csr_array(
        (entries.data, (state, action * states + entries.col)), (states, actions * states)
    )
    roots = csr_array((model.first_signals() * model.start[:, None]).T)
    roots.eliminate_zeros()
    first_observations = np.flatnonzero(np.diff(roots.indptr))
    roots = roots[first_observations]
    if len(first_observations) == 1:
        # A start spread over many blocks would join them all. As one more state, it does not.
        arrivals = csr_array(vstack([arrivals, roots @ arrivals]))
        reward = np.concatenate([reward, roots @ reward])
        roots = csr_array(hstack([csr_array((1, states)), csr_array([[1.0]])]))

    block = _partition(arrivals, model.signals, roots, states)
    kept = np.flatnonzero(block >= 0)
    sizes = np.bincount(block[kept])
    if len(sizes) * sizes.max() > _MOST_PADDING * len(kept) + 2**16:
        block, sizes = np.minimum(block, 0), sizes.sum(keepdims=True)
    count, width, slot = len(sizes), int(sizes.max()), np.zeros(len(block), int)
    slot[kept] = ranks_of(block[kept])
    members = np.full((count, width), -1)
    members[block[kept], slot[kept]] = kept

    steps = arrivals[kept].tocoo()
    source, (action, arrival) = kept[steps.row], np.divmod(steps.col.astype(np.int64), states)
    keys, move = _distinct((block[source] * actions + action) * count + block[arrival])
    moves = csr_array(
        (steps.data, (move * width + slot[source], slot[arrival])), (len(keys) * width, width)
    )

    reached = csr_array((steps.data, (move, steps.col)), (len(keys), actions * states)).tocoo()
    owner, entry = members_of(model.signals.indptr, reached.col)
    branches, branch = _distinct(
        reached.row[owner] * np.int64(observations) + model.signals.indices[entry]
    )
    what = f"Beliefs over {width:,} states, after {len(branches):,} kinds of step,"
    check_fits(what, 48 * len(branches) * width, "Pass `horizon`, or use a smaller model.")
    emission = np.zeros((len(branches), width))
    emission[branch, slot[reached.col[owner] % states]] = model.signals.data[entry]
    move, observation = np.divmod(branches, observations)

    firsts, beliefs = roots.tocoo(), np.zeros((len(first_observations), width))
    beliefs[firsts.row, slot[firsts.col]] = firsts.data
    return Blocks(
        members,
        np.where(members[..., None] >= 0, reward[members], 0).swapaxes(1, 2).copy(),
        shift,
        model.discount,
        starts_of(keys[move] // count, count * actions),
        observation,
        move,
        keys[move] % count,
        emission,
        moves,
        first_observations,
        Points(block[roots.indices[roots.indptr[:-1]]], beliefs),
        model,
    )


def _partition(
    arrivals: csr_array, signals: csr_array, roots: csr_array, states: int
) -> Int[np.ndarray, " S"]:
    """Each state's block, or -1 if it cannot be reached.

    States join if one action and one observation lead to both from a single block.
    """
    count, outcomes = arrivals.shape[0], arrivals.shape[1] // states * signals.shape[1]
    label, reached = np.arange(count), np.zeros(count, bool)
    group, member = roots.tocoo().coords
    while True:
        keys, group = _distinct(group)
        leader = np.empty(len(keys), int)
        leader[group] = label[member]
        links = coo_array(
            (np.ones(len(member), bool), (leader[group], label[member])), (count, count)
        )
        joined = connected_components(links, directed=False)[1][label]
        grown = np.bincount(joined)[joined] > np.bincount(label)[label]
        grown[member] |= ~reached[member]
        label, reached[member] = joined, True
        if not len(changed := np.flatnonzero(grown)):
            break
        blocks = csr_array((np.ones(len(changed)), (label[changed], changed)), (count, count))
        steps = (blocks @ arrivals).tocoo()
        owner, entry = members_of(signals.indptr, steps.col)
        action, member = np.divmod(steps.col[owner].astype(np.int64), states)
        group = (
            steps.row[owner] * np.int64(outcomes)
            + action * signals.shape[1]
            + signals.indices[entry]
        )
    block = np.full(count, -1)
    block[reached] = _distinct(label[reached])[1]
    return block


def _distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and each key's place among them."""
    if keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[keys]
