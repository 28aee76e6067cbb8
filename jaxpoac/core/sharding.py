"""One run on several devices.

The environments are divided among the devices, and everything else is held by each. Constraints say
so, and the compiler adds the communication. The computation stays that of one device.
"""

import collections
import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import Tree

_AXIS = "environments"


@dataclasses.dataclass(frozen=True)
class Devices:
    """Those of a run. With none, it goes wherever JAX puts it, and nothing is constrained."""

    members: tuple[Any, ...] = ()

    @classmethod
    def first(cls, count: int | None) -> "Devices":
        """Equally many from each process."""
        if count is None or (count := check_count("`devices`", count)) == 1:
            return cls()
        by_process = collections.defaultdict(list)
        for device in (present := jax.devices()):
            by_process[device.process_index].append(device)
        each, left = divmod(count, len(by_process))
        if count > len(present):
            more = " JAX_NUM_CPU_DEVICES divides a CPU." * (present[0].platform == "cpu")
            raise InputError(f"`devices` is {count:,}, but JAX sees only {len(present):,}.{more}")
        if left or each > min(map(len, by_process.values())):
            raise InputError(
                f"`devices` is {count:,}, which the {len(by_process)} processes cannot supply in "
                "equal shares."
            )
        return cls(tuple(device for own in by_process.values() for device in own[:each]))

    @property
    def count(self) -> int:
        return max(len(self.members), 1)

    def divided(self, tree: Tree, axis: int = 0) -> Tree:
        """Each device holds a share of `axis`, and the whole of a leaf that has no such axis."""
        if not self.members:
            return tree
        mesh, shares = Mesh(np.array(self.members), (_AXIS,)), PartitionSpec(*[None] * axis, _AXIS)

        def constrained(leaf: Any) -> Any:
            spec = shares if 0 <= axis < np.ndim(leaf) and np.size(leaf) else PartitionSpec()
            return jax.lax.with_sharding_constraint(leaf, NamedSharding(mesh, spec))

        return jax.tree.map(constrained, tree)

    def whole(self, tree: Tree) -> Tree:
        """Each device holds all of it."""
        return self.divided(tree, axis=-1)

    def gathered(self, tree: Tree) -> Tree:
        """`whole`, even if a later constraint divides it. The compiler would merge the two."""
        return jax.lax.optimization_barrier(self.whole(tree)) if self.members else tree

    def handed_out(self, tree: Tree) -> Tree:
        """`divided`, while whatever else reads `tree` has it whole."""
        return self.divided(self.gathered(tree))

    def rows(self, steps: Tree) -> Tree:
        """`[L,N,...]` as `[L*N,...]`, with each device's steps together so that none need move."""

        def flat(leaf: Any) -> Any:
            (length, width), rest = leaf.shape[:2], leaf.shape[2:]
            if (groups := math.gcd(width, self.count)) > 1:
                leaf = leaf.reshape(length, groups, width // groups, *rest).swapaxes(0, 1)
            return leaf.reshape(length * width, *rest)

        return self.divided(jax.tree.map(flat, self.divided(steps, axis=1)))

    def steps(self, rows: Tree, width: int) -> Tree:
        """The inverse of `rows`, for N = `width`."""

        def folded(leaf: Any) -> Any:
            length, rest = len(leaf) // width, leaf.shape[1:]
            if (groups := math.gcd(width, self.count)) > 1:
                leaf = leaf.reshape(groups, length, width // groups, *rest).swapaxes(0, 1)
            return leaf.reshape(length, width, *rest)

        return self.divided(jax.tree.map(folded, rows), axis=1)
