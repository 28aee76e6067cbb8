"""The discounted Bellman equation of memoryless policies, and the checks on its tables."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.core import linalg
from jaxpoac.core.checks import check_distributions, check_shape, finite_array
from jaxpoac.core.errors import InputError
from jaxpoac.models.tabular import Tabular

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_CHUNK_ENTRIES = 2**21


class Tables(NamedTuple):
    """The four leading arguments of `values`, `contains` and their kin."""

    transition: Float[Any, "S A S"]
    emission: Float[Any, "S O"]
    reward: Float[Any, "S A"]
    discount: Float[Any, ""]

    @property
    def policy_shape(self) -> tuple[int, int]:
        return self.emission.shape[-1], self.reward.shape[-1]


def is_traced(array: object) -> bool:
    return isinstance(array, jax.core.Tracer)


def in_float64(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run in float64. Concrete results become NumPy arrays, which stay float64 for the caller."""

    @functools.wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            result = function(*args, **kwargs)
        return jax.tree.map(
            lambda x: np.array(x) if isinstance(x, jax.Array) and not is_traced(x) else x, result
        )

    return wrapped


def real_array(field: str, array: Any) -> Any:
    # JAX remembers a NumPy array's conversion by its identity. Without the copy, ours to float64
    # would break the caller's next float32 use of the same array.
    return array.astype(jnp.float64) if is_traced(array) else finite_array(field, array).copy()


def check_tables(transition: Any, emission: Any, reward: Any, discount: Any) -> Tables:
    """Float64 tables. Shapes are always checked; entries only where they are not traced."""
    transition, emission, reward, discount = map(
        real_array, Tables._fields, (transition, emission, reward, discount)
    )
    check_stationary(transition, reward)
    if emission.ndim == 3:
        raise InputError(
            f"emission has shape {emission.shape}, so it depends on the action. "
            "jaxpoac.geometry.prepare moves that dependence into the state."
        )
    sizes = check_shape("transition", transition, {}, "S A S")
    check_shape("emission", emission, sizes, "S O")
    check_shape("reward", reward, sizes, "S A")
    for field, table in (("transition", transition), ("emission", emission)):
        if not is_traced(table):
            check_distributions(field, table)
    return Tables(transition, emission, reward, check_discount(discount))


def check_stationary(transition: np.ndarray, reward: np.ndarray) -> None:
    for field, table, axes in (("transition", transition, 3), ("reward", reward, 2)):
        if table.ndim == axes + 1:
            raise InputError(
                f"The model is time-varying: {field} has shape {table.shape}, with a step axis. "
                "Value sets are defined for stationary models only."
            )


def check_discount(discount: Any) -> Any:
    if discount.ndim or not (is_traced(discount) or 0 <= discount < 1):
        raise InputError(
            f"discount must be one number, at least 0 and below 1, not {discount}: "
            "these values sum over an unbounded horizon."
        )
    # A traced discount cannot be refused. NaN keeps it from giving plausible answers.
    if is_traced(discount):
        return jnp.where((discount >= 0) & (discount < 1), discount, jnp.nan)
    return discount


def check_points(points: Any, states: int, field: str = "points") -> Any:
    points = real_array(field, points)
    if points.shape[-1:] != (states,):
        raise InputError(
            f"{field} has shape {points.shape}, but the model has {states} states: "
            f"each needs length {states}."
        )
    return points


def check_policies(policies: Any, shape: tuple[int, ...], field: str = "policies") -> Any:
    policies = real_array(field, policies)
    if policies.shape[-len(shape) :] != shape:
        raise InputError(f"{field} has shape {policies.shape}; its last axes must be {shape}.")
    if not is_traced(policies):
        check_distributions(field, policies)
    return policies


