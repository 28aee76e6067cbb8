"""rejax's PPO, unmodified, at the sizes and settings that `jaxpoac.ppo` has by default.

It has no memory, so it is shown the task's window and the step.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from gymnax.environments import spaces
from jaxtyping import Array, Float, Int, PRNGKeyArray
from rejax import PPO

from benchmarks.field.stacked import Restarting, Stack
from jaxpoac.core.pytrees import pytree_dataclass, static

_ENVIRONMENTS, _LENGTH, _EPOCHS, _MINIBATCHES = 16, 128, 4, 4


class _WithSpaces(Restarting):
    default_params = None

    def action_space(self, env: Any) -> spaces.Discrete:
        return spaces.Discrete(self.stack.actions)

    def observation_space(self, env: Any) -> spaces.Box:
        return spaces.Box(-jnp.inf, jnp.inf, (self.stack.width,))


@pytree_dataclass
class _Policy:
    params: Any
    mean: Float[Array, " width"]
    variance: Float[Array, " width"]
    actor: Any = static()
    memory: Stack = static()
    greedy: bool = static()

    def act(self, key: PRNGKeyArray, step: Int[Array, ""], carry: Any) -> Int[Array, " N"]:
        inputs = (jax.vmap(self.memory.features)(carry) - self.mean) / (self.variance + 1e-8) ** 0.5
        choices = self.actor.apply(self.params, inputs, method="_action_dist")
        return choices.mode() if self.greedy else choices.sample(seed=key)


def train(env: Any, key: PRNGKeyArray, memory: int | None, steps: int, **rates: float) -> list[Any]:
    """The last policy, as it draws its actions and as it takes the likeliest."""
    stack = Stack(env.observation_space, env.actions, env.horizon, memory)
    return _train(env.simulator(), key, stack, steps // (_ENVIRONMENTS * _LENGTH), **rates)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _train(
    env: Any,
    key: PRNGKeyArray,
    stack: Stack,
    rounds: int,
    learning_rate: float = 1e-3,
    entropy_coef: float = 0.01,
) -> list[_Policy]:
    steps, updates = rounds * _ENVIRONMENTS * _LENGTH, rounds * _EPOCHS * _MINIBATCHES
    algorithm = PPO.create(
        env=_WithSpaces(stack),
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "relu"},
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=_ENVIRONMENTS,
        num_steps=_LENGTH,
        num_epochs=_EPOCHS,
        num_minibatches=_MINIBATCHES,
        max_grad_norm=0.5,
        normalize_observations=stack.memory is None,
        normalize_rewards=True,
    ).replace(
        env_params=env,
        gamma=jnp.where(env.discount < 1, env.discount, 0.99),
        learning_rate=optax.linear_schedule(learning_rate, learning_rate / 20, updates),
        ent_coef=entropy_coef,
        eval_callback=lambda *_: None,
    )
    state, _ = algorithm.train(key)
    learned = state.actor_ts.params, state.obs_rms_state.mean, state.obs_rms_state.var
    return [_Policy(*learned, algorithm.actor, stack, greedy) for greedy in (False, True)]
