"""UCBVI (Azar, Osband and Munos) with windows for states: a baseline in the same loop."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.probes.base import NoProbe
from jaxpoac.learn.search import Best, Finding, Round
from jaxpoac.learn.tabular import window_model
from jaxpoac.learn.tabular.window_model import WindowModel
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy, uniform_policy


class UCBVIState(NamedTuple):
    model: WindowModel
    playing: Float[Array, "H W A"]
    best: Best


@pytree_dataclass
class UCBVI:
    discount: Float[Array, ""]
    bonus: Float[Array, ""]
    windows: Windows = static()
    horizon: int = static()

    probe = NoProbe()
    finalist_count = 2

    def default_rounds(self) -> int:
        # Its rounds are cheap, and it gains from planning often.
        return 32 * self.horizon + 128

    def init(self, key: PRNGKeyArray) -> UCBVIState:
        uniform = uniform_policy(self.windows, self.horizon).probs
        model = window_model.empty_window_model(self.windows, self.horizon)
        return UCBVIState(model, uniform, Best(uniform, jnp.float32(-jnp.inf)))

    def policy(self, state: UCBVIState) -> TablePolicy:
        return TablePolicy(state.playing, self.windows)

    def update(
        self, state: UCBVIState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[UCBVIState, Finding]:
        model, _, _ = window_model.observe(
            state.model, evidence.episodes, self.discount, self.windows
        )
        visits = model.outcomes.visits
        steps_left = jnp.arange(self.horizon, 0, -1, dtype=jnp.float32)[:, None, None]
        bonus = jnp.where(visits > 0, self.bonus * jax.lax.rsqrt(visits), steps_left)
        values = window_model.action_values(model, bonus, self.windows)
        leading = (values == values.max(axis=-1, keepdims=True)).astype(jnp.float32)
        best = state.best.challenged_by(state.playing, evidence.returns.mean)
        promise = (model.first_windows() * values[0].max(axis=-1)).sum()
        state = UCBVIState(model, leading / leading.sum(axis=-1, keepdims=True), best)
        return state, model.finding(promise, self.discount)

    def finalists(self, state: UCBVIState) -> TablePolicy:
        actions = window_model.cautious_actions(state.model, self.windows)
        greedy = jax.nn.one_hot(actions, self.windows.actions, dtype=jnp.float32)
        return TablePolicy(jnp.stack([greedy, state.best.policy]), self.windows)
