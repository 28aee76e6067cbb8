"""`provable`, `disprovable` and the baseline `ucbvi`."""

from typing import Any

from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.provable.builder import build_learner, warn_of_limits
from jaxpoac.learn.provable.options import DEFAULTS, Options


def provable(
    env: Env,
    *,
    memory: int = DEFAULTS.memory,
    future: int = DEFAULTS.future,
    steps: int = DEFAULTS.steps,
    search: str | None = None,
    policies: Any = None,
    critics: Any = None,
    optimism: Float[ArrayLike, ""] = DEFAULTS.optimism,
    radius: str | Float[ArrayLike, ""] = DEFAULTS.radius,
    delta: Float[ArrayLike, ""] = DEFAULTS.delta,
    min_reward: Float[ArrayLike, ""] | None = None,
    max_reward: Float[ArrayLike, ""] | None = None,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = DEFAULTS.output,
    future_policy: Float[ArrayLike, "... A"] | None = None,
    estimation_policy: Float[ArrayLike, "*W A"] | None = None,
    actor: Any = None,
    optimizer: Any = None,
    features: Any = None,
    width: int | None = None,
    action_scale: Float[ArrayLike, ""] = DEFAULTS.action_scale,
    truncation: Float[ArrayLike, ""] = DEFAULTS.truncation,
) -> Learner:
    """PROVABLE: optimism over the critics that the data has not ruled out.

    Args:
        env: The learner only resets and steps it.
        memory: How many past observation-action pairs the policy sees.
        future: How many observations, from the current one on, the critics see.
        steps: A cap on environment steps, those that choose the returned policy included.
        search: "linear" considers every critic. "grid", the default when classes are given,
            considers `policies` × `critics`. "chain" mixes their members freely across steps.
        policies: `[P,H,W,A]`, `[P,W,A]`, functions `(step, window) -> probabilities`, or a
            `Population`. For real actions, gains `[P,H,A,D]` or `[P,A,D]`.
        critics: `[G,H,W]`, `[G,W]`, functions `(step, window) -> value`, or a `Population`. With a
            future, W gives way to `past * futures + future`. For real actions, quadratic forms
            `[G,H,Y,Y]` or `[G,Y,Y]` of a 1, the remembered pairs and the future.
        optimism: For "linear": the weight of the exploration bonus.
        radius: For finite classes: "studentized", "bernstein", "theorem", or a fixed bound on the
            size of the Bellman error.
        delta: The chance allowed of losing the true pair, and of the interval missing.
        min_reward: With `max_reward`, bounds on one step's reward, which make the interval a proven
            one. A model's tables give their own. Learning never reads them.
        max_reward: See `min_reward`.
        batch: Episodes per round, or per probed step and round. Follows from `steps`.
        rounds: All rounds, those of evaluation included. Follows from `steps`.
        output: "best" returns the best candidate; "mixture" the uniform mixture of the policies
            played, as in the paper.
        future_policy: What acts during a future: `[A]`, `[O,A]`, `[K-1,O,A]`, or `[J,K-1,O,A]` for
            a uniform mixture of J such policies. Uniform by default.
        estimation_policy: What acts at the probed step: `[A]` or `[W,A]`. Uniform by default.
        actor: A Linen or NNX module from one standardised window to a logit per action. The default
            is linear, plus 32 ReLU units. Each step has its own variables, and the policy takes the
            largest logit. Only `params` is trained, and no random key is given. An NNX module
            starts at its own values, is never changed, and must take the whole window in its first
            layer.
        optimizer: An Optax optimiser or `optax.MultiSteps`; `optax.adam(0.02)` by default. Each
            step's actor has a copy, which sees that step's parameters and loss alone.
        features: What critics are linear in: a function of the raw window, an NNX module, or a
            Linen module and its frozen variables as a pair. A constant is added. By default the
            window, and its distances from 16 random planes.
        width: How many coordinates of the features a step keeps apart, of those that vary there.
            Any more are mixed in at random. By default all of your own features; otherwise 64, or
            1024 / horizon if that is more.
        action_scale: For real actions: their usual length. The design of "grid" has twice that
            radius; "linear" only starts from it.
        truncation: For real actions: samples past this many times the usual size are dropped.

    Examples:
        >>> learner = jaxpoac.provable(jaxpoac.load("tiger"), memory=1, batch=100, rounds=40)
        >>> learner.rounds
        40
    """
    return _build("provable", **locals())


