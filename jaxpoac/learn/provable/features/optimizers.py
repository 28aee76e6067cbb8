"""A user's Optax optimiser, for parameters that are stacked by step."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int


@dataclasses.dataclass(frozen=True)
class ByStep:
    """Each step has a copy of the optimiser, which sees only that step's parameters and loss."""

    inner: optax.GradientTransformation

    def init(self, params: Any) -> Any:
        return jax.vmap(self.inner.init)(params)

    def update(
        self,
        gradient: Any,
        state: Any,
        params: Any,
        *,
        losses: Float[Array, " H"],
        loss_at: Callable[[Any, Int[Array, ""]], Float[Array, ""]],
    ) -> tuple[Any, Any]:
        def of_step(gradient: Any, state: Any, params: Any, loss: Array, step: Array) -> Any:
            # The extra arguments serve line searches.
            return optax.with_extra_args_support(self.inner).update(
                gradient,
                state,
                params,
                value=loss,
                grad=gradient,
                value_fn=lambda params: loss_at(params, step),
            )

        steps = jnp.arange(len(losses), dtype=jnp.int32)
        return jax.vmap(of_step)(gradient, state, params, losses, steps)


StackedOptimizer = ByStep | optax.GradientTransformationExtraArgs
"""One that treats every entry alike, as Adam does, can take the stacks as they are."""
