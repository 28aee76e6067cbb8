"""PPO's update for several heads on one trunk. No theorem covers this learner."""

import dataclasses
import functools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core import scopes
from jaxpoac.core.linalg import unbatched
from jaxpoac.core.pytrees import flattened, pytree_dataclass, select, select_whole, static, take
from jaxpoac.core.sharding import Devices
from jaxpoac.learn.actor_critic import losses, rewards
from jaxpoac.learn.actor_critic.bonuses import Bonus, BonusBatch, standardized_bonus
from jaxpoac.learn.actor_critic.constants import Constants
from jaxpoac.learn.actor_critic.coverage import Visits
from jaxpoac.learn.actor_critic.heads import GREEDY, Heads, Schedule
from jaxpoac.learn.actor_critic.imitation import Imitation
from jaxpoac.learn.actor_critic.lessons import lessons_of
from jaxpoac.learn.actor_critic.optimizers import DefaultOptimizer, OwnOptimizer
from jaxpoac.learn.actor_critic.rare_rewards import model_inputs
from jaxpoac.learn.actor_critic.replay import Replay
from jaxpoac.learn.actor_critic.rewards import Rewards, RewardState
from jaxpoac.learn.actor_critic.shares import Progress, probed_steps
from jaxpoac.learn.actor_critic.targets import explained_variance
from jaxpoac.learn.actor_critic.warm_start import WarmStart, warm_start
from jaxpoac.learn.collection.parallel_envs import Rollout
from jaxpoac.learn.search import Algorithm, Finding, Round
from jaxpoac.networks.architecture import Architecture
from jaxpoac.networks.distributions.categorical import Categorical
from jaxpoac.networks.network import Network, Prediction, blank_variables, predict
from jaxpoac.networks.policy import NetworkPolicy
from jaxpoac.networks.reader import Inputs, Reader, Sequences
from jaxpoac.networks.scaling import Scaler

_WARM_ROUNDS = 100
"""For how many rounds a saved policy's scaler counts."""


class Exploration(NamedTuple):
    bonus: Any
    progress: Progress
    imitation: Imitation


class TrainState(NamedTuple):
    variables: dict[str, Any]
    """Those of the `network`, and of the reader's trained parts."""
    optimizer_state: Any
    scaler: Scaler
    scaler_rounds: Int[Array, ""]
    rewards: RewardState
    exploration: Exploration | None


class Sizes(NamedTuple):
    envs: int
    epochs: int
    minibatches: int
    horizon: int
    reach: int
    devices: Devices = Devices()


