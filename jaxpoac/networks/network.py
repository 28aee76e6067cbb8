"""From what a memory gives to each head's policy and value."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.networks.distributions import Distribution
from jaxpoac.networks.modules import Variables
from jaxpoac.networks.reader import Inputs, Reader
from jaxpoac.networks.trunks import DefaultTrunk

_KEY_UNITS = 16
_LIKENESS_GAIN = 4.0
"""It lets the few weights of a likeness grow as fast as the trunk's many."""


class Prediction(NamedTuple):
    outputs: Float[Array, "N K P"]
    """Each head's logits, or means and log deviations."""
    values: Float[Array, "N K"]
    slopes: Float[Array, "N K"]
    """Of the values in the last reward's hint, which the policy does not see."""
    rewards: Float[Array, "N P"]
    """Of each discrete action. Predicting them teaches the trunk sooner than returns do."""
    observation: Float[Array, "N O"]
    """The next one, scaled, after the action given. Predicting it makes the trunk a belief."""
    features: Float[Array, "N F"]
    """The trunk's."""

    def given(self, hint: Float[Array, " N"]) -> "Prediction":
        return self._replace(values=self.values + hint[..., None] * self.slopes)


class Network(nn.Module):
    trunk: nn.Module
    distribution: Distribution
    heads: int
    auxiliary: bool
    """Whether it predicts rewards and observations, and its values have slopes."""
    predicted: int
    """How many numbers of the next observation."""

    @nn.compact
    def __call__(self, inputs: Inputs, action: Any = None) -> Prediction:
        heads, size = self.heads, self.distribution.size
        recalled = [] if inputs.recalled is None else [inputs.recalled]
        keys = [] if inputs.rows is None else self._keys(inputs.rows)
        pooled = list(_pooled(keys)) if keys else []
        pieces = [inputs.vector, *([jnp.concatenate(more)] if (more := recalled + pooled) else [])]
        if isinstance(self.trunk, DefaultTrunk):
            # Only training gives the action, and only a gradient gains by keeping the pieces apart.
            features = self.trunk(
                [jnp.concatenate(pieces)] if action is None else pieces, inputs.time
            )
        else:
            features = self.trunk(jnp.concatenate(pieces)).astype(jnp.float32)
        # What attention finds also reaches the heads directly, which teaches it where to look.
        row, slopes = self._last(jnp.concatenate([features, *recalled]))
        outputs, values, rewards = jnp.split(row, [heads * size, heads * (size + 1)])
        if keys:
            shared = self._scores(keys, features, pooled[1]).ravel()
            outputs, rewards = outputs + shared[: heads * size], rewards + shared[heads * size :]
        observation = self._next_observation(features, action) if self.auxiliary else features[:0]
        outputs = self.distribution.marked(outputs.reshape(heads, size))
        return Prediction(outputs, values, slopes, rewards, observation, features)

    def _last(self, read: Float[Array, " F"]) -> tuple[Array, Float[Array, " K"]]:
        """The last layer's outputs and the slopes, by one product."""
        size = (self.heads + self.auxiliary) * self.distribution.size + self.heads
        kernel, bias = _Zeros(name="last")(kernel=(len(read), size), bias=(size,))
        if not self.auxiliary:
            return read @ kernel + bias, jnp.zeros(self.heads, jnp.float32)
        slopes = _Zeros(name="slopes")(kernel=(len(read), self.heads))
        row = read @ jnp.concatenate([kernel, *slopes], axis=1)
        return row[:size] + bias, row[size:]

    def _keys(self, rows: Float[Array, "A F"]) -> list[Float[Array, "A G"]]:
        """Each action's key, by one layer for all. Joining its two pieces would copy them."""
        return [nn.relu(nn.Dense(_KEY_UNITS, name="keys")(rows)), rows]

    def _scores(
        self, keys: list[Array], features: Float[Array, " F"], latest: Float[Array, " G"]
    ) -> Float[Array, "K A"]:
        """`query · key`, for each head and for the predicted reward.

        A query holds the `latest` action's key, weighed entry by entry. So "take one like the last"
        need not pass through the trunk.
        """
        shape, zeros = (self.heads + self.auxiliary, len(latest)), nn.initializers.zeros
        queries = nn.Dense(math.prod(shape), kernel_init=zeros, name="queries")(features)
        likeness = _LIKENESS_GAIN * self.param("likeness", zeros, shape, jnp.float32)
        queries = queries.reshape(shape) + likeness * latest[None]
        return jnp.add(*map(jnp.matmul, keys, jnp.split(queries.T, [_KEY_UNITS]))).T

    def _next_observation(self, features: Float[Array, " F"], action: Any) -> Float[Array, " O"]:
        # The action weighs the features, which costs far less than an output for each action.
        taken = self.distribution.encode(
            self.distribution.space.blank() if action is None else action
        )
        weights = nn.Dense(len(features), kernel_init=nn.initializers.zeros, name="weights")(taken)
        mix = nn.Dense(max(self.predicted, 1), kernel_init=nn.initializers.normal(1), name="mix")
        return mix(features * weights)[: self.predicted]


class _Zeros(nn.Module):
    """Parameters that begin at zero, by their names and shapes."""

    @nn.compact
    def __call__(self, **shapes: tuple[int, ...]) -> list[Array]:
        zeros = nn.initializers.zeros
        return [self.param(name, zeros, shape, jnp.float32) for name, shape in shapes.items()]


def _pooled(keys: list[Float[Array, "A G"]]) -> Float[Array, "2 G"]:
    """The mean key, and the last action's."""
    latest = keys[1][:, 0]
    weights = jnp.stack([jnp.full_like(latest, 1 / len(latest)), 2 * latest])
    return jnp.concatenate([weights @ piece for piece in keys], axis=1)


def blank_variables(key: PRNGKeyArray, reader: Reader, network: Network) -> dict[str, Variables]:
    """Those of the `network`, and of the reader's trained parts."""
    network_key, reader_key = jax.random.split(key)
    reader = reader.filled(reader.scaler, reader.init(reader_key))
    inputs = reader.inputs(reader.first(reader.observations.blank()))
    return reader.variables | {"network": network.init(network_key, inputs)}


def trunk_inputs(reader: Reader) -> int:
    """The length of the vector that the trunk is given."""

    def shapes() -> Inputs:
        filled = reader.filled(reader.scaler, reader.init(jax.random.key(0)))
        return filled.inputs(filled.first(reader.observations.blank()))

    vector, rows, recalled, _ = jax.eval_shape(shapes)
    pooled = 0 if rows is None else 2 * (_KEY_UNITS + rows.shape[1])
    return vector.size + pooled + (0 if recalled is None else recalled.size)


def predict(
    network: Network, variables: Variables, inputs: Inputs, action: Any = None
) -> Prediction:
    found: Any = jax.vmap(network.apply, (None, 0, 0))(variables, inputs, action)
    return found


def of_head(rows: Float[Array, "N K ..."], head: Int[Array, " N"]) -> Float[Array, "N ..."]:
    head, chosen = head.reshape(-1, *[1] * (rows.ndim - 2)), rows[:, 0]
    # Unlike a gather, selections have no scatter in their gradient.
    for index in range(1, rows.shape[1]):
        chosen = jnp.where(head == index, rows[:, index], chosen)
    return chosen
