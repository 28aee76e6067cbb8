"""Building the actor-critic."""

import functools
from typing import Any

import jax
import optax

from jaxpoac.core.checks import nonnegative
from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.env import Env
from jaxpoac.learn.builders.assembly import delta_of, discount_of
from jaxpoac.learn.builders.optimizers import checked_optimizer
from jaxpoac.learn.builders.options import Options
from jaxpoac.learn.streams.actor_critic import EPOCHS, MINIBATCHES, ActorCritic
from jaxpoac.learn.streams.learner import StreamLearner
from jaxpoac.learn.streams.schedule import STEPS, divide_streams
from jaxpoac.policies.network_parts import network_parts

_RATE = 2e-3


def actor_critic(env: Env, options: Options) -> StreamLearner:
    # A traced discount cannot shorten the episodes that are measured.
    discount = 1.0 if isinstance(env.discount, jax.core.Tracer) else float(env.discount)
    budget = divide_streams(options.steps, options.batch, env.horizon, discount)
    reader, network = network_parts(
        env.observation_space, env.action_space, options.memory, options.actor
    )
    floats = (STEPS + 1) * budget.batch * (reader.scaler.mean.size + 4 * network.head.size)
    check_fits_device("One round's steps", 24 * floats, "Lower `batch` or `memory`.")
    optimizer = checked_optimizer(
        _default_optimizer(budget.learning_rounds * EPOCHS * MINIBATCHES)
        if options.optimizer is None
        else options.optimizer
    )
    optimism = nonnegative("optimism", options.optimism)
    search = ActorCritic(
        reader,
        discount_of(env),
        optimism,
        network,
        optax.with_extra_args_support(optimizer),
        env.horizon,
    )
    return StreamLearner(env, search, delta_of(options), budget)


@functools.cache
def _default_optimizer(updates: int) -> optax.GradientTransformationExtraArgs:
    """Muon for the trunk's kernels, and Adam for the rest. Equal budgets share a compilation."""

    def kinds(params: Any) -> Any:
        def kind(path: tuple, leaf: Any) -> str:
            return "muon" if leaf.ndim == 2 and "'trunk'" in jax.tree_util.keystr(path) else "adam"

        return jax.tree.map_with_path(kind, params)

    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.partition(
            {"muon": _orthogonal_momentum(), "adam": optax.scale_by_adam(eps=1e-6)}, kinds
        ),
        optax.scale_by_learning_rate(optax.linear_schedule(_RATE, _RATE / 20, updates)),
    )


def _orthogonal_momentum() -> optax.GradientTransformation:
    """With steps about a fifth of Adam's first ones in size, whatever the kernel's shape."""

    def axes(kernels: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), kernels)

    muon = optax.contrib.scale_by_muon(
        ns_steps=3, beta=0.9, nesterov=False, weight_dimension_numbers=axes
    )
    return optax.chain(
        muon, optax.stateless_with_tree_map(lambda step, _: 0.2 * max(step.shape) ** 0.5 * step)
    )
