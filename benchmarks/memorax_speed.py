"""`ppo` with a GRU against memorax's PPO, for speed: `python -m benchmarks.memorax_speed`.

It needs the packages of `benchmarks/memorax_requirements.txt`. Both sides get gymnax's CartPole and
the batch, rollout, epochs and minibatches that `ppo` has by default. A network embeds the
observation and the last action, and then has a GRU and two normalised ReLU layers, all of one
width. Each side has one such network. memorax cannot share it, so its value gets a bare linear
layer. Only learning rounds are timed.
"""

import argparse
import functools
from typing import Any

import flax.linen as nn
import gymnax
import jax
import optax

import jaxpoac
from benchmarks.timing import in_turns
from jaxpoac.core.settings import defaults_of

TASK = "CartPole-v1"


def like(learner: Any, width: int) -> Any:
    """memorax's PPO on `TASK`, with the sizes of this one of ours."""
    from memorax import algorithms, networks

    (env, params), sizes, usual = gymnax.make(TASK), learner.search.sizes, defaults_of("ppo")

    class Embedding(nn.Module):
        @nn.compact
        def __call__(self, observation, action, **_):
            taken = jax.nn.one_hot(action, env.num_actions)
            return nn.relu(nn.Dense(width)(jax.numpy.concatenate([observation, taken], axis=-1)))

    def network(head: nn.Module) -> nn.Module:
        trunk = networks.SequenceModelWrapper(networks.MLP((width, width), normalizer=nn.LayerNorm))
        torso = networks.Stack((networks.RNN(cell=nn.GRUCell(width)), trunk))
        return networks.Network(Embedding(), torso, head)

    config = algorithms.PPOConfig(
        name="ppo",
        num_envs=learner.batch,
        num_eval_envs=0,
        num_steps=learner.collection.length,
        gamma=0.99,
        gae_lambda=usual["gae_lambda"],
        num_minibatches=sizes.minibatches,
        update_epochs=sizes.epochs,
        normalize_advantage=True,
        clip_coef=usual["clip_eps"],
        clip_vloss=False,
        ent_coef=usual["entropy_coef"],
        vf_coef=usual["value_coef"],
    )
    optimizer = optax.chain(
        optax.clip_by_global_norm(usual["max_grad_norm"]),
        optax.adam(float(learner.search.optimizer.learning_rate)),
    )
    actor, bare = network(networks.heads.Categorical(env.num_actions)), networks.Identity()
    critic = networks.Network(bare, networks.SequenceModelWrapper(bare), networks.heads.VNetwork())
    return algorithms.PPO(config, env, params, actor, critic, optimizer, optimizer)


def compare(width: int, batch: int, rounds: int) -> None:
    ours = jaxpoac.ppo(jaxpoac.load(f"gymnax:{TASK}"), steps=10**8, width=width, batch=batch)
    theirs, key = like(ours, width), jax.random.key(0)
    steps = rounds * batch * ours.collection.length
    own, other = in_turns(
        functools.partial(ours.advance, ours.init(key), rounds),
        functools.partial(jax.jit(lambda *now: theirs.train(*now, steps)[1]), *theirs.init(key)),
    )
    speeds = f"{steps / own:,.0f} steps/s; memorax {steps / other:,.0f}"
    print(f"width {width}, batch {batch}: {speeds}; {other / own:.2f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=defaults_of("ppo")["width"])
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=10, help="in each timed call")
    compare(**vars(parser.parse_args()))
