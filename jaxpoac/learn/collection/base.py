"""What the loop asks of a way to gather experience, and the check on what comes back."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.env import Env, Info, Outcome
from jaxpoac.core.spaces import Space
from jaxpoac.core.status import Status
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.policies.base import Policy


class Assignment(NamedTuple):
    """Who plays a round, and why."""

    key: PRNGKeyArray
    policy: Policy
    rows: Int[Array, ""]
    """At most so many episodes or environments are wanted."""
    measures: Bool[Array, ""]
    """Whether the round measures the policy, and so must not probe or drop its episodes."""
    afresh: Bool[Array, ""]
    """Whether episodes that are under way must be abandoned."""
    probe: Int[Array, " N"] | None = None
    """The step of its episodes at which each environment acts uniformly, or -1."""
    round: Int[Array, ""] | int = 0


class Played(NamedTuple):
    """A round's experience."""

    state: Any
    """The collection's, after the round."""
    steps: Trajectory
    taken: Bool[Array, "L N"]
    """Which steps were wanted and really taken."""
    returns: Float[Array, "*L N"]
    whole: Bool[Array, "*L N"]
    """Which of `returns` are those of a finished episode that followed its policy throughout."""
    evidence: Any
    """What the search learns from."""
    info: Info | None = None
    """`[L,N]`: the environment's numbers at each step."""
    unasked: Bool[Array, "L N"] | None = None
    """Which actions of `tell` the request did not give."""


class Simulators(Protocol):
    """`count` copies of an environment outside JAX. Nothing resets by itself."""

    count: int
    info_names: tuple[str, ...]
    idle: Bool[np.ndarray, " count"]
    """Those whose last `reset` could not begin an episode yet. Reset them again after a step."""

    def reset(self, wanted: Bool[np.ndarray, " N"], seeds: Any = None) -> Any: ...

    def step(self, actions: Any, wanted: Bool[np.ndarray, " N"]) -> Outcome: ...

    def allowed_actions(self, observation: Any) -> Any:
        """Some legal action for each row."""

    def numbers(self, wanted: Bool[np.ndarray, " N"]) -> Float[np.ndarray, "wanted names"]:
        """Those of `info_names`, as the last step gave them."""


class Collection(Protocol):
    """A pytree. Resetting lives here."""

    def init(self, env: Env, key: PRNGKeyArray, policy: Policy) -> Any: ...

    def request(self, env: Env, state: Any, assignment: Assignment) -> Any: ...

    def play(self, env: Env, state: Any, request: Any) -> Played: ...

    def replay(self, env: Env, state: Any, request: Any, *arrays: Any, **flags: Any) -> Played:
        """As `play`, from the arrays of `tell`, which it checks."""

    def given_actions(self, env: Env, request: Any, steps: Trajectory) -> Any:
        """`[L,N,...]`: what the request's `act` gives at each of these steps."""

    def restart(self, state: Any) -> Any:
        """For simulators that have lost their episodes."""

    def copies(self, env: Env, most: int) -> tuple[int, int]:
        """How many simulators outside JAX to make, and with how few it could work."""

    def drive(
        self, request: Any, simulators: Simulators, key: PRNGKeyArray, observation: Any
    ) -> tuple[dict[str, Any], Any]:
        """The arguments of `tell`, and the `observation` that the next call takes."""


def fault(played: Played, space: Space) -> Int[Array, ""]:
    """The status that the steps in use deserve."""
    steps = played.steps
    valid = space.contains(steps.observation)
    faults = {Status.INVALID_OBSERVATION: ~(valid[:-1] & valid[1:])}
    if (legal := space.legal(steps.observation)) is not None:
        faults[Status.NO_LEGAL_ACTION] = ~legal[:-1].any(axis=-1)
    faults[Status.NONFINITE_REWARD] = ~jnp.isfinite(steps.reward)
    if played.unasked is not None:
        faults[Status.UNASKED_ACTION] = played.unasked
    found = [(rows & played.taken).any() for rows in faults.values()]
    return jnp.select(found, [*map(jnp.int32, faults)], jnp.int32(Status.OK))
