"""From vectors over blocks to a policy."""

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.exact.discounted.blocks import Blocks, Points, normalised
from jaxpoac.exact.discounted.lower import Controller
from jaxpoac.memory.beliefs import Beliefs
from jaxpoac.policies.beliefs import BeliefPolicy


def controller_policy(controller: Controller) -> BeliefPolicy:
    blocks, model = controller.blocks, controller.blocks.model
    nodes, (root, *_) = controller.policy_nodes()
    vectors = Points(nodes.block, nodes.vector + blocks.shift / (1 - blocks.discount))
    start_vector = np.zeros(0)
    if blocks.has_start_state:
        action, pair = nodes.action[root], nodes.block[root] * blocks.actions + nodes.action[root]
        branches = np.arange(*blocks.first_branch[pair : pair + 2])
        later = vectors.at(nodes.successors[root, : len(branches)])
        weights = (later.rows * blocks.emission[branches]).ravel()
        # Padding is -1, so it is counted first and dropped.
        arrival = np.bincount(blocks.states[later.block].ravel() + 1, weights, model.states + 1)[1:]
        backed = model.reward[:, action] + model.discount * model.pull(0, action, arrival[None])[0]
        start_vector = np.where(model.start > 0, backed, least_value(blocks))
    return belief_policy(blocks, vectors, nodes.action, least_value(blocks), start_vector)


def least_value(blocks: Blocks) -> float:
    return float(blocks.model.reward.min()) / (1 - blocks.discount)


def belief_policy(
    blocks: Blocks,
    vectors: Points,
    actions: Int[np.ndarray, " N"],
    floor: float,
    start_vector: Float[np.ndarray, " S"],
) -> BeliefPolicy:
    # A block that the policy never reaches still needs an action.
    bare = np.setdiff1d(np.arange(len(blocks.states)), vectors.block)
    vectors = Points.joined(vectors, Points(bare, np.full((len(bare), blocks.width), floor)))
    order = np.argsort(vectors.block, kind="stable")
    (block, rows), actions = vectors.at(order), np.append(actions, 0 * bare)[order]
    ceiling = np.maximum.reduceat(rows, np.flatnonzero(np.diff(block, prepend=-1)))
    arrays = np.int32(block), np.int32(actions), rows - ceiling[block], ceiling, np.float64(floor)
    return BeliefPolicy(_memory(blocks), *arrays, start_vector)  # type: ignore[arg-type]


def _memory(blocks: Blocks) -> Beliefs:
    entries, model = blocks.moves.tocoo(), blocks.model
    first_entry = blocks.moves.indptr[:: blocks.width]
    arrays = (
        *(blocks.states, blocks.first_observations, *normalised(blocks.roots)),
        *(blocks.first_branch, blocks.observation, blocks.move, blocks.target, blocks.emission),
        *(first_entry, entries.row % blocks.width, entries.col, entries.data),
    )
    leaves = (array.astype(np.float32 if array.dtype.kind == "f" else np.int32) for array in arrays)
    most = (int(np.diff(starts).max()) for starts in (blocks.first_branch, first_entry))
    return Beliefs(*leaves, model.states, model.actions, model.observations, model.visible, *most)  # type: ignore[call-arg,arg-type]
