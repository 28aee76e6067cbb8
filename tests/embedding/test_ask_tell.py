import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac import InputError, Status
from jaxpoac.envs.outside import outside_env
from jaxpoac.learn.episodes import play

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY = jax.random.key(0)
OUTSIDE = outside_env(horizon=3, actions=4, observations=2)


@jax.jit
def played(env, request):
    return play(env, request.probe, request.plan, request.steps)


def zeros(request):
    shape = (request.steps, request.episodes)
    return {
        "observations": np.zeros((request.steps + 1, request.episodes), int),
        "actions": np.zeros(shape, int),
        "rewards": np.zeros(shape),
    }


@pytest.fixture
def optimised():
    """Unoptimised, two programs can round the same arithmetic differently."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("name", ["linear", "grid", "ucbvi"])
def test_the_same_episodes_reach_the_same_state(builders, lock, assert_same, name):
    inside, outside = builders[name](lock), builders[name](OUTSIDE)
    compiled, told = inside.init(KEY), outside.init(KEY)
    for _ in range(inside.rounds + 1):
        request = outside.ask(told)
        episodes = jax.device_get(played(inside.env, request))
        for step in range(request.steps):
            assert (request.act(step, episodes.carry[step]) == episodes.action[step]).all()
        time = np.arange(request.steps + 1)[:, None]
        length = np.asarray(request.length)
        told, told_info = outside.tell(
            told,
            np.where(time <= length, episodes.observation, 99),
            np.where(time[:-1] < length, episodes.action, -1).tolist(),
            np.where(time[:-1] < length, episodes.reward, np.nan).astype(np.float64),
        )
        compiled, info = inside.step(compiled)
        assert_same((compiled, info), (told, told_info))
    assert not length.any()
    assert told.status == Status.OK
    assert np.nanmax(told.history.measured_return) > 0


def test_episodes_can_be_run_one_at_a_time_or_in_groups(builders):
    learner = builders["grid"](OUTSIDE)
    request = learner.ask(learner.init(KEY))
    windows = np.random.default_rng(0).integers(2, size=request.episodes)
    together = np.asarray(request.act(0, windows))
    assert set(together) == {0, 1, 2, 3}
    assert [request.act(0, window, i) for i, window in enumerate(windows)] == together.tolist()
    some = np.array([200, 3, 70, 0])
    assert (request.act(0, windows[some], some) == together[some]).all()
    with pytest.raises(InputError, match=r"each of 256 episodes.*episode="):
        request.act(0, 1)


@pytest.mark.parametrize(
    ("field", "spoil", "message"),
    [
        ("observations", lambda x: x[1:], r"observations has shape \(3, 64\).*steps \+ 1"),
        ("observations", lambda x: x + 0.5, "observations has dtype float64; expected integers"),
        ("actions", lambda x: x.T, r"actions has shape \(64, 3\).*\(3, 64\)"),
        ("actions", lambda x: x + 4, r"actions\[0, 0\] is 4.*from 0 to 3"),
        ("rewards", lambda x: x[..., None], "rewards has shape"),
        ("rewards", lambda x: [[0.0], [0.0, 1.0]], "rewards must be rectangular"),
        ("rewards", lambda x: x.astype(object), "rewards has dtype object"),
        ("env_steps", lambda x: -1, "env_steps must be a whole number"),
    ],
)
def test_a_wrong_answer_is_refused_by_name(builders, field, spoil, message):
    learner = builders["ucbvi"](OUTSIDE)
    state = learner.init(KEY)
    answer = zeros(learner.ask(state))
    with pytest.raises(InputError, match=message):
        learner.tell(state, **answer | {field: spoil(answer.get(field))})


def test_a_faulty_simulator_is_asked_for_nothing_more(builders):
    learner = builders["ucbvi"](OUTSIDE)
    state = learner.init(KEY)
    answer = zeros(learner.ask(state))
    answer["observations"][2, 5] = 2
    state, _ = learner.tell(state, **answer, env_steps=17)
    assert (state.status, state.env_steps) == (Status.INVALID_OBSERVATION, 17)
    assert not learner.ask(state).length.any()


def test_ask_and_tell_can_be_transformed(builders):
    learner = builders["ucbvi"](OUTSIDE)

    def round_of_zeros(key):
        state = learner.init(key)
        answer = jax.tree.map(jnp.asarray, zeros(learner.ask(state)))
        return learner.tell(state, **answer, env_steps=jax.random.randint(key, (), 0, 9))[0]

    assert jax.eval_shape(jax.vmap(round_of_zeros), jax.random.split(KEY, 5)).round.shape == (5,)


def test_an_outside_simulator_cannot_be_run(builders):
    with pytest.raises(InputError, match="ask and tell"):
        builders["ucbvi"](OUTSIDE).run(KEY)
