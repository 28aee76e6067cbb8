"""Policies that are Flax modules. Only the code for vector observations loads this file."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.masks import only_legal
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.memory.vector_windows import VectorWindows, every_window
from jaxpoac.networks.modules import Variables, apply_rows
from jaxpoac.policies.base import WindowPolicy, log_chosen
from jaxpoac.policies.tables import TablePolicy

_SENTINEL_FROM, _SENTINEL_RATIO, _SENTINEL_PLACE = 1e6, 1e3, 2.0


def is_sentinel(values: Float[Array, "..."], usual: Float[Array, "..."]) -> Bool[Array, "..."]:
    """Whether values are codes, such as 1e20 for "nothing seen", among readings of `usual` size."""
    return (jnp.abs(values) >= _SENTINEL_FROM) & (jnp.abs(values) > _SENTINEL_RATIO * usual)


class DefaultActor(nn.Module):
    """Linear scores, plus one hidden layer for what they cannot express."""

    actions: int

    @nn.compact
    def __call__(self, inputs: Float[Array, " S"]) -> Float[Array, " A"]:
        hidden = nn.relu(nn.Dense(32, precision="highest")(inputs))
        head = nn.Dense(self.actions, precision="highest", kernel_init=nn.initializers.zeros)
        return head(jnp.concatenate([inputs, hidden], axis=-1))


class InputMap(NamedTuple):
    """An affine map per step, from a window to inputs of about unit size.

    A sentinel is put just beyond the other values of its coordinate, which it would else flatten.
    """

    origin: Float[Array, "*H D"]
    gain: Float[Array, "*H D"]
    """Zero for a coordinate that has never varied."""
    projection: Float[Array, "*H D S"] | None
    """None where every coordinate keeps its place."""
    centre: Float[Array, "*H S"]
    scale: Float[Array, "*H S"]

    def pack(self, values: Float[Array, "*H N D"]) -> Float[Array, "*H N S"]:
        """The part of the map that later data leaves as it is."""
        moved = (values - self.origin[..., None, :]) * self.gain[..., None, :]
        usual = jnp.abs(self.origin) + jnp.where(self.gain > 0, 1 / self.gain, 0)
        far = is_sentinel(values, usual[..., None, :])
        moved = jnp.where(far, _SENTINEL_PLACE * jnp.sign(values), moved)
        if self.projection is None:
            return moved
        return jnp.matmul(moved, self.projection, precision="highest")

    def standardise(self, packed: Float[Array, "*H N S"]) -> Float[Array, "*H N S"]:
        return (packed - self.centre[..., None, :]) / self.scale[..., None, :]


@pytree_dataclass
class ActorPolicy(WindowPolicy):
    """A module from one window to logits, with variables of its own for each step.

    Steps past the last repeat it.
    """

    variables: Variables
    """Stacked over steps."""
    inputs: InputMap | None
    """None where the module reads the window as it is."""
    module: nn.Module = static()
    windows: VectorWindows = static()
    horizon: int = static()
    greedy: bool = static()
    """Whether to take the largest logit, or else to draw from their softmax."""

    def logits(
        self, step: Int[ArrayLike, ""], window: Float[ArrayLike, "*batch D"]
    ) -> Float[Array, "*batch A"]:
        variables, inputs = jax.tree.map(
            lambda leaf: jnp.asarray(leaf).at[step].get(mode="clip"), (self.variables, self.inputs)
        )
        rows = jnp.asarray(window, jnp.float32).reshape(-1, self.windows.size)
        rows = rows if inputs is None else inputs.standardise(inputs.pack(rows))
        return apply_rows(self.module, variables, rows).reshape(*jnp.shape(window)[:-1], -1)

    def probabilities(
        self, step: Int[ArrayLike, ""], window: Float[ArrayLike, "*batch D"], legal: Any = None
    ) -> Float[Array, "*batch A"]:
        logits = only_legal(self.logits(step, window), legal)
        if self.greedy:
            return jax.nn.one_hot(logits.argmax(axis=-1), logits.shape[-1], dtype=jnp.float32)
        return jax.nn.softmax(logits)

    def act(
        self,
        key: PRNGKeyArray,
        step: Int[ArrayLike, ""],
        window: Float[ArrayLike, "*batch D"],
        legal: Bool[Array, "*batch A"] | None = None,
    ) -> Int[Array, "*batch"]:
        logits = only_legal(self.logits(step, window), legal)
        action = logits.argmax(axis=-1) if self.greedy else jax.random.categorical(key, logits)
        return action.astype(jnp.int32)

    def log_prob(
        self, step: Int[ArrayLike, ""], window: ArrayLike, action: ArrayLike, legal: Any = None
    ) -> Float[Array, "*batch"]:
        return log_chosen(self.probabilities(step, window, legal), action)

    def table(self) -> TablePolicy:
        """The same policy as a table, where observations are discrete."""
        windows, vectors = every_window(self.windows, self.horizon)
        steps = jnp.arange(self.horizon, dtype=jnp.int32)
        return TablePolicy(jax.vmap(self.probabilities)(steps, vectors), windows)
