"""PPO's update for several heads on one trunk. No theorem covers this learner."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core import scopes
from jaxpoac.core.linalg import unbatched
from jaxpoac.core.pytrees import pytree_dataclass, select, static, take
from jaxpoac.core.sharding import Devices
from jaxpoac.learn.actor_critic import losses
from jaxpoac.learn.actor_critic.bonuses import BonusBatch
from jaxpoac.learn.actor_critic.exploration import Exploration
from jaxpoac.learn.actor_critic.heads import GREEDY, POLISHES, Heads
from jaxpoac.learn.actor_critic.optimizers import DefaultOptimizer, OwnOptimizer
from jaxpoac.learn.actor_critic.penalties import COUNTS_FROM, Penalties
from jaxpoac.learn.actor_critic.rewards import RewardScale, RewardSpan, forgiving, scaled_rewards
from jaxpoac.learn.actor_critic.targets import best_returns, explained_variance, gae, standardized
from jaxpoac.learn.actor_critic.warm_start import WarmStart, warm_start
from jaxpoac.learn.collection.parallel_envs import Rollout
from jaxpoac.learn.search import Algorithm, Finding, Round
from jaxpoac.networks.architecture import Architecture
from jaxpoac.networks.network import Network, Prediction, blank_variables, of_head, predict
from jaxpoac.networks.policy import NetworkPolicy
from jaxpoac.networks.reader import Reader, Sequences
from jaxpoac.networks.scaling import Scaler

_DISTANT = 0.2
"""A horizon is distant if a head discounts it below this."""
_ROUNDING = 1e-5
_WARM_ROUNDS = 100
"""For how many rounds a saved policy's scaler counts."""


class TrainState(NamedTuple):
    variables: dict[str, Any]
    """Those of the `network`, and of the reader's trained parts."""
    optimizer_state: Any
    scaler: Scaler
    scaler_rounds: Int[Array, ""]
    exploration: Any
    """An `ExplorationState`, if there are explorers."""
    reward_scale: RewardScale
    penalties: Penalties


class Sizes(NamedTuple):
    envs: int
    epochs: int
    minibatches: int
    horizon: int
    devices: Devices = Devices()


