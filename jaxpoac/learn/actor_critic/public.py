"""The public builders of the actor-critic and PPO."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env
from jaxpoac.core.errors import unknown_name
from jaxpoac.core.settings import DEFAULT_MEMORY, DELTA, OPTIMISM, SETTINGS, STEPS, defaults_of
from jaxpoac.learn.actor_critic.builder import build_learner
from jaxpoac.learn.actor_critic.constants import Constants
from jaxpoac.learn.loop import Learner

Builder = TypeVar("Builder", bound=Callable[..., Learner])


def _with_settings(method: str) -> Callable[[Builder], Builder]:
    """Spell out a builder's `**settings`, for `help` and for editors."""

    def spelt_out(builder: Any) -> Any:
        signature, own = inspect.signature(builder), defaults_of(method)
        *named, rest = signature.parameters.values()
        named += [inspect.Parameter(name, rest.KEYWORD_ONLY, default=own[name]) for name in own]
        builder.__signature__ = signature.replace(parameters=named)
        lines = [f"    {name}: {SETTINGS[name].summary}." for name in own]
        before, _, after = str(inspect.getdoc(builder)).partition("    **settings:")
        builder.__doc__ = before + "\n".join([*lines, after.partition("\n")[2]])
        return builder

    return spelt_out


@_with_settings("actor-critic")
def actor_critic(
    env: Env,
    *,
    memory: Any = DEFAULT_MEMORY["actor-critic"],
    steps: int = STEPS,
    optimism: Float[ArrayLike, ""] = OPTIMISM,
    delta: Float[ArrayLike, ""] = DELTA,
    batch: int | None = None,
    devices: int | None = None,
    actor: Any = None,
    optimizer: Any = None,
    bonus: Any = "elliptical",
    losses: Sequence[Callable[..., Any]] = (),
    constants: Constants | None = None,
    **settings: Any,
) -> Learner:
    """PPO with explorers, self-imitation and auxiliary predictions. No theorem covers it.

    Args:
        env: The environment.
        memory: "traces"; a window's length; "gru", "lstm" or "bilinear"; a Linen or NNX recurrent
            cell; an object with `first` and `advance`; or a pair of one of the others and a cell.
        steps: A cap on environment steps, those that choose and measure the policy included.
        optimism: The weight of what the optimistic head is paid for staying. At zero
            no environment explores.
        delta: The chance allowed of the interval missing.
        batch: How many environments run side by side: at least 4. The default is 64 on a CPU.
            On an accelerator it doubles, up to about 4,096 for each 80 GB, while the budget
            still buys 2,000 rounds. Pass `learner.batch` to repeat a run elsewhere.
        devices: How many of JAX's devices share the run, taken equally from each process. It must
            divide `batch`. They compute what one device would, to within rounding.
        actor: A Linen or NNX module from one input vector to the features that the heads read.
        optimizer: An Optax optimiser, in place of Muon and Adam at a falling rate.
        bonus: "elliptical", None, or an object with `init(key)` and `update(state, key, batch)`.
        losses: More loss terms, each a function `(outputs, batch, weights)` to a loss per step.
        constants: A `Constants`, to change the numbers that are not settings.
        **settings: Those in the table of settings. `encoder` may also be a Linen or NNX module.

    Examples:
        >>> env = jaxpoac.load("ending-t-maze:length=4,horizon=50")
        >>> learner = jaxpoac.actor_critic(env, steps=100_000, learning_rate=1e-3)
        >>> learner.batch
        64
    """
    return _build("actor-critic", **locals())


@_with_settings("ppo")
def ppo(
    env: Env,
    *,
    memory: Any = DEFAULT_MEMORY["ppo"],
    steps: int = STEPS,
    delta: Float[ArrayLike, ""] = DELTA,
    batch: int | None = None,
    devices: int | None = None,
    actor: Any = None,
    optimizer: Any = None,
    losses: Sequence[Callable[..., Any]] = (),
    constants: Constants | None = None,
    **settings: Any,
) -> Learner:
    """Plain PPO (Schulman et al., 2017), from the actor-critic's parts: the baseline.

    Args:
        env: The environment.
        memory: "gru", "lstm" or "bilinear"; a window's length, or 0 for none; or as in
            `actor_critic`. A cell reads the observation and the last action.
        steps: A cap on environment steps, those that choose and measure the policy included.
        delta: The chance allowed of the interval missing.
        batch: How many environments run side by side: at least 4. The default is 16 on a CPU,
            and doubles on an accelerator as in `actor_critic`.
        devices: As in `actor_critic`.
        actor: As in `actor_critic`.
        optimizer: An Optax optimiser, in place of Adam at a falling rate.
        losses: As in `actor_critic`.
        constants: As in `actor_critic`.
        **settings: Those in the table of settings. `encoder` may also be a Linen or NNX module.

    Examples:
        >>> env = jaxpoac.load("ending-t-maze:length=4,horizon=50")
        >>> jaxpoac.ppo(env, memory="lstm", steps=100_000, width=32).batch
        16
    """
    return _build("ppo", **locals())


def _build(method: str, env: Env, settings: dict[str, Any], **given: Any) -> Learner:
    if unknown := settings.keys() - defaults_of(method):
        raise unknown_name("setting", min(unknown), [*defaults_of(method), *given])
    return build_learner(method, env, **given, **settings)
