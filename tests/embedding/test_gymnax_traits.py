"""Small environments with the traits of those that people write against gymnax."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, from_gymnax, to_gymnax

gymnax = pytest.importorskip("gymnax")
from gymnax.environments import environment, spaces  # noqa: E402
from gymnax.wrappers import purerl  # noqa: E402

KEY = jax.random.key(0)
LIMIT = environment.EnvParams(max_steps_in_episode=4)
needs_two_flags = pytest.mark.skipif(
    not hasattr(environment.Environment, "is_truncated"), reason="needs gymnax 1.x"
)


class Walk(environment.Environment):
    """Its state has no `time`. Action 1 moves on, and the third move ends the episode."""

    resets = 0

    def reset_env(self, key, params):
        self.resets += 1
        return self.show(jnp.int32(0)), jnp.int32(0)

    def step_env(self, key, cell, action, params):
        cell += action
        return self.show(cell), cell, 1.0 * action, cell >= 3, {}

    def show(self, cell):
        return jnp.stack([cell, 10 * cell]).astype(jnp.float32)

    def action_space(self, params=None):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 30, (2,))


def episode(env, actions):
    """The outcomes up to the first end, stacked."""
    (state, _), rows = env.reset(KEY), []
    for action in actions:
        state, outcome = env.play(KEY, state, action)
        rows.append(outcome)
        if outcome.terminated or outcome.truncated:
            break
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


@needs_two_flags
@pytest.mark.parametrize("wrap", [lambda env: env, purerl.LogWrapper])
def test_the_last_observation_is_kept_and_a_limit_is_no_true_end(wrap):
    env = from_gymnax(wrap(walk := Walk()), LIMIT, horizon=4)
    won, slow = episode(env, [1] * 9), episode(env, [1, 0] * 4)
    assert won.observation[:, 0].tolist() == [1, 2, 3]
    assert (won.terminated[-1], won.truncated[-1]) == (True, False)
    assert slow.observation[:, 0].tolist() == [1, 1, 2, 2]
    assert (slow.terminated[-1], slow.truncated[-1]) == (False, True)
    # Once to check it, and once to begin: never for a step.
    assert walk.resets == 2


def test_the_base_params_set_no_limit_and_the_discount_counts():
    env = from_gymnax(Walk(), horizon=2, discount=0.5)
    found = jaxpoac.exact.simulated_value(env, None, episodes=2048)
    assert found.value == pytest.approx(0.5 + 0.25, abs=4 * found.standard_error)


@needs_two_flags
def test_it_plays_the_episodes_of_gymnax_itself():
    pole, params = gymnax.make("CartPole-v1")
    played = episode(from_gymnax(pole, params, horizon=50, hide=[1, 3]), [1] * 50)
    _, state = pole.reset(KEY, params)
    for seen in played.observation:
        _, state, _, terminated, _, info = pole.step(KEY, state, 1, params)
        np.testing.assert_allclose(seen, info["final_observation"][::2], atol=1e-6)
    assert terminated


@needs_two_flags
def test_a_users_wrapper_keeps_its_changes_and_the_resets_that_it_relies_on():
    class Twice(purerl.GymnaxWrapper):
        def reset(self, key, params):
            observation, state = self._env.reset(key, params)
            return -observation, (state, jnp.int32(0))

        def step(self, key, state, action, params):
            seen, inner, reward, done, cut, info = self._env.step(key, state[0], action, params)
            return -seen, (inner, state[1] + done), 2 * reward, state[1] + done == 2, cut, info

    played = episode(from_gymnax(Twice(Walk()), horizon=9), [1] * 9)
    assert played.observation[:, 0].tolist() == [-1, -2, 0, -1, -2, -3]
    assert played.reward.tolist() == [2] * 6


class Blinkered:
    """Shows the first coordinate alone, and passes `info` on as it is."""

    def __getattr__(self, name):
        return getattr(self.held(), name)

    def reset(self, key, params):
        observation, state = self.held().reset(key, params)
        return observation.at[1].set(0), state

    def step(self, key, state, action, params):
        observation, *rest = self.held().step(key, state, action, params)
        return observation.at[1].set(0), *rest


class ByAnotherName(Blinkered):
    def __init__(self, env):
        self.task, self.itself = env, self

    def held(self):
        return self.task


class InAClosure(Blinkered):
    def __init__(self, env):
        self.held = lambda: env


class Overriding(Walk):
    def step(self, *arguments):
        observation, *rest = super().step(*arguments)
        return observation.at[1].set(0), *rest


@needs_two_flags
@pytest.mark.parametrize(
    ("build", "last"),
    [
        (lambda: ByAnotherName(Walk()), 3),
        (lambda: purerl.LogWrapper(ByAnotherName(purerl.GymnaxWrapper(Walk()))), 3),
        (lambda: InAClosure(Walk()), 0),
        (lambda: ByAnotherName(InAClosure(Walk())), 0),
        (Overriding, 0),
    ],
)
def test_the_last_observation_passes_every_wrapper_or_is_blank(build, last, monkeypatch):
    # gymnax's own `step` would read the state's time.
    monkeypatch.setattr(Walk, "is_truncated", lambda *_: False)
    played = episode(from_gymnax(build(), horizon=9), [1] * 9)
    assert played.observation.tolist() == [[1, 0], [2, 0], [last, 0]]


def test_params_may_need_to_be_static():
    class Wide(Walk):
        def step_env(self, key, cell, action, params):
            seen, cell, _, done, info = super().step_env(key, cell, action, params)
            return seen, cell, jnp.ones(params.max_steps_in_episode).sum(), done, info

    assert episode(from_gymnax(Wide(), LIMIT, horizon=3), [1]).reward.tolist() == [4]


class Sight(NamedTuple):
    cell: Any
    image: Any
    action_mask: Any


def test_a_structured_observation_keeps_its_type_and_its_mask():
    class Rich(Walk):
        def show(self, cell):
            return Sight(cell, jnp.full((1, 2), 51, jnp.uint8), jnp.stack([cell > 0, True]))

        def observation_space(self, params):
            image = spaces.Box(0, 255, (1, 2), jnp.uint8)
            return spaces.Dict({"cell": spaces.Discrete(4), "image": image})

    env = from_gymnax(Rich(), horizon=3)
    space, (_, first) = env.observation_space, env.reset(KEY)
    assert isinstance(first, Sight)
    np.testing.assert_allclose(space.encode(first), [1, 0, 0, 0, 0.2, 0.2], rtol=1e-6)
    assert space.legal(first).tolist() == [False, True]


def test_a_mask_may_read_hidden_coordinates():
    env = from_gymnax(
        Walk(), horizon=3, hide=[1], action_mask=lambda seen: seen[1] >= jnp.array([20, 0])
    )
    played = episode(env, [1, 1]).observation
    assert played["observation"].tolist() == [[1], [2]]
    assert env.observation_space.legal(played).tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda o, s, *rest: (o, s + 0.5, *rest), r"state from reset's int32\[\] to float32"),
        (lambda o, *rest: (o[:1], *rest), r"observation from reset's float32\[2\] to float32\[1\]"),
        (lambda *outputs: outputs[:4], "step_env returned 4 values"),
        (lambda o, s, r, *rest: (o, s, jnp.stack([r, r]), *rest), "reward of shape .*batched"),
        (lambda o, s, *rest: (o, s.time, *rest), "traced it, with AttributeError"),
    ],
)
def test_a_faulty_step_is_refused_by_name(change, message):
    class Faulty(Walk):
        def step_env(self, *arguments):
            return change(*super().step_env(*arguments))

    with pytest.raises(InputError, match=f"Faulty.*{message}"):
        from_gymnax(Faulty(), horizon=3)


def test_a_batched_environment_is_refused():
    batched = purerl.GymnaxWrapper(Walk())
    batched.reset = jax.vmap(batched._env.reset, (0, None))
    batched.step = jax.vmap(batched._env.step, (0, 0, 0, None))
    with pytest.raises(InputError, match="already batched"):
        from_gymnax(batched, horizon=3)


@needs_two_flags
def test_an_exported_task_ends_shows_its_mask_and_takes_new_params():
    env, params = to_gymnax(jaxpoac.load("battleship:size=2"))
    assert dataclasses.is_dataclass(params)
    for limit, flags in [(4, (True, False)), (1, (False, True))]:
        changed = params.replace(max_steps_in_episode=limit)
        _, state = env.reset(KEY, changed)
        cells = np.flatnonzero(np.asarray(state.inner.ships)[:, None] >> np.arange(2) & 1)
        for cell in cells[:limit]:
            _, state, _, *found, info = env.step(KEY, state, cell, changed)
        assert tuple(found) == flags
        assert info["final_observation"]["action_mask"].sum() == 4 - len(cells[:limit])
