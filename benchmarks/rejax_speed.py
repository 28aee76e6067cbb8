"""The actor-critic's steps per second against rejax's PPO: `python -m benchmarks.rejax_speed`.

It needs the packages of `benchmarks/comparison/requirements.txt`. Both sides get gymnax's CartPole,
its observation alone, 64 streams of 32 steps, and 2 epochs of 4 minibatches under Adam. Each
network has two ReLU layers of one width. rejax has one for its policy and one for its value, where
ours shares a trunk. The actor-critic does not explore. rejax evaluates nothing, so ours is timed
both without and with the race that chooses and measures its policy.
"""

import functools

import flax.linen as nn
import gymnax
import jax
import optax
from rejax import PPO

import jaxpoac
from benchmarks.timing import in_turns

BUDGET, STREAMS, RATE = 256_000, 64, 1e-3
STEPS, EPOCHS, MINIBATCHES = 32, 2, 4


class Trunk(nn.Module):
    width: int

    @nn.compact
    def __call__(self, inputs):
        return nn.relu(nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(inputs))))


def compare(width: int) -> None:
    env, params = gymnax.make("CartPole-v1")
    ours = jaxpoac.actor_critic(
        jaxpoac.from_gymnax(env, params, horizon=params.max_steps_in_episode),
        memory=0,
        optimism=0,
        steps=BUDGET,
        batch=STREAMS,
        actor=Trunk(width),
        optimizer=optax.chain(optax.clip_by_global_norm(0.5), optax.adam(RATE)),
    )
    theirs = PPO.create(
        env=env,
        env_params=params,
        agent_kwargs={"hidden_layer_sizes": (width, width), "activation": "relu"},
        total_timesteps=BUDGET,
        eval_freq=BUDGET,
        skip_initial_evaluation=True,
        num_envs=STREAMS,
        num_steps=STEPS,
        num_epochs=EPOCHS,
        num_minibatches=MINIBATCHES,
        learning_rate=RATE,
        max_grad_norm=0.5,
    ).replace(eval_callback=lambda _, state, key: state.env_state.time.mean())
    key = jax.random.key(0)
    rounds = ours.budget.learning_rounds
    learning, whole, other = in_turns(
        lambda: ours.advance(ours.init(key), rounds),
        functools.partial(ours.run, key),
        functools.partial(jax.jit(theirs.train), key),
    )
    own, raced, other = rounds * STREAMS * STEPS / learning, learning / whole, BUDGET / other
    ratios = f"{own / other:.2f}x, or {raced * own / other:.2f}x with the race"
    print(f"width {width}: {own:,.0f} steps/s; rejax {other:,.0f}; {ratios}", flush=True)


if __name__ == "__main__":
    compare(64)
    compare(128)
