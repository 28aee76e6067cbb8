"""What every environment offers: observed rewards, draws for each episode, and `info`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError
from jaxpoac.cli.main import main
from jaxpoac.runs.callbacks import round_record
from jaxpoac.runs.identity import identity
from jaxpoac.runs.methods import prepare
from jaxpoac.sweep.spec import read_spec, settings_of

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY = jax.random.key(0)


def bandit(key, **more):
    """One of two arms pays 1, and nothing shows which."""
    best = jax.random.randint(key, (), 0, 2)

    def step(key, pulls, action):
        info = {"pulls": pulls + 1, "arm": {"best": best}, "name": "two", "row": jnp.ones(2)}
        return pulls + 1, 0, 1.0 * (action == best), info

    return jaxpoac.make_env(lambda key: (0, 0), step, horizon=4, actions=2, observations=1, **more)


@pytest.mark.parametrize("name", ["tiger:horizon=4", "lqg:horizon=4", "battleship:size=3"])
def test_the_same_episodes_are_played_with_their_rewards_on_show(name):
    plain = jaxpoac.play(jaxpoac.load(name), None, episodes=8)
    paired = jaxpoac.play(jaxpoac.load(name, observe_reward=True), None, episodes=8)
    seen, last_reward = paired.observations
    jax.tree.map(np.testing.assert_allclose, (seen, *paired[1:]), tuple(plain))
    np.testing.assert_array_equal(last_reward, np.pad(plain.rewards, [(0, 0), (1, 0)]))
    assert plain.rewards.any()


def test_a_mask_function_still_gets_the_observation_alone():
    env = jaxpoac.make_env(
        lambda key: (0, 0),
        lambda key, hour, action: (hour + 1, hour + 1, 5.0, hour == 2),
        horizon=4,
        actions=3,
        observations=5,
        action_mask=lambda hour: jnp.arange(3) == hour % 3,
        observe_reward=True,
    )
    played = jaxpoac.play(env, None, episodes=4)
    assert played.actions.tolist() == [[0, 1, 2]] * 4
    assert played.terminated.all()


def test_a_learner_finds_the_arm_only_by_its_reward_and_records_the_info():
    env = jaxpoac.draw_per_episode(lambda key: bandit(key, observe_reward=True))
    learner = jaxpoac.ppo(env, memory=1, steps=30_000, width=16, learning_rate=0.01)
    result = learner.run(KEY)
    # A guess, and then three sure pulls. Without the reward, every policy earns 2.
    assert result.estimate == pytest.approx(3.5, abs=0.15)
    record = round_record(0, jax.tree.map(lambda rows: rows[0], result.history))
    assert {name for name in record if "/" in name} == {"info/pulls", "info/arm/best"}
    assert record["info/pulls"] == 4
    assert record["info/arm/best"] == pytest.approx(0.5, abs=0.2)


def test_a_draw_lasts_for_one_episode():
    played = jaxpoac.play(jaxpoac.draw_per_episode(bandit), None, episodes=256)
    best = np.where(played.rewards == 1, played.actions, 1 - played.actions)
    assert (best == best[:, :1]).all()
    assert best.mean() == pytest.approx(0.5, abs=0.1)


def test_tables_can_be_drawn():
    def model(key):
        reward = jax.random.uniform(key, (1, 1))
        ones = np.ones((1, 1, 1)), np.ones((1, 1))
        return jaxpoac.make_tabular(*ones, reward, np.ones(1), horizon=2)

    rewards = jaxpoac.play(jaxpoac.draw_per_episode(model), None, episodes=256).rewards
    np.testing.assert_array_equal(*rewards.T)
    assert rewards.std() == pytest.approx(12**-0.5, abs=0.03)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (3, "must be a function"),
        (lambda key: "tiger", "must return an environment"),
        (lambda key: bandit(key, discount=jax.random.uniform(key)), "discount must not depend"),
        (lambda key: jaxpoac.load(f"lock:seed={int(jax.random.bits(key)) % 9}"), "JAX traced it"),
    ],
)
def test_a_faulty_draw_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        jaxpoac.draw_per_episode(build)


def test_a_range_draws_one_of_gymnaxs_params():
    pytest.importorskip("gymnax")
    env = jaxpoac.load("gymnax:CartPole-v1:tau=0.01..0.03,horizon=2")
    place, speed = jaxpoac.play(env, None, episodes=256).observations[..., :2].T
    # The cart moves by tau times its speed.
    taus = (np.diff(place, axis=0) / speed[:-1])[:, np.abs(speed[0]) > 0.01]
    np.testing.assert_allclose(*taus, rtol=1e-3)
    assert (taus.min(), taus.max()) == pytest.approx((0.01, 0.03), abs=1e-3)


def test_gymnaxs_info_is_passed_on_without_its_own_entries():
    gymnax = pytest.importorskip("gymnax")
    pole, params = gymnax.make("CartPole-v1")
    logged = pytest.importorskip("gymnax.wrappers").LogWrapper(pole)
    assert jaxpoac.from_gymnax(pole, params).info_names == ()
    env = jaxpoac.from_gymnax(logged, params, observe_reward=True)
    states, _ = env.reset_batch(KEY, 2)
    info = jax.eval_shape(env.play_batch_with_info, KEY, states, jnp.zeros(2, int))[2]
    assert "returned_episode_returns" in info and tuple(info) == env.info_names


def test_told_info_is_checked():
    env = jaxpoac.outside_env(horizon=2, actions=1, observations=1, info_names=["score"])
    learner = jaxpoac.ppo(env, memory=0, steps=4_000, batch=4, rollout_length=4, width=8)
    state, zeros = learner.init(KEY), np.zeros((5, 4), int)
    arrays, score = (zeros, zeros[1:], zeros[1:]), np.arange(4.0)[:, None] + zeros[1:]
    for info, message in [({"scor": score}, "'score'"), ({"score": zeros}, "has shape")]:
        with pytest.raises(InputError, match=message):
            learner.tell(state, *arrays, info=info)
    # Episodes end at steps 1 and 3.
    assert learner.tell(state, *arrays, info={"score": score})[1].info == {"score": 2}


def test_the_sweep_key_names_another_run_only_where_it_is_true():
    shared = {"env": "tiger", "method": "ppo"}
    spec = read_spec(shared | {"case": [{}, {"observe-reward": [False, True]}]})
    runs = [prepare(settings_of(point, 0, spec.folder)) for point in spec.points]
    unset, off, on = (identity(run) for run in runs)
    assert unset == off and on == off | {"observe_reward": True}
    assert [run.env.observations for run in runs] == [2, 2, (3,)]
    with pytest.raises(InputError, match="observe_reward must be true or false"):
        read_spec(shared | {"observe_reward": "yes"})


def test_a_saved_policy_is_shown_rewards_again(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    name = "battleship:size=2"
    learner = jaxpoac.ppo(jaxpoac.load(name, observe_reward=True), memory=0, width=8)
    shapes = jax.eval_shape(lambda: learner.result(learner.init(KEY)).policy)
    policy = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    jaxpoac.save_policy(policy, path := tmp_path / "policy.npz")
    episodes = tmp_path / "episodes.npz"
    assert main(["evaluate", name, str(path), "--save-episodes", str(episodes)]) == 0
    with np.load(episodes) as saved:
        shown = saved[max(key for key in saved if key.startswith("observations"))]
        np.testing.assert_array_equal(shown[:, 1:], saved["rewards"])
    assert main(["evaluate", "tiger", str(path)]) != 0
    assert "The policy is for" in capsys.readouterr().err
