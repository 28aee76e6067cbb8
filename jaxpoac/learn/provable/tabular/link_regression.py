"""PROVABLE over every critic of discrete windows, with no candidate models."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.masks import only_legal
from jaxpoac.core.pytrees import pytree_dataclass, select, static
from jaxpoac.learn.collection.probes import NoProbe
from jaxpoac.learn.provable.tabular import annealing, operators, phases, sharing, window_model
from jaxpoac.learn.provable.tabular.mixes import steady_mixes
from jaxpoac.learn.provable.tabular.shifted_endings import favourite_scores
from jaxpoac.learn.provable.tabular.sketches import WholeMix
from jaxpoac.learn.provable.tabular.sweeps import Candidates, sweep
from jaxpoac.learn.search import Best, Finding, Round, Search
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy, uniform_policy

_CAUTION, _CURIOSITY = 0.15, 1024.0
_CLEAR = 1.75
"""In standard deviations of its noise, a clear change of a mix."""
_SMALL_BATCH = 96


class LinkState(NamedTuple):
    model: window_model.WindowModel
    links: sharing.LinkSums
    returns: annealing.Returns
    playing: Float[Array, "H W A"]
    optimistic: Bool[Array, ""]
    """Whether `playing` came from the optimistic search."""
    best: Best
    cautious_actions: Int[Array, "H W"]
    cautious_occupancy: Float[Array, "H W"]
    group: window_model.Outcomes | None
    """Of the rounds since the last plan. None if every round ends in one."""
    phase: phases.Phase
    bold: sharing.LinkSums | None
    """`links`, with all but clear changes of a mix taken for noise. A sketch has none.

    That steepens the slopes, which carries the search far along a faint signal, and would mislead
    the choice between close values.
    """


@pytree_dataclass
class LinkRegression(Search):
    """Optimistic rounds find the rewards. Annealed rounds then guard against a missing link.

    Every round feeds the same statistics, whichever kind of policy it played.
    """

    discount: Float[Array, ""]
    optimism: Float[Array, ""]
    estimation: Float[Array, "W A"]
    """What acts where an episode strays from its policy."""
    sketch: WholeMix = static()
    horizon: int = static()
    can_end: bool = static()
    masked: bool = static(default=False)
    groups_rounds: bool = static(default=False)
    """Whether there are so many rounds that the later ones should share a plan."""
    before_annealing: float = static(default=phases.BEFORE_ANNEALING)
    curiosity: float = static(default=_CURIOSITY)
    """The factor on optimism while curious, per step of the horizon."""

    name, version = "link-regression", 4
    probe = NoProbe()
    candidate_names = ("links", "returns", "best-played", "pooled-steps")

    @property
    def windows(self) -> Windows:
        return self.sketch.windows

    def default_rounds(self) -> int:
        return 4 * self.horizon + 48

    def small_batch(self) -> int:
        cells = self.windows.count * self.windows.actions * self.windows.observations
        # A round costs a pass over the tables, however few its episodes.
        return max(_SMALL_BATCH, cells * self.sketch.size // 32)

    def init(self, key: PRNGKeyArray) -> LinkState:
        windows, horizon = self.windows, self.horizon
        actions = jnp.zeros((horizon, windows.count), jnp.int32)
        model = window_model.empty_window_model(windows, horizon, self.can_end, masked=self.masked)
        return LinkState(
            model,
            sharing.empty_sums(self.sketch, horizon),
            annealing.no_returns(windows, horizon),
            playing=uniform_policy(windows, horizon).probs,
            optimistic=jnp.bool_(False),
            best=Best(actions, jnp.float32(-jnp.inf)),
            cautious_actions=actions,
            cautious_occupancy=jnp.zeros(actions.shape, jnp.float32),
            group=model.outcomes if self.groups_rounds else None,
            phase=phases.first_phase(),
            bold=sharing.empty_sums(self.sketch, horizon)
            if self.sketch.size == windows.observations
            else None,
        )

    def policy(self, state: LinkState) -> TablePolicy:
        fallback = state.returns.advantages(self.discount) if self.masked else None
        return TablePolicy(state.playing, self.windows, fallback)

    def plans_after(self, index: Int[Array, ""], total: int) -> Bool[Array, ""] | bool:
        if not self.groups_rounds:
            return True
        return ((index + 1) % (1 + index // self.default_rounds()) == 0) | (index == total - 1)

    def update(
        self, state: LinkState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[LinkState, Finding]:
        model, group, steps = window_model.observe(
            state.model, evidence.episodes.samples(), self.discount, self.windows
        )
        returns = annealing.add_returns(state.returns, model.without_penalties(steps), group.visits)
        state = state._replace(model=model, returns=returns)
        elapsed = (evidence.index + 1).astype(jnp.float32) / evidence.total
        if state.group is None:
            state = self._plan(state, key, group, elapsed)
        else:
            group = jax.tree.map(jnp.add, state.group, group)
            state = jax.lax.cond(
                self.plans_after(evidence.index, evidence.total),
                lambda: self._plan(state, key, group, elapsed)._replace(
                    group=jax.tree.map(jnp.zeros_like, group)
                ),
                lambda: state._replace(group=group),
            )
        return state, model.finding(state.phase.promise, self.discount)

    def _plan(
        self,
        state: LinkState,
        key: PRNGKeyArray,
        group: window_model.Outcomes,
        elapsed: Float[Array, ""],
    ) -> LinkState:
        model, episodes = state.model, group.visits[0].sum()
        state, fitted, reached_new = self._regress(state, group)
        phase, curious = phases.after_plan(state.phase, reached_new, elapsed)
        boost = max(self.curiosity * self.horizon, 1)
        found, appeal = optimistic_sweep(
            key,
            fitted,
            (state.cautious_occupancy, _occupancy(model.outcomes), _occupancy(group)),
            self.optimism * jnp.where(curious, jnp.float32(boost), 1),
            self.sketch,
            caution=(_CAUTION, 3),
        )
        safest, prudent = (found.value - _CAUTION * found.spread).argmax(), model.prudent
        intended = self._one_hot(found.actions[..., 1 + appeal.argmax()])
        optimistic = phases.straying(intended, self.estimation, model)
        phase, anneals, returns, soft = phases.annealed(
            phase,
            elapsed,
            state.returns,
            state.playing,
            self.discount,
            prudent,
            self.before_annealing,
        )
        best = state.best.challenged_by(
            state.playing.argmax(axis=-1).astype(jnp.int32),
            jnp.where(state.optimistic, group.reward.sum() / episodes, -jnp.inf),
        )
        return state._replace(
            returns=returns,
            playing=jnp.where(anneals, soft, optimistic),
            optimistic=~anneals,
            best=best,
            cautious_actions=found.actions[..., safest],
            cautious_occupancy=found.occupancy[..., safest],
            phase=phase._replace(promise=(found.value + self.optimism * found.spread).max()),
        )

    def _regress(
        self, state: LinkState, group: window_model.Outcomes
    ) -> tuple[LinkState, operators.Operators, Bool[Array, ""]]:
        """Also whether a tenth of the group's episodes reached something mostly new."""
        model, sketch, phase = state.model, self.sketch, state.phase
        mixes, clear = jax.vmap(steady_mixes, (None, None, None, 0))(
            group, model.outcomes, self.windows, jnp.float32([0, _CLEAR])
        )
        used = links = sharing.add_group(state.links, group, mixes, sketch)
        if (bold := state.bold) is not None:
            bold = sharing.add_group(bold, group, clear, sketch)
            searching = (phase.progressing | (model.unit == 0)) & (phase.annealing_from == 0)
            used, mixes = select(searching, (bold, clear), (links, mixes))
        fitted = sharing.shared_operators(used, model, self.discount, sketch)
        gained = sharing.information_gained(fitted.root, group, mixes, sketch)
        new = jnp.where(gained > 0.5, group.visits, 0)
        reached_new = new.sum(axis=(1, 2)).max() > 0.1 * group.visits[0].sum()
        return state._replace(links=links, bold=bold), fitted, reached_new

    def candidates(self, state: LinkState) -> TablePolicy:
        """Greedy for the links, greedy for the returns, best played, greedy for pooled steps."""
        advantages = state.returns.advantages(self.discount)
        shared = window_model.cautious_values(state.model.pooled(self.discount), self.windows)
        prudent = state.model.prudent
        liked = jnp.stack([state.cautious_actions, state.best.policy])
        links, played = self._one_hot(liked)
        # Where a policy would risk a barred action, it follows the pooled values.
        rank = jax.nn.softmax(only_legal(shared, prudent)) / 2
        links = favourite_scores(links + rank, state.model, self.discount, self.windows)
        scores = jnp.stack([links, advantages, played + rank, shared])
        actions = only_legal(scores, prudent[None]).argmax(axis=-1)
        fallback = None
        if self.masked:
            own = window_model.cautious_values(state.model, self.windows)
            fallback = jnp.stack([own, advantages, own, shared])
        return TablePolicy(self._one_hot(actions), self.windows, fallback)

    def stages(self, before: LinkState, after: LinkState, evidence: Round) -> dict[str, Any]:
        fitted = sharing.shared_operators(after.links, after.model, self.discount, self.sketch)
        return {"statistics": after.model, "loss": fitted}

    def _one_hot(self, actions: Int[Array, "*batch"]) -> Float[Array, "*batch A"]:
        return jax.nn.one_hot(actions, self.windows.actions, dtype=jnp.float32)


