"""A policy's value in a fitted model, with its gradient: exact for a table, and else simulated."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import exactly
from jaxpoac.core.compiling import QuickProgram
from jaxpoac.core.pytrees import take
from jaxpoac.core.sampling import draw, thresholds
from jaxpoac.core.trajectories import discounted_tails
from jaxpoac.logs import hidden
from jaxpoac.logs.fitting import Fitted
from jaxpoac.logs.hidden import Lanes, Laws, Payouts, tilted
from jaxpoac.logs.readings import readings
from jaxpoac.logs.target import Target, components
from jaxpoac.policies.tables import StationaryPolicy, TablePolicy

_EXACT_ENTRIES, _SIMULATED_STEPS, _AT_ONCE = 2**26, 2**21, 2**17


class Valued(NamedTuple):
    value: Any
    slopes: tuple[Laws, Any]
    """In the tables' tilts, and in the levels' mean rewards."""
    variance: Any


class _World(NamedTuple):
    tables: Laws
    outcomes: Payouts
    discounts: Float[Array, " H"]


def valued(model: Fitted, target: Target, discounts: np.ndarray, key: PRNGKeyArray) -> Valued:
    steps, parts, states = model.steps, components(target), model.tables.start.shape[1]
    # Where no episode ends, a shift of the rewards would only cost float32 its digits.
    shift = steps.log.reward.mean() * (not steps.log.ends.any())
    outcomes = model.outcomes._replace(means=np.float32(model.outcomes.means - shift))
    tables = model.tables._replace(logger=jnp.ones((1, states, 1), jnp.float32))
    world, policy = _World(tables, outcomes, jnp.float32(discounts)), parts[0].policy
    work = steps.symbols * states * len(discounts)
    is_table = isinstance(policy, TablePolicy | StationaryPolicy) and not target.reads_reals
    if is_table and work * np.prod(policy.probs.shape[-2:]) < _EXACT_ENTRIES:
        shown = np.zeros(steps.symbols, np.int32)
        shown[steps.symbol] = np.asarray(target.observations)[steps.log.observation.codes]
        found = [_exact(policy.windows, world, own.policy.probs, shown) for own in parts]
    else:
        episodes = int(np.clip(_AT_ONCE // len(discounts), 16, 2048))
        chunks = max(_SIMULATED_STEPS // (episodes * len(discounts) * len(parts)), 1)
        keys, pool = jax.random.split(key, (len(parts), chunks)), readings(model)
        found = [
            _simulated(
                (target.actions, episodes), world, own.policy, target.observations, pool, row
            )
            for own, row in zip(parts, keys, strict=True)
        ]
    value, slopes, variance = jax.tree.map(lambda *own: np.mean(own, axis=0), *found)
    return Valued(float(value) + shift * discounts.sum(), slopes, float(variance) / len(parts))


@QuickProgram
@exactly
def _exact(windows: Any, world: _World, probs: Array, shown: Int[Array, " O"]) -> Valued:
    """`shown` is the table's number for each symbol."""
    (tables, outcomes, discounts), seen = world, windows.observations
    probs = jnp.float32(probs).reshape(-1, windows.count, windows.actions)

    def value(tilts: Laws, means: Array) -> Float[Array, ""]:
        own = tilted(tables, tilts)
        rewards = hidden.mean_rewards(own, outcomes._replace(means=means))
        emission = own.emission @ jax.nn.one_hot(shown, seen, dtype=jnp.float32)
        after = emission[np.arange(1, windows.actions + 1) % len(emission)]
        moves = hidden.transitions(own, outcomes)

        def advance(chances: Float[Array, "W S"], step: Array) -> tuple[Array, Array]:
            flows = chances[:, None] * probs.at[step].get(mode="clip")[..., None]
            later = jnp.einsum("was,ast,ato->waot", flows, moves, after)
            return later.reshape(-1, *chances.shape).sum(axis=0), (flows * rewards[None]).sum()

        first = jnp.pad(emission[0].T * own.start[:1], ((0, windows.count - seen), (0, 0)))
        steps = jnp.arange(len(discounts), dtype=jnp.int32)
        return discounts @ jax.lax.scan(advance, first, steps)[1]

    found = jax.value_and_grad(value, (0, 1))(jax.tree.map(jnp.zeros_like, tables), outcomes.means)
    return Valued(*found, 0.0)


