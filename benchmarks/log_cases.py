"""Logs whose truth is known, and two plain estimators to compare with. NumPy alone plays them."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas

import jaxpoac
from jaxpoac import exact
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import StationaryPolicy

SHARED = Path(__file__).parents[2] / "shared"
_BLUR = 0.7


class Case(NamedTuple):
    model: Any
    behaviour: np.ndarray
    """`[S,A]`: the logger's chances. If its rows differ, it sees the state."""
    policy: Any

    @property
    def truth(self) -> float:
        return exact.value(self.model, self.policy)


def random_model(seed: int, horizon: int = 50) -> Any:
    """Four sticky states, three actions and six observations, half of which name the state."""
    rng = np.random.default_rng(seed)
    moves = 0.6 * np.eye(4)[:, None] + 0.4 * rng.dirichlet(np.full(4, 0.3), (4, 3))
    emission = (np.eye(4, 6) + rng.dirichlet(np.ones(6), 4)) / 2
    reward = rng.integers(4, size=(4, 3))
    return jaxpoac.make_tabular(moves, emission, reward, np.full(4, 0.25), horizon=horizon)


def public_model(name: str, horizon: int | None = 50, discount: float = 1.0) -> Any:
    own = jaxpoac.load(SHARED / "pomdp" / "real" / f"{name}.POMDP").dense()
    tables = own.transition, own.emission, own.reward, own.start
    return jaxpoac.make_tabular(*tables, horizon=horizon, discount=discount)


def good_policy(model: Any) -> StationaryPolicy:
    """A memoryless one, by coordinate ascent, that strays a tenth of the time."""
    windows, rows = Windows(model.observations, model.actions, 0), np.eye(model.actions)
    rows, probs = (
        0.9 * rows + 0.1 / model.actions,
        np.full((windows.count, len(rows)), 1 / len(rows)),
    )
    for seen in [*range(windows.count)] * 2:
        tried = np.where(np.arange(windows.count)[:, None] == seen, rows[:, None], probs)
        probs = tried[exact.value(model, tried[:, None].repeat(model.horizon, 1)).argmax()]
    return StationaryPolicy(probs, windows)


def case_of(model: Any, confounded: bool = False) -> Case:
    """The logger is uniform or, if confounded, 60% of the time takes its state's best reward."""
    best = 0.6 * confounded * np.eye(model.actions)[model.reward.argmax(axis=1)]
    return Case(model, best + (1 - 0.6 * confounded) / model.actions, good_policy(model))


def bennett_and_kallus() -> Case:
    """Their confounded toy. Its first step, which the logger takes, is folded into the start."""
    moves, behaviour = (
        np.eye(3)[[[1, 0], [0, 2], [0, 1]]],
        np.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]),
    )
    start = np.einsum("s,sa,sat->t", [0.5, 0.3, 0.2], behaviour, moves)
    reward = [[3, 0], [1, -2], [8, -2]]
    model = jaxpoac.make_tabular(moves, 0.1 + 0.7 * np.eye(3), reward, start, horizon=3)
    return Case(model, behaviour, good_policy(model))


def logged(model: Any, behaviour: np.ndarray, episodes: int, seed: int, steps: int = 0) -> Any:
    """A data frame. It has the hidden state too, in a column that no log reads."""
    rng, rows = np.random.default_rng(seed), []

    def drawn(chances: np.ndarray) -> np.ndarray:
        return (chances.cumsum(axis=1)[:, :-1] < rng.random((episodes, 1))).sum(axis=1)

    state = drawn(np.tile(model.start, (episodes, 1)))
    seen = drawn(model.first_emission()[state])
    for step in range(steps or model.horizon):
        action = drawn(behaviour[state])
        own = {"episode": np.arange(episodes), "step": step, "observation": seen, "action": action}
        own |= {"reward": model.reward[state, action], "probability": behaviour[state, action]}
        rows.append(pandas.DataFrame(own | {"state": state}))
        state = drawn(model.transition[state, action])
        seen = drawn(model.later_emission()[action, state])
    return pandas.concat(rows, ignore_index=True)


def weighted_importance(frame: Any, policy: Any) -> float:
    ratio = policy.probs[frame.observation, frame.action] / frame.probability
    weight = ratio.groupby(frame.episode).cumprod()
    sums = [own.groupby(frame.step).sum() for own in (weight * frame.reward, weight)]
    return float((sums[0] / sums[1]).sum())


def observations_as_states(frame: Any, policy: Any) -> float:
    (seen, actions), horizon = policy.probs.shape, frame.step.max() + 1
    later = frame.groupby("episode").observation.shift(-1, fill_value=seen)
    counts, paid = np.zeros((seen, actions, seen + 1)), np.zeros((seen, actions))
    np.add.at(counts, (frame.observation, frame.action, later), 1)
    np.add.at(paid, (frame.observation, frame.action), frame.reward)
    moves = counts[..., :-1] / counts[..., :-1].sum(axis=2, keepdims=True).clip(1)
    values = np.zeros(seen)
    for _ in range(horizon):
        values = (policy.probs * (paid / counts.sum(axis=2).clip(1) + moves @ values)).sum(axis=1)
    return float(values[frame.observation[frame.step == 0]].mean())


def with_vectors(frame: Any, seed: int) -> Any:
    """The observation becomes six noisy numbers, of which the first four point at the state."""
    points = np.eye(4, 6)[frame.state] + _BLUR * np.random.default_rng(seed).normal(
        size=(len(frame), 6)
    )
    return frame.drop(columns="observation").assign(**{f"x{at}": points[:, at] for at in range(6)})


def vector_env(model: Any) -> Any:
    """The environment of such a log."""
    simulator = model.simulator()

    def seen(key: Any, state: Any) -> Any:
        noise = jax.random.normal(jax.random.fold_in(key, 9), (6,))
        return jax.nn.one_hot(state.index, 6) + _BLUR * noise

    def reset(key: Any) -> tuple:
        return (state := simulator.reset(key)[0]), seen(key, state)

    def step(key: Any, state: Any, action: Any) -> tuple:
        state, _, reward = simulator.step(key, state, action)
        return state, seen(key, state), reward

    return jaxpoac.make_env(reset, step, horizon=model.horizon, actions=3, observations=(6,))
