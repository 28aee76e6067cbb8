"""Building the actor-critic and PPO from the same parts."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxpoac.core.checks import checked_delta, checked_setting, nonnegative
from jaxpoac.core.devices import accelerator_room, check_fits_device
from jaxpoac.core.env import Env, check_env, discount_of, known_discount, simulator_with_horizon
from jaxpoac.core.errors import InputError, choice, if_in_reach
from jaxpoac.core.pytrees import ByIdentity
from jaxpoac.core.settings import OPTIMISM, defaults_of
from jaxpoac.core.sharding import Devices
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.learn.actor_critic import round_sizes
from jaxpoac.learn.actor_critic.constants import Constants, checked_constants
from jaxpoac.learn.actor_critic.coverage import Coverage
from jaxpoac.learn.actor_critic.default_parts import architecture_for
from jaxpoac.learn.actor_critic.heads import Schedule, exploring_heads, plain_head
from jaxpoac.learn.actor_critic.losses import ALL_TERMS, PPO_TERMS, LossTerm, LossWeights
from jaxpoac.learn.actor_critic.optimizers import DefaultOptimizer, OwnOptimizer
from jaxpoac.learn.actor_critic.own_parts import CheckedBonus, check_modules, check_terms
from jaxpoac.learn.actor_critic.update import ActorCritic, Sizes
from jaxpoac.learn.collection.parallel_envs import ParallelEnvs
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.selection.paired import Paired, candidate_names
from jaxpoac.learn.selection.parallel_budget import Rounds, check_steps, default_batch
from jaxpoac.networks.architecture import DEFAULT_ACTOR, Architecture
from jaxpoac.networks.assembly import Assembled, assemble, with_last_action
from jaxpoac.networks.modules import checked_optimizer, traced
from jaxpoac.networks.reader import Reader

_MOST_RATE_GAIN = 2


@dataclasses.dataclass(frozen=True)
class _Method:
    """How the two methods differ, besides their heads and the defaults of their settings."""

    returned: tuple[str, ...]
    """The names of the heads that can be."""
    terms: tuple[LossTerm, ...]
    batch: int
    learning_rate: float
    muon: bool
    heads: int


_METHODS = {
    "actor-critic": _Method(
        ("greedy", "optimistic"),
        ALL_TERMS,
        batch=64,
        learning_rate=2e-3,
        muon=True,
        heads=3,
    ),
    "ppo": _Method(
        ("greedy",),
        PPO_TERMS,
        batch=16,
        learning_rate=1e-3,
        muon=False,
        heads=1,
    ),
}


def build_learner(
    name: str,
    env: Env,
    *,
    memory: Any,
    steps: int,
    optimism: Any = OPTIMISM,
    delta: Any,
    batch: int | None,
    devices: int | None,
    actor: Any = None,
    optimizer: Any = None,
    bonus: Any = "elliptical",
    losses: Any = (),
    constants: Any = None,
    **given: Any,
) -> Learner:
    """The method of this `name`, from the arguments of its public function."""
    check_env(env)
    method, env, settings = _METHODS[name], simulator_with_horizon(env), _checked(name, given)
    if optimizer is not None:
        for idle in ("learning_rate", "max_grad_norm"):
            if given.get(idle) is not None:
                raise InputError(f"`{idle}` has no effect with `optimizer`. Set it there.")
    constants = checked_constants(constants)
    if method.heads == 1:
        constants = dataclasses.replace(constants, advantage_floor=0.0, drop_rate=0.0)
    schedule = _heads(method, env, settings, optimism, bonus, constants)
    length, epochs = settings["rollout_length"], settings["epochs"]
    steps, shared = check_steps(steps), _devices(env, devices)
    reader, network, architecture = _network(method, env, memory, actor, settings)
    check_modules(reader, network)
    if batch is None:
        # A simulator outside JAX is as slow beside an accelerator as anywhere.
        room = accelerator_room() if env.runs_in_jax else None
        fits = functools.partial(round_sizes.round_fits, reader, architecture.width, length)
        batch = default_batch(method.batch, steps, length, shared.count, room, fits)
        # A round keeps every image, which fewer environments make room for.
        while reader.encoder is not None and batch % (8 * shared.count) == 0 and not fits(batch):
            batch //= 2
    rounds = Rounds(length, len(candidate_names(method.returned)), env.horizon, known_discount(env))
    budget = rounds.divide(steps, batch, shared.count)
    widening = max(budget.batch / method.batch, 1)
    minibatches = settings["minibatches"] or round_sizes.usual_minibatches(budget.batch, widening)
    round_sizes.check_divides(minibatches, budget.batch, length, reader.needs_order)
    for need in round_sizes.round_needs(reader, architecture.width, length, budget.batch):
        check_fits_device(*need)
    if method.heads > 1:
        for need in round_sizes.exploring_needs(reader, length, budget, constants):
            check_fits_device(*need)

    if (updates := budget.learning_rounds * epochs * minibatches) > MAX_COUNT:
        raise InputError(
            f"That is {updates:,} gradient steps, and Optax counts up to {MAX_COUNT:,}. "
            "Raise `batch` and keep `minibatches`, or lower `steps`."
        )
    if optimizer is None:
        if (rate := settings["learning_rate"]) is None:
            rate = jnp.float32(method.learning_rate * min(widening**0.25, _MOST_RATE_GAIN))
        optimizer = DefaultOptimizer(
            rate, settings["max_grad_norm"], constants.last_rate, updates, method.muon
        )
    else:
        optimizer = OwnOptimizer(checked_optimizer(optimizer))
    zero = jnp.float32(0)
    weights = LossWeights(
        settings["clip_eps"],
        settings["value_coef"],
        schedule.first.entropy,
        settings.get("imitation_coef", zero),
        settings.get("auxiliary_coef", zero),
        constants,
    )
    # Dropping episodes at the discount's rate gives each step the weight that it deserves.
    hazard = jnp.minimum(1 - discount_of(env), constants.drop_rate)
    bonus = _bonus(bonus, reader, budget.reach, hazard, constants) if method.heads > 1 else None
    search = ActorCritic(
        reader,
        schedule,
        weights,
        discount_of(env),
        optimizer,
        bonus,
        network,
        (*method.terms, *check_terms(losses)),
        architecture,
        Sizes(budget.batch, epochs, minibatches, env.horizon, budget.reach, shared),
        name,
        candidate_names(method.returned),
    )
    sizes = budget.batch, budget.measured, length, budget.reach
    envs = ParallelEnvs(
        discount_of(env), hazard, *sizes, budget.fades, budget.learning_rounds, shared
    )
    learner = Learner(
        env,
        search,
        envs,
        Paired(discount_of(env), budget),
        checked_delta(delta),
        shared,
        steps > MAX_COUNT,
    )
    if isinstance(bonus, CheckedBonus):
        jax.eval_shape(
            lambda: _first_round(dataclasses.replace(search, terms=method.terms), learner)
        )
    if losses:
        traced("losses", lambda: _first_round(search, learner))
    return learner


def fitting_batch(env: Env, steps: int, batches: Sequence[int], memory: Any) -> int | None:
    """The first of `batches` with which the actor-critic's defaults suit `steps` and the memory."""
    method, env = _METHODS["actor-critic"], simulator_with_horizon(env)
    settings = _checked("actor-critic", {})
    length = settings["rollout_length"]
    rounds = Rounds(length, len(candidate_names(method.returned)), env.horizon, known_discount(env))
    paid = [batch for batch in batches if rounds.pays(steps, batch)]
    built: Any = paid and if_in_reach(lambda: _network(method, env, memory, None, settings))
    fitting = (
        batch
        for batch in paid
        if round_sizes.round_fits(built.reader, settings["width"], length, batch)
    )
    return next(fitting, None) if built else None


