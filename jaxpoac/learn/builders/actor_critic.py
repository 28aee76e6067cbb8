"""Building the actor-critic and PPO from the same parts."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxpoac.core.checks import checked_setting, nonnegative
from jaxpoac.core.devices import accelerator_room
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, choice
from jaxpoac.core.pytrees import ByIdentity
from jaxpoac.core.settings import defaults_of
from jaxpoac.core.sharding import Devices
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.learn.actor_critic.bonuses import EllipticalBonus
from jaxpoac.learn.actor_critic.coverage import Coverage
from jaxpoac.learn.actor_critic.exploration import Exploration
from jaxpoac.learn.actor_critic.heads import Heads, exploring_heads, plain_head
from jaxpoac.learn.actor_critic.losses import ALL_TERMS, PPO_TERMS, LossTerm, LossWeights
from jaxpoac.learn.actor_critic.optimizers import DefaultOptimizer, OwnOptimizer
from jaxpoac.learn.actor_critic.search import ActorCritic, Sizes
from jaxpoac.learn.builders.assembly import delta_of, discount_of
from jaxpoac.learn.builders.default_parts import chosen_parts
from jaxpoac.learn.builders.optimizers import checked_optimizer
from jaxpoac.learn.builders.options import Options
from jaxpoac.learn.builders.own_parts import check_bonus, check_modules, check_terms
from jaxpoac.learn.builders.round_sizes import (
    check_divides,
    check_round_fits,
    round_fits,
    usual_minibatches,
)
from jaxpoac.learn.collection.streams import Streams
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.selection.heat import Heat
from jaxpoac.learn.stream_budget import check_steps, default_batch, divide_streams
from jaxpoac.memory.readings import Reader
from jaxpoac.policies.modules import traced
from jaxpoac.policies.network_parts import Parts, network_parts, with_last_action

_IMITATION_MARGIN = 2
_MOST_RATE_GAIN = 2


@dataclasses.dataclass(frozen=True)
class _Method:
    """How the two methods differ, besides their heads and the defaults of their settings."""

    name: str
    finalists: tuple[str, ...]
    terms: tuple[LossTerm, ...]
    batch: int
    learning_rate: float
    advantage_floor: float
    most_hazard: float
    muon: bool
    auxiliary: bool


_ACTOR_CRITIC = _Method(
    "actor-critic",
    ("greedy", "greedy-likeliest", "optimistic", "optimistic-likeliest"),
    ALL_TERMS,
    batch=64,
    learning_rate=2e-3,
    advantage_floor=0.1,
    most_hazard=0.05,
    muon=True,
    auxiliary=True,
)
_PPO = _Method(
    "ppo",
    ("greedy", "greedy-likeliest"),
    PPO_TERMS,
    batch=16,
    learning_rate=1e-3,
    advantage_floor=1e-8,
    most_hazard=0.0,
    muon=False,
    auxiliary=False,
)


def actor_critic(env: Env, options: Options) -> Learner:
    settings = _checked_settings(_ACTOR_CRITIC, options)
    options = dataclasses.replace(options, memory=0) if options.memory is None else options
    optimism = nonnegative("optimism", options.optimism)
    heads = exploring_heads(*_head_settings(env, settings), optimism)
    if options.exploration_bonus is None:
        heads = heads._replace(boost=jnp.where(heads.curious, 0, heads.boost))
    return _assemble(env, options, settings, _ACTOR_CRITIC, heads)


def ppo(env: Env, options: Options) -> Learner:
    settings = _checked_settings(_PPO, options)
    memory = 0 if options.memory is None else with_last_action(options.memory)
    options = dataclasses.replace(options, memory=memory)
    return _assemble(env, options, settings, _PPO, plain_head(*_head_settings(env, settings)))


def _checked_settings(method: _Method, options: Options) -> dict[str, Any]:
    if options.optimizer is not None:
        for name in ("learning_rate", "max_grad_norm"):
            if getattr(options, name) is not None:
                raise InputError(f"`{name}` has no effect with `optimizer`. Set it there.")
    given = {name: value for name, value in vars(options).items() if value is not None}
    return {
        name: checked_setting(name, given.get(name, default))
        for name, default in defaults_of(method.name).items()
    }


def _head_settings(env: Env, settings: dict[str, Any]) -> tuple[Any, Any, Any, Any]:
    return discount_of(env), settings["gamma"], settings["gae_lambda"], settings["entropy_coef"]


def _assemble(
    env: Env, options: Options, settings: dict[str, Any], method: _Method, heads: Heads
) -> Learner:
    # A traced discount cannot shorten the episodes that are measured.
    discount = 1.0 if isinstance(env.discount, jax.core.Tracer) else float(env.discount)
    length, epochs = settings["rollout_length"], settings["epochs"]
    steps, devices = check_steps(options.steps), _devices(env, options.devices)
    chosen = chosen_parts(method.name, env, options)
    parts = Parts(
        options.memory,
        actor=options.actor,
        **(chosen if chosen["reach"] else dict(chosen, reach=0)),
        width=settings["width"],
        heads=len(heads.share),
        auxiliary=method.auxiliary,
    )
    reader, network, names = network_parts(env.observation_space, env.action_space, parts)
    check_modules(reader, network)
    batch = options.batch
    if batch is None:
        # A simulator outside JAX is as slow beside an accelerator as anywhere.
        room = accelerator_room() if env.runs_in_jax else None
        fits = functools.partial(round_fits, reader, settings["width"], length)
        batch = default_batch(method.batch, steps, length, devices.count, room, fits)
    budget = divide_streams(
        steps,
        batch,
        env.horizon,
        discount,
        length=length,
        finalists=len(method.finalists),
        devices=devices.count,
    )
    widening = max(budget.batch / method.batch, 1)
    minibatches = settings["minibatches"] or usual_minibatches(budget.batch, widening)
    check_divides(minibatches, budget.batch, length, reader.needs_order)
    check_round_fits(reader, settings["width"], length, budget.batch)

    if (updates := budget.learning_rounds * epochs * minibatches) > MAX_COUNT:
        raise InputError(
            f"That is {updates:,} gradient steps, and Optax counts up to {MAX_COUNT:,}. "
            "Raise `batch` and keep `minibatches`, or lower `steps`."
        )
    optimizer: DefaultOptimizer | OwnOptimizer
    if options.optimizer is None:
        if (rate := settings["learning_rate"]) is None:
            rate = jnp.float32(method.learning_rate * min(widening**0.25, _MOST_RATE_GAIN))
        optimizer = DefaultOptimizer(rate, settings["max_grad_norm"], updates, method.muon)
    else:
        optimizer = OwnOptimizer(checked_optimizer(options.optimizer))
    zero = jnp.float32(0)
    weights = LossWeights(
        settings["clip_eps"],
        settings["value_coef"],
        heads.first_entropy,
        settings.get("imitation_coef", zero),
        settings.get("auxiliary_coef", zero),
    )
    # Dropping episodes at the discount's rate gives each step the weight that it deserves.
    hazard, exploration = jnp.minimum(1 - discount_of(env), method.most_hazard), None
    if len(heads.share) > 1:
        exploration = _exploration(options.exploration_bonus, reader, env.horizon, hazard)
    search = ActorCritic(
        reader,
        heads,
        weights,
        jnp.float32(method.advantage_floor),
        jnp.float32(_IMITATION_MARGIN),
        optimizer,
        exploration,
        network,
        (*method.terms, *check_terms(options.losses)),
        names,
        Sizes(budget.batch, epochs, minibatches, env.horizon, devices),
        method.name,
        method.finalists,
    )
    streams = Streams(
        discount_of(env), hazard, budget.batch, length, budget.reach, budget.fades, devices
    )
    learner = Learner(
        env,
        search,
        streams,
        Heat(discount_of(env), budget),
        delta_of(options),
        devices,
        steps > MAX_COUNT,
    )
    if options.losses:
        traced("losses", lambda: learner.step(learner.init(jax.random.key(0))))
    if exploration and isinstance(exploration.bonus, ByIdentity):
        check_bonus(exploration.bonus, reader, env, (length, budget.batch))
    return learner


def _exploration(given: Any, reader: Reader, horizon: int, hazard: Any) -> Exploration:
    if isinstance(given, str):
        choice("bonus", given, ("elliptical",))
        observed = reader.fixed.observations.width
        return Exploration(Coverage(hazard, observed, horizon), EllipticalBonus(observed), horizon)
    return Exploration(None, None if given is None else ByIdentity(given), horizon)


def _devices(env: Env, count: int | None) -> Devices:
    devices = Devices.first(count)
    if devices.members and jax.process_count() > 1 and not env.runs_in_jax:
        raise InputError("`devices` can span processes only if the environment runs in JAX.")
    return devices
