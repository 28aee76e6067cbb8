"""Sets of Flax variables as the finite policies or critics of the grid search."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.checks import finite_array
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.memory.vector_windows import VectorWindows, every_window
from jaxpoac.networks.modules import Variables, apply_rows, check_module, variable_shapes

# How many members are evaluated at once, which bounds the memory of their hidden layers.
_AT_ONCE = 16


@pytree_dataclass
class Population:
    """A Flax module of one window, and its variables stacked `[members]` or `[members, H]`.

    A policy gives a logit per action, and a critic one number. The variables of an NNX module are
    `nnx.state(members, nnx.Param)`.

    Give one as `policies` or `critics` to `provable`. A policy's softmax is played, and both read
    the window as it is. With discrete observations a population becomes a table, and the other
    class may be in any form.

    Attributes:
        module: A Linen module, or one member of an NNX population built under `nnx.vmap`.
        variables: Every member's variables, stacked.

    Examples:
        >>> import flax.linen as nn
        >>> keys, module = jax.random.split(jax.random.key(0), 16), nn.Dense(3)
        >>> variables = jax.vmap(module.init, (0, None))(keys, jnp.zeros(8))
        >>> len(jaxpoac.Population(module, variables))
        16
    """

    module: Any = static()
    variables: Variables

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.variables)[0])

    def outputs(self, windows: Float[Array, "H N D"]) -> Float[Array, "members H N K"]:
        """For a population that `checked_population` returned."""

        def of_member(variables: Variables) -> Array:
            found = jax.vmap(lambda own, rows: apply_rows(self.module, own, rows))(
                variables, windows
            )
            return found.reshape(*windows.shape[:2], -1)

        return jax.lax.map(of_member, self.variables, batch_size=min(_AT_ONCE, len(self)))


def checked_population(field: str, given: Any, windows: VectorWindows, horizon: int) -> Population:
    """`given` with a step axis. `field` is "policies" or "critics"."""
    from jaxpoac.networks.nnx import as_linen, as_linen_variables  # loads Linen

    if not isinstance(given, Population):
        raise InputError(
            f"With vector observations, {field} must be a Population(module, variables), "
            f"not a {type(given).__name__}."
        )
    given = Population(as_linen(given.module), as_linen_variables(given.variables))
    outputs = [(windows.actions,)] if field == "policies" else [(), (1,)]
    check_module(f"The module of {field}", given.module, windows.size, *outputs)
    single = variable_shapes(given.module, windows.size)
    leaves = jax.tree.leaves(given.variables)
    structure: Any = jax.tree.structure(given.variables)
    if structure != jax.tree.structure(single) or not leaves:
        raise InputError(
            f"The variables of {field} must be stacked copies of what the module's init returns, "
            "or of nnx.state(module, nnx.Param)."
        )
    for lead in (jnp.shape(leaves[0])[:1], (*jnp.shape(leaves[0])[:1], horizon)):
        wanted = [(*lead, *leaf.shape) for leaf in jax.tree.leaves(single)]
        if lead and lead[0] and [jnp.shape(leaf) for leaf in leaves] == wanted:
            break
    else:
        raise InputError(
            f"The variables of {field} must all be stacked [members] or [members, {horizon}], for "
            f"windows of size {windows.size}. The first has shape {jnp.shape(leaves[0])}, where "
            f"one member's has {jax.tree.leaves(single)[0].shape}."
        )
    for path, leaf in jax.tree.leaves_with_path(given.variables):
        if not isinstance(leaf, jax.core.Tracer):
            finite_array(f"{field}{jax.tree_util.keystr(path)}", leaf)
    variables = jax.tree.map(jnp.asarray, given.variables)
    if len(lead) == 1:
        variables = jax.tree.map(lambda leaf: leaf[:, None].repeat(horizon, axis=1), variables)
    return Population(given.module, variables)


def population_table(
    field: str, population: Population, windows: VectorWindows, horizon: int
) -> Float[Array, "members H W ..."]:
    """With discrete observations: the table of probabilities or values that the grid takes."""
    population = checked_population(field, population, windows, horizon)
    numbered, vectors = every_window(windows, horizon)
    size = 8 * len(population) * horizon * numbered.count * numbered.actions
    check_fits(f"The table of {field}", size, f"Lower `memory`, or use fewer {field}.")
    outputs = population.outputs(vectors)
    return jax.nn.softmax(outputs) if field == "policies" else outputs[..., 0]
