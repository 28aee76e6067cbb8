"""PROVABLE over every critic of discrete windows, with no candidate models."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.probes.base import NoProbe
from jaxpoac.learn.search import Best, Finding, Round, Search
from jaxpoac.learn.tabular import annealing, operators, window_model
from jaxpoac.learn.tabular.sweeps import Candidates, sweep
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy, among_legal, uniform_policy

_CAUTION = 0.5
_CURIOSITY, _CURIOUS_SHARE = 1024.0, 0.25
"""The first rounds all but ignore rewards: larger ones may not have been reached yet."""
_OPTIMISTIC_SHARE = 0.55
"""The share of the learning rounds that passes before annealing may begin."""


class LinkState(NamedTuple):
    model: window_model.WindowModel
    regression: operators.Regression
    returns: annealing.Returns
    playing: Float[Array, "H W A"]
    optimistic: Bool[Array, ""]
    """Whether `playing` came from the optimistic search."""
    best: Best
    cautious_actions: Int[Array, "H W"]
    cautious_occupancy: Float[Array, "H W"]


@pytree_dataclass
class LinkRegression(Search):
    """Optimistic rounds find the rewards. Annealed rounds then guard against a missing link.

    Every round feeds the same statistics, whichever kind of policy it played.
    """

    discount: Float[Array, ""]
    optimism: Float[Array, ""]
    estimation: Float[Array, "W A"]
    """What acts where an episode strays from its policy."""
    windows: Windows = static()
    horizon: int = static()
    can_end: bool = static()
    masked: bool = static(default=False)

    name = "link-regression"
    probe = NoProbe()
    finalist_names = ("links", "returns", "best-played", "pooled-steps")

    def default_rounds(self) -> int:
        return 4 * self.horizon + 48

    def init(self, key: PRNGKeyArray) -> LinkState:
        windows, horizon = self.windows, self.horizon
        actions = jnp.zeros((horizon, windows.count), jnp.int32)
        return LinkState(
            window_model.empty_window_model(windows, horizon, self.can_end, masked=self.masked),
            operators.empty_regression(windows, horizon),
            annealing.no_returns(windows, horizon),
            playing=uniform_policy(windows, horizon).probs,
            optimistic=jnp.bool_(False),
            best=Best(actions, jnp.float32(-jnp.inf)),
            cautious_actions=actions,
            cautious_occupancy=jnp.zeros(actions.shape, jnp.float32),
        )

    def policy(self, state: LinkState) -> TablePolicy:
        fallback = state.returns.advantages() if self.masked else None
        return TablePolicy(state.playing, self.windows, fallback)

    def update(
        self, state: LinkState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[LinkState, Finding]:
        windows = self.windows
        model, fresh, steps = window_model.observe(
            state.model, evidence.episodes.samples(), self.discount, windows
        )
        regression = operators.regress(state.regression, fresh, windows)

        elapsed = (evidence.index + 1).astype(jnp.float32) / evidence.total
        found, appeal = optimistic_sweep(
            key,
            operators.operators(regression, model, windows),
            (state.cautious_occupancy, _occupancy(model.outcomes), _occupancy(fresh)),
            self.optimism * jnp.where(elapsed < _CURIOUS_SHARE, _CURIOSITY, 1),
            windows,
        )
        # About one stray action per episode is the probe, at whichever step it falls.
        stray = min(1 / self.horizon, 0.5)
        intended = self._one_hot(found.actions[..., 1 + appeal.argmax()])
        straying = self.estimation[None]
        if (allowed := model.allowed) is not None:
            straying = among_legal(jnp.broadcast_to(straying, allowed.shape), None, allowed)
        optimistic = (1 - stray) * intended + stray * straying

        progress = jnp.maximum(elapsed - _OPTIMISTIC_SHARE, 0) / (1 - _OPTIMISTIC_SHARE)
        returns = annealing.add_returns(state.returns, steps, fresh.visits, progress)
        anneals = (progress > 0) & returns.informative
        best = state.best.challenged_by(
            state.playing.argmax(axis=-1).astype(jnp.int32),
            jnp.where(state.optimistic, fresh.reward.sum(), -jnp.inf),
        )
        state = LinkState(
            model,
            regression,
            returns,
            playing=jnp.where(anneals, returns.soft_policy(progress), optimistic),
            optimistic=~anneals,
            best=best,
            cautious_actions=found.actions[..., 0],
            cautious_occupancy=found.occupancy[..., 0],
        )
        promise = (found.value + self.optimism * found.spread).max()
        return state, model.finding(promise, self.discount)

    def finalists(self, state: LinkState) -> TablePolicy:
        """Greedy for the links, greedy for the returns, best played, greedy for pooled steps."""
        pooled, advantages = state.model.pooled(self.discount), state.returns.advantages()
        actions = [
            state.cautious_actions,
            advantages.argmax(axis=-1).astype(jnp.int32),
            state.best.policy,
            window_model.cautious_actions(pooled, self.windows),
        ]
        fallback = None
        if self.masked:
            own, shared = (
                window_model.cautious_values(model, self.windows) for model in (state.model, pooled)
            )
            fallback = jnp.stack([own, advantages, own, shared])
        return TablePolicy(self._one_hot(jnp.stack(actions)), self.windows, fallback)

    def stages(self, before: LinkState, after: LinkState, evidence: Round) -> dict[str, Any]:
        fitted = operators.operators(after.regression, after.model, self.windows)
        return {"statistics": (after.model, after.returns), "loss": fitted}

    def _one_hot(self, actions: Int[Array, "*batch"]) -> Float[Array, "*batch A"]:
        return jax.nn.one_hot(actions, self.windows.actions, dtype=jnp.float32)


def optimistic_sweep(
    key: PRNGKeyArray,
    model: operators.Operators,
    origins: tuple[Float[Array, "H W"], Float[Array, "H W"], Float[Array, "H W"]],
    optimism: Float[Array, ""],
    windows: Windows,
) -> tuple[Candidates, Float[Array, " K-1"]]:
    """A cautious policy and then optimistic ones, with the optimistic values of those.

    `origins` are occupancies. The cautious start resumes from the first, its own of the last
    round. The others begin from that of all the data, or of the last round.
    """
    # Sixteen starts, or as few as four where the operators are large.
    start = jnp.arange(min(16, max(4, 2**24 // model.flow.size)))
    optimism = jnp.where(start == 0, -_CAUTION, optimism)
    occupancy = jnp.stack(origins, axis=-1)[..., jnp.where(start == 0, 0, 1 + start % 2)]
    found = sweep(key, model, origins[1], occupancy, optimism, windows)
    return found, (found.value + optimism * found.spread)[1:]


def _occupancy(outcomes: window_model.Outcomes) -> Float[Array, "H W"]:
    visits = outcomes.visits.sum(axis=-1)
    return visits / visits[0].sum()
