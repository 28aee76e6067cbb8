"""Steps per second of learning rounds, for many seeds at once and at each precision."""

import functools
import importlib.util
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp

import jaxpoac
from benchmarks.accelerator.records import PRECISIONS
from benchmarks.timing import best_seconds
from jaxpoac.core.settings import defaults_of
from jaxpoac.runs.engines.layout import lay_out, on_host

BATCHES = {"actor_critic": 64, "ppo": 16}
"""Those of a CPU, since here the seeds fill the device."""


def task() -> str:
    """The peer plays only gymnax's tasks."""
    return "gymnax:CartPole-v1" if importlib.util.find_spec("gymnax") else "ending-t-maze"


def steps_per_second(name: str, seeds: int, **settings) -> dict[str, float]:
    """`name` is one of our builders, or memorax. Seeds go side by side as far as they fit."""
    method = "ppo" if name == "memorax" else name
    learner = getattr(jaxpoac, method)(jaxpoac.load(task()), batch=BATCHES[method], **settings)
    together = lay_out([on_host(learner)], seeds * jax.device_count(), vectorize=True).width
    rounds = max(8 // seeds, 1)
    steps = rounds * learner.batch * learner.collection.length
    if name == "memorax":
        from benchmarks.memorax_speed import like

        peer = like(learner, (defaults_of(method) | settings)["width"])
        init, play = peer.init, lambda now: peer.train(*now, steps)[1]
    else:
        # A round that varied by seed would run both arms of each branch.
        init, play = learner.init, lambda now: learner.advance(now._replace(round=zero), rounds)

    zero, states = jnp.int32(0), jax.jit(jax.vmap(init))(jax.random.split(jax.random.key(0), seeds))
    lowered = []
    for precision in PRECISIONS.values():
        with jax.default_matmul_precision(precision):
            each = functools.partial(jax.lax.map, play, batch_size=together)
            lowered.append(jax.jit(each).lower(states))
    with ThreadPoolExecutor() as pool:
        programs = list(pool.map(lambda own: own.compile(), lowered))
    seconds = [best_seconds(functools.partial(own, states), 2, 0.5) for own in programs]
    return {label: seeds * steps / own for label, own in zip(PRECISIONS, seconds, strict=True)}