@pytree_dataclass
class ActorCritic(Algorithm):
    reader: Reader
    """Its scaler and its variables are filled in from the state."""
    schedule: Schedule
    weights: losses.LossWeights
    discount: Float[Array, ""]
    optimizer: DefaultOptimizer | OwnOptimizer
    bonus: Bonus | None
    network: Network = static()
    terms: tuple[losses.LossTerm, ...] = static()
    parts: Architecture = static()
    sizes: Sizes = static()
    name: str = static()
    candidate_names: tuple[str, ...] = static()
    start: WarmStart | None = None

    version: ClassVar[int] = 3
    diagnostics: ClassVar[tuple[str, ...]] = (
        *losses.DIAGNOSTICS,
        "explained_variance",
        "grad_norm",
    )

    @property
    def constants(self) -> Constants:
        return self.weights.constants

    def init(self, key: PRNGKeyArray) -> TrainState:
        # An initialiser may factorise, as an orthogonal one does.
        draw = unbatched(functools.partial(blank_variables, network=self.network))
        cold = draw(key, self.reader), self.reader.scaler
        variables, scaler = cold if self.start is None else self.start
        reader, sizes, heads = self.reader.filled(scaler, variables), self.sizes, self.network.heads
        first = reader.inputs(reader.first(reader.observations.blank()))
        features = jax.eval_shape(self.network.apply, variables["network"], first).features.size
        inputs = self._acted + features
        return TrainState(
            variables,
            self.optimizer.build().init(_trained(variables)),
            scaler,
            jnp.int32(0 if self.start is None else _WARM_ROUNDS),
            RewardState.blank(sizes.envs, heads, sizes.reach, inputs, self.constants),
            self._unexplored(jax.random.fold_in(key, 2), reader) if heads > 1 else None,
        )

    def kept(self, wanted: Bool[Array, ""], updated: TrainState, state: TrainState) -> TrainState:
        """Only what is read after learning is held back, since each leaf costs a kernel."""
        names = "variables", "scaler", "rewards"
        both = ({name: getattr(own, name) for name in names} for own in (updated, state))
        return updated._replace(**select_whole(wanted, *both))

    def starting_from(self, policy: Any) -> "ActorCritic":
        blank = jax.eval_shape(lambda own: own.policy(own.init(jax.random.key(0))), self)
        return dataclasses.replace(self, start=warm_start(policy, blank))

    def policy(
        self,
        state: TrainState,
        head: Int[ArrayLike, "*N"] = GREEDY,
        deterministic: Bool[ArrayLike, "*N"] = False,
    ) -> NetworkPolicy:
        return NetworkPolicy(
            self.reader.filled(state.scaler, state.variables),
            state.variables["network"],
            jnp.asarray(head, jnp.int32),
            jnp.asarray(deterministic, bool),
            self.network,
            self.parts,
            self.sizes.horizon,
        )

    def assign(
        self, state: TrainState, key: PRNGKeyArray, progress: Float[Array, ""]
    ) -> tuple[Int[Array, " N"], Int[Array, " N"] | None]:
        """Each environment's head in a learning round, and the step at which it probes."""
        if state.exploration is None:
            return jnp.full(self.sizes.envs, GREEDY, jnp.int32), None
        heads = self.schedule.at(progress, self.constants)
        head = state.exploration.progress.assign(heads, self.sizes.envs)
        # A real action far from the policy's own would swamp the gradient.
        discrete = isinstance(self.network.distribution, Categorical)
        return head, probed_steps(key, head, heads) if discrete else None

    def luck(self, state: TrainState, rollout: Rollout) -> Float[Array, "L N"]:
        """What each step's reward owes to a rare event, or to the lack of one."""
        # An earlier policy may have played, and the model of rare rewards reads today's memories.
        reader, steps = self.reader.filled(state.scaler, state.variables), rollout.steps
        read = reader.unroll(
            reader.sequences(rollout.start, steps, state.scaler.scale(steps.carry.vector))
        )
        inputs = self._rare_inputs(self._foreseen(state.variables, read), rollout)
        inputs = self.sizes.devices.gathered(inputs)
        return rewards.luck(state.rewards, rollout, inputs, self.discount, self.constants)

    def update(
        self, state: TrainState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[TrainState, Finding]:
        rollout, constants, devices = evidence.episodes, self.constants, self.sizes.devices
        heads = self.schedule.at(evidence.index.astype(jnp.float32) / evidence.total, constants)
        bonus_key, order_key, *replay_keys = jax.random.split(key, 4)
        vectors, seen = rollout.steps.carry.vector, state.scaler_rounds
        share = 1 / (seen + 1).astype(jnp.float32)
        scaler = state.scaler.after(_rows(vectors[:-1]), share, self.reader.real_entries)
        # The first round's policy is uniform, so its inputs may be scaled after the event.
        acted_on = select(seen == 0, scaler, state.scaler)
        sequences = self.reader.sequences(rollout.start, rollout.steps, acted_on.scale(vectors))
        reader = self.reader.filled(acted_on, state.variables)
        before = self._foreseen(state.variables, reader.inputs(rollout.steps.carry))

        inputs, own = self._rare_inputs(before, rollout), state.exploration
        leader = jnp.int32(GREEDY) if own is None else own.progress.leader(constants)
        statistics, paid = rewards.treat(
            state.rewards,
            rollout,
            inputs,
            self._acted,
            leader,
            heads,
            self.discount,
            constants,
            devices,
        )
        state, before = state._replace(rewards=statistics), before.given(paid.hints)
        state, bonus = self._explored(state, bonus_key, evidence, sequences, heads)
        if state.exploration is not None:
            heads = state.exploration.progress.forgiving(heads)
        batch = self._labelled(state, rollout, sequences, before, paid, bonus, heads)
        targets, shown = batch.lessons.value_target[..., GREEDY], batch.head == GREEDY
        explained = explained_variance(before.values[:-1, :, GREEDY], targets, shown)
        played = sequences.but_last(), batch
        if (own := state.exploration) is not None:
            greedy = paid, before.values[..., GREEDY], heads.gamma[GREEDY]
            imitation, played = own.imitation.joined(
                replay_keys, reader, rollout, *greedy, played, constants
            )
            state = state._replace(exploration=own._replace(imitation=imitation))

        weights = self.weights._replace(entropy_coef=heads.entropy_for(statistics.episode_length))
        state, figures = self._descend(state, order_key, acted_on, *played, weights)
        scaled = devices.handed_out(_rows(sequences.steps.scaled[:-1]))
        state = state._replace(variables=self.reader.refitted(state.variables, scaled, share))
        finding = Finding.of(jnp.nan, jnp.isfinite(flattened(state.variables)).all())
        finding = finding._replace(diagnostics=figures | {"explained_variance": explained})
        return state._replace(scaler=scaler, scaler_rounds=seen + 1), finding

    @property
    def _acted(self) -> int:
        distribution = self.network.distribution
        return jax.eval_shape(distribution.encode, distribution.space.blank()).size

    def _rare_inputs(self, found: Prediction, rollout: Rollout) -> Float[Array, "L*N F"]:
        features, action = self.sizes.devices.handed_out(
            _rows((found.features[:-1], rollout.steps.action))
        )
        return model_inputs(features, jax.vmap(self.network.distribution.encode)(action))

    def _foreseen(self, variables: dict[str, Any], inputs: Inputs) -> Prediction:
        """For each of a round's steps."""
        devices = self.sizes.devices
        found = predict(self.network, variables["network"], devices.rows(devices.gathered(inputs)))
        return devices.whole(devices.steps(found, inputs.vector.shape[1]))

    def _unexplored(self, key: PRNGKeyArray, reader: Reader) -> Exploration:
        sizes, constants = self.sizes, self.constants
        streams = math.ceil(sizes.envs * constants.replayed_share)
        replay = Replay.blank(reader, sizes.reach, sizes.envs, constants.kept_episodes, streams)
        bonus = None if self.bonus is None else jax.tree.map(jnp.asarray, self.bonus.init(key))
        progress = Progress.blank(self.network.heads)
        return Exploration(bonus, progress, Imitation(replay, jnp.float32(0)))

    @jax.named_scope(scopes.BONUS)
    def _explored(
        self,
        state: TrainState,
        key: PRNGKeyArray,
        evidence: Round,
        sequences: Sequences,
        heads: Heads,
    ) -> tuple[TrainState, Float[Array, "L N"]]:
        """The next state, and each step's standardised bonus."""
        rollout, own, devices = evidence.episodes, state.exploration, self.sizes.devices
        steps, bonus = rollout.steps, jnp.zeros_like(rollout.returns)
        if own is None:
            return state, bonus
        if self.bonus is not None:
            now, later = (take(steps.observation, rows) for rows in (slice(-1), slice(1, None)))
            batch = BonusBatch(
                *(now, steps.action, steps.reward, later, steps.ended[1:], rollout.time),
                *(steps.carry.vector[1:], sequences.steps.scaled[1:]),
            )
            # A bonus flattens its steps, which stay divided only if time is.
            visits, bonus = self.bonus.update(own.bonus, key, devices.handed_out(batch))
            own, curious = own._replace(bonus=visits), heads.curious[rollout.policy.head]
            bonus = standardized_bonus(
                devices.whole(bonus), steps.ended[1:], curious, self.constants
            )
        discovered = own.bonus.discovered if isinstance(own.bonus, Visits) else jnp.bool_(False)
        progress = own.progress.after(rollout, discovered, evidence.index, self.constants)
        return state._replace(exploration=own._replace(progress=progress)), bonus

    def _labelled(
        self,
        state: TrainState,
        rollout: Rollout,
        sequences: Sequences,
        before: Prediction,
        paid: Rewards,
        bonus: Float[Array, "L N"],
        heads: Heads,
    ) -> losses.Minibatch:
        steps, shape = rollout.steps, rollout.time.shape
        legal, ends = take(steps.carry.legal, slice(-1)), steps.ended[1:]
        rows = _rows((before.outputs[:-1], legal, steps.action))
        log_prob = losses.likelihoods(self.network.distribution, *rows).log_prob
        figures = (
            heads.pay(paid.treated, bonus, ends),
            before.values,
            log_prob.reshape(*shape, -1),
        )
        return losses.Minibatch(
            legal,
            steps.action,
            jnp.broadcast_to(rollout.policy.head, shape),
            lessons_of(rollout, heads, *figures, self.constants),
            jnp.zeros(shape, bool),
            jnp.full(shape, -jnp.inf, jnp.float32),
            (paid.centred / state.rewards.peak[GREEDY]).clip(-1, 1),
            jnp.where(ends[..., None], 0, sequences.steps.scaled[1:, :, : self.network.predicted]),
            paid.hints[:-1],
        )

    @jax.named_scope(scopes.GRADIENTS)
    def _descend(
        self,
        state: TrainState,
        key: PRNGKeyArray,
        scaler: Scaler,
        sequences: Sequences,
        labelled: losses.Minibatch,
        weights: losses.LossWeights,
    ) -> tuple[TrainState, dict[str, Float[Array, ""]]]:
        """The gradient steps, and their mean diagnostics."""
        devices, steps = self.sizes.devices, sequences.steps
        if not self.reader.needs_order:
            # Every step is then a sequence of its own.
            steps, labelled = take(_rows((steps, labelled)), None)
        sequences, labelled = devices.whole((Sequences(steps, sequences.start), labelled))
        optimizer, distribution = self.optimizer.build(), self.network.distribution
        # As one vector, the parameters move by one kernel.
        flat, unflattened = ravel_pytree(_trained(state.variables))

        def loss(params: Any, chosen: Int[Array, " B"]) -> tuple[Float[Array, ""], Array]:
            chosen = devices.divided(chosen)
            batch = jax.tree.map(lambda leaf: leaf[:, chosen], labelled)
            variables = _with(state.variables, params)
            inputs = self.reader.filled(scaler, variables).unroll(sequences.of(chosen))
            inputs, batch = devices.rows((inputs, batch))
            found = predict(self.network, variables["network"], inputs, batch.action)
            given = losses.Outputs.of(distribution, found, batch)
            terms = (
                jnp.where(batch.replayed, 0, term(given, batch, weights)) for term in self.terms
            )
            total = jnp.stack([term.mean() for term in terms]).sum()
            if state.exploration is not None:
                total += losses.self_imitation(given, batch, weights).mean()
            shown = (batch.head == GREEDY) & ~batch.replayed
            figures = losses.step_diagnostics(given, batch, weights)
            rows = jnp.stack(
                [jnp.ones_like(given.value), *(figures[name] for name in losses.DIAGNOSTICS)]
            )
            return total, jnp.where(shown[None], rows, 0).sum(axis=1)

        def descend(now: tuple[Any, Any], chosen: Int[Array, " B"]) -> tuple[tuple, Array]:
            params, optimizer_state = unflattened(now[0]), now[1]
            (value, sums), gradient = jax.value_and_grad(loss, has_aux=True)(params, chosen)
            gradient = devices.whole(gradient)
            # Optax mixes its step count with floats. The extra arguments serve line searches.
            with jax.numpy_dtype_promotion("standard"):
                updates, optimizer_state = jax.named_scope(scopes.OPTIMISER)(optimizer.update)(
                    gradient,
                    optimizer_state,
                    params,
                    value=value,
                    grad=gradient,
                    value_fn=lambda params: loss(params, chosen)[0],
                )
                norm = jnp.float32(jnp.linalg.norm(flattened(gradient)))
            moved = flattened(optax.apply_updates(params, updates))
            return (moved, optimizer_state), jnp.append(sums, norm)

        # With the replay's streams the minibatches may not come out even, and an epoch skips a few.
        epochs, rows = self.sizes.epochs, labelled.head.shape[1]
        orders = jax.random.bits(key, (epochs, rows), jnp.uint32).argsort(axis=1).astype(jnp.int32)
        orders = orders[:, : rows - rows % self.sizes.minibatches]
        (flat, optimizer_state), sums = jax.lax.scan(
            descend,
            (flat, state.optimizer_state),
            orders.reshape(epochs * self.sizes.minibatches, -1),
        )
        count, *totals, norm = sums.mean(axis=0)
        figures = {name: own / count for name, own in zip(losses.DIAGNOSTICS, totals, strict=True)}
        variables = _with(state.variables, unflattened(flat))
        state = state._replace(variables=variables, optimizer_state=optimizer_state)
        return state, figures | {"grad_norm": norm}


def _trained(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: own["params"] for name, own in variables.items() if "params" in own}


def _with(variables: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
    return variables | {name: {**variables[name], "params": own} for name, own in params.items()}


def _rows(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.reshape(len(leaf) * leaf.shape[1], *leaf.shape[2:]), tree)
