"""Checks on the parts that users bring to the actor-critic, made before anything compiles."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import over_batch
from jaxpoac.learn.actor_critic.bonuses import BonusBatch
from jaxpoac.learn.actor_critic.losses import LossTerm
from jaxpoac.memory.cells import GatedCell
from jaxpoac.memory.readings import Reader
from jaxpoac.policies.encoders import ConvEncoder
from jaxpoac.policies.modules import check_stateless, check_steady, traced
from jaxpoac.policies.networks import Network, trunk_inputs
from jaxpoac.policies.trunks import DefaultTrunk


def check_modules(reader: Reader, network: Network) -> None:
    """Refuse layers with state or noise."""
    if not isinstance(reader.encoder, ConvEncoder | None):
        check_stateless("encoder", reader.encoder, reader.observations.blank())
    if not isinstance(reader.cell, GatedCell | None):
        check_stateless("memory", reader.cell, reader.blank_hidden(), reader.scaler.mean)
    if not isinstance(network.trunk, DefaultTrunk):
        check_stateless("actor", network.trunk, jnp.zeros(trunk_inputs(reader), jnp.float32))


def check_bonus(bonus: Any, reader: Reader, env: Env, shape: tuple[int, int]) -> None:
    def run() -> tuple[Any, Any]:
        zeros, key = jnp.zeros(shape, jnp.float32), jax.random.key(0)
        seen, action, vector = over_batch(
            lambda _: (env.observation_space.blank(), env.action_space.blank(), reader.scaler.mean),
            shape,
        )(zeros)
        batch = BonusBatch(seen, action, zeros, seen, zeros > 0, jnp.int32(zeros), vector, vector)
        state = jax.tree.map(jnp.asarray, bonus.init(key))
        after, reward = bonus.update(state, key, batch)
        return state, (after, reward)

    before, (after, reward) = traced("bonus", run)
    check_steady("bonus.update", before, after)
    if getattr(reward, "shape", None) != shape:
        raise InputError(f"bonus.update must give a reward of shape {shape}, not {reward}.")


def check_terms(losses: Any) -> tuple[LossTerm, ...]:
    if not isinstance(losses, tuple | list) or not all(map(callable, losses)):
        raise InputError(f"losses must be a list of functions, not {losses!r}.")
    return tuple(losses)
