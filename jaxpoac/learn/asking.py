"""The two halves of ask and tell: a round's request, and the episodes that answer it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Shaped

from jaxpoac.envs.base import Env, Space, as_member, is_real
from jaxpoac.errors import InputError
from jaxpoac.learn.episodes import Episodes, Plan, choose, round_keys
from jaxpoac.learn.probes.base import Probe
from jaxpoac.pytrees import pytree_dataclass, static, take


@pytree_dataclass
class Request:
    """The episodes that a round needs: episode i is wanted for its first `length[i]` steps."""

    plan: Plan
    probe: Probe
    steps: int = static()
    """No length is greater."""

    @property
    def episodes(self) -> int:
        return len(self.length)

    @property
    def length(self) -> Int[Array, " N"]:
        return self.plan.length

    @property
    def windows(self) -> Any:
        """Has `first(observation)` and `advance(window, action, observation)`."""
        return self.plan.policy.windows

    @jax.jit
    def act(
        self, step: Int[ArrayLike, ""], window: Any, episode: Int[ArrayLike, "..."] | None = None
    ) -> Array:
        """The actions of all episodes at `step`, or of those numbered `episode`: one or a batch."""
        if episode is None:
            _check_window_count(window, self.episodes)
            step = jnp.asarray(step, jnp.int32)
            keys = round_keys(self.plan, self.steps)[1][step]
            return choose(self.probe, self.plan, keys, step, window)
        if jnp.ndim(episode) == 0:
            batch = jax.tree.map(lambda leaf: leaf[None], (window, episode))
            return self.act(step, *batch)[0]
        numbers = jnp.asarray(episode, jnp.int32)
        _check_window_count(window, len(numbers))
        # A probe may read an episode's place in the round, so copies stand in for the others.
        rows = jnp.arange(self.episodes, dtype=jnp.int32)
        rows = (rows % len(numbers)).at[numbers].set(rows[: len(numbers)])
        return self.act(step, take(window, rows))[numbers]


def _check_window_count(window: Any, episodes: int) -> None:
    if (shape := jax.tree.leaves(window)[0].shape)[:1] != (episodes,):
        raise InputError(
            f"window has shape {shape}, but needs one row for each of {episodes} episodes. "
            "To act in fewer, give their numbers as episode=."
        )


def checked_answer(
    env: Env, steps: int, episodes: int, observations: Any, actions: Any, rewards: Any
) -> tuple[Array, Array, Array]:
    """The three arrays of `tell`, in the dtypes of the compiled loop."""
    return (
        _checked("observations", observations, env.observations, "steps + 1", steps + 1, episodes),
        _checked("actions", actions, env.actions, "steps", steps, episodes),
        _checked("rewards", rewards, (), "steps", steps, episodes),
    )


def _checked(field: str, values: Any, space: Space, axis: str, rows: int, episodes: int) -> Array:
    try:
        array = values if isinstance(values, jax.Array) else np.asarray(values)
    except ValueError:
        raise InputError(f"{field} must be rectangular. Pad the shorter episodes.") from None
    counted = isinstance(space, int)
    entry: tuple[int, ...] = () if isinstance(space, int) else space
    if array.shape != (rows, episodes, *entry):
        layout = ", ".join([axis, "episodes", *map(str, entry)])
        raise InputError(
            f"{field} has shape {array.shape}; expected [{layout}] = {(rows, episodes, *entry)}."
        )
    if not is_real(array.dtype, whole=counted):
        wanted = "integers" if counted else "real numbers"
        raise InputError(f"{field} has dtype {array.dtype}; expected {wanted}.")
    return as_member(array, space)


def check_actions(actions: Shaped[Array, "L N ..."], space: Space) -> None:
    """Faulty observations and rewards get a status, but a faulty action is the caller's slip."""
    if isinstance(actions, jax.core.Tracer):
        return
    taken = np.asarray(actions)
    valid = (taken >= 0) & (taken < space) if isinstance(space, int) else np.isfinite(taken)
    if not valid.all():
        index = np.argwhere(~valid)[0].tolist()
        wanted = f"from 0 to {space - 1}" if isinstance(space, int) else "finite"
        raise InputError(f"actions{index} is {taken[tuple(index)]}; actions must be {wanted}.")


@jax.jit
def told_episodes(plan: Plan, observation: Array, action: Array, reward: Array) -> Episodes:
    """What `play` would have recorded, with zeros for whatever the caller used as padding."""
    steps = jnp.arange(len(observation), dtype=jnp.int32)[:, None]

    def within(values: Array, length: Int[Array, " N"]) -> Array:
        used = steps[: len(values)] < length[None]
        return jnp.where(jnp.expand_dims(used, tuple(range(2, values.ndim))), values, 0)

    observation = within(observation, plan.length + 1)
    action, reward = within(action, plan.length), within(reward, plan.length)
    windows = plan.policy.windows
    first = windows.first(observation[0])

    def advance(window: Any, inputs: tuple[Array, Array]) -> tuple[Any, Any]:
        window = windows.advance(window, *inputs)
        return window, window

    _, later = jax.lax.scan(advance, first, (action, observation[1:]))
    return Episodes(observation, jnp.concatenate([first[None], later]), action, reward)
