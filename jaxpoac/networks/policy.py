"""Policies with one Flax network for every step."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.networks.architecture import Architecture
from jaxpoac.networks.modules import Variables
from jaxpoac.networks.network import Network, of_head, predict
from jaxpoac.networks.reader import Reader, Reading


@pytree_dataclass
class NetworkPolicy:
    memory: Reader
    variables: Variables
    head: Int[Array, "*batch"]
    greedy: Bool[Array, "*batch"]
    """Whether to take the likeliest action, or else to draw one."""
    network: Network = static()
    parts: Architecture = static()
    horizon: int = static()
    """The one that it was trained for. It can act past it."""

    @property
    def outputs(self) -> int:
        """How many numbers a step computes for the actions. They are many where actions are."""
        return (self.network.heads + self.network.auxiliary) * self.network.distribution.size

    @property
    def work(self) -> int:
        """The multiplications that those take."""
        return self.outputs * self.parts.width

    @jax.jit
    def act(
        self,
        key: PRNGKeyArray,
        step: Int[ArrayLike, ""],
        carry: Reading,
        uniform: Bool[Array, " N"] | None = None,
    ) -> Any:
        """The memory keeps the time, so `step` is not read. `uniform` rows get logits of zero."""
        batch = carry.vector.shape[:-1]
        each = (
            self.memory.inputs(carry),
            carry.legal,
            *(jnp.broadcast_to(x, batch) for x in (self.head, self.greedy)),
        )
        inputs, legal, head, greedy = jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[len(batch) :]), each
        )
        outputs = of_head(predict(self.network, self.variables, inputs).outputs, head)
        outputs = outputs if uniform is None else jnp.where(uniform[:, None], 0, outputs)
        action = self.network.distribution.act(key, outputs, legal, greedy)
        return jax.tree.map(lambda rows: rows.reshape((*batch, *rows.shape[1:])), action)


def with_first_head(policy: NetworkPolicy) -> Variables:
    """Its network's variables, with the outputs of the head that it plays copied to the first."""
    params, size = policy.variables["params"], policy.network.distribution.size
    if not policy.network.distribution.heads_alike:
        return policy.variables

    def copied(size: int, columns: Array) -> Array:
        own = jax.lax.dynamic_slice_in_dim(columns, policy.head * size, size, axis=-1)
        return jnp.asarray(columns).at[..., :size].set(own)

    params = {**params, "last": jax.tree.map(functools.partial(copied, size), params["last"])}
    if "queries" in params:
        likeness = jnp.asarray(params["likeness"])
        params["likeness"], keys = likeness.at[0].set(likeness[policy.head]), likeness.shape[1]
        params["queries"] = jax.tree.map(functools.partial(copied, keys), params["queries"])
    return {**policy.variables, "params": params}