def _checked(name: str, given: dict[str, Any]) -> dict[str, Any]:
    usual = defaults_of(name)
    return {
        key: checked_setting(key, usual[key] if given.get(key) is None else given[key])
        for key in usual
    }


def _heads(
    method: _Method,
    env: Env,
    settings: dict[str, Any],
    optimism: Any,
    bonus: Any,
    constants: Constants,
) -> Schedule:
    rates = discount_of(env), settings["gamma"], settings["gae_lambda"], settings["entropy_coef"]
    if method.heads == 1:
        return plain_head(*rates, constants)
    if bonus is None:
        constants = dataclasses.replace(constants, curious_floor=0.0, curious_claim=0.0)
    return exploring_heads(*rates, nonnegative("optimism", optimism), constants)


def _network(
    method: _Method, env: Env, memory: Any, actor: Any, settings: dict[str, Any]
) -> Assembled:
    explores, memory = method.heads > 1, 0 if memory is None else memory
    given = Architecture(
        memory=memory if explores else with_last_action(memory),
        actor=DEFAULT_ACTOR if actor is None else actor,
        heads=method.heads,
        auxiliary=explores,
        **{name: settings[name] for name in Architecture._fields if name in settings},
    )
    return assemble(env.observation_space, env.action_space, architecture_for(env, given, explores))


def _first_round(search: ActorCritic, learner: Learner) -> Any:
    learner = dataclasses.replace(learner, search=search)
    return learner.step(learner.init(jax.random.key(0)))


def _bonus(given: Any, reader: Reader, reach: int, hazard: Any, constants: Constants) -> Any:
    if not isinstance(given, str):
        return None if given is None else CheckedBonus(ByIdentity(given))
    choice("bonus", given, ("elliptical",))
    sizes = constants.bonus_features, min(reach, constants.bonus_steps)
    return Coverage(
        hazard, constants.discovery, constants.static_limit, reader.fixed.observations.width, *sizes
    )


def _devices(env: Env, count: int | None) -> Devices:
    devices = Devices.first(count)
    if devices.members and jax.process_count() > 1 and not env.runs_in_jax:
        raise InputError("`devices` can span processes only if the environment runs in JAX.")
    return devices