def optimistic_sweep(
    key: PRNGKeyArray,
    model: operators.Operators,
    origins: tuple[Float[Array, "H W"], Float[Array, "H W"], Float[Array, "H W"]],
    optimism: Float[Array, ""],
    sketch: WholeMix,
    caution: tuple[float, int] = (0.5, 1),
) -> tuple[Candidates, Float[Array, " K-1"]]:
    """Cautious policies and then optimistic ones, with the optimistic values of all but the first.

    `caution` is a weight on the spread, and the most starts that take it. `origins` are
    occupancies. The first start resumes from the first, its own of the last round. The others
    begin from that of all the data, or of the last round.
    """
    # Sixteen starts, or as few as four where the operators are large.
    start = jnp.arange(min(16, max(4, 2**24 // model.flow.size)))
    cautious = start < min(caution[1], len(start) // 4)
    optimism = jnp.where(cautious, -caution[0], optimism)
    occupancy = jnp.stack(origins, axis=-1)[..., jnp.where(start == 0, 0, 1 + start % 2)]
    found = sweep(key, model, origins[1], occupancy, optimism, sketch)
    return found, jnp.where(cautious, -jnp.inf, found.value + optimism * found.spread)[1:]


def _occupancy(outcomes: window_model.Outcomes) -> Float[Array, "H W"]:
    visits = outcomes.visits.sum(axis=-1)
    return visits / visits[0].sum()
