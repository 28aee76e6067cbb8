"""Larger state spaces, on which memory and action-dependent emissions become the plain case."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float

from jaxpoac.core.checks import finite_array
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.exact.families import family_of
from jaxpoac.geometry.bellman import check_discount, check_stationary
from jaxpoac.models.tabular import Names, Tabular

MAX_MEMORY = 64


def prepare(
    env: Env, *, discount: float | None = None, memory: int = 0, remember_actions: bool = True
) -> Tabular:
    """`env` as a discounted model with `emission[S,O]`, whose policies need no memory.

    With `memory`, the observations are windows, numbered as in a saved policy, and a state is a
    state of `env` with a window. Without `remember_actions` a window holds observations alone, and
    its past is first filled with independent draws from the start's observation distribution.
    Otherwise, if emissions depend on the action, a state is a state of `env` with its last action.
    The horizon is dropped.

    Actions with the same emission share a copy of a state, and copies that nothing enters are
    dropped. Rows that a file has rounded are scaled to sum to 1. If all actions have the same
    emission, the start state emits an observation, which in a `.POMDP` episode it does not.

    Args:
        env: A tabular model that does not vary with time.
        discount: Below 1. Replaces the model's own.
        memory: How many past observation-action pairs the policy sees.
        remember_actions: Whether a window holds actions too.

    Examples:
        >>> model = geometry.prepare(jaxpoac.load("tiger"), discount=0.95, memory=1)
        >>> model.names.states[0]
        'tiger-left seeing hear-left listen hear-left'
    """
    if (tables := family_of(env).as_tabular()) is None:
        raise InputError(f"Value sets need a model's tables, which a {type(env).__name__} lacks.")
    env = tables
    check_stationary(env.transition, env.reward)
    factor = check_discount(
        finite_array("discount", env.discount if discount is None else discount)
    )
    memory = check_count("memory", memory, 0, MAX_MEMORY)
    emission = env.later_emission()
    model = dataclasses.replace(
        env,
        transition=_normalised(env.transition),
        emission=_normalised(emission if emission_depends_on_action(env) else emission[0]),
        start=_normalised(env.start),
        discount=float(factor),
        horizon=None,
    )
    return over_windows(model, memory, remember_actions)


def over_windows(model: Tabular, memory: int, remember_actions: bool = True) -> Tabular:
    """As `prepare`, for a model whose rows sum to one. It keeps its own first observation."""
    if memory:
        return _with_windows(model, memory, remember_actions)
    return _with_last_action(model) if model.emission.ndim == 3 else model


def emission_depends_on_action(env: Tabular) -> bool:
    return env.emission.ndim == 3 and bool((env.emission != env.emission[0]).any())


def fully_observable(model: Tabular) -> Tabular:
    """The same model with the state in plain view.

    Args:
        model: A model whose tables or matrices are known.

    Examples:
        >>> model = geometry.prepare(jaxpoac.load("tiger"), discount=0.9)
        >>> seen = geometry.fully_observable(model)
        >>> seen.observations == seen.states
        True
    """
    names = dataclasses.replace(model.names, observations=model.names.states)
    return dataclasses.replace(model, emission=np.eye(model.states), names=names)


def labels(model: Tabular, field: str) -> tuple[str, ...]:
    return tuple(model.label(field, index) for index in range(getattr(model, field)))


def _normalised(rows: Float[np.ndarray, "*rows K"]) -> Float[np.ndarray, "*rows K"]:
    """Model files round their probabilities, and an unbounded horizon magnifies the loss."""
    return rows / rows.sum(axis=-1, keepdims=True)


def _with_last_action(model: Tabular) -> Tabular:
    """One copy of each state for each distinct emission that it can be entered with."""
    emissions = np.concatenate([model.first_emission()[None], model.emission])
    entered = np.concatenate([model.start[None], model.transition.sum(axis=0)]) > 0
    causes, states = np.nonzero(entered)
    distinct, copy = np.unique(
        np.column_stack([states, emissions[causes, states]]), axis=0, return_inverse=True
    )
    original = distinct[:, 0].astype(int)
    size = 8 * len(original) ** 2 * model.actions
    check_fits("The model with the last action in its state", size, "Use a smaller model.")
    is_copy = np.zeros((model.actions + 1, len(original)))
    is_copy[causes, copy] = 1
    cause_names, state_names = (
        np.array(["start", *labels(model, "actions")]),
        labels(model, "states"),
    )
    names = tuple(
        f"{state_names[state]} after {'/'.join(cause_names[entries > 0])}"
        for state, entries in zip(original, is_copy.T, strict=True)
    )
    return Tabular(
        transition=model.transition[original][:, :, original] * is_copy[1:],
        emission=distinct[:, 1:],
        reward=model.reward[original],
        start=model.start[original] * is_copy[0],
        discount=model.discount,
        names=dataclasses.replace(model.names, states=names),
    )


def _with_windows(model: Tabular, memory: int, remember_actions: bool) -> Tabular:
    """The current observation joins the state too, because the next window depends on it."""
    states, actions, observations = model.states, model.actions, model.observations
    kept = actions if remember_actions else 1
    pasts = (observations * kept) ** memory
    windows = pasts * observations
    size = 8 * (windows * states) ** 2 * actions
    check_fits(f"The model with memory {memory}", size, "Lower the memory.")

    window, action = np.ogrid[:windows, :actions]
    next_past = (window * kept + action % kept) % pasts
    transition = np.einsum(
        "waz,sat,ato->wsazot", np.eye(pasts)[next_past], model.transition, model.later_emission()
    ).reshape(windows * states, actions, windows * states)

    first = model.first_emission()
    past = np.ones(1)
    for _ in range(memory):
        pair = np.eye(1, observations * actions)[0] if remember_actions else model.start @ first
        past = np.kron(past, pair)
    start = np.einsum("z,s,so->zos", past, model.start, first).ravel()

    entered = np.flatnonzero(start + transition.sum(axis=(0, 1)))
    fields = ("observations", "actions")[: 1 + remember_actions] * memory + ("observations",)
    histories = tuple(map(" ".join, itertools.product(*(labels(model, f) for f in fields))))
    state_names = labels(model, "states")
    names = tuple(f"{state_names[i % states]} seeing {histories[i // states]}" for i in entered)
    return Tabular(
        transition=transition[entered][:, :, entered],
        emission=np.eye(windows)[entered // states],
        reward=model.reward[entered % states],
        start=start[entered],
        discount=model.discount,
        names=Names(names, model.names.actions, histories),
    )
