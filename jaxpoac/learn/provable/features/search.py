"""PROVABLE over every critic that is linear in features, with a Flax actor."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.linalg import unbatched
from jaxpoac.core.masks import only_legal
from jaxpoac.core.pytrees import pytree_dataclass, select, stack, static
from jaxpoac.core.trajectories import Transitions
from jaxpoac.learn.collection.episodes import probed_samples
from jaxpoac.learn.collection.probes import UniformProbe
from jaxpoac.learn.provable.features import slots
from jaxpoac.learn.provable.features.optimizers import StackedOptimizer
from jaxpoac.learn.provable.features.rewards import scale_rewards
from jaxpoac.learn.provable.features.starts import best_start, propose
from jaxpoac.learn.provable.features.training import Trainee, logits_by_step, train
from jaxpoac.learn.provable.features.value import Design, make_design
from jaxpoac.learn.search import Best, Finding, Round, Search
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.networks.actors import ActorPolicy, InputMap

# Weights of the bonus, in units of the summed ranges of each step's rewards.
_BOLD, _CAUTIOUS = 4.0, -0.25
_OPTIMISTIC_SHARE = 0.7
"""The share of the learning rounds over which optimism fades."""


class Shapes(NamedTuple):
    horizon: int
    actions: int
    inputs: int
    """The size of the actor's input."""
    features: int
    slots: int
    """How many of the features a step's critic can weigh independently."""
    groups: int = 0
    batch: int = 0


class FeatureState(NamedTuple):
    samples: Transitions
    """Every probed step, `[H,J,m]`, with packed features for windows."""
    feature_map: InputMap
    packed_inputs: Float[Array, "H J m S"] | None
    """None where the actor reads the critic's features."""
    input_map: InputMap
    trainee: Trainee
    best: Best
    ended: Bool[Array, "H J m 2"] | None
    """Whether each sample's episode was over before its step, and after. None if none can be."""
    legal: Bool[Array, "H J m A"] | None = None


