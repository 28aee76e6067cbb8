"""Applying and checking users' modules and optimisers. Importing this does not load Flax."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jaxpoac.core.errors import InputError

Variables = Any
"""What a Linen module's `init` returns."""


def apply_rows(
    module: Any, variables: Variables, rows: Float[Array, "N D"]
) -> Float[Array, "N ..."]:
    """A module sees one row at a time, so it need not handle batches."""
    # Only layers that name no precision of their own are affected.
    with jax.default_matmul_precision("highest"):
        outputs: Any = jax.vmap(lambda row: module.apply(variables, row))(rows)
    return outputs.astype(jnp.float32)


def output_shape(field: str, function: Any, size: int) -> tuple[int, ...]:
    """The shape that a user's function gives for one window, found without running it."""
    try:
        output = jax.eval_shape(function, jax.ShapeDtypeStruct((size,), jnp.float32))
    # A user's code can raise anything.
    except Exception as error:
        raise InputError(
            f"{field} failed on a float32 window of shape ({size},). "
            f"{type(error).__name__}: {error}"
        ) from error
    if not isinstance(output, jax.ShapeDtypeStruct):
        raise InputError(f"{field} must return one array, not a {type(output).__name__}.")
    return output.shape


def traced(what: str, function: Callable[[], Any]) -> Any:
    """The shapes of what a user's code gives."""
    try:
        return jax.eval_shape(function)
    # A user's code can raise anything.
    except Exception as error:
        raise InputError(
            f"{what} failed when JAX traced it. {type(error).__name__}: {error}"
        ) from error


def check_steady(what: str, before: Any, after: Any) -> None:
    old, new = (
        jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)
        for tree in (before, after)
    )
    if old != new:
        raise InputError(
            f"{what} must keep the carry's shapes and dtypes, but turned {old} into {new}."
        )


def check_stateless(field: str, module: Any, *inputs: Any) -> None:
    """Refuse a module that draws random numbers, or changes its own state, when it is called.

    A policy must give an action the same probability when it acts and when it is trained.
    """
    from flax import errors

    from jaxpoac.networks.nnx import FromNNX, module_name

    def call(*inputs: Any) -> None:
        if isinstance(module, FromNNX) and module.source.changes_on(*inputs):
            raise errors.InvalidRngError("")
        module.apply(module.init(jax.random.key(0), *inputs), *inputs)

    try:
        jax.eval_shape(call, *inputs)
    except (errors.InvalidRngError, errors.ModifyScopeVariableError):
        raise InputError(
            f"{field} ({module_name(module)}) has a layer with state or noise, such as BatchNorm "
            "or Dropout, which a policy cannot have. Use LayerNorm, or put the layer in its "
            "evaluation mode."
        ) from None


def variable_shapes(module: Any, size: int) -> Variables:
    row = jax.ShapeDtypeStruct((size,), jnp.float32)
    return jax.eval_shape(lambda row: module.init(jax.random.key(0), row), row)


def check_module(field: str, module: Any, size: int, *shapes: tuple) -> None:
    """Refuse a module that does not take one window to an array of one of these shapes."""
    import flax.linen as nn

    from jaxpoac.networks.nnx import module_name

    if not isinstance(module, nn.Module):
        raise InputError(
            f"{field} must be an instance of flax.linen.Module or nnx.Module, not {module!r}."
        )
    name = f"{field} ({module_name(module)})"
    shape = output_shape(
        name, lambda row: module.apply(module.init(jax.random.key(0), row), row), size
    )
    if shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise InputError(f"{name} must return shape {wanted} for one window, not {shape}.")


def checked_features(features: Any, window_size: int) -> tuple[Any, int]:
    """The features as a pytree that gives a flat vector, and that vector's size."""
    import flax.linen as nn

    from jaxpoac.networks.nnx import FromNNX, as_linen

    if features is None:
        return None, window_size
    partial = jax.tree_util.Partial
    if isinstance(module := as_linen(features), FromNNX):
        # An NNX module has its variables already, so `init` draws nothing.
        features = partial(lambda window: module.init_with_output(jax.random.key(0), window)[0])
    elif isinstance(features, tuple) and len(features) == 2 and isinstance(features[0], nn.Module):
        features = partial(features[0].apply, features[1])
    elif isinstance(features, nn.Module) and features.scope is None:
        raise InputError("features is a module without variables. Pass (module, variables).")
    elif not callable(features):
        raise InputError(f"features must be a function or (module, variables), not {features!r}.")
    elif not isinstance(features, partial):
        features = partial(features)
    shape = output_shape("features", lambda window: features(window), window_size)
    if len(shape) != 1 or not shape[0]:
        raise InputError(f"features must return a vector for one window, not shape {shape}.")
    return features, shape[0]


def checked_optimizer(optimizer: Any) -> optax.GradientTransformation:
    if isinstance(optimizer, optax.MultiSteps):
        # Its own `gradient_transformation()` would drop the extra arguments, such as the loss.
        update: Any = optimizer.update
        return optax.GradientTransformationExtraArgs(optimizer.init, update)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(f"optimizer must be like optax.adam(0.01), not {optimizer!r}.")
    return optimizer