@QuickProgram
def _simulated(
    sizes: tuple, world: _World, policy: Any, members: Any, pool: Array, keys: PRNGKeyArray
) -> Valued:
    """A chunk of episodes for each key. The policy is shown the `members` that `pool` lists."""
    (actions, episodes), (tables, outcomes, discounts) = sizes, world
    states, laws = tables.start.shape[1], jax.tree.map(thresholds, tables)
    rewards, levels = hidden.mean_rewards(tables, outcomes), outcomes.means.shape[1]

    def shown(before: Array, state: Array, draws: Float[Array, "2 N"]) -> tuple[Array, Any]:
        symbol = draw(laws.emission, before % len(laws.emission) * states + state, draws[0])
        place = state, symbol, jnp.int32(draws[1] * pool.shape[2])
        return symbol, take(members, pool.at[place].get(mode="clip"))

    def advance(now: tuple, row: tuple[Array, PRNGKeyArray, Array]) -> tuple[tuple, tuple]:
        (state, before, symbol, carry, live), (step, key, draws) = now, row
        action = actions.index(chosen := policy.act(key, step, carry))
        outcome, later = jnp.divmod(draw(laws.moves, action * states + state, draws[0]), states)
        level = draw(laws.levels, action * states + state, draws[1])
        level += outcome * levels // len(outcomes.ends) * (tables.levels.shape[2] == 1)
        begins = jnp.full_like(state, step == 0)
        lanes = Lanes(begins, before, symbol, action, outcome, level, jnp.int32(live) - 1)
        symbol, observation = shown(action + 1, later, draws[2:])
        carry = jax.vmap(policy.memory.advance)(carry, chosen, observation)
        now = later, action + 1, symbol, carry, live & ~outcomes.ends[outcome]
        return now, (lanes, jnp.where(live, rewards[action, state], 0))

    def chunk(key: PRNGKeyArray) -> tuple[Array, Any]:
        keys, zeros = jax.random.split(key, len(discounts) + 1), jnp.zeros(episodes, jnp.int32)
        draws = jax.random.uniform(keys[0], (len(keys), 4, episodes), jnp.float32)
        state = draw(laws.start, zeros, draws[0, 0])
        symbol, observation = shown(zeros, state, draws[0, 2:])
        first = state, zeros, symbol, jax.vmap(policy.memory.first)(observation), zeros == 0
        steps = jnp.arange(len(discounts), dtype=jnp.int32), keys[1:], draws[1:]
        lanes, expected = jax.lax.scan(advance, first, steps)[1]

        def surrogate(tilts: Laws, means: Array) -> Float[Array, ""]:
            """Its gradient is the value's, by the score of what a log would hold."""
            paid = discounts[:, None] * jnp.where(
                lanes.row < 0, 0, means[lanes.action, lanes.level]
            )
            tails = jax.lax.stop_gradient(discounted_tails(paid, jnp.float32(1)))
            scores = hidden.filtered(tilted(tables, tilts), lanes).whole
            return (paid + scores * (tails - tails.mean(axis=1, keepdims=True))).sum(axis=0).mean()

        slopes = jax.grad(surrogate, (0, 1))(jax.tree.map(jnp.zeros_like, tables), outcomes.means)
        return (discounts[:, None] * expected).sum(axis=0), slopes

    returns, slopes = jax.lax.map(chunk, keys)
    slopes = jax.tree.map(lambda own: own.mean(axis=0), slopes)
    return Valued(returns.mean(), slopes, returns.var() / returns.size)