@pytree_dataclass
class FeatureSearch(Search):
    """Each round the actor, or a linear start that promises more, is trained and then played."""

    features: Callable[[Array], Array] | None
    """A `jax.tree_util.Partial` of one window, or None for the window and some hinges of it."""
    discount: Float[Array, ""]
    optimism: Float[Array, ""]
    module: nn.Module = static()
    optimizer: StackedOptimizer = static()
    windows: VectorWindows = static()
    shapes: Shapes = static()
    can_end: bool = static()
    masked: bool = static(default=False)

    name, version = "features", 3
    candidate_names = ("latest", "best-played")

    @property
    def probe(self) -> UniformProbe:
        return UniformProbe(self.shapes.actions)

    @property
    def _shares_features(self) -> bool:
        return self.features is None and self.shapes.inputs == self.shapes.slots

    def default_rounds(self) -> int:
        return 5 * self.shapes.horizon + 16

    def init(self, key: PRNGKeyArray) -> FeatureState:
        horizon, actions, inputs, features, width, groups, batch = self.shapes

        def zeros(*trailing: int) -> Array:
            return jnp.zeros((horizon, groups, batch, *trailing), jnp.float32)

        # An initialiser may factorise, as an orthogonal one does.
        variables = jax.vmap(unbatched(self.module.init), (0, None))(
            jax.random.split(key, horizon), jnp.zeros(inputs, jnp.float32)
        )
        input_map = slots.empty_map(horizon, self.windows.size, inputs)
        return FeatureState(
            Transitions(zeros(width), zeros().astype(jnp.int32), zeros(), zeros(width)),
            slots.empty_map(horizon, features, width),
            None if self._shares_features else zeros(inputs),
            input_map,
            Trainee(variables, self.optimizer.init(variables["params"])),
            Best((variables, input_map), jnp.float32(-jnp.inf)),
            zeros(2).astype(bool) if self.can_end else None,
            zeros(actions) == 0 if self.masked else None,
        )

    def policy(self, state: FeatureState) -> ActorPolicy:
        return self._actor(state.trainee.variables, state.input_map)

    def candidates(self, state: FeatureState) -> ActorPolicy:
        """The latest actor, and the one with the best measured return."""
        return stack(self.policy(state), self._actor(*state.best.policy))

    def update(
        self, state: FeatureState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[FeatureState, Finding]:
        store_key, start_key, train_key = jax.random.split(key, 3)
        played = (state.trainee.variables, state.input_map)
        state = state._replace(best=state.best.challenged_by(played, evidence.returns.mean))
        present = jnp.arange(self.shapes.groups, dtype=jnp.int32) <= evidence.index
        state = self._store(state, store_key, evidence, present)
        design, offset, unit = self._design(state, present)
        packed = state.samples.window if state.packed_inputs is None else state.packed_inputs
        inputs = state.input_map.standardise(_flat(packed))

        # Until two rewards have differed there is nothing to exploit.
        elapsed = (evidence.index + 1).astype(jnp.float32) / (_OPTIMISTIC_SHARE * evidence.total)
        elapsed = jnp.where(unit > 0, elapsed, 0)
        optimism = jnp.where(elapsed < 1, _BOLD * self.optimism * (1 - elapsed / 2), _CAUTIOUS)

        logits = logits_by_step(self.module, state.trainee.variables, inputs)
        logits = only_legal(logits.reshape(*design.action.shape, -1), state.legal)
        own = propose(design, logits.argmax(axis=-1).astype(jnp.int32))
        start = best_start(start_key, design, own.forecast, optimism, self.shapes.actions)
        copies = start.forecast.optimistic(optimism) > own.forecast.optimistic(optimism)
        leader = select(copies, start, own)
        trainee = train(
            train_key,
            self.module,
            self.optimizer,
            state.trainee,
            inputs,
            design,
            leader,
            copies,
            optimism,
        )

        promise = offset + unit * leader.forecast.optimistic(jnp.maximum(optimism, 0))
        numbers = [promise, *jax.tree.leaves(trainee.variables)]
        finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in numbers]).all()
        return state._replace(trainee=trainee), Finding.of(promise, finite)

    def _actor(self, variables: object, input_map: InputMap) -> ActorPolicy:
        horizon = self.shapes.horizon
        return ActorPolicy(variables, input_map, self.module, self.windows, horizon, greedy=True)

    def _store(
        self, state: FeatureState, key: PRNGKeyArray, evidence: Round, present: Bool[Array, " J"]
    ) -> FeatureState:
        index, batch = evidence.index, self.shapes.batch
        fresh = probed_samples(evidence.episodes, self.shapes.horizon)
        # Each step's windows: those probed, then those that the previous step's probe led to.
        arrivals = jnp.concatenate([fresh.window[:1], fresh.next_window[:-1]])
        windows = jnp.concatenate([fresh.window, arrivals], axis=1)

        def add(inputs: InputMap, stored: Array, values: Array) -> tuple[InputMap, Array, Array]:
            inputs = slots.admit(inputs, key, values, index == 0)
            probed, arrived = jnp.split(inputs.pack(values), 2, axis=1)
            stored = _put(stored, index, probed)
            return slots.refit(inputs, _flat(stored), jnp.repeat(present, batch)), stored, arrived

        values = windows
        if self.features is not None:
            values = jax.vmap(jax.vmap(self.features))(windows).astype(jnp.float32)
        feature_map, features, arrived = add(state.feature_map, state.samples.window, values)
        input_map, packed_inputs = feature_map, None
        if state.packed_inputs is not None:
            input_map, packed_inputs, _ = add(state.input_map, state.packed_inputs, windows)
        samples = Transitions(
            features,
            _put(state.samples.action, index, fresh.action),
            _put(state.samples.reward, index, fresh.reward),
            # The last step gets the first one's, which no critic ever weighs.
            _put(state.samples.next_window, index, jnp.roll(arrived, -1, axis=0)),
        )
        ended = ~jnp.stack([fresh.live, fresh.continues], axis=-1)
        stored = None if state.ended is None else _put(state.ended, index, ended)
        legal = jax.tree.map(lambda rows, row: _put(rows, index, row), state.legal, fresh.legal)
        return FeatureState(
            samples, feature_map, packed_inputs, input_map, state.trainee, state.best, stored, legal
        )

    def _design(
        self, state: FeatureState, present: Bool[Array, " J"]
    ) -> tuple[Design, Float[Array, ""], Float[Array, ""]]:
        """Also the offset and unit that take its values back to the environment's scale."""
        features, action, reward, next_features = state.samples

        fitted = state.feature_map
        now = fitted.standardise(_flat(features))
        # Rolling the maps, not the samples, lines each step's arrivals up with the next step.
        later = jax.tree.map(lambda leaf: jnp.roll(leaf, -1, axis=0), fitted)
        arrivals = later.standardise(_flat(next_features))
        varying = jnp.minimum((fitted.gain > 0).sum(axis=1, dtype=jnp.float32), self.shapes.slots)
        filled, live = jnp.repeat(present, self.shapes.batch), None
        if self.features is None:
            now, arrivals = slots.add_hinges(now, arrivals, filled)
            varying += slots.HINGES
        if state.ended is not None:
            now, arrivals = slots.mark_endings(now, arrivals, _flat(state.ended), filled)
            live = ~state.ended[..., 0]
        now, arrivals = (rows.reshape(*action.shape, -1) for rows in (now, arrivals))
        actions = self.shapes.actions
        scaled = scale_rewards(reward, action, actions, now, state.ended, present, self.discount)
        samples = Transitions(now, action, scaled.reward, arrivals)
        # From step to step, noise in a mean grows by about actions × features over the weight
        # behind the regression. This much pooling keeps that factor below one.
        count = self.shapes.batch * present.sum(dtype=jnp.float32)
        pooling = jnp.minimum(actions * varying / count, 1)
        design = make_design(samples, present, actions, 1.0, pooling, live, state.legal)
        return design._replace(penalised=scaled.penalised), scaled.offset, scaled.unit


def _flat(values: Float[Array, "H J m S"]) -> Float[Array, "H J*m S"]:
    return values.reshape(len(values), -1, values.shape[-1])


def _put(stored: Array, index: Int[Array, ""], group: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(stored, group, index, axis=1)