@pytree_dataclass
class ActorCritic(Algorithm):
    reader: Reader
    """Its scaler and its variables are filled in from the state."""
    heads: Heads
    weights: losses.LossWeights
    advantage_floor: Float[Array, ""]
    imitation_margin: Float[Array, ""]
    """In deviations of the greedy head's returns. A smaller surplus may be luck."""
    optimizer: DefaultOptimizer | OwnOptimizer
    exploration: Exploration | None
    network: Network = static()
    terms: tuple[losses.LossTerm, ...] = static()
    parts: Architecture = static()
    sizes: Sizes = static()
    name: str = static()
    candidate_names: tuple[str, ...] = static()
    """Two for each head that can be returned."""
    start: WarmStart | None = None

    version: ClassVar[int] = 3
    diagnostics: ClassVar[tuple[str, ...]] = (
        *("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction"),
        *("explained_variance", "grad_norm"),
    )

    def init(self, key: PRNGKeyArray) -> TrainState:
        # An initialiser may factorise, as an orthogonal one does.
        draw = unbatched(functools.partial(blank_variables, network=self.network))
        cold = draw(key, self.reader), self.reader.scaler
        variables, scaler = cold if self.start is None else self.start
        counts = self.sizes.envs, self.network.heads
        return TrainState(
            variables,
            self.optimizer.build().init(_trained(variables)),
            scaler,
            jnp.int32(0 if self.start is None else _WARM_ROUNDS),
            self.exploration and self.exploration.init(jax.random.fold_in(key, 2), *counts),
            RewardScale.blank(*counts),
            Penalties.blank(self.network.heads),
        )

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

    def assign(self, state: TrainState, progress: Float[Array, ""]) -> Int[Array, " N"]:
        """Each environment's head in a learning round."""
        if self.exploration is None:
            return jnp.full(self.sizes.envs, GREEDY, jnp.int32)
        return self.heads.assign(self.sizes.envs, progress, state.exploration.gains.level)

    def reward_span(self, state: TrainState) -> RewardSpan:
        return take(state.reward_scale.span, GREEDY)

    def penalties(self, state: TrainState) -> Float[Array, "F 2"]:
        return state.penalties.by_candidate()[: self.candidate_count]

    def update(
        self, state: TrainState, key: PRNGKeyArray, evidence: Round
    ) -> tuple[TrainState, Finding]:
        progress = evidence.index.astype(jnp.float32) / evidence.total
        now = dataclasses.replace(self, heads=self.heads.at(progress))
        return now._update(state, key, evidence.episodes, evidence.index, progress)

    def _update(
        self, state: TrainState, key: PRNGKeyArray, rollout: Rollout, index: Array, progress: Array
    ) -> tuple[TrainState, Finding]:
        vectors, seen = rollout.steps.carry.vector, state.scaler_rounds
        share = 1 / (seen + 1).astype(jnp.float32)
        devices = self.sizes.devices
        scaler = state.scaler.after(devices.rows(vectors[:-1]), share, self.reader.real_entries)
        # The first round's policy is uniform, so its inputs may be scaled after the event.
        acted_on = select(seen == 0, scaler, state.scaler)
        sequences = self.reader.sequences(rollout.start, rollout.steps, acted_on.scale(vectors))

        state, bonuses = self._bonuses(
            state, jax.random.fold_in(key, 2), rollout, sequences, index, progress
        )
        reward_share = 1 / (index + 1).astype(jnp.float32)
        scale, rewards = scaled_rewards(state.reward_scale, self.heads, rollout, reward_share)
        state = state._replace(reward_scale=scale)
        before = self._predict(state.variables, acted_on, sequences)
        before, bonuses = devices.steps(before, self.sizes.envs), devices.divided(bonuses, 1)
        paid = forgiving(rewards, scale.span, self.heads.forgiven(progress))
        paid = paid * self.heads.reward_weight[None, None] + bonuses
        batch, explained, typical = self._labelled(state, rollout, sequences, before, rewards, paid)
        own = jax.nn.one_hot(batch.head, self.network.heads, dtype=bool) & (progress >= COUNTS_FROM)
        excess = scale.span.low[None, None] - rollout.steps.reward[..., None]
        penalties = state.penalties.after(excess, own, typical, rollout.steps.ended[1:])

        weights = self.weights._replace(
            entropy_coef=self.heads.entropy_weights(progress),
            imitation_coef=jnp.where(progress < POLISHES, self.weights.imitation_coef, 0),
        )
        state, figures = self._descend(state, key, acted_on, sequences.but_last(), batch, weights)
        sums = [leaf.sum() for leaf in jax.tree.leaves(state.variables)]
        finding = Finding.of(jnp.nan, jnp.isfinite(jnp.stack(sums)).all())
        finding = finding._replace(diagnostics=figures | {"explained_variance": explained})
        return state._replace(scaler=scaler, scaler_rounds=seen + 1, penalties=penalties), finding

    def _predict(
        self, variables: dict[str, Any], scaler: Scaler, sequences: Sequences, action: Any = None
    ) -> Prediction:
        """For each step of `sequences`, in the order of `Devices.rows`."""
        inputs = self.reader.filled(scaler, variables).unroll(sequences)
        return predict(
            self.network, variables["network"], *self.sizes.devices.rows((inputs, action))
        )

    @jax.named_scope(scopes.BONUS)
    def _bonuses(
        self,
        state: TrainState,
        key: PRNGKeyArray,
        rollout: Rollout,
        sequences: Sequences,
        index: Int[Array, ""],
        progress: Float[Array, ""],
    ) -> tuple[TrainState, Float[Array, "L N K"]]:
        """The next state, and what each step pays each head."""
        steps = rollout.steps
        if self.exploration is None:
            return state, jnp.zeros((*steps.reward.shape, 1), jnp.float32)
        now, later = (take(steps.observation, rows) for rows in (slice(-1), slice(1, None)))
        batch = BonusBatch(
            *(now, steps.action, steps.reward, later, steps.ended[1:], rollout.time),
            *(steps.carry.vector[1:], sequences.steps.scaled[1:]),
        )
        # A bonus flattens its steps, which stay divided only if time is.
        batch = self.sizes.devices.divided(self.sizes.devices.divided(batch, axis=1))

        after, pay = self.exploration.update(
            state.exploration, key, self.heads, rollout, batch, index, progress
        )
        return state._replace(exploration=after), pay

    def _labelled(
        self,
        state: TrainState,
        rollout: Rollout,
        sequences: Sequences,
        before: Prediction,
        rewards: Float[Array, "L N K"],
        paid: Float[Array, "L N K"],
    ) -> tuple[losses.Minibatch, Float[Array, ""], Bool[Array, "L N"]]:
        """Every step with its targets, the variance explained, and which actions were typical."""
        steps, heads, shape = rollout.steps, self.heads, rollout.time.shape
        values, flags = before.values, (rollout.ends, rollout.cut)
        outlives = heads.tempers & (heads.gamma**self.sizes.horizon < _DISTANT)
        passed = (steps.truncated[1:] & (rollout.time > 0))[..., None] & outlives[None, None]
        advantages = jax.vmap(gae, (2, 2, None, 2, 0, 0), 2)(
            paid,
            values,
            rollout.ends,
            rollout.cut[..., None] | passed,
            heads.gamma,
            heads.gae_lambda,
        )
        head = jnp.broadcast_to(rollout.policy.head, shape)
        own, greedy_values = jax.nn.one_hot(head, len(heads.share), dtype=bool), values[..., GREEDY]
        target = (advantages + values[:-1]).sum(axis=-1, where=own)

        legal, span = take(steps.carry.legal, slice(-1)), self.reward_span(state)
        devices = self.sizes.devices
        outputs = of_head(*devices.rows((before.outputs[:-1], head)))
        acted = self.network.distribution.likelihood(outputs, *devices.rows((legal, steps.action)))
        later = sequences.steps.scaled[1:, :, : self.network.predicted]
        best = best_returns(rewards[..., GREEDY], greedy_values, *flags, heads.gamma[GREEDY])
        luck = jnp.sqrt(((best - greedy_values[:-1]) ** 2).mean(where=head == GREEDY))
        batch = losses.Minibatch(
            legal,
            steps.action,
            head,
            devices.steps(acted.log_prob, shape[1]),
            standardized(advantages, own, self.advantage_floor),
            target,
            best - self.imitation_margin * luck,
            (steps.reward.clip(span.low) - span.shift) / jnp.where(span.peak > 0, span.peak, 1),
            jnp.where(steps.ended[1:, :, None], 0, later),
        )
        typical = devices.steps(acted.log_prob + acted.entropy > -_ROUNDING, shape[1])
        return batch, explained_variance(greedy_values[:-1], target, head == GREEDY), typical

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
        # A minibatch draws on every environment, so the devices exchange their steps once.
        devices = self.sizes.devices
        steps, labelled = devices.whole(devices.divided((sequences.steps, labelled), axis=1))
        if not self.reader.needs_order:
            # Every step is then a sequence of its own.
            steps, labelled = take(_rows((steps, labelled)), None)
        sequences = Sequences(steps, devices.whole(sequences.start))
        optimizer, distribution = self.optimizer.build(), self.network.distribution

        def loss(params: Any, chosen: Int[Array, " B"]) -> tuple[Float[Array, ""], tuple]:
            chosen = devices.divided(chosen)
            batch = jax.tree.map(lambda leaf: leaf[:, chosen], labelled)
            variables = _with(state.variables, params)
            found = self._predict(variables, scaler, sequences.of(chosen), batch.action)
            batch = devices.rows(batch)
            own = of_head(found.outputs, batch.head)
            acted = distribution.likelihood(own, batch.legal, batch.action)
            given = losses.Outputs(distribution, found, acted, of_head(found.values, batch.head))
            total = jnp.stack([term(given, batch, weights).mean() for term in self.terms]).sum()
            shown, figures = batch.head == GREEDY, losses.step_diagnostics(given, batch, weights)
            return total, (jax.tree.map(lambda x: x.sum(where=shown), figures), shown.sum())

        def descend(now: tuple[Any, Any], chosen: Int[Array, " B"]) -> tuple[tuple, tuple]:
            params, optimizer_state = now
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
                norm = jnp.float32(optax.tree.norm(gradient))
            return (optax.apply_updates(params, updates), optimizer_state), (*sums, norm)

        epochs, count = self.sizes.epochs, labelled.head.shape[1]
        orders = jax.vmap(lambda key: jax.random.permutation(key, count))(
            jax.random.split(key, epochs)
        )
        (params, optimizer_state), (sums, counts, norms) = jax.lax.scan(
            descend,
            (_trained(state.variables), state.optimizer_state),
            orders.reshape(epochs * self.sizes.minibatches, -1),
        )
        figures = jax.tree.map(lambda own: own.sum() / counts.sum(dtype=jnp.float32), sums)
        variables = _with(state.variables, params)
        state = state._replace(variables=variables, optimizer_state=optimizer_state)
        return state, figures | {"grad_norm": norms.mean()}


def _trained(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: own["params"] for name, own in variables.items() if "params" in own}


def _with(variables: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
    return variables | {name: {**variables[name], "params": own} for name, own in params.items()}


def _rows(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.reshape(len(leaf) * leaf.shape[1], *leaf.shape[2:]), tree)
