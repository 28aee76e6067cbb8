"""Simulators that run outside JAX. A learner knows only their sizes."""

from typing import Any, NoReturn

from jaxtyping import ArrayLike, Float

from jaxpoac.envs.base import Space
from jaxpoac.envs.functions import DeclaredEnv, checked_declaration
from jaxpoac.errors import InputError
from jaxpoac.pytrees import pytree_dataclass


@pytree_dataclass
class OutsideEnv(DeclaredEnv):
    def reset(self, *arguments: Any, **named: Any) -> NoReturn:
        raise InputError(
            "This simulator runs outside JAX, so a learner cannot step it. Use the learner's "
            "ask and tell or, for Gymnasium, jaxpoac.run_gymnasium."
        )

    step = reset


def outside_env(
    *, horizon: int, actions: Space, observations: Space, discount: Float[ArrayLike, ""] = 1.0
) -> OutsideEnv:
    """What a learner needs to know of a simulator that you drive through `ask` and `tell`."""
    return OutsideEnv(*checked_declaration(discount, horizon, actions, observations))
