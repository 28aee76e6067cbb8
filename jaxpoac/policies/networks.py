"""Policies with one Flax network for every step."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.memory.readings import Reader, Reading
from jaxpoac.policies.heads import Head
from jaxpoac.policies.modules import Variables

GREEDY, OPTIMISTIC, CURIOUS = ROLES = range(3)
"""Three policies share the trunk. Each has its own outputs and value."""


class DefaultTrunk(nn.Module):
    @nn.compact
    def __call__(self, inputs: Float[Array, " I"]) -> Float[Array, " 128"]:
        for _ in range(2):
            inputs = nn.relu(nn.LayerNorm(1e-5)(nn.Dense(128, use_bias=False)(inputs)))
        return inputs


class Prediction(NamedTuple):
    outputs: Float[Array, "N 3 P"]
    values: Float[Array, "N 3"]
    rewards: Float[Array, "N P"]
    """Of each discrete action. Predicting them teaches the trunk sooner than returns do."""
    observation: Float[Array, "N O"]
    """The next one, scaled, after the action given. Predicting it makes the trunk a belief."""


class Network(nn.Module):
    trunk: nn.Module
    head: Head
    predicted: int
    """How many numbers of the next observation it predicts."""

    @nn.compact
    def __call__(self, inputs: Float[Array, " I"], action: Any = None) -> Prediction:
        roles, size = len(ROLES), self.head.size
        last = nn.Dense((roles + 1) * size + roles, kernel_init=nn.initializers.zeros, name="last")
        features = self.trunk(inputs).astype(jnp.float32)
        row = last(features)
        outputs, values, rewards = jnp.split(row, [roles * size, roles * (size + 1)])
        # The action weighs the features, which costs far less than an output for each action.
        taken = self.head.space.encode(self.head.space.blank() if action is None else action)
        weights = nn.Dense(len(features), kernel_init=nn.initializers.zeros, name="weights")(taken)
        mix = nn.Dense(max(self.predicted, 1), kernel_init=nn.initializers.normal(1), name="mix")
        observation = mix(features * weights)[: self.predicted]
        return Prediction(outputs.reshape(roles, size), values, rewards, observation)


def blank_variables(key: PRNGKeyArray, reader: Reader, network: Network) -> dict[str, Variables]:
    """Those of the `network`, and of the `cell` if there is one."""
    (network_key, cell_key), variables = jax.random.split(key), {}
    if reader.cell is not None:
        variables["cell"] = reader.cell.init(cell_key, reader.blank_hidden()[0], reader.scaler.mean)
        reader = dataclasses.replace(reader, cell_variables=variables["cell"])
    inputs = reader.inputs(reader.first(reader.observations.blank()))
    return variables | {"network": network.init(network_key, inputs)}


def predict(
    network: Network, variables: Variables, inputs: Float[Array, "N I"], action: Any = None
) -> Prediction:
    with jax.default_matmul_precision("highest"):
        found: Any = jax.vmap(network.apply, (None, 0, 0))(variables, inputs, action)
    return found


def of_role(rows: Float[Array, "N 3 ..."], role: Int[Array, " N"]) -> Float[Array, "N ..."]:
    role = role.reshape(-1, *[1] * (rows.ndim - 2))
    explorer = jnp.where(role == OPTIMISTIC, rows[:, OPTIMISTIC], rows[:, CURIOUS])
    return jnp.where(role == GREEDY, rows[:, GREEDY], explorer)


@pytree_dataclass
class NetworkPolicy:
    memory: Reader
    variables: Variables
    role: Int[Array, "*batch"]
    greedy: Bool[Array, "*batch"]
    """Whether to take the likeliest action, or else to draw one."""
    network: Network = static()
    horizon: int = static()
    """The one that it was trained for. It can act past it."""

    @jax.jit
    def act(self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: Reading) -> Any:
        """The memory keeps the time, so `step` is not read."""
        batch = carry.vector.shape[:-1]
        each = (
            self.memory.inputs(carry),
            carry.legal,
            *(jnp.broadcast_to(x, batch) for x in (self.role, self.greedy)),
        )
        inputs, legal, role, greedy = jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[len(batch) :]), each
        )
        outputs = of_role(predict(self.network, self.variables, inputs).outputs, role)
        action = self.network.head.act(key, outputs, legal, greedy)
        return jax.tree.map(lambda rows: rows.reshape((*batch, *rows.shape[1:])), action)
