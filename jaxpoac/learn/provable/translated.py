"""Any search over windows, on structured or masked spaces. The search itself sees only numbers."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxpoac.core.masks import uniform_legal
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.collection.probes import Probe, Strata
from jaxpoac.learn.search import Finding, Round, Search
from jaxpoac.memory.translated import TranslatedWindows, WindowCarry
from jaxpoac.policies.translated import TranslatedPolicy, translated


@pytree_dataclass
class TranslatedProbe:
    inner: Probe
    windows: TranslatedWindows = static()

    def strata(self, horizon: int) -> Strata:
        return self.inner.strata(horizon)

    def act(
        self, key: PRNGKeyArray, ahead: Int[Array, " N"], carry: WindowCarry, planned: Any
    ) -> Any:
        planned = self.windows.inward(planned)
        if carry.legal is None:
            return self.windows.outward(self.inner.act(key, ahead, carry.window, planned))
        # The searches that honour masks probe uniformly, or not at all.
        return self.windows.outward(jnp.where(ahead <= 0, uniform_legal(key, carry.legal), planned))


@pytree_dataclass
class TranslatedSearch(Search):
    inner: Search
    windows: TranslatedWindows = static()

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def version(self) -> int:  # type: ignore[override]
        return self.inner.version

    @property
    def candidate_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.inner.candidate_names

    @property
    def probe(self) -> TranslatedProbe:
        return TranslatedProbe(self.inner.probe, self.windows)

    def default_rounds(self) -> int:
        return self.inner.default_rounds()

    def small_batch(self) -> int | None:
        return self.inner.small_batch()

    def plans_after(self, index: Int[Array, ""], total: int) -> Any:
        return self.inner.plans_after(index, total)

    def init(self, key: PRNGKeyArray) -> Any:
        return self.inner.init(key)

    def policy(self, state: Any) -> TranslatedPolicy:
        return self._outward(self.inner.policy(state))

    def update(self, state: Any, key: PRNGKeyArray, evidence: Round) -> tuple[Any, Finding]:
        return self.inner.update(state, key, self._inward(evidence))

    def candidates(self, state: Any) -> TranslatedPolicy:
        return self._outward(self.inner.candidates(state))

    def stages(self, before: Any, after: Any, evidence: Round) -> dict[str, Any]:
        return self.inner.stages(before, after, self._inward(evidence))

    def flops(self) -> int | None:
        return self.inner.flops()

    def _outward(self, policy: Any) -> TranslatedPolicy:
        return translated(policy, self.windows.observation_space, self.windows.action_space)

    def _inward(self, evidence: Round) -> Round:
        episodes = evidence.episodes
        (window, legal), action = episodes.carry, self.windows.inward(episodes.action)
        episodes = episodes._replace(carry=window, action=action, legal=legal)
        return evidence._replace(episodes=episodes)
