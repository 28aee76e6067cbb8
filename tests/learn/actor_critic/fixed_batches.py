"""Learners and fixed batches whose updates are on record in `fixtures/updates.npz`."""

import dataclasses

import flax.linen as nn
import numpy as np

import jaxpoac
from jaxpoac.core.spaces import Box

STEPS, STREAMS, ROUNDS = 32, 16, 3


def three_heads(**settings):
    env = jaxpoac.outside_env(horizon=20, actions=3, observations=4, can_end=True)
    parts = {"attention": False, "records": False}
    learner = jaxpoac.actor_critic(env, steps=20_000, batch=STREAMS, **parts, **settings)
    # The record has fixed shares, one lambda, no bonus for each step, no forgiveness and no margin.
    heads, zeros = learner.search.heads, np.zeros(3, np.float32)
    entropy = heads.first_entropy.at[2].mul(2)
    heads = heads._replace(
        boost=zeros, novelty_weight=zeros, gae_lambda=zeros + 0.7, first_entropy=entropy
    )
    heads = heads._replace(forgiveness=zeros, last_entropy=heads.last_entropy.at[2].mul(2))
    search = dataclasses.replace(learner.search, heads=heads, imitation_margin=zeros[0])
    learner = dataclasses.replace(learner, search=search)

    def batch(rng):
        paid, ends = rng.normal(size=(STEPS, 1)), np.arange(STEPS)[:, None] % 8 == 7
        return {
            "observations": rng.randint(4, size=(STEPS + 1, STREAMS)),
            "actions": rng.randint(3, size=(STEPS, STREAMS)),
            "rewards": paid.repeat(STREAMS, 1),
            "terminated": ends.repeat(STREAMS, 1),
        }

    return learner, batch


def cell_and_real_actions(**settings):
    actions = Box((2,), (-2.0,), (2.0,))
    env = jaxpoac.outside_env(
        horizon=100, actions=actions, observations=(3,), can_end=True, discount=0.9
    )
    parts = {"memory": (1, nn.GRUCell(4)), "actor": nn.Dense(8), "optimism": 0}
    learner = jaxpoac.actor_critic(env, steps=20_000, batch=STREAMS, **parts, **settings)

    def batch(rng):
        return {
            "observations": rng.normal(size=(STEPS + 1, STREAMS, 3)),
            "actions": (2 * rng.normal(size=(STEPS, STREAMS, 2))).clip(-2, 2),
            "rewards": rng.normal(size=(STEPS, STREAMS)),
            "terminated": rng.random_sample((STEPS, STREAMS)) < 0.2,
        }

    return learner, batch
