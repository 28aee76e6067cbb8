"""Policies with one Flax network for every step."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.networks.architecture import Architecture
from jaxpoac.networks.distributions.categorical import BARRED
from jaxpoac.networks.modules import Variables
from jaxpoac.networks.network import Network, of_head, predict
from jaxpoac.networks.reader import Reader, Reading
from jaxpoac.policies.base import is_same, log_certainty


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
        batch, (outputs, legal, greedy) = carry.vector.shape[:-1], self._rows(carry)
        outputs = outputs if uniform is None else jnp.where(uniform[:, None], 0, outputs)
        action = self.network.distribution.act(key, outputs, legal, greedy)
        return jax.tree.map(lambda rows: rows.reshape((*batch, *rows.shape[1:])), action)

    @jax.jit
    def log_prob(self, step: Int[ArrayLike, ""], carry: Reading, action: Any) -> Array:
        """Of real actions a density, but at a bound. If `greedy`, it is 0 or minus infinity."""
        batch, (outputs, legal, greedy) = carry.vector.shape[:-1], self._rows(carry)
        distribution = self.network.distribution
        action = _flat(distribution.space.cast(action), batch)
        likeliest = distribution.act(jax.random.key(0), outputs, legal, jnp.ones_like(greedy))
        parts = jax.tree.leaves(jax.tree.map(is_same, action, likeliest))
        same = jnp.concatenate([rows.reshape(len(greedy), -1) for rows in parts], 1).all(axis=1)
        logs = distribution.likelihood(outputs, legal, action).log_prob
        # A barred action has a finite logit, for the sake of the gradients.
        logs += log_certainty(distribution.space.contains(action) & (logs > BARRED / 2))
        return jnp.where(greedy, log_certainty(same), logs).reshape(batch)

    def _rows(self, carry: Reading) -> tuple[Array, Any, Array]:
        """The outputs of the head that plays, the legal actions and `greedy`, on one batch axis."""
        batch = carry.vector.shape[:-1]
        own = (jnp.broadcast_to(x, batch) for x in (self.head, self.greedy))
        inputs, legal, head, greedy = _flat((self.memory.inputs(carry), carry.legal, *own), batch)
        return of_head(predict(self.network, self.variables, inputs).outputs, head), legal, greedy


def _flat(tree: Any, batch: tuple[int, ...]) -> Any:
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[len(batch) :]), tree)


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
