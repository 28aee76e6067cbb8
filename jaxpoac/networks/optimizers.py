"""Checking a user's Optax optimiser."""

from typing import Any

import optax

from jaxpoac.core.errors import InputError


def checked_optimizer(optimizer: Any) -> optax.GradientTransformation:
    if isinstance(optimizer, optax.MultiSteps):
        # Its own `gradient_transformation()` would drop the extra arguments, such as the loss.
        update: Any = optimizer.update
        return optax.GradientTransformationExtraArgs(optimizer.init, update)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(f"optimizer must be like optax.adam(0.01), not {optimizer!r}.")
    return optimizer
