"""Building the actor-critic and PPO from the same parts."""

import dataclasses
import numbers
from typing import Any

import jax
import jax.numpy as jnp

from jaxpoac.core.checks import checked_setting, nonnegative
from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, choice
from jaxpoac.core.pytrees import ByIdentity
from jaxpoac.core.settings import defaults_of
from jaxpoac.learn.actor_critic.bonuses import EllipticalBonus, NoBonus
from jaxpoac.learn.actor_critic.heads import Heads, exploring_heads, plain_head
from jaxpoac.learn.actor_critic.losses import ALL_TERMS, PPO_TERMS, LossTerm, LossWeights
from jaxpoac.learn.actor_critic.optimizers import DefaultOptimizer, OwnOptimizer
from jaxpoac.learn.actor_critic.search import ActorCritic, Sizes
from jaxpoac.learn.builders.assembly import delta_of, discount_of
from jaxpoac.learn.builders.optimizers import checked_optimizer
from jaxpoac.learn.builders.options import Options
from jaxpoac.learn.builders.own_parts import check_bonus, check_modules, check_terms
from jaxpoac.learn.collection.streams import Streams
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.selection.heat import Heat
from jaxpoac.learn.stream_budget import divide_streams
from jaxpoac.memory.readings import Reader
from jaxpoac.policies.distributions import has_wide_bounds
from jaxpoac.policies.encoders import has_image
from jaxpoac.policies.network_parts import Parts, network_parts, with_last_action


@dataclasses.dataclass(frozen=True)
class _Method:
    """How the two methods differ, besides their heads and the defaults of their settings."""

    name: str
    finalists: tuple[str, ...]
    terms: tuple[LossTerm, ...]
    batch: int
    advantage_floor: float
    most_hazard: float
    muon: bool
    auxiliary: bool


_ACTOR_CRITIC = _Method(
    "actor-critic",
    ("greedy", "greedy-likeliest", "optimistic", "optimistic-likeliest"),
    ALL_TERMS,
    batch=64,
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
    advantage_floor=1e-8,
    most_hazard=0.0,
    muon=False,
    auxiliary=False,
)


def actor_critic(env: Env, options: Options) -> Learner:
    settings = _checked_settings(_ACTOR_CRITIC, options)
    optimism = nonnegative("optimism", options.optimism)
    heads = exploring_heads(*_head_settings(env, settings), optimism)
    return _assemble(env, options, settings, _ACTOR_CRITIC, heads)


def ppo(env: Env, options: Options) -> Learner:
    settings = _checked_settings(_PPO, options)
    memory = 0 if options.memory is None else with_last_action(options.memory)
    options = dataclasses.replace(options, memory=memory, exploration_bonus=None)
    return _assemble(env, options, settings, _PPO, plain_head(*_head_settings(env, settings)))


def suited_parts(env: Env, options: Options) -> dict[str, str]:
    """The parts that follow from the spaces. A user's own are built for the flat observation."""
    named = options.actor is None and isinstance(options.memory, str | numbers.Real)
    return {
        "encoder": "conv" if named and has_image(env.observation_space) else "flat",
        "action_map": "sinh" if has_wide_bounds(env.action_space) else "linear",
    }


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
    length, epochs, minibatches = (settings[n] for n in ("rollout_length", "epochs", "minibatches"))
    budget = divide_streams(
        options.steps,
        options.batch,
        env.horizon,
        discount,
        length=length,
        usual_batch=method.batch,
        finalists=len(method.finalists),
    )
    encoder, action_map = (
        suited if settings[name] is None else settings[name]
        for name, suited in suited_parts(env, options).items()
    )
    sizes = settings["width"], len(heads.share), method.auxiliary
    parts = Parts(options.memory, encoder, options.actor, action_map, *sizes)
    reader, network, names = network_parts(env.observation_space, env.action_space, parts)
    check_modules(reader, network)
    _check_divides(minibatches, budget.batch, length, reader.trains_through_time)
    floats = reader.scaler.mean.size + 4 * network.distribution.size + settings["width"]
    floats += env.observation_space.width * (reader.encoder is not None)
    size = 24 * (length + 1) * budget.batch * floats
    check_fits_device("One round's steps", size, "Lower `batch`, `rollout_length` or `memory`.")

    optimizer: DefaultOptimizer | OwnOptimizer
    if options.optimizer is None:
        rates = settings["learning_rate"], settings["max_grad_norm"]
        updates = budget.learning_rounds * epochs * minibatches
        optimizer = DefaultOptimizer(*rates, updates, method.muon)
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
    search = ActorCritic(
        reader,
        heads,
        weights,
        jnp.float32(method.advantage_floor),
        optimizer,
        network,
        _bonus(options.exploration_bonus, reader),
        (*method.terms, *check_terms(options.losses)),
        names,
        Sizes(budget.batch, epochs, minibatches, env.horizon),
        method.name,
        method.finalists,
    )
    # Dropping episodes at the discount's rate gives each step the weight that it deserves.
    hazard = jnp.minimum(1 - discount_of(env), method.most_hazard)
    streams = Streams(discount_of(env), hazard, budget.batch, length, budget.reach, budget.fades)
    learner = Learner(env, search, streams, Heat(discount_of(env), budget), delta_of(options))
    if isinstance(search.bonus, ByIdentity):
        check_bonus(search.bonus, reader, env, (length, budget.batch))
    return learner


def _bonus(given: Any, reader: Reader) -> Any:
    if isinstance(given, str):
        choice("bonus", given, ("elliptical",))
        return EllipticalBonus(reader.fixed.observations.width)
    return NoBonus() if given is None else ByIdentity(given)


def _check_divides(minibatches: int, batch: int, length: int, by_stream: bool) -> None:
    if by_stream and batch % minibatches:
        raise InputError(
            f"`minibatches` is {minibatches}, and must divide `batch`, which is {batch}: a cell or "
            "an encoder trains on each environment's steps in order."
        )
    if batch * length % minibatches:
        raise InputError(
            f"`minibatches` is {minibatches}, and must divide a round's {batch * length:,} steps, "
            "which are `batch` times `rollout_length`."
        )
