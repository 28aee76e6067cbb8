"""Simulators that run outside JAX. A learner knows only their sizes."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from jaxtyping import ArrayLike, Float

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.users.functions import checked_declaration


@pytree_dataclass
class OutsideEnv(DeclaredEnv):
    runs_in_jax = False

    def reset(self, *arguments: Any, **named: Any) -> NoReturn:
        raise InputError(
            "This simulator runs outside JAX, so a learner cannot step it. Use the learner's "
            "ask and tell or, for Gymnasium, jaxpoac.run_gymnasium."
        )

    step = reset

    def observing_reward(self) -> "OutsideEnv":
        raise InputError(
            "`observe_reward` cannot reach into this simulator. Put the reward in its observations."
        )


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
    info_names: Iterable[str] = (),
) -> OutsideEnv:
    """What a learner needs to know of a simulator that you drive through `ask` and `tell`.

    With `can_end`, episodes may end before the horizon, and `tell` is told where they did.
    The spaces and `action_mask` are as in `make_env`.

    Args:
        horizon: The steps in an episode.
        actions: A count, a shape, a gymnax or Gymnasium space, or a dict or tuple of these.
        observations: As for `actions`.
        discount: The weight of each step's reward against the last one's.
        can_end: Whether episodes may end before the horizon.
        action_mask: From one observation to a boolean for each action, true where it is legal.
        info_names: Those of the numbers that `tell` will get as `info`.

    Examples:
        >>> env = jaxpoac.outside_env(horizon=3, actions=2, observations=2)
        >>> learner = jaxpoac.ucbvi(env, batch=32, rounds=12)
        >>> learner.ask(learner.init(jax.random.key(0))).episodes
        32
    """
    kind = EndingOutsideEnv if can_end else OutsideEnv
    names = (info_names,) if isinstance(info_names, str) else tuple(map(str, info_names))
    declaration = checked_declaration(discount, horizon, actions, observations, action_mask)
    return kind(*declaration, info_names=names)
