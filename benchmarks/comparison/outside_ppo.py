"""rejax's PPO, unmodified, on stacked windows. Only its own environment can import this."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, Float, PRNGKeyArray
from rejax import PPO

from benchmarks.comparison import training
from benchmarks.comparison.stacked import StackedWindows
from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.exact.evaluation import value
from jaxpoac.memory.windows import make_windows
from jaxpoac.models.tabular import Tabular


class _GymnaxWindows(StackedWindows):
    default_params = None

    def action_space(self, env: Env) -> spaces.Discrete:
        return spaces.Discrete(self.windows.actions)

    def observation_space(self, env: Env) -> spaces.Box:
        return spaces.Box(0, 1, jax.eval_shape(self.all_features).shape[-1:])


@pytree_dataclass
class _OutsidePPO:
    env: Env
    learning_rate: float
    entropy_bonus: float
    view: _GymnaxWindows = static()
    rounds: int = static()


def _build(model: Tabular, memory: int, steps: int, **setting: float) -> _OutsidePPO:
    horizon = horizon_of(model)
    view = _GymnaxWindows(make_windows(model.observations, model.actions, memory, horizon), horizon)
    rounds = training.ppo_rounds(steps, horizon)
    return _OutsidePPO(model.simulator(), view=view, rounds=rounds, **setting)


def _train(ppo: _OutsidePPO, key: PRNGKeyArray) -> training.Trained:
    view = ppo.view
    round_steps = training.PPO_EPISODES * view.horizon
    algorithm = PPO.create(
        env=view,
        total_timesteps=ppo.rounds * round_steps,
        eval_freq=round_steps,
        skip_initial_evaluation=True,
        num_envs=training.PPO_EPISODES,
        num_steps=view.horizon,
        num_epochs=training.PPO_EPOCHS,
        num_minibatches=training.PPO_MINIBATCHES,
        max_grad_norm=training.PPO_MAX_GRADIENT,
        normalize_rewards=True,
    ).replace(
        env_params=ppo.env,
        gamma=ppo.env.discount,
        learning_rate=training.ppo_schedule(ppo.learning_rate, ppo.rounds),
        ent_coef=ppo.entropy_bonus,
        # The default would spend time on evaluation episodes of its own.
        eval_callback=lambda _, state, key: state.env_state.last_return.mean(),
    )
    state, returns = algorithm.train(key)

    features = view.all_features()
    inputs = features.reshape(-1, features.shape[-1])

    def log_probs(action: Array) -> Float[Array, "H W"]:
        actions = jnp.full(len(inputs), action)
        params = state.actor_ts.params
        flat, _ = algorithm.actor.apply(params, inputs, actions, method="log_prob_entropy")
        return flat.reshape(features.shape[:2])

    logits = jax.vmap(log_probs, out_axes=-1)(jnp.arange(view.windows.actions))
    return training.ppo_trained(jax.nn.softmax(logits), returns, view.horizon)


def _judge(model: Tabular, probs: Float[np.ndarray, "H W A"], key: PRNGKeyArray) -> float:
    greedy = np.eye(model.actions)[probs.argmax(axis=-1)]
    return max(float(value(model, probs)), float(value(model, greedy)))


TRAINER = training.Trainer(_build, _train, _judge)