def tables(model: Tabular) -> Tables:
    """A model's checked arrays, as in `contains(*tables(model), points)`.

    Args:
        model: A model whose tables or matrices are known.

    Examples:
        >>> transition, emission, reward, discount = geometry.tables(model)
        >>> transition.shape
        (2, 2, 2)
    """
    return check_tables(model.transition, model.emission, model.reward, model.discount)


def reward_scale(model: Tables) -> Float[Any, ""]:
    """The unit that tolerances are stated in: half the range of the rewards, if they differ."""
    half, largest = (model.reward.max() - model.reward.min()) / 2, abs(model.reward).max()
    return half + (half == 0) * (largest + (largest == 0))


def standardised(model: Tables) -> Tables:
    """With rewards from -1 to 1, which ranks the policies alike."""
    middle = (model.reward.max() + model.reward.min()) / 2
    return model._replace(reward=(model.reward - middle) / reward_scale(model))


def map_in_chunks(function: Callable, inputs: Array, axes: int, entries: int) -> Any:
    """Map over all but the last `axes` axes; each call holds about `entries` numbers."""
    batch, item = inputs.shape[:-axes], inputs.shape[-axes:]
    results = jax.lax.map(
        function, inputs.reshape(-1, *item), batch_size=max(1, _CHUNK_ENTRIES // entries)
    )
    return jax.tree.map(lambda leaf: leaf.reshape(batch + leaf.shape[1:]), results)


def action_values(model: Tables, point: Float[Array, " S"]) -> Float[Array, "S A"]:
    return model.reward + model.discount * (model.transition @ point)


def bellman_system(
    model: Tables, state_policy: Float[Array, "S A"]
) -> tuple[Float[Array, "S S"], Float[Array, " S"]]:
    """`I - discount * P` and the expected rewards, given each state's action probabilities."""
    moves = jnp.einsum("sa,sat->st", state_policy, model.transition)
    return jnp.eye(len(moves)) - model.discount * moves, jnp.sum(state_policy * model.reward, 1)


def policy_value(model: Tables, policy: Float[Array, "O A"]) -> Float[Array, " S"]:
    return linalg.solve(*bellman_system(model, model.emission @ policy))


@jax.jit
def policy_values(model: Tables, policies: Float[Array, "*batch O A"]) -> Float[Array, "*batch S"]:
    return map_in_chunks(functools.partial(policy_value, model), policies, 2, model.transition.size)


@jax.custom_vjp
def _values_for_float32_callers(model: Tables, policies: Array) -> Array:
    """JAX builds the backward pass after `in_float64` has returned, so it needs its own scope."""
    return policy_values(model, policies)


_values_for_float32_callers.defvjp(
    in_float64(lambda *inputs: (policy_values(*inputs), inputs)),
    in_float64(lambda inputs, cotangent: jax.vjp(policy_values, *inputs)[1](cotangent)),
)


def values(
    transition: Float[ArrayLike, "S A S"],
    emission: Float[ArrayLike, "S O"],
    reward: Float[ArrayLike, "S A"],
    discount: Float[ArrayLike, ""],
    policies: Float[ArrayLike, "*batch O A"],
) -> Float[Array, "*batch S"]:
    """Each policy's discounted value in each state. Differentiable in every argument.

    The solve is in float64. Under a JAX transformation the result is then rounded to the caller's
    precision, so that it mixes with the rest of the computation. Forward-mode derivatives need
    `jax_enable_x64`.

    Args:
        transition: The chance of each next state, given a state and an action.
        emission: The chance of each observation in each state.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.
        policies: Action probabilities for each observation.

    Examples:
        >>> geometry.values(*tables, np.eye(2)).round(3).tolist()
        [6.5, 6.5]
    """
    evaluate = policy_values if jax.enable_x64.value else _values_for_float32_callers

    @in_float64
    def solve() -> Array:
        model = check_tables(transition, emission, reward, discount)
        return evaluate(model, check_policies(policies, model.policy_shape))

    result = solve()
    return result.astype(float) if is_traced(result) else result
