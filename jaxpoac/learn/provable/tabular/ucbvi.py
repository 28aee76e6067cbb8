"""UCBVI (Azar, Osband and Munos) with windows for states: a baseline in the same loop."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.core.masks import only_legal
from jaxpoac.core.pytrees import pytree_dataclass, stack, static, take
from jaxpoac.learn.collection.probes import NoProbe
from jaxpoac.learn.provable.probes.scripted import ScriptedProbe
from jaxpoac.learn.provable.tabular import window_model
from jaxpoac.learn.provable.tabular.shifted_endings import favourite_scores
from jaxpoac.learn.provable.tabular.window_model import WindowModel
from jaxpoac.learn.search import Best, Finding, Round, Search
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy, uniform_policy


class UCBVIState(NamedTuple):
    model: WindowModel
    playing: Float[Array, "H W A"]
    best: Best


@pytree_dataclass
class UCBVI(Search):
    discount: Float[Array, ""]
    bonus: Float[Array, ""]
    windows: Windows = static()
    horizon: int = static()
    can_end: bool = static()
    masked: bool = static(default=False, kw_only=True)

    name, version = "ucbvi", 4
    probe = NoProbe()
    candidate_names = ("windows", "best-played")

    def default_rounds(self) -> int:
        # Its rounds are cheap, and it gains from planning often.
        return 32 * self.horizon + 128

    def init(self, key: PRNGKeyArray) -> UCBVIState:
        uniform = uniform_policy(self.windows, self.horizon).probs
        model = window_model.empty_window_model(
            self.windows, self.horizon, self.can_end, masked=self.masked
        )
        return UCBVIState(model, uniform, Best(uniform, jnp.float32(-jnp.inf)))

    def policy(self, state: UCBVIState) -> TablePolicy:
        # Where a mask forbids the leaders, the legal actions are explored evenly.
        fallback = jnp.zeros_like(state.playing) if self.masked else None
        return TablePolicy(state.playing, self.windows, fallback)

    def update(
        self, state: UCBVIState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[UCBVIState, Finding]:
        model, _, _ = window_model.observe(
            state.model, evidence.episodes.samples(), self.discount, self.windows
        )
        visits = model.outcomes.visits
        steps_left = jnp.arange(self.horizon, 0, -1, dtype=jnp.float32)[:, None, None]
        bonus = jnp.where(visits > 0, self.bonus * jax.lax.rsqrt(visits), steps_left)
        values = window_model.action_values(model, bonus, self.windows)
        best = state.best.challenged_by(state.playing, evidence.returns.mean)
        first = window_model.best_on_offer(*take((values, model.availability), 0))
        promise = (model.first_windows() * first).sum()
        state = UCBVIState(model, window_model.evenly_best(values, model.allowed), best)
        return state, model.finding(promise, self.discount)

    def stages(self, before: UCBVIState, after: UCBVIState, evidence: Round) -> dict[str, Any]:
        return {"statistics": after.model}

    def candidates(self, state: UCBVIState) -> TablePolicy:
        scores = window_model.cautious_values(state.model, self.windows)
        scores = favourite_scores(scores, state.model, self.discount, self.windows)
        actions = only_legal(scores, state.model.allowed).argmax(axis=-1)
        greedy = jax.nn.one_hot(actions, self.windows.actions, dtype=jnp.float32)
        values = scores if self.masked else None
        return TablePolicy(
            jnp.stack([greedy, state.best.policy]), self.windows, stack(values, values)
        )


@pytree_dataclass
class DecodableSearch(UCBVI):
    """DISPROVABLE with every policy, critic and discriminator of the window.

    The loss is then a sum of squared residuals, one per window, so the constraints confine each
    to a width of `bonus / sqrt(visits)`. The most optimistic pair within those widths comes from
    value iteration. What differs from UCBVI is the data: the probe explores M+1 steps at a time.
    """

    scripted: ScriptedProbe

    name, version = "decodable", 4

    @property
    def probe(self) -> ScriptedProbe:  # type: ignore[override]
        return self.scripted

    def default_rounds(self) -> int:
        return 4 * self.horizon + 8
