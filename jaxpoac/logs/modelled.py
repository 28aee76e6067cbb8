"""A policy's value in a fitted model, and how far each episode pulls it.

An episode's pull is its score, times the inverse of the Fisher information, times the value's
gradient. That is what refitting on a resample would give, to first order.
"""

import functools
from typing import Any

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
from jaxpoac.logs.hidden import Lanes, Outcomes, Tables, normalised
from jaxpoac.logs.intervals import Influenced
from jaxpoac.logs.readings import readings
from jaxpoac.logs.target import Target, components
from jaxpoac.policies.tables import StationaryPolicy, TablePolicy

_EXACT_ENTRIES, _SIMULATED_STEPS, _SIMULATED_AT_ONCE, _SOLVING = 2**26, 2**21, 2**17, 60


def modelled_value(
    model: Fitted, target: Target, horizon: int, discount: float, key: PRNGKeyArray
) -> Influenced:
    steps, log = model.steps, model.steps.log
    tables = model.tables._replace(
        logger=jnp.ones((1, model.tables.start.shape[1], 1), jnp.float32)
    )
    outcomes = model.outcomes._replace(means=np.float32(model.outcomes.means))
    discounts, found = np.float32(discount ** np.arange(horizon)), []
    for own in (parts := components(target)):
        policy = own.policy
        is_table = isinstance(policy, TablePolicy | StationaryPolicy)
        if (
            is_table
            and np.prod(policy.probs.shape[-2:]) * steps.symbols * tables.start.size * horizon
            < _EXACT_ENTRIES
        ):
            shown = np.zeros(steps.symbols, np.int32)
            shown[steps.symbol] = np.asarray(own.observations)[log.observation.codes]
            found.append(
                (
                    *_exactly_valued(
                        policy.windows, tables, outcomes, policy.probs, shown, discounts
                    ),
                    0.0,
                )
            )
        else:
            found.append(_simulated(model, tables, outcomes, own, discounts, key, len(parts)))
    value, (slopes, by_mean), variance = jax.tree.map(lambda *own: np.mean(own, axis=0), *found)
    slopes = slopes._replace(logger=np.zeros_like(model.tables.logger))
    scale = max(float(np.abs(own).max()) for own in slopes) or 1.0
    pulls, unexplained = _pulls(
        _SOLVING,
        model.tables,
        model.prior,
        model.lanes,
        jax.tree.map(lambda own: own / scale, slopes),
    )
    rows = np.asarray(model.lanes.row)
    influence = scale * np.bincount(log.episode[rows[rows >= 0]], np.asarray(pulls)[rows >= 0])
    cell = steps.action, steps.level
    alike = np.bincount(flat := np.ravel_multi_index(cell, by_mean.shape))[flat]
    influence += np.bincount(
        log.episode, by_mean[cell] * (log.reward - model.outcomes.means[cell]) / alike
    )
    # The pulls sum to a step of Newton's method, which EM and the prior stopped short of.
    facts = {"states": model.states, "logger_saw_state": model.saw_state}
    return Influenced(
        float(value + influence.sum()),
        influence,
        facts,
        float(variance / len(parts) + scale**2 * unexplained),
    )


def _tilted(tables: Tables, tilts: Tables) -> Tables:
    """Near zero, the tilts are changes of the logits."""
    return normalised(jax.tree.map(lambda table, tilt: table * (1 + tilt), tables, tilts))


@QuickProgram
@exactly
def _exactly_valued(
    windows: Any,
    tables: Tables,
    outcomes: Outcomes,
    probs: Array,
    shown: Int[Array, " O"],
    discounts: Array,
) -> tuple[Float[Array, ""], tuple[Tables, Array]]:
    """A table's value, and its gradient in the tilts and in the levels' means."""
    probs = jnp.float32(probs).reshape(-1, windows.count, windows.actions)

    def value(tilts: Tables, means: Array) -> Float[Array, ""]:
        own = _tilted(tables, tilts)
        rewards = hidden.mean_rewards(own, outcomes._replace(means=means))
        emission = own.emission @ jax.nn.one_hot(shown, windows.observations, dtype=jnp.float32)
        after = emission[np.arange(1, windows.actions + 1) % len(emission)]
        moves = hidden.transitions(own, outcomes)

        def advance(chances: Float[Array, "W S"], step: Array) -> tuple[Array, Array]:
            flows = chances[:, None] * probs.at[step].get(mode="clip")[..., None]
            later = jnp.einsum("was,ast,ato->waot", flows, moves, after)
            return later.reshape(-1, *chances.shape).sum(axis=0), (flows * rewards[None]).sum()

        first = jnp.pad(
            (own.start[0, :, None] * emission[0]).T,
            ((0, windows.count - windows.observations), (0, 0)),
        )
        return (
            discounts @ jax.lax.scan(advance, first, jnp.arange(len(discounts), dtype=jnp.int32))[1]
        )

    return jax.value_and_grad(value, (0, 1))(jax.tree.map(jnp.zeros_like, tables), outcomes.means)


