"""Policies with one Flax network for every step."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.memory.readings import Reader, Reading
from jaxpoac.policies.distributions import Distribution
from jaxpoac.policies.modules import Variables

OWN = "own"


class PartNames(NamedTuple):
    """What a policy was built from, as its file says. A user's own part is called `own`."""

    memory: str
    encoder: str
    actor: str
    action_map: str
    width: int
    heads: int
    auxiliary: bool


class DefaultTrunk(nn.Module):
    width: int

    @nn.compact
    def __call__(self, inputs: Float[Array, " I"]) -> Float[Array, " width"]:
        for _ in range(2):
            inputs = nn.relu(nn.LayerNorm(1e-5)(nn.Dense(self.width, use_bias=False)(inputs)))
        return inputs


class Prediction(NamedTuple):
    outputs: Float[Array, "N K P"]
    """Each head's logits, or means and log deviations."""
    values: Float[Array, "N K"]
    rewards: Float[Array, "N P"]
    """Of each discrete action. Predicting them teaches the trunk sooner than returns do."""
    observation: Float[Array, "N O"]
    """The next one, scaled, after the action given. Predicting it makes the trunk a belief."""


class Network(nn.Module):
    trunk: nn.Module
    distribution: Distribution
    heads: int
    auxiliary: bool
    """Whether it predicts rewards and observations."""
    predicted: int
    """How many numbers of the next observation."""

    @nn.compact
    def __call__(self, inputs: Float[Array, " I"], action: Any = None) -> Prediction:
        heads, size, zeros = self.heads, self.distribution.size, nn.initializers.zeros
        last = nn.Dense((heads + self.auxiliary) * size + heads, kernel_init=zeros, name="last")
        features = self.trunk(inputs).astype(jnp.float32)
        outputs, values, rewards = jnp.split(last(features), [heads * size, heads * (size + 1)])
        observation = self._next_observation(features, action) if self.auxiliary else features[:0]
        return Prediction(outputs.reshape(heads, size), values, rewards, observation)

    def _next_observation(self, features: Float[Array, " F"], action: Any) -> Float[Array, " O"]:
        # The action weighs the features, which costs far less than an output for each action.
        taken = self.distribution.encode(
            self.distribution.space.blank() if action is None else action
        )
        weights = nn.Dense(len(features), kernel_init=nn.initializers.zeros, name="weights")(taken)
        mix = nn.Dense(max(self.predicted, 1), kernel_init=nn.initializers.normal(1), name="mix")
        return mix(features * weights)[: self.predicted]


def blank_variables(key: PRNGKeyArray, reader: Reader, network: Network) -> dict[str, Variables]:
    """Those of the `network`, and of the `encoder` and the `cell` if there are such."""
    (network_key, cell_key), variables = jax.random.split(key), {}
    blank = reader.observations.blank()
    if reader.encoder is not None:
        variables["encoder"] = reader.encoder.init(jax.random.fold_in(cell_key, 1), blank)
    if reader.cell is not None:
        variables["cell"] = reader.cell.init(cell_key, reader.blank_hidden()[0], reader.scaler.mean)
    reader = reader.filled(reader.scaler, variables)
    return variables | {"network": network.init(network_key, reader.inputs(reader.first(blank)))}


def predict(
    network: Network, variables: Variables, inputs: Float[Array, "N I"], action: Any = None
) -> Prediction:
    with jax.default_matmul_precision("highest"):
        found: Any = jax.vmap(network.apply, (None, 0, 0))(variables, inputs, action)
    return found


def of_head(rows: Float[Array, "N K ..."], head: Int[Array, " N"]) -> Float[Array, "N ..."]:
    head, chosen = head.reshape(-1, *[1] * (rows.ndim - 2)), rows[:, 0]
    # Unlike a gather, selections have no scatter in their gradient.
    for index in range(1, rows.shape[1]):
        chosen = jnp.where(head == index, rows[:, index], chosen)
    return chosen


@pytree_dataclass
class NetworkPolicy:
    memory: Reader
    variables: Variables
    head: Int[Array, "*batch"]
    greedy: Bool[Array, "*batch"]
    """Whether to take the likeliest action, or else to draw one."""
    network: Network = static()
    parts: PartNames = static()
    horizon: int = static()
    """The one that it was trained for. It can act past it."""

    @jax.jit
    def act(self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: Reading) -> Any:
        """The memory keeps the time, so `step` is not read."""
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
        action = self.network.distribution.act(key, outputs, legal, greedy)
        return jax.tree.map(lambda rows: rows.reshape((*batch, *rows.shape[1:])), action)


def with_first_head(policy: NetworkPolicy) -> Variables:
    """Its network's variables, with the outputs of the head that it plays copied to the first."""
    params, size = policy.variables["params"], policy.network.distribution.size

    def copied(columns: Array) -> Array:
        own = jax.lax.dynamic_slice_in_dim(columns, policy.head * size, size, axis=-1)
        return jnp.asarray(columns).at[..., :size].set(own)

    return {**policy.variables, "params": {**params, "last": jax.tree.map(copied, params["last"])}}
