"""Building the actor-critic and PPO from the same parts."""

import dataclasses
import functools
import numbers
from typing import Any

import jax
import jax.numpy as jnp

from jaxpoac.core.checks import checked_setting, nonnegative
from jaxpoac.core.devices import accelerator_room, check_fits_device
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, TooLargeError, choice
from jaxpoac.core.pytrees import ByIdentity
from jaxpoac.core.settings import SWITCH, defaults_of
from jaxpoac.core.sharding import Devices
from jaxpoac.core.spaces import MAX_COUNT, Box
from jaxpoac.learn.actor_critic.bonuses import EllipticalBonus, StepBonus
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
from jaxpoac.learn.stream_budget import check_steps, default_batch, divide_streams
from jaxpoac.memory.counts import counted_pairs
from jaxpoac.memory.readings import Reader
from jaxpoac.memory.records import cell_size, worth_recording
from jaxpoac.policies.distributions import has_wide_bounds
from jaxpoac.policies.encoders import has_image
from jaxpoac.policies.modules import traced
from jaxpoac.policies.network_parts import Parts, network_parts, with_last_action

_MOST_ELLIPSES = 128
_MOST_REACH = 512
"""Unless more is asked for."""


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
    options = dataclasses.replace(options, memory=0) if options.memory is None else options
    optimism = nonnegative("optimism", options.optimism)
    heads = exploring_heads(*_head_settings(env, settings), optimism)
    return _assemble(env, options, settings, _ACTOR_CRITIC, heads)


def ppo(env: Env, options: Options) -> Learner:
    settings = _checked_settings(_PPO, options)
    memory = 0 if options.memory is None else with_last_action(options.memory)
    options = dataclasses.replace(options, memory=memory, exploration_bonus=None)
    return _assemble(env, options, settings, _PPO, plain_head(*_head_settings(env, settings)))


def chosen_parts(method: str, env: Env, options: Options) -> dict[str, Any]:
    """The parts that are set, or else follow from the spaces.

    A user's own parts get none beside them unasked, since their inputs may have a fixed size.
    """
    observations, actions, memory = env.observation_space, env.action_space, options.memory
    named = options.actor is None and isinstance(memory, str | numbers.Real)
    traces = (
        named and method == _ACTOR_CRITIC.name and str(memory).lower().lstrip().startswith("traces")
    )
    # A board's cells go to the records, which an encoder would hide them from.
    board = traces and cell_size(observations, actions) and worth_recording(observations, actions)
    flat = (
        board or not has_image(observations)
        if options.encoder is None
        else options.encoder == "flat"
    )
    suited = {
        "encoder": "conv" if named and not flat else "flat",
        "action_map": "sinh" if has_wide_bounds(actions) else "linear",
        # On control tasks, attention was measured to cost more than it gives.
        "attention": SWITCH[traces and not isinstance(actions, Box)],
        "records": SWITCH[traces and worth_recording(observations, actions)],
        "counts": SWITCH[bool(traces and flat and counted_pairs(observations))],
        "reach": _usual_reach(env),
    }
    given = {name: checked_setting(name, getattr(options, name)) for name in suited}
    parts = {name: suited[name] if given[name] is None else given[name] for name in suited}
    if parts["attention"] == "off" and given["reach"] is not None:
        raise InputError("`reach` has no effect without attention. Leave it out.")
    return parts if parts["attention"] == "on" else parts | {"reach": None}


def _usual_reach(env: Env) -> int:
    """The horizon or, if that is less, the steps over which the discount falls to a third."""
    discount = 1.0 if isinstance(env.discount, jax.core.Tracer) else float(env.discount)
    fades = max(round(1 / (1 - discount)), 32) if discount < 1 else _MOST_REACH
    return min(env.horizon or _MOST_REACH, fades, _MOST_REACH)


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
        fits = functools.partial(_fits, reader, settings["width"], length)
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
    _check_divides(minibatches, budget.batch, length, reader.needs_order)
    _check_fits(reader, settings["width"], length, budget.batch)

    if (updates := budget.learning_rounds * epochs * minibatches) > MAX_COUNT:
        raise InputError(
            f"That is {updates:,} gradient steps, and Optax counts up to {MAX_COUNT:,}. "
            "Raise `batch` and keep `minibatches`, or lower `steps`."
        )
    optimizer: DefaultOptimizer | OwnOptimizer
    if options.optimizer is None:
        rates = settings["learning_rate"], settings["max_grad_norm"]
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
    bonuses = _bonuses(options.exploration_bonus, reader, env.horizon)
    search = ActorCritic(
        reader,
        heads,
        weights,
        jnp.float32(method.advantage_floor),
        optimizer,
        network,
        bonuses,
        (*method.terms, *check_terms(options.losses)),
        names,
        Sizes(budget.batch, epochs, minibatches, env.horizon, devices),
        method.name,
        method.finalists,
    )
    # Dropping episodes at the discount's rate gives each step the weight that it deserves.
    hazard = jnp.minimum(1 - discount_of(env), method.most_hazard)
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
    if bonuses and isinstance(bonuses[0], ByIdentity):
        check_bonus(bonuses[0], reader, env, (length, budget.batch))
    return learner


def _bonuses(given: Any, reader: Reader, horizon: int) -> tuple[Any, ...]:
    if isinstance(given, str):
        choice("bonus", given, ("elliptical",))
        observed = reader.fixed.observations.width
        # In a long episode the late steps are always new, which drowns what else is.
        by_step = [StepBonus(observed, horizon)] * (horizon <= _MOST_ELLIPSES)
        return EllipticalBonus(observed), *by_step
    return () if given is None else (ByIdentity(given),)


def _devices(env: Env, count: int | None) -> Devices:
    devices = Devices.first(count)
    if devices.members and jax.process_count() > 1 and not env.runs_in_jax:
        raise InputError("`devices` can span processes only if the environment runs in JAX.")
    return devices


def _fits(reader: Reader, width: int, length: int, batch: int) -> bool:
    try:
        _check_fits(reader, width, length, batch)
    except TooLargeError:
        return False
    return True


def _check_fits(reader: Reader, width: int, length: int, batch: int) -> None:
    floats = reader.scaler.mean.size + 4 * reader.distribution.size + width
    floats += reader.observations.width * (reader.encoder is not None)
    steps = (length + 1) * batch
    remedy = "Lower `batch`, `rollout_length` or `memory`."
    check_fits_device("One round's steps", 24 * steps * floats, remedy)
    if (records := reader.records) is not None:
        rows = jax.eval_shape(lambda: records.read(records.first(records.observations.blank())))
        size = 12 * steps * len(rows) * (rows.shape[1] + 16)
        check_fits_device("The actions' records", size, "Lower `batch`, or set `records='off'`.")
    if (attention := reader.attention) is not None:
        events = attention.reach + length
        size = 24 * (events * (batch * attention.event_size + 2 * length) + 2 * steps * length)
        check_fits_device("Attention's events", size, "Lower `reach`, `batch` or `rollout_length`.")


def _check_divides(minibatches: int, batch: int, length: int, by_stream: bool) -> None:
    if by_stream and batch % minibatches:
        raise InputError(
            f"`minibatches` is {minibatches}, and must divide `batch`, which is {batch}: "
            "attention, a cell or an encoder trains on each environment's steps in order."
        )
    if batch * length % minibatches:
        raise InputError(
            f"`minibatches` is {minibatches}, and must divide a round's {batch * length:,} steps, "
            "which are `batch` times `rollout_length`."
        )
