"""Simulators that run outside JAX. A learner knows only their sizes."""

from typing import Any, NoReturn

from jaxtyping import ArrayLike, Float

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.core.spaces import Sizes
from jaxpoac.envs.functions import DeclaredEnv, checked_declaration


@pytree_dataclass
class OutsideEnv(DeclaredEnv):
    can_end = True

    def reset(self, *arguments: Any, **named: Any) -> NoReturn:
        raise InputError(
            "This simulator runs outside JAX, so a learner cannot step it. Use the learner's "
            "ask and tell or, for Gymnasium, jaxpoac.run_gymnasium."
        )

    step = reset


def outside_env(
    *, horizon: int, actions: Sizes, observations: Sizes, discount: Float[ArrayLike, ""] = 1.0
) -> OutsideEnv:
    """What a learner needs to know of a simulator that you drive through `ask` and `tell`."""
    return OutsideEnv(*checked_declaration(discount, horizon, actions, observations))