def _simulated(
    model: Fitted,
    tables: Tables,
    outcomes: Outcomes,
    target: Target,
    discounts: np.ndarray,
    key: PRNGKeyArray,
    share: int,
) -> tuple[float, Any, float]:
    """The same of any policy, and the value's variance."""
    pool = target.observations, readings(model)
    episodes = int(np.clip(_SIMULATED_AT_ONCE // len(discounts), 16, 2048))
    keys = jax.random.split(key, max(_SIMULATED_STEPS // (episodes * len(discounts) * share), 1))
    returns, slopes = _played(
        (target.actions, episodes), tables, outcomes, target.policy, pool, discounts, keys
    )
    returns = np.asarray(returns, float)
    return (
        returns.mean(),
        jax.tree.map(lambda own: np.mean(own, axis=0), slopes),
        returns.var() / returns.size,
    )


@QuickProgram
def _played(
    sizes: tuple[Any, int],
    tables: Tables,
    outcomes: Outcomes,
    policy: Any,
    pool: tuple,
    discounts: Array,
    keys: PRNGKeyArray,
) -> tuple[Float[Array, "chunks N"], Any]:
    (actions, episodes), (members, labels) = sizes, pool
    states, laws = tables.start.shape[1], jax.tree.map(thresholds, tables)
    rewards, levels = hidden.mean_rewards(tables, outcomes), outcomes.means.shape[1]

    def shown(before: Array, state: Array, draws: Float[Array, "2 N"]) -> tuple[Array, Any]:
        symbol = draw(laws.emission, before % len(laws.emission) * states + state, draws[0])
        place = state, symbol, jnp.int32(draws[1] * labels.shape[2])
        return symbol, take(members, labels.at[place].get(mode="clip"))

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
        symbol, observation = shown(
            zeros, state := draw(laws.start, zeros, draws[0, 0]), draws[0, 2:]
        )
        first = state, zeros, symbol, jax.vmap(policy.memory.first)(observation), zeros == 0
        steps = jnp.arange(len(discounts), dtype=jnp.int32), keys[1:], draws[1:]
        lanes, expected = jax.lax.scan(advance, first, steps)[1]

        def surrogate(tilts: Tables, means: Array) -> Float[Array, ""]:
            """Its gradient is the value's, by the score of what the policy could see."""
            paid = jnp.where(
                lanes.row >= 0, discounts[:, None] * means[lanes.action, lanes.level], 0
            )
            tails = jax.lax.stop_gradient(discounted_tails(paid, jnp.float32(1)))
            scores = hidden.log_chances(_tilted(tables, tilts), lanes)[0]
            return (paid + scores * (tails - tails.mean(axis=1, keepdims=True))).sum(axis=0).mean()

        slopes = jax.grad(surrogate, (0, 1))(jax.tree.map(jnp.zeros_like, tables), outcomes.means)
        return (discounts[:, None] * expected).sum(axis=0), slopes

    return jax.lax.map(chunk, keys)


@QuickProgram
def _pulls(
    turns: int, tables: Tables, prior: Tables, chunks: Lanes, slopes: Tables
) -> tuple[Float[Array, "chunks L N"], Float[Array, ""]]:
    """Each step's, and the variance along what the log says nothing of, which only the prior holds."""
    level = jax.tree.map(jnp.zeros_like, tables)
    damping = jax.tree.map(lambda table, own: table + own + 1e-6, tables, prior)
    counts = hidden.over_chunks(functools.partial(hidden.expected_counts, tables), chunks)[0]

    def scored(lanes: Lanes) -> Any:
        return jax.linearize(
            lambda tilts: hidden.log_chances(_tilted(tables, tilts), lanes)[0], level
        )[1]

    def informed(tilts: Tables) -> Tables:
        def of_chunk(lanes: Lanes) -> Tables:
            scores = scored(lanes)
            return jax.linear_transpose(scores, level)(scores(tilts))[0]

        return jax.tree.map(
            lambda own, weight, tilt: own + weight * tilt,
            hidden.over_chunks(of_chunk, chunks),
            damping,
            tilts,
        )

    def rescaled(tilts: Tables) -> Tables:
        return jax.tree.map(
            lambda tilt, count, weight: tilt / (count + weight), tilts, counts, damping
        )

    tilts = jax.scipy.sparse.linalg.cg(informed, slopes, tol=0.01, maxiter=turns, M=rescaled)[0]
    unexplained = sum((weight * tilt**2).sum() for weight, tilt in zip(damping, tilts, strict=True))
    return jax.lax.map(lambda lanes: scored(lanes)(tilts), chunks), unexplained
