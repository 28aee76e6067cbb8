"""Checks on the parts that users bring to the actor-critic, made before anything compiles."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import ByIdentity, pytree_dataclass, static
from jaxpoac.learn.actor_critic.bonuses import BonusBatch
from jaxpoac.learn.actor_critic.losses import LossTerm
from jaxpoac.networks.encoders import ConvEncoder
from jaxpoac.networks.memories.cells import GatedCell, Recurrent
from jaxpoac.networks.modules import check_stateless, check_steady, traced
from jaxpoac.networks.network import Network, trunk_inputs
from jaxpoac.networks.reader import Reader
from jaxpoac.networks.trunks import DefaultTrunk


def check_modules(reader: Reader, network: Network) -> None:
    """Refuse layers with state or noise."""
    if not isinstance(reader.encoder, ConvEncoder | None):
        check_stateless("encoder", reader.encoder, reader.observations.blank())
    for memory in reader.trained:
        if isinstance(memory, Recurrent) and not isinstance(memory.cell, GatedCell):
            check_stateless("memory", memory.cell, memory.first({}), reader.scaler.mean)
    if not isinstance(network.trunk, DefaultTrunk):
        check_stateless("actor", network.trunk, jnp.zeros(trunk_inputs(reader), jnp.float32))


@pytree_dataclass
class CheckedBonus:
    """A user's bonus, whose answers are checked as a round is traced."""

    own: ByIdentity = static()

    def init(self, key: PRNGKeyArray) -> Any:
        traced("bonus", lambda: self.own.init(key))
        return self.own.init(key)

    def update(self, state: Any, key: PRNGKeyArray, batch: BonusBatch) -> tuple[Any, Any]:
        after, reward = traced("bonus", lambda: self.own.update(state, key, batch))
        check_steady("bonus.update", state, after)
        if getattr(reward, "shape", None) != (shape := batch.reward.shape):
            raise InputError(f"bonus.update must give a reward of shape {shape}, not {reward}.")
        return self.own.update(state, key, batch)


def check_terms(losses: Any) -> tuple[LossTerm, ...]:
    if not isinstance(losses, tuple | list) or not all(map(callable, losses)):
        raise InputError(f"losses must be a list of functions, not {losses!r}.")
    return tuple(losses)