def disprovable(
    env: Env,
    *,
    memory: int = DEFAULTS.memory,
    future: int = DEFAULTS.future,
    steps: int = DEFAULTS.steps,
    search: str | None = None,
    policies: Any = None,
    critics: Any = None,
    discriminators: Any = None,
    span: bool = False,
    future_policy: Float[ArrayLike, "... A"] | None = None,
    estimation_policy: Float[ArrayLike, "*W A"] | None = None,
    optimism: Float[ArrayLike, ""] = DEFAULTS.optimism,
    radius: str | Float[ArrayLike, ""] = DEFAULTS.radius,
    delta: Float[ArrayLike, ""] = DEFAULTS.delta,
    min_reward: Float[ArrayLike, ""] | None = None,
    max_reward: Float[ArrayLike, ""] | None = None,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = DEFAULTS.output,
) -> Learner:
    """DISPROVABLE: optimism over the pairs whose residual no discriminator can predict.

    To probe a step, the estimation policy acts there and at the `memory` steps before it. Other
    arguments are as in `provable`.

    Args:
        env: The environment.
        memory: How many past observation-action pairs the policy sees.
        future: How many observations, from the current one on, the critics see.
        steps: A cap on environment steps, those that choose the returned policy included.
        search: "grid", the default when classes are given, considers `policies` × `critics`.
            "linear" considers every policy, critic and discriminator of the window.
        policies: As in `provable`.
        critics: As in `provable`.
        discriminators: "past", the default for "grid", is every function of the last `memory`
            observation-action pairs. "window" also sees the current observation, which is sound
            only if the window reveals the state. A finite class is `[F,H,C]` or `[F,C]`, where C
            counts the pasts or the windows, or functions `(step, past) -> value`.
        span: Use all linear combinations of a finite class.
        future_policy: What acts during a future, as in `provable`.
        estimation_policy: What acts at the probed step, as in `provable`.
        optimism: For "linear": the weight of the exploration bonus.
        radius: A number bounds the root of twice the loss, in the units of the rewards.
        delta: The chance allowed of a bound failing.
        min_reward: With `max_reward`, bounds on one step's reward, for a proven interval.
        max_reward: See `min_reward`.
        batch: Episodes per round. Follows from `steps`.
        rounds: All rounds, those of evaluation included. Follows from `steps`.
        output: "best" or "mixture", as in `provable`.

    Examples:
        >>> env = jaxpoac.load("low-rank:states=16,horizon=3")
        >>> models = exact.model_variants(env, 3)
        >>> classes = exact.classes_from_models(models, memory=1)
        >>> table = exact.discriminators_from_models(models, classes)
        >>> learner = jaxpoac.disprovable(env, memory=1, discriminators=table, **classes._asdict())
    """
    return _build("disprovable", **locals())


def ucbvi(
    env: Env,
    *,
    memory: int = DEFAULTS.memory,
    steps: int = DEFAULTS.steps,
    bonus: Float[ArrayLike, ""] = DEFAULTS.bonus,
    delta: Float[ArrayLike, ""] = DEFAULTS.delta,
    min_reward: Float[ArrayLike, ""] | None = None,
    max_reward: Float[ArrayLike, ""] | None = None,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = DEFAULTS.output,
) -> Learner:
    """The baseline that takes windows for states. Shared arguments are as in `provable`.

    A cell tried n times earns `bonus / sqrt(n)`, in units of the range of the rewards seen.

    Args:
        env: The environment.
        memory: How many past observation-action pairs the policy sees.
        steps: A cap on environment steps, those that choose the returned policy included.
        bonus: The weight of exploration.
        delta: The chance allowed of a bound failing.
        min_reward: With `max_reward`, bounds on one step's reward, for a proven interval.
        max_reward: See `min_reward`.
        batch: Episodes per round. Follows from `steps`.
        rounds: All rounds, those of evaluation included. Follows from `steps`.
        output: "best" or "mixture", as in `provable`.

    Examples:
        >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
        >>> round(float(learner.run(jax.random.key(0)).estimate), 3)
        1.0
    """
    return _build("ucbvi", **locals())


def _build(method: str, env: Env, **settings: Any) -> Learner:
    learner = build_learner(method, env, options := Options(**settings))
    warn_of_limits(learner, options)
    return learner
