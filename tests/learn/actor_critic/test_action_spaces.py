"""Actions that mix discrete and real parts, and very many discrete ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats

import jaxpoac
from jaxpoac import InputError, exact
from jaxpoac.core.digits import shortened
from jaxpoac.core.errors import TooLargeError
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.exact.playing import components_of, largest_group
from jaxpoac.networks.distributions import distribution_for, has_wide_bounds

KEY = jax.random.key(0)
MIXED = convert_space({"force": Box((2,), (-2.0,), (2.0,)), "tool": (3, Box((1,), (0.0,), (1.0,)))})


def outside(actions, **more):
    return jaxpoac.outside_env(horizon=4, actions=actions, observations=2, **more)


def test_a_mixed_action_has_the_product_of_its_parts_laws():
    law, logits = distribution_for(MIXED, False, "linear"), np.float32([0, 1, -1])
    # Each real part has its means, and then its log deviations plus a half.
    row = np.float32([0.1, -0.2, -1.5, -1.5, *logits, 0.2, -2.5])
    outputs = np.tile(law.marked(row[None]), (20_000, 1))
    drawn = jax.jit(law.act)(KEY, outputs, None, np.zeros(len(outputs), bool))
    tool, grip = drawn["tool"]
    probs = scipy.special.softmax(logits)
    np.testing.assert_allclose(np.bincount(tool) / len(tool), probs, atol=0.01)
    reals = np.concatenate([drawn["force"] / 2, 2 * grip - 1], axis=1)
    normal = scipy.stats.norm([0.1, -0.2, 0.2], np.exp([-2, -2, -3]))
    np.testing.assert_allclose(reals.mean(axis=0), normal.mean(), atol=0.005)
    np.testing.assert_allclose(reals.std(axis=0), normal.std(), rtol=0.03)
    np.testing.assert_allclose(np.corrcoef([*reals.T, tool]), np.eye(4), atol=0.03)

    found = jax.jit(law.likelihood)(outputs, None, drawn)
    density = (normal.logpdf(reals) - np.log([2, 2, 0.5])).sum(axis=1)
    np.testing.assert_allclose(found.log_prob, np.log(probs)[tool] + density, atol=1e-4)
    discrete, real = scipy.stats.entropy(probs), normal.entropy().sum()
    assert found.entropy[0] == pytest.approx(discrete + real, rel=1e-5)
    assert found.weighted_entropy[0] == pytest.approx(discrete + 0.3 * real, abs=1e-5)
    np.testing.assert_array_equal(np.argwhere(law.picks(drawn))[:, 1], 4 + tool)


def test_a_wide_part_is_curved_in_the_fine_head_only():
    actions = convert_space((Box((1,), (-1e6,), (1e6,)), 2, Box((1,), (-2.0,), (2.0,))))
    assert has_wide_bounds(actions) and not has_wide_bounds(MIXED)
    law = distribution_for(actions, False, "sinh")
    outputs = law.marked(np.tile(np.float32([0.5, 0, 0, 1, 0.5, 0]), (3, 1)))
    wide, choice, narrow = jax.jit(law.act)(KEY, outputs, None, np.ones(3, bool))
    np.testing.assert_allclose(wide[:, 0], [5e5, np.sinh(0.5), 5e5], rtol=1e-5)
    assert choice.tolist() == narrow[:, 0].tolist() == [1, 1, 1] and not law.heads_alike


@pytest.mark.parametrize(
    ("actions", "joint", "outputs"),
    [
        ({"a": 64, "b": 64}, False, 4096),
        ({"a": 100, "b": 100}, False, 200),
        ({"a": 100, "b": 100}, True, 10_000),
        (10_000, False, 10_000),
        (MultiDiscrete((2,) * 40, (0,) * 40, (40,)), False, 80),
    ],
)
def test_many_combinations_get_logits_by_part_unless_a_mask_joins_them(actions, joint, outputs):
    assert distribution_for(convert_space(actions), joint, "linear").size == outputs


def test_many_actions_are_remembered_by_their_digits():
    assert shortened(Discrete(4096)) == Discrete(4096)
    rows = np.asarray(shortened(Discrete(70_000)).encode(np.arange(70_000)))
    digits = rows.reshape(70_000, 5, 16).argmax(axis=2)
    np.testing.assert_array_equal(digits @ 16 ** np.arange(5), np.arange(70_000))
    assert jaxpoac.traces(2, {"a": 10_000, "b": (1,)}).size < 1000


@pytest.mark.parametrize("actions", [MIXED, 10_000])
def test_the_actor_critic_traces_a_round_with_a_short_memory(actions):
    env = jaxpoac.make_env(
        lambda key: (0, 0), lambda *_: (0, 1, 0.0), horizon=4, actions=actions, observations=2
    )
    learner = jaxpoac.actor_critic(env, steps=50_000)
    state = jax.eval_shape(lambda: learner.step(learner.init(KEY))[0])
    assert state.search.scaler.mean.size < 1200

    def group():
        policy = learner.search.policy(learner.init(KEY).search)
        return jnp.zeros(largest_group(env, components_of(env, policy)[0], False))

    assert 4 * env.action_space.width * jax.eval_shape(group).size < 2**24


@pytest.mark.parametrize("build", [jaxpoac.actor_critic, jaxpoac.ppo])
@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        (2**31 - 1, "The last layer"),
        (MultiDiscrete((2**30, 2), (0, 0), (2,)), "The last layer"),
        (200_000, "One round's steps"),
    ],
)
def test_actions_that_would_not_fit_are_refused(build, actions, cause):
    with pytest.raises(TooLargeError, match=cause):
        build(outside(actions), steps=50_000)


@pytest.mark.parametrize("build", [jaxpoac.provable, jaxpoac.disprovable, jaxpoac.ucbvi])
@pytest.mark.parametrize("actions", [MIXED, MultiDiscrete((2,) * 31, (0,) * 31, (31,))])
def test_the_other_learners_name_those_that_can(build, actions):
    with pytest.raises(InputError, match="Use `method='actor-critic'` or `method='ppo'`"):
        build(outside(actions), steps=5000)


def test_mixed_actions_pass_to_gymnax_and_back():
    pytest.importorskip("gymnax")

    def step(key, state, action):
        return state, 0, action["force"].sum() + action["tool"][0] * action["tool"][1][0]

    env = jaxpoac.make_env(lambda key: (0, 0), step, horizon=2, actions=MIXED, observations=1)
    back = jaxpoac.from_gymnax(*jaxpoac.to_gymnax(env), horizon=2)
    assert back.action_space == MIXED
    # Under uniform actions the forces cancel, and the tool pays 1 times a half.
    value, error = exact.simulated_value(back, None, episodes=2048)
    assert abs(value - 2 * 0.5) < 4 * error < 0.3


@pytest.mark.usefixtures("quick_compilation")
def test_ppo_learns_a_mixed_action_in_gymnasium_and_its_file_earns_the_same(tmp_path):
    gymnasium = pytest.importorskip("gymnasium")
    spaces = gymnasium.spaces

    class Tools(gymnasium.Env):
        """The cue names a tool, which pays 1, less the squared miss of the cue's own force."""

        observation_space = spaces.Discrete(2)
        action_space = spaces.Dict(tool=spaces.Discrete(3, start=1), force=spaces.Box(-1, 1, (1,)))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.cue = int(self.np_random.integers(2))
            return self.cue, {}

        def step(self, action):
            assert action in self.action_space
            miss = action["force"][0] - (self.cue - 0.5)
            return self.cue, (action["tool"] == 2 + self.cue) - miss**2, False, False, {}

    env = jaxpoac.from_gymnasium(Tools, horizon=1)
    small = {"memory": 0, "width": 16, "rollout_length": 16, "batch": 8, "learning_rate": 0.003}
    result = jaxpoac.run_gymnasium(jaxpoac.ppo(env, steps=6000, **small), KEY)
    assert result.estimate > 0.98
    jaxpoac.save_policy(result.policy, tmp_path / "policy.npz")
    policy = jaxpoac.load_policy(tmp_path / "policy.npz", env)
    value = exact.simulated_value(env, policy, episodes=64).value
    assert value == pytest.approx(float(result.estimate), abs=0.01)
