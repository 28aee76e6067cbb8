"""Tasks on which an objective or a scale that is slightly off gives a wrong policy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.spaces import Box

KEY, NEVER = jax.random.key(0), 99
QUICK = {"width": 32, "attention": False, "batch": 32}


def finish(learner):
    result = learner.result(learner.advance(learner.init(KEY), learner.rounds))
    assert result.status == 0
    return result


def show(far, key):
    """A cue, which is whether a range is past 5. The sensor sometimes says `far` instead."""
    cue, lost = jax.random.uniform(key, (2,)) < jnp.array([0.5, 0.2])
    reading = jnp.where(lost & cue & (far > 0), far, 1 + 8.0 * cue + jax.random.uniform(key) / 2)
    return cue.astype(jnp.int32), reading[None]


def begin(rules, key):
    cue, observation = show(rules["far"], key)
    return (cue, jnp.int32(0)), observation


def name_the_cue(rules, key, state, action):
    (cue, time), third = state, action == 2
    chance, luck = jax.random.uniform(jax.random.fold_in(key, 1), (2,))
    reward = (
        (action == cue)
        + rules["shift"]
        + third * jnp.where(luck < rules["odds"], -rules["penalty"], rules["gain"])
    )
    ends = (
        (time + 1 >= rules["length"]) | (chance < rules["hazard"]) | (third & (rules["quits"] > 0))
    )
    cue, observation = show(rules["far"], key)
    return (cue, time + 1), observation, reward, ends


def accuracy(**rules):
    """How often the policy names the cue, less how often it takes the third action."""
    zeros = dict.fromkeys(("shift", "penalty", "gain", "hazard", "quits", "far"), 0)
    rules = jax.tree.map(jnp.float32, zeros | {"odds": 1, "length": NEVER} | rules)
    bound = (jax.tree_util.Partial(function, rules) for function in (begin, name_the_cue))
    env = jaxpoac.make_env(*bound, horizon=10, actions=3, observations=(1,))
    return float(
        _score(finish(jaxpoac.actor_critic(env, steps=60_000, memory=0, **QUICK)).policy, rules)
    )


@jax.jit
def _score(policy, rules):
    cue, observation = jax.vmap(functools.partial(show, rules["far"]))(jax.random.split(KEY, 200))
    action = policy.act(KEY, 0, policy.memory.first(observation))
    return (action == cue).mean() - (action == 2).mean()


@pytest.mark.parametrize(
    "rules",
    [
        {"shift": 1e4},
        {"shift": -1e4, "length": 6},
        {"shift": 1e4, "hazard": 0.1},
        {"shift": 1e4, "quits": 1},
        {"penalty": 1e4},
        {"penalty": 1e9, "hazard": 0.1},
        {"penalty": 1e9, "shift": -1e4},
        {"far": 9999},
        {"far": 1e20},
        {"far": np.inf},
    ],
    ids=str,
)
def test_neither_a_shift_nor_a_penalty_nor_a_sentinel_hides_the_cue(rules):
    assert accuracy(**rules) == 1


def test_it_quits_a_task_that_only_costs_and_weighs_rare_rewards_truly():
    assert accuracy(shift=-1e4, quits=1) == -1
    assert accuracy(penalty=-100, odds=0.05) == -1
    assert accuracy(penalty=100, odds=0.05, gain=2) >= 0.4


def now_or_later(rules, key, state, action):
    """One choice, at step `at`: 1 now, or `prize` at step `paid`. The choice stays on show."""
    (time, choice), (at, paid, prize) = state, rules
    choice = jnp.where(time == at, action + 1, choice)
    reward = 1.0 * ((time == at) & (choice == 1)) + prize * ((time == paid) & (choice == 2))
    return (time + 1, choice), jnp.where(time + 1 == at, 3, choice), reward


@pytest.mark.parametrize(("rules", "best"), [((158, 159, 0.3), 1), ((0, 150, 4), 4)])
def test_the_last_step_counts_once_and_a_late_reward_in_full(rules, best):
    step = jax.tree_util.Partial(now_or_later, jnp.float32(rules))
    env = jaxpoac.make_env(_nothing_chosen, step, horizon=160, actions=2, observations=4)
    assert finish(jaxpoac.actor_critic(env, steps=300_000, **QUICK)).estimate == pytest.approx(best)


def _nothing_chosen(key):
    return (0, 0), 0


def test_real_actions_find_any_scale_within_any_bounds():
    """The entries are half-bounded, wide with a target near zero, and narrow."""
    actions, target = Box((3,), (20, -1e6, 2), (np.inf, 1e6, 6)), jnp.float32([22, 2, 9])
    env = jaxpoac.make_env(
        lambda key: (0, 0),
        lambda key, state, action: (state, 0, -jnp.abs(action - target).sum()),
        horizon=2,
        actions=actions,
        observations=1,
    )
    result = finish(jaxpoac.actor_critic(env, steps=100_000, memory=0, **QUICK))
    assert result.estimate == pytest.approx(-2 * 3, abs=0.5)
