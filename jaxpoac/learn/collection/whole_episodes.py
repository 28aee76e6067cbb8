"""Whole episodes in each round, some of which leave their policy for a probe."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import pytree_dataclass, select_rows, static, take
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.collection.asking import Request, told_episodes
from jaxpoac.learn.collection.base import Assignment, Played, Simulators
from jaxpoac.learn.collection.episodes import RoundPlan, play
from jaxpoac.learn.collection.outside import play_episodes
from jaxpoac.learn.collection.probes import Probe
from jaxpoac.policies.base import Policy


@pytree_dataclass
class WholeEpisodes:
    """Nothing is carried from round to round, so its state is None."""

    probe: Probe
    batch: int = static()
    """Episodes in each of the probe's strata."""

    def init(self, env: Env, key: PRNGKeyArray, policy: Policy) -> None:
        return None

    def request(self, env: Env, state: None, assignment: Assignment) -> Request:
        strata = self.probe.strata(env.horizon)
        switch, length = (
            jnp.where(assignment.measures, env.horizon, jnp.repeat(np.int32(column), self.batch))
            for column in strata
        )
        length = jnp.where(assignment.rows > 0, length, 0)
        plan = RoundPlan(assignment.key, assignment.policy, switch, length)
        return Request(plan, self.probe, int(strata.length.max()))

    def play(self, env: Env, state: None, request: Request) -> Played:
        return _played(env, request, play(env, self.probe, request.plan, request.steps))

    def replay(self, env: Env, state: None, request: Request, *arrays: Any, **flags: Any) -> Played:
        episodes, allowed = told_episodes(env, request, *arrays, **flags)
        return _played(env, request, episodes)._replace(unasked=~allowed)

    def given_actions(self, env: Env, request: Request, steps: Trajectory) -> Any:
        def given(step: Int[Array, ""]) -> Any:
            action = request.act(step, take(steps.carry, step))
            if env.action_space.count is not None:
                return action
            # The size of a real probe depends on which episodes acted together.
            return select_rows(step < request.plan.switch, action, take(steps.action, step))

        return jax.lax.map(given, jnp.arange(request.steps, dtype=jnp.int32))

    def restart(self, state: None) -> None:
        return state

    def copies(self, env: Env, most: int) -> tuple[int, int]:
        return min(most, self.batch * len(self.probe.strata(env.horizon).switch)), 1

    def drive(
        self, request: Request, simulators: Simulators, key: PRNGKeyArray, observation: None
    ) -> tuple[dict[str, Any], None]:
        return play_episodes(simulators, request, key)._asdict(), None


@jax.jit(inline=True)
def _played(env: Env, request: Request, episodes: Trajectory) -> Played:
    taken = episodes.live & request.plan.wanted(request.steps)
    returns = episodes.returns(env.discount, env.horizon)
    return Played(None, episodes, taken, returns, request.plan.switch == env.horizon, episodes)
