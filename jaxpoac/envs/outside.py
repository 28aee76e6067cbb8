"""Simulators that run outside JAX. A learner knows only their sizes."""

from collections.abc import Callable
from typing import Any, NoReturn

from jaxtyping import ArrayLike, Float

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.envs.functions import DeclaredEnv, checked_declaration


@pytree_dataclass
class OutsideEnv(DeclaredEnv):
    runs_in_jax = False

    def reset(self, *arguments: Any, **named: Any) -> NoReturn:
        raise InputError(
            "This simulator runs outside JAX, so a learner cannot step it. Use the learner's "
            "ask and tell or, for Gymnasium, jaxpoac.run_gymnasium."
        )

    step = reset


@pytree_dataclass
class EndingOutsideEnv(OutsideEnv):
    can_end = True


def outside_env(
    *,
    horizon: int,
    actions: Any,
    observations: Any,
    discount: Float[ArrayLike, ""] = 1.0,
    can_end: bool = False,
    action_mask: Callable[[Any], ArrayLike] | None = None,
) -> OutsideEnv:
    """What a learner needs to know of a simulator that you drive through `ask` and `tell`.

    With `can_end`, episodes may end before the horizon, and `tell` is told where they did.
    The spaces and `action_mask` are as in `make_env`.
    """
    kind = EndingOutsideEnv if can_end else OutsideEnv
    return kind(*checked_declaration(discount, horizon, actions, observations, action_mask))
