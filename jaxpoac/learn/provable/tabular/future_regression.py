"""PROVABLE over every critic of a past and a K-step future."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.provable.probes.scripted import ScriptedProbe
from jaxpoac.learn.provable.tabular import operators, window_model
from jaxpoac.learn.provable.tabular.link_regression import optimistic_sweep
from jaxpoac.learn.provable.tabular.shifted_endings import favourite_scores
from jaxpoac.learn.provable.tabular.sketches import WholeMix
from jaxpoac.learn.provable.tabular.window_model import Outcomes, WindowModel
from jaxpoac.learn.search import Best, Finding, Round, Search
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.futures import critic_windows
from jaxpoac.policies.tables import TablePolicy


class FutureState(NamedTuple):
    model: WindowModel
    """Arrivals are counted by next future, as the probe played them."""
    regression: operators.Regression
    playing: Int[Array, "H W"]
    best: Best
    cautious_actions: Int[Array, "H W"]
    cautious_occupancy: Float[Array, "H X"]


@pytree_dataclass
class FutureRegression(Search):
    """The link regression, with the mix of futures in place of the mix of observations."""

    discount: Float[Array, ""]
    optimism: Float[Array, ""]
    probe: ScriptedProbe
    chances: Float[Array, " F"]
    """The future policy's chance of each future's actions."""
    windows: Windows = static()
    can_end: bool = static()

    name, version = "future-regression", 4
    candidate_names = ("links", "best-played", "optimistic", "windows")

    def default_rounds(self) -> int:
        return 4 * self.probe.horizon + 48

    def init(self, key: PRNGKeyArray) -> FutureState:
        windows, horizon, futures = self.windows, self.probe.horizon, len(self.chances)
        actions = jax.random.randint(key, (horizon, windows.count), 0, windows.actions, jnp.int32)
        return FutureState(
            window_model.empty_window_model(windows, horizon, self.can_end, futures),
            operators.empty_regression(windows, horizon, futures),
            playing=actions,
            best=Best(actions, jnp.float32(-jnp.inf)),
            cautious_actions=actions,
            cautious_occupancy=jnp.zeros((horizon, windows.pasts * futures), jnp.float32),
        )

    def policy(self, state: FutureState) -> TablePolicy:
        return self._table(state.playing)

    def update(
        self, state: FutureState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[FutureState, Finding]:
        windows = self.windows
        model, fresh, _ = window_model.observe(
            state.model,
            self.probe.samples(evidence.episodes),
            self.discount,
            critic_windows(windows, self.probe.future),
        )
        (recent, mixes), (typical, _) = self._occupancy(fresh), self._occupancy(model.outcomes)
        regression = operators.regress(state.regression, self._reweighted(fresh), windows, mixes)
        pooled = model._replace(outcomes=self._reweighted(model.outcomes))
        found, promises = optimistic_sweep(
            key,
            operators.operators(regression, pooled, windows),
            (state.cautious_occupancy, typical, recent),
            self.optimism,
            WholeMix(windows, len(self.chances)),
        )
        state = FutureState(
            model,
            regression,
            playing=found.actions[..., 1 + promises.argmax()],
            best=state.best.challenged_by(state.playing, evidence.returns.mean),
            cautious_actions=found.actions[..., 0],
            cautious_occupancy=found.occupancy[..., 0],
        )
        return state, model.finding(promises.max(), self.discount)

    def candidates(self, state: FutureState) -> TablePolicy:
        """Greedy for the links, best played, optimistic, greedy for windows."""
        arrivals, reward, endings = state.model.outcomes
        shape = (*reward.shape, self.windows.observations, -1)
        arrivals, endings = jax.tree.map(lambda n: n.reshape(shape).sum(-1), (arrivals, endings))
        one_step = state.model._replace(outcomes=Outcomes(arrivals, reward, endings))
        greedy = window_model.cautious_actions(one_step, self.windows)
        links = self._table(state.cautious_actions).probs
        links = favourite_scores(links, one_step, self.discount, self.windows)
        favourite = links.argmax(axis=-1).astype(jnp.int32)
        actions = [favourite, state.best.policy, state.playing, greedy]
        return self._table(jnp.stack(actions))

    def _table(self, actions: Int[Array, "*batch H W"]) -> TablePolicy:
        probs = jax.nn.one_hot(actions, self.windows.actions, dtype=jnp.float32)
        return TablePolicy(probs, self.windows)

    def _occupancy(self, outcomes: Outcomes) -> tuple[Float[Array, "H X"], Float[Array, "H Z F"]]:
        """The law of (past, future), and of the future given the past."""
        horizon, futures = len(outcomes.arrivals), len(self.chances)
        counts = outcomes.arrivals.reshape(horizon, self.windows.pasts, futures, -1).sum(axis=-1)
        mixes, pasts = self._law(counts), counts.sum(axis=-1, keepdims=True).astype(jnp.float32)
        return (mixes * pasts / pasts[0].sum()).reshape(horizon, -1), mixes

    def _reweighted(self, outcomes: Outcomes) -> Outcomes:
        """The outcomes as if the future policy had played the next futures."""

        def reweighted(counts: Array) -> Array:
            return self._law(counts) * counts.sum(axis=-1, keepdims=True).astype(jnp.float32)

        endings = jax.tree.map(reweighted, outcomes.endings)
        arrivals = reweighted(outcomes.continuing) + (0 if endings is None else endings)
        share = arrivals.sum(axis=-1) / outcomes.visits.clip(1)
        return Outcomes(arrivals, outcomes.reward * share, endings)

    def _law(self, counts: Int[Array, "*groups F"]) -> Float[Array, "*groups F"]:
        """The law of the future under the future policy; zero for a group that never followed it.

        Only observations are estimated, one at a time. The chances of the actions are known, so
        the luck of the probe's draws adds no noise.
        """
        rows = counts.reshape(-1, counts.shape[-1]).astype(jnp.float32)
        law = jnp.ones((len(rows), 1), jnp.float32)
        for place in range(2 * self.probe.future - 1):
            branches = self.windows.actions if place % 2 else self.windows.observations
            shares = rows.reshape(*law.shape, branches, -1).sum(axis=-1)
            if place % 2:
                wanted = self.chances.reshape(1, law.shape[1], branches, -1).sum(axis=-1)
                shares = jnp.where(shares > 0, wanted, 0)
            law = (law[..., None] * _normalised(shares)).reshape(len(rows), -1)
        return _normalised(law).reshape(counts.shape)


def _normalised(weights: Float[Array, "... N"]) -> Float[Array, "... N"]:
    total = weights.sum(axis=-1, keepdims=True)
    return weights / jnp.where(total > 0, total, 1)
