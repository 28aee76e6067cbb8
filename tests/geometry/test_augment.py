import itertools

import numpy as np
import pytest

from jaxpoac import geometry
from jaxpoac.core.errors import InputError
from jaxpoac.formats.loading import load
from jaxpoac.memory.windows import Windows
from jaxpoac.models.tabular import make_tabular

DISCOUNT, STEPS = 0.5, 50


def random_model(rng, *emission_axes):
    transition, emission = rng.dirichlet([1, 1], (2, 2)), rng.dirichlet([1, 1], emission_axes)
    return make_tabular(
        transition, emission, rng.normal(size=(2, 2)), [0.3, 0.7], discount=DISCOUNT
    )


def forward_value(env, policy, first, advance):
    """Push the law of (window, state) forward; `first[w, s]` is where it begins."""
    law, total = first, 0
    for step in range(STEPS):
        total += DISCOUNT**step * np.einsum("ws,wa,sa", law, policy, env.reward)
        moved = np.einsum("ws,wa,sat,ato->waot", law, policy, env.transition, env.later_emission())
        law = np.zeros_like(law)
        for w, a, o in itertools.product(range(len(law)), range(2), range(2)):
            law[advance(w, a, o)] += moved[w, a, o]
    return total


def objective(model, policy):
    transition, emission, reward, _ = geometry.tables(model)
    moves = np.einsum("so,oa,sat->st", emission, policy, transition)
    rewards = np.einsum("so,oa,sa->s", emission, policy, reward)
    return model.start @ np.linalg.solve(np.eye(model.states) - DISCOUNT * moves, rewards)


@pytest.mark.parametrize("memory", [0, 1, 2])
@pytest.mark.parametrize("emission_axes", [(2,), (2, 2)])
def test_augmenting_keeps_every_window_policys_value(memory, emission_axes):
    rng = np.random.default_rng(memory)
    env, windows = random_model(rng, *emission_axes), Windows(2, 2, memory)
    policy, first = rng.dirichlet([1, 1], windows.count), np.zeros((windows.count, 2))
    first[:2] = env.first_emission().T * env.start
    model = geometry.prepare(env, memory=memory)
    assert objective(model, policy) == pytest.approx(
        forward_value(env, policy, first, windows.advance)
    )
    assert model.names.states is None or len(set(model.names.states)) == model.states


def test_windows_of_observations_alone():
    rng = np.random.default_rng(0)
    env, policy = random_model(rng, 2), rng.dirichlet([1, 1], 4)
    first = np.kron((env.start @ env.emission)[:, None], env.emission.T * env.start)
    expected = forward_value(env, policy, first, lambda w, _, o: w % 2 * 2 + o)
    model = geometry.prepare(env, memory=1, remember_actions=False)
    assert objective(model, policy) == pytest.approx(expected)


def test_actions_with_one_emission_share_a_copy_of_the_state():
    assert geometry.prepare(load("tiger"), discount=0.9).states == 6


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("tiger", {"discount": 1}, "discount must be"),
        ("lock", {"discount": 0.9}, "time-varying"),
        ("tiger", {"discount": 0.9, "memory": 30}, "memory 30 would need about 10"),
        ("tiger", {"discount": 0.9, "memory": -1}, "memory must be"),
    ],
)
def test_unusable_models_are_refused(env, options, message):
    with pytest.raises(InputError, match=message):
        geometry.prepare(load(env), **options)
