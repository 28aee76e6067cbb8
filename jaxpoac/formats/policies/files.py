"""Policy files: `.npz` archives whose `kind` says how to read the rest, or lists of vectors."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxpoac.core.checks import check_distributions, check_shape, finite_array
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, unknown_name
from jaxpoac.core.products import with_origins
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.exact.families import family_of
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.formats.files import PathLike, naming
from jaxpoac.formats.policies.beliefs import belief_arrays, belief_from_arrays
from jaxpoac.formats.policies.gains import linear_policy_arrays, linear_policy_from_arrays
from jaxpoac.formats.policies.graphs import graph_arrays, graph_from_arrays, holds_graph, read_graph
from jaxpoac.formats.policies.orders import in_order, with_unseen
from jaxpoac.formats.policies.translated import pop_spaces, space_arrays
from jaxpoac.formats.policies.vectors import (
    holds_vectors,
    names_vectors,
    read_vectors,
    write_vectors,
)
from jaxpoac.memory.translated import is_plain
from jaxpoac.memory.windows import Windows, windows_of_table
from jaxpoac.models.tabular import Names
from jaxpoac.policies.base import Mixture, Policy
from jaxpoac.policies.beliefs import BeliefPolicy
from jaxpoac.policies.gains import LinearPolicy
from jaxpoac.policies.graphs import GraphPolicy
from jaxpoac.policies.quantised import QuantisedPolicy
from jaxpoac.policies.tables import StationaryPolicy, TablePolicy
from jaxpoac.policies.translated import TranslatedPolicy, in_spaces

_WINDOW_KEYS = ("observations", "actions", "memory")
_CELLS = ("projection", "centres")
_KINDS = (
    *("table", "mixture", "linear", "linear-mixture", "actor", "actor-mixture"),
    *("network", "stationary", "belief", "graph"),
)


def save_policy(
    policy: Policy | Mixture,
    path: PathLike,
    *,
    overwrite: bool = False,
    names: Names | None = None,
    from_log: bool = False,
) -> None:
    """Write one policy. `names` are the model's, kept for whoever reads the file.

    Args:
        policy: Any policy, or a mixture.
        path: Ends in `.npz` or, for a policy that acts on a belief, `.alpha` or `.policy`.
        overwrite: Whether to replace a file that exists.
        names: The model's.
        from_log: Whether a graph or belief policy may play where there are more observations.

    Examples:
        >>> tiger = jaxpoac.load("tiger", horizon=4)
        >>> policy = exact.best_memory_policy(tiger, memory=1).policy
        >>> jaxpoac.save_policy(policy, "best.npz", names=tiger.names)
    """
    if isinstance(policy, BeliefPolicy) and names_vectors(path):
        return write_vectors(policy, path, overwrite)
    mixed = isinstance(policy, Mixture)
    single = policy.components if isinstance(policy, Mixture) else policy
    batch, spaces, cells = "N " if mixed else "", dict[str, Any](), {}
    if isinstance(single, TranslatedPolicy):
        single, spaces = single.inner, space_arrays(single.windows)
    if isinstance(single, QuantisedPolicy):
        single, cells = single.inner, {key: getattr(single, key) for key in _CELLS}
    # Each kind is read back first, so that a batch of results or a NaN is refused now, and not
    # on the day that the file is opened.
    if isinstance(single, TablePolicy | StationaryPolicy):
        fields = {"probs": single.probs, "fallback": getattr(single, "fallback", None)}
        fields |= archives.name_arrays(names or Names())
        fields |= {key: getattr(single.windows, key) for key in _WINDOW_KEYS}
        kind = "table" if isinstance(single, TablePolicy) else "stationary"
        arrays = {key: np.asarray(v) for key, v in fields.items() if v is not None}
        _table(arrays, None, batch, kind)
    elif isinstance(single, BeliefPolicy):
        kind, arrays = "belief", belief_arrays(single)
        belief_from_arrays(arrays, None)
        spaces = archives.name_arrays(dataclasses.replace(names or Names(), states=None))
    elif isinstance(single, GraphPolicy):
        kind, arrays = "graph", graph_arrays(single)
        graph_from_arrays(arrays, None)
        spaces = archives.name_arrays(dataclasses.replace(names or Names(), states=None))
    elif isinstance(single, LinearPolicy):
        kind, arrays = "linear", linear_policy_arrays(single)
        linear_policy_from_arrays(arrays, None, batch)
    else:
        from jaxpoac.formats.policies import actors, networks

        if isinstance(single, actors.ActorPolicy):
            kind, arrays = "actor", actors.actor_arrays(single, batch)
        elif isinstance(single, networks.NetworkPolicy):
            kind, arrays = "network", networks.network_arrays(single)
        else:
            raise InputError(f"A {type(single).__name__} cannot be saved as a policy.")
    if mixed:
        kind = "mixture" if kind == "table" else f"{kind}-mixture"
    if kind not in _KINDS:
        raise InputError(f"A mixture of {type(single).__name__} cannot be saved.")
    spaces["from_log"] = (from_log and kind in ("graph", "belief")) or None
    archives.write_arrays(path, {"kind": kind, **arrays, **spaces, **cells}, overwrite=overwrite)


def load_policy(
    path: PathLike,
    env: Env | None = None,
    *,
    actor: Any = None,
    memory: Any = None,
    encoder: Any = None,
) -> Any:
    """Read a policy, checked against `env`.

    A file of SARSOP or pomdp-solve may have any name. It needs `env`, as does one with nothing but
    `probs` or `gains`, or whose `action_mask` is a function. The user's own Flax module must be
    given again as `actor`. So must a `memory` or an `encoder` of the user's own.

    Args:
        path: The file.
        env: The policy is refused if its sizes differ from this environment's, or if the two list
            the same names in different orders.
        actor: The module that the policy was trained with, if it was your own.
        memory: The cell or memory that it was trained with, if it was your own.
        encoder: Its encoder, if it was your own.

    Examples:
        >>> tiger = jaxpoac.load("tiger", horizon=4)
        >>> jaxpoac.save_policy(exact.best_memory_policy(tiger, 1).policy, "listener.npz")
        >>> jaxpoac.load_policy("listener.npz", tiger).probs.shape
        (4, 12, 3)
    """
    with naming(path):
        if holds_vectors(path):
            return (read_graph if holds_graph(path) else read_vectors)(path, env)
        arrays = archives.read_arrays(path)
        stationary = np.ndim(arrays.get("probs", 0)) == 2
        implied = "linear" if "gains" in arrays else "stationary" if stationary else "table"
        kind = str(archives.stored_scalar(arrays, "kind", implied))
        if kind not in _KINDS:
            raise unknown_name("kind of policy", kind, _KINDS)
        if kind == "network":
            from jaxpoac.formats.policies import networks

            own = {"actor": actor, "memory": memory, "encoder": encoder}
            return networks.network_from_arrays(arrays, env, own)
        if memory is not None or encoder is not None:
            raise InputError(f"This file holds a {kind} policy, which brings its own memory.")
        batch = "N " if kind.endswith("mixture") else ""
        policy: Policy
        from_log = arrays.pop("from_log", None) is not None
        if arrays.keys() >= set(_CELLS):
            return _quantised(arrays, env, kind)
        if from_log and env is not None and isinstance(env.observations, int):
            arrays = with_unseen(arrays, env.observations, family_of(env).names.observations)
        spaces, names = pop_spaces(arrays, env), archives.stored_names(arrays)
        # Stored spaces have been checked against the environment's already.
        env = None if spaces else env
        if kind.startswith("actor"):
            from jaxpoac.formats.policies import actors

            policy = actors.actor_from_arrays(arrays, env, batch, actor)
        elif actor is not None:
            raise InputError(f"This file holds a {kind} policy, which has no actor.")
        elif kind.startswith("linear"):
            policy = linear_policy_from_arrays(arrays, env, batch)
        else:
            read: Any = {"belief": belief_from_arrays, "graph": graph_from_arrays}.get(kind)
            policy = read(arrays, env) if read else _table(arrays, env, batch, kind)
            if env is not None:
                policy, names = in_order(policy, names, family_of(env).names)
        if env is not None and not is_plain(
            seen := with_origins(env.observation_space), env.action_space
        ):
            spaces = seen, env.action_space
        if spaces and kind in ("stationary", "belief", "graph"):
            raise InputError(f"A {kind} policy needs counted observations and actions, unmasked.")
        if spaces:
            policy = in_spaces(policy, *spaces)
        return _named(Mixture(policy) if batch else policy, names)


def _named(policy: Any, names: Names) -> Any:
    """For logs in words. The names are no part of the pytree, so a copy lacks them."""
    object.__setattr__(policy, "names", names)
    return policy


def _quantised(arrays: Arrays, env: Env | None, kind: str) -> QuantisedPolicy:
    projection, centres = (finite_array(key, arrays.pop(key)).astype(np.float32) for key in _CELLS)
    inner: Any = (belief_from_arrays if kind == "belief" else graph_from_arrays)(arrays, None)
    sizes = check_shape("projection", projection, {"O": inner.memory.observations}, "D P")
    check_shape("centres", centres, sizes, "O P")
    space, names = Box((sizes["D"],)), archives.stored_names(arrays)
    if env is not None:
        space = env.observation_space  # type: ignore[assignment]
        numbers = sum(leaf.size for leaf in jax.tree.leaves(space.blank()))
        own = sizes["D"], inner.memory.actions
        if space.masked or isinstance(space, Discrete) or own != (numbers, env.actions):
            raise InputError(
                f"The policy takes {own[0]} real numbers and has {own[1]} actions, with no mask. "
                f"The environment's sizes are {env.observations} and {env.actions}."
            )
        inner, names = in_order(inner, names, Names(actions=family_of(env).names.actions))
    return _named(QuantisedPolicy(inner, projection, centres, space), names)


def _table(arrays: Arrays, env: Env | None, batch: str, kind: str) -> Policy:
    archives.check_keys(arrays, ["probs"], ("kind", "fallback", *_WINDOW_KEYS, *archives.NAME_KEYS))
    observations, actions = (_size(arrays, env, key) for key in ("observations", "actions"))
    probs = finite_array("probs", arrays["probs"])
    axes = "W A" if kind == "stationary" else f"{batch}H W A"
    count = check_shape("probs", probs, {"A": actions}, axes)["W"]
    check_distributions("probs", probs)
    windows = windows_of_table(count, observations, actions)
    memory = archives.stored_count(arrays, "memory", minimum=0)
    if memory is not None and memory != windows.memory:
        # Only with one action and one observation do all memory lengths share a table size.
        if observations * actions > 1:
            raise InputError(f"memory is {memory}, but probs is a table for {windows.memory}.")
        windows = Windows(observations, actions, memory)
    # Left in NumPy, where a user's float64 table keeps its digits.
    stored = arrays["probs"] if arrays["probs"].dtype == np.float32 else probs
    if kind == "stationary":
        return StationaryPolicy(stored, windows)  # type: ignore[arg-type]
    fallback = None
    if "fallback" in arrays:
        fallback = finite_array("fallback", arrays["fallback"]).astype(np.float32)
        if fallback.shape != probs.shape:
            raise InputError(f"fallback has shape {fallback.shape}, but probs has {probs.shape}.")
    return TablePolicy(stored, windows, fallback)  # type: ignore[arg-type]


def _size(arrays: Arrays, env: Env | None, key: str) -> int:
    stored = archives.stored_count(arrays, key)
    size = stored if env is None else getattr(env, key)
    if size is None:
        raise InputError(f"The file does not count its {key}. Pass the environment as env=.")
    if not isinstance(size, int):
        raise InputError(f"A policy table needs discrete {key}, not vectors of shape {size}.")
    if stored not in (None, size):
        raise InputError(f"The policy is for {stored} {key}, but the environment has {size}.")
    return size
