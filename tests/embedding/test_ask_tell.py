import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, Status
from jaxpoac.envs.users.outside import outside_env
from jaxpoac.learn.collection.audit import audited
from jaxpoac.learn.collection.episodes import play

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
        ("actions", lambda x: 0 * x + 4, r"actions\[0, 0\] is 4.*from 0 to 3"),
        ("rewards", lambda x: x[..., None], "rewards has shape"),
        ("rewards", lambda x: [[0.0], [0.0, 1.0]], "rewards must be rectangular"),
        ("rewards", lambda x: x.astype(object), "rewards has dtype object"),
        ("env_steps", lambda x: -1, "env_steps must be a whole number"),
    ],
)
def test_a_wrong_answer_is_refused_by_name(builders, field, spoil, message):
    learner = builders["ucbvi"](OUTSIDE)
    state = learner.init(KEY)
    arrays = answered(learner.ask(state), np.random.default_rng(0))
    answer = dict(zip(("observations", "actions", "rewards"), arrays, strict=True))
    with pytest.raises(InputError, match=message):
        learner.tell(state, **answer | {field: spoil(answer.get(field))})


def answered(request, rng):
    """Episodes in which an action pays if it equals the observation."""
    seen = rng.integers(2, size=(request.steps + 1, request.episodes))
    carry, actions = request.memory.first(seen[0]), []
    for step in range(request.steps):
        actions.append(np.array(request.act(step, carry)))
        carry = request.memory.advance(carry, actions[step], seen[step + 1])
    return seen, np.stack(actions), 1.0 * (np.stack(actions) == seen[:-1])


@pytest.mark.parametrize("name", ["linear", "grid", "ucbvi"])
def test_actions_from_a_log_are_refused(builders, name):
    learner, rng = builders[name](OUTSIDE), np.random.default_rng(0)
    state = learner.init(KEY)
    seen, actions, rewards = answered(learner.ask(state), rng)
    logged = actions.copy()
    logged[0, 5:] = (actions[0, 5:] + 1) % 4
    wanted = rf"actions\[0, 5\] is {logged[0, 5]}, but .* gives {actions[0, 5]} there"
    with pytest.raises(InputError, match=wanted):
        learner.tell(state, seen, logged, rewards)
    assert learner.tell(state, seen, actions, rewards)[0].status == Status.OK


def test_under_jit_unasked_actions_stop_the_run_but_one_flipped_draw_does_not(builders):
    learner = builders["ucbvi"](OUTSIDE)
    state, tell = learner.init(KEY), jax.jit(learner.tell)
    seen, actions, rewards = answered(learner.ask(state), np.random.default_rng(0))

    def told(count, replacement):
        changed = actions.copy()
        changed[-1, :count] = replacement[-1, :count]
        return tell(state, seen, changed, rewards)[0]

    assert told(1, (actions + 1) % 4).status == Status.OK
    for after in told(2, (actions + 1) % 4), told(1, actions + 4):
        assert after.status == Status.UNASKED_ACTION and not learner.ask(after).length.any()
        jax.tree.map(np.testing.assert_array_equal, after.search, state.search)


def test_real_actions_may_be_rounded_but_not_replaced():
    env = outside_env(horizon=2, actions=(1,), observations=(1,))
    learner = jaxpoac.ppo(env, steps=100_000, batch=4)
    state = learner.init(KEY)
    request, seen = learner.ask(state), np.random.default_rng(0).normal(size=(1, 4, 1))
    cursor, ended, actions = request.cursor, request.ended, []
    for step in range(request.steps):
        cursor, action, ended = request.act(step, cursor, seen[0], ended)
        actions.append(action)
    actions, seen = np.stack(actions), seen.repeat(request.steps + 1, axis=0)

    def audit(told):
        arrays, flags = (seen, told, told[..., 0]), {"terminated": None, "truncated": None}
        played = learner.collection.replay(env, state.collection, request, *arrays, **flags)
        return audited(learner.collection, env, request, played)

    assert not audit(actions.round(5)).unasked.any()
    with pytest.raises(InputError, match="cannot learn from a log"):
        audit(actions.clip(-1, 1))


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
