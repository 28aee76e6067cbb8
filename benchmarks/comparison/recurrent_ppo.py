"""PPO with a GRU that reads the observation, the previous action and the step."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from benchmarks.comparison import training
from jaxpoac.core.env import horizon_of
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.models.tabular import Tabular, TabularSimulator

_WIDTH = 32
_CLIP = 0.2
_GAE_LAMBDA = 0.95
_CRITIC_WEIGHT = 0.5
_SCALE_DECAY = 0.9
_JUDGING_EPISODES = 50_000

Params = Any


class _Network(nn.Module):
    actions: int

    @nn.compact
    def __call__(
        self, hidden: Float[Array, "N D"], inputs: Float[Array, "T N F"]
    ) -> tuple[Float[Array, "N D"], Float[Array, "T N A"], Float[Array, "T N"]]:
        embedded = nn.relu(nn.Dense(_WIDTH, name="embedding")(inputs))
        hidden, outputs = nn.RNN(nn.GRUCell(_WIDTH), time_major=True, return_carry=True)(
            embedded, initial_carry=hidden
        )
        # The skip lets the heads read the present before the GRU has learned to pass it on.
        outputs = jnp.concatenate([outputs, embedded], axis=-1)
        heads = nn.Dense(self.actions + 1, name="heads")(outputs)
        return hidden, nn.log_softmax(heads[..., :-1]), heads[..., -1]


class _Episodes(NamedTuple):
    inputs: Float[Array, "H N F"]
    actions: Int[Array, "H N"]
    log_probs: Float[Array, "H N"]
    values: Float[Array, "H N"]
    rewards: Float[Array, "H N"]


@pytree_dataclass
class _RecurrentPPO:
    env: TabularSimulator
    learning_rate: float
    entropy_bonus: float
    rounds: int = static()


def _build(model: Tabular, memory: int, steps: int, **setting: float) -> _RecurrentPPO:
    del memory  # The GRU may remember the whole episode.
    rounds = training.ppo_rounds(steps, horizon_of(model))
    return _RecurrentPPO(model.simulator(), rounds=rounds, **setting)


def _apply(env: TabularSimulator, params: Params, hidden: Array, inputs: Array) -> Any:
    return _Network(env.actions).apply(params, hidden, inputs)


def _inputs(
    env: TabularSimulator,
    observation: Int[Array, " N"],
    previous: Int[Array, " N"],
    step: Int[Array, ""],
) -> Float[Array, "1 N F"]:
    indices = (observation, previous, jnp.full_like(observation, step))
    codes = map(jax.nn.one_hot, indices, (env.observations, env.actions, horizon_of(env)))
    return jnp.concatenate(list(codes), axis=-1)[None]


def _play(
    env: TabularSimulator, params: Params, key: PRNGKeyArray, count: int, noise: float
) -> _Episodes:
    """Whole episodes: `noise` 1 samples the policy, and 0 takes its likeliest action."""

    def act(carry: tuple, step: Int[Array, ""]) -> tuple[tuple, _Episodes]:
        state, observation, previous, hidden = carry
        for_action, for_env = jax.random.split(jax.random.fold_in(for_steps, step))
        inputs = _inputs(env, observation, previous, step)
        hidden, (log_probs,), (values,) = _apply(env, params, hidden, inputs)
        action = jnp.argmax(log_probs + noise * jax.random.gumbel(for_action, log_probs.shape), -1)
        state, observation, reward = env.step_batch(for_env, state, action)
        record = _Episodes(inputs[0], action, _chosen(log_probs, action), values, reward)
        return (state, observation, action, hidden), record

    for_reset, for_steps = jax.random.split(key)
    no_action = jnp.full(count, -1, jnp.int32)
    start = (*env.reset_batch(for_reset, count), no_action, jnp.zeros((count, _WIDTH)))
    return jax.lax.scan(act, start, jnp.arange(horizon_of(env)))[1]


def _chosen(table: Float[Array, "*batch A"], action: Int[Array, "*batch"]) -> Array:
    return (table * jax.nn.one_hot(action, table.shape[-1])).sum(axis=-1)


def _returns(env: TabularSimulator, episodes: _Episodes) -> Float[Array, " N"]:
    return (env.discount ** jnp.arange(horizon_of(env))[:, None] * episodes.rewards).sum(axis=0)


def advantages(
    rewards: Float[Array, "H N"],
    values: Float[Array, "H N"],
    discount: Float[Array, ""],
    decay: float,
) -> Float[Array, "H N"]:
    """Generalised advantage estimates for episodes that end after the last row."""
    errors = rewards + discount * jnp.pad(values[1:], ((0, 1), (0, 0))) - values

    def back(later: Array, error: Array) -> tuple[Array, Array]:
        return (error + discount * decay * later,) * 2

    return jax.lax.scan(back, jnp.zeros_like(errors[0]), errors, reverse=True)[1]


def _loss(
    params: Params, ppo: _RecurrentPPO, played: _Episodes, advantage: Float[Array, "H N"]
) -> Float[Array, ""]:
    hidden = jnp.zeros((advantage.shape[1], _WIDTH))
    _, log_probs, values = _apply(ppo.env, params, hidden, played.inputs)
    ratio = jnp.exp(_chosen(log_probs, played.actions) - played.log_probs)
    standard = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    gain = jnp.minimum(ratio * standard, ratio.clip(1 - _CLIP, 1 + _CLIP) * standard)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=-1)
    misfit = optax.l2_loss(values, played.values + advantage)
    return jnp.mean(_CRITIC_WEIGHT * misfit - gain - ppo.entropy_bonus * entropy)


def _initial_params(env: TabularSimulator, key: PRNGKeyArray) -> Params:
    """Normal weights and a uniform policy. One draw compiles seconds faster than one a layer."""
    index = jnp.zeros(1, jnp.int32)
    example = (jnp.zeros((1, _WIDTH)), _inputs(env, index, index, index[0]))
    shapes = jax.eval_shape(_Network(env.actions).init, key, *example)
    deviations = {"embedding": 0.5, "GRUCell_0": _WIDTH**-0.5, "heads": 0.0}

    def deviation(path: tuple, leaf: jax.ShapeDtypeStruct) -> Array:
        return jnp.full(leaf.shape, deviations[path[1].key] if path[-1].key == "kernel" else 0.0)

    flat, unflatten = ravel_pytree(jax.tree.map_with_path(deviation, shapes))
    return unflatten(flat * jax.random.normal(key, flat.shape))


def _train(ppo: _RecurrentPPO, key: PRNGKeyArray) -> training.Trained:
    env, count = ppo.env, training.PPO_EPISODES
    updates = training.PPO_EPOCHS * training.PPO_MINIBATCHES
    optimiser = optax.flatten(
        optax.chain(
            optax.clip_by_global_norm(training.PPO_MAX_GRADIENT),
            optax.adam(training.ppo_schedule(ppo.learning_rate, ppo.rounds), eps=1e-5),
        )
    )

    def one_round(carry: tuple, key: PRNGKeyArray) -> tuple[tuple, Float[Array, ""]]:
        params, moments, mean_square = carry
        for_play, for_order = jax.random.split(key)
        played = _play(env, params, for_play, count, noise=1)
        returns = _returns(env, played)
        # Rewards are divided by the recent size of returns, so one grid suits every scale.
        latest = jnp.mean(returns**2)
        averaged = optax.incremental_update(mean_square, latest, _SCALE_DECAY)
        mean_square = jnp.where(mean_square > 0, averaged, latest)
        rewards = played.rewards * jax.lax.rsqrt(mean_square + 1e-8)
        advantage = advantages(rewards, played.values, env.discount, _GAE_LAMBDA)

        def update(fit: tuple, chosen: Int[Array, " n"]) -> tuple[tuple, None]:
            params, moments = fit
            batch = jax.tree.map(lambda leaf: leaf[:, chosen], (played, advantage))
            change, moments = optimiser.update(jax.grad(_loss)(params, ppo, *batch), moments)
            return (optax.apply_updates(params, change), moments), None

        order = jax.random.uniform(for_order, (training.PPO_EPOCHS, count)).argsort()
        (params, moments), _ = jax.lax.scan(update, (params, moments), order.reshape(updates, -1))
        return (params, moments, mean_square), returns.mean()

    for_params, for_rounds = jax.random.split(key)
    params = _initial_params(env, for_params)
    start = (params, optimiser.init(params), jnp.float32(0))
    (params, *_), returns = jax.lax.scan(one_round, start, jax.random.split(for_rounds, ppo.rounds))
    return training.ppo_trained(params, returns, horizon_of(env))


@jax.jit
def _mean_return(
    env: TabularSimulator, params: Params, key: PRNGKeyArray, noise: float
) -> Float[Array, ""]:
    return _returns(env, _play(env, params, key, _JUDGING_EPISODES, noise)).mean()


def _judge(model: Tabular, params: Params, key: PRNGKeyArray) -> float:
    return max(float(_mean_return(model.simulator(), params, key, noise)) for noise in (0.0, 1.0))


TRAINER = training.Trainer(_build, _train, _judge)
