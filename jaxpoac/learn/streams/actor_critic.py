"""One round of training for three policies on one trunk. No theorem covers this learner."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, select_rows, static, take
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.streams.collection import StreamRequest
from jaxpoac.learn.streams.novelty import Novelty
from jaxpoac.learn.streams.targets import RewardScale, Targets, targets
from jaxpoac.memory.readings import Reader, Scaler
from jaxpoac.policies.networks import (
    CURIOUS,
    GREEDY,
    OPTIMISTIC,
    Network,
    NetworkPolicy,
    Prediction,
    blank_variables,
    of_role,
    predict,
)

EPOCHS, MINIBATCHES = 2, 4
MOST_DISCOUNT = 0.99
_GREEDY_SHARE, _CURIOUS_SHARE = 5 / 16, 3 / 16
"""Of the streams. The rest are optimistic."""
_EXPLORING, _COOLING = 0.45, (0.35, 0.75)
"""Shares of the run: when curiosity and imitation stop, and over which optimism fades."""
_BONUS = 0.03
_FIRST_SPREAD, _LAST_SPREAD = (0.01, 0.1, 0.02), 0.003
_CLIP = 0.2


class Training(NamedTuple):
    variables: dict[str, Any]
    """Those of the `network`, and of the `cell` if there is one."""
    optimizer_state: Any
    scaler: Scaler
    novelty: Novelty
    reward_scale: RewardScale


class _Lesson(NamedTuple):
    """What the loss needs of each step."""

    legal: Any
    action: Any
    role: Int[Array, " N"]
    log_chance: Float[Array, " N"]
    targets: Targets
    observation: Float[Array, "N O"]
    """The next one, scaled. Zero where the episode ended."""


@pytree_dataclass
class ActorCritic:
    reader: Reader
    """Its scaler and the cell's variables are filled in from the state."""
    discount: Float[Array, ""]
    optimism: Float[Array, ""]
    network: Network = static()
    optimizer: optax.GradientTransformationExtraArgs = static()
    horizon: int = static()

    name, version = "actor-critic", 1
    finalist_names = ("greedy", "greedy-likeliest", "optimistic", "optimistic-likeliest")

    def init(self, key: PRNGKeyArray, streams: int) -> Training:
        reader, variables = self.reader, blank_variables(key, self.reader, self.network)
        novelty = Novelty.blank(reader.observations.width)
        optimizer_state = self.optimizer.init(_trained(variables))
        return Training(
            variables, optimizer_state, reader.scaler, novelty, RewardScale.blank(streams)
        )

    def policy(
        self, state: Training, role: Int[Array, "*N"], greedy: Bool[Array, "*N"]
    ) -> NetworkPolicy:
        cell = state.variables.get("cell")
        reader = dataclasses.replace(self.reader, scaler=state.scaler, cell_variables=cell)
        return NetworkPolicy(
            reader, state.variables["network"], role, greedy, self.network, self.horizon
        )

    def roles(self, streams: int, progress: Float[Array, ""]) -> Int[Array, " N"]:
        place = jnp.arange(streams, dtype=jnp.float32) / streams
        curious = (place >= 1 - _CURIOUS_SHARE) & (progress < _EXPLORING)
        explorer = jnp.where(curious, CURIOUS, OPTIMISTIC)
        return jnp.where((place < _GREEDY_SHARE) | (self.optimism == 0), GREEDY, explorer).astype(
            jnp.int32
        )

    def update(
        self,
        state: Training,
        key: PRNGKeyArray,
        request: StreamRequest,
        steps: Trajectory,
        index: Int[Array, ""],
        progress: Float[Array, ""],
    ) -> Training:
        policy, vectors, shape = request.policy, steps.carry.vector, steps.reward.shape
        share = 1 / (index + 1).astype(jnp.float32)
        scaler = state.scaler.after(_rows(vectors[:-1]), share)
        # The first round's policy is uniform, so its inputs may be scaled after the event.
        scaled = Scaler._make(
            jnp.where(index == 0, *pair) for pair in zip(scaler, state.scaler, strict=True)
        ).scale(vectors)
        hidden = request.cursor.carry.hidden

        def predicted(
            variables: Any, scaled: Array, hidden: Any, begins: Array, action: Any = None
        ) -> Prediction:
            if hidden is not None:
                reader = dataclasses.replace(policy.memory, cell_variables=variables["cell"])
                scaled = jnp.concatenate(
                    [scaled, _through_time(reader, scaled, hidden, begins)], -1
                )
            return predict(self.network, variables["network"], _rows(scaled), _rows(action))

        before = _steps(predicted(state.variables, scaled, hidden, steps.ended), shape[1])
        novelty, bonus = jax.lax.cond(
            self.optimism > 0,
            lambda: state.novelty.after(_rows(vectors[1:]), _rows(scaled[1:])),
            lambda: (state.novelty, jnp.zeros(steps.reward.size, jnp.float32)),
        )
        bonus = jnp.where(steps.ended[1:], 0, bonus.reshape(shape))
        bonus *= _BONUS / bonus.mean().clip(1e-20)

        discount = jnp.minimum(self.discount, MOST_DISCOUNT)
        cooled = ((progress - _COOLING[0]) / (_COOLING[1] - _COOLING[0])).clip(0, 1)
        reward_scale = state.reward_scale.after(steps, discount, share)
        role = jnp.broadcast_to(policy.role, shape)
        bonuses = jnp.stack([0 * bonus, self.optimism * (1 - cooled) * bonus, bonus], axis=-1)
        goals = targets(
            steps, request.cuts, role, before.values, bonuses, reward_scale, discount, self.horizon
        )
        legal = take(steps.carry.legal, slice(-1))
        outputs = of_role(_rows(before.outputs[:-1]), _rows(role))
        chances = self.network.head.likelihood(outputs, _rows(legal), _rows(steps.action))
        seen = jnp.where(steps.ended[1:, :, None], 0, scaled[1:, :, : self.network.predicted])
        lesson = _Lesson(legal, steps.action, role, chances.log_chance.reshape(shape), goals, seen)

        fading = jnp.stack([progress, cooled, 0 * progress])
        spread = jnp.float32(_FIRST_SPREAD) ** (1 - fading) * _LAST_SPREAD**fading
        data = scaled[:-1], lesson, steps.ended[:-1]
        if hidden is None:
            # Without a cell, every step is a sequence of its own.
            data = take(_rows(data), None)

        def descend(now: tuple[Any, Any], chosen: Int[Array, " B"]) -> tuple[Any, None]:
            scaled, lesson, begins = jax.tree.map(lambda leaf: leaf[:, chosen], data)

            def objective(params: Any) -> Float[Array, ""]:
                found = predicted(
                    _with(state.variables, params),
                    scaled,
                    take(hidden, chosen),
                    begins,
                    lesson.action,
                )
                return self._loss(found, _rows(lesson), spread, progress < _EXPLORING)

            params, optimizer_state = now
            value, gradient = jax.value_and_grad(objective)(params)
            # Optax mixes its step count with floats. The extra arguments serve line searches.
            with jax.numpy_dtype_promotion("standard"), jax.default_matmul_precision("highest"):
                updates, optimizer_state = self.optimizer.update(
                    gradient,
                    optimizer_state,
                    params,
                    value=value,
                    grad=gradient,
                    value_fn=objective,
                )
            return (optax.apply_updates(params, updates), optimizer_state), None

        orders = jax.vmap(lambda key: jax.random.permutation(key, data[2].shape[1]))(
            jax.random.split(key, EPOCHS)
        )
        start = _trained(state.variables), state.optimizer_state
        (params, optimizer_state), _ = jax.lax.scan(
            descend, start, orders.reshape(EPOCHS * MINIBATCHES, -1)
        )
        return Training(
            _with(state.variables, params), optimizer_state, scaler, novelty, reward_scale
        )

    def _loss(
        self,
        found: Prediction,
        lesson: _Lesson,
        spread: Float[Array, " 3"],
        imitates: Bool[Array, ""],
    ) -> Float[Array, ""]:
        head, (legal, action, role, old, goal, seen) = self.network.head, lesson
        own = head.likelihood(of_role(found.outputs, role), legal, action)
        ratio = jnp.exp((own.log_chance - old).clip(max=10))
        gain = jnp.minimum(
            ratio * goal.advantage, ratio.clip(1 - _CLIP, 1 + _CLIP) * goal.advantage
        )
        loss = (
            (of_role(found.values, role) - goal.value) ** 2 / 2 - gain - spread[role] * own.spread
        )

        # The greedy policy copies what went better for an explorer than it would have expected.
        surplus = jax.nn.relu(goal.best_return - found.values[:, GREEDY])
        copied = head.likelihood(found.outputs[:, GREEDY], legal, action).log_chance
        imitation = 0.1 * surplus**2 - jax.lax.stop_gradient(surplus.clip(max=3)) * copied
        loss += jnp.where(imitates & (role != GREEDY), imitation, 0)
        loss += ((found.observation - seen) ** 2).sum(axis=1) / max(self.network.predicted, 1)
        misses = (found.rewards - goal.reward[:, None]) ** 2
        return (loss + misses.sum(axis=1, where=head.picks(action))).mean()


def _through_time(
    reader: Reader, scaled: Float[Array, "L N D"], hidden: Any, begins: Bool[Array, "L N"]
) -> Float[Array, "L N C"]:
    blank = jax.vmap(reader.blank_hidden, axis_size=begins.shape[1])()[0]

    def advance(hidden: Any, step: tuple[Array, Array]) -> tuple[Any, Array]:
        hidden = jax.vmap(reader.recur)((select_rows(step[1], blank, hidden[0]), None), step[0])
        return hidden, hidden[1]

    return jax.lax.scan(advance, hidden, (scaled, begins))[1]


def _trained(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: own["params"] for name, own in variables.items()}


def _with(variables: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
    return {name: {**own, "params": params[name]} for name, own in variables.items()}


def _rows(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.reshape(len(leaf) * leaf.shape[1], *leaf.shape[2:]), tree)


def _steps(tree: Any, streams: int) -> Any:
    return jax.tree.map(
        lambda leaf: leaf.reshape(len(leaf) // streams, streams, *leaf.shape[1:]), tree
    )
