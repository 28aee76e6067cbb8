import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import jaxpoac
from jaxpoac import InputError, Status, exact
from jaxpoac.learn.collection.episodes import RoundPlan, play, probed_samples
from jaxpoac.learn.search import Measurement, Round

pytestmark = pytest.mark.usefixtures("quick_compilation")
HORIZON, CANDIDATES = 4, 8


@pytest.fixture(scope="module")
def task():
    model = jaxpoac.load(f"lock:horizon={HORIZON},noise=0.3")
    return model, exact.classes_from_models(exact.model_variants(model, CANDIDATES), 0)


def build(task, **settings):
    model, classes = task
    return jaxpoac.provable(model, **classes._asdict() | {"steps": 100_000} | settings)


def unpack(mask):
    return (np.asarray(mask)[0, None] >> np.arange(CANDIDATES)[:, None]) & 1 == 1


def test_it_finds_the_secret_within_its_budget(task):
    for seed in range(5):
        result = build(task).run(jax.random.key(seed))
        assert exact.value(task[0], result.policy) == 1
        assert result.status == Status.OK
        assert 90_000 < result.env_steps <= 100_000
        survivors = result.history.survivors[np.isfinite(result.history.survivors)]
        assert (np.diff(survivors) <= 0).all() and 0 < survivors[-1] < CANDIDATES**3


def test_tiger_from_its_file(shared):
    model = jaxpoac.load(shared / "pomdp/real/tiger.POMDP", horizon=10)
    classes = exact.classes_from_models(exact.model_variants(model), 1)
    result = jaxpoac.provable(model, memory=1, **classes._asdict()).run(jax.random.key(0))
    assert exact.value(model, result.policy) >= 5.0


@jax.jit
def first_round(learner, key):
    search, strata = learner.search, learner.search.probe.strata(HORIZON)
    state = search.init(key)
    plan = RoundPlan(key, search.policy(state), *(jnp.repeat(c, learner.batch) for c in strata))
    episodes = play(learner.env, search.probe, plan, HORIZON)
    returns = Measurement(jnp.float32(0), jnp.float32(1), jnp.array([0.0, 1.0]))
    state, _ = search.update(state, key, Round(jnp.int32(0), 10, episodes, returns))
    return state.mask, probed_samples(episodes, HORIZON)


@pytest.mark.parametrize("radius", ["studentized", "bernstein", "theorem", 0.2])
def test_each_radius_rule_matches_a_float64_loop(task, radius):
    learner = build(task, radius=radius, batch=6000, rounds=1, steps=10**6)
    mask, samples = jax.tree.map(np.asarray, first_round(learner, jax.random.key(1)))
    policies, critics = (np.asarray(table, float) for table in task[1])
    critics = np.concatenate([critics, np.zeros_like(critics[:, :1])], axis=1)
    n, level = learner.batch, 0.05 / (2 * 10 * HORIZON * 2)

    slack = np.full((len(policies), len(critics)), np.inf)
    for p, g, h in np.ndindex(*slack.shape, HORIZON):
        w, a, r, w_next = (column[h] for column in samples[:4])
        now, later = critics[g, h], critics[g, h + 1]
        loss = 4 * policies[p, h, w, a] * (r + later[w_next] - now[w])
        error = loss.std(ddof=1) / n**0.5
        bound = 4 * np.abs(np.unique(r)[:, None, None] + later[:, None] - now).max()
        log = np.log(2 / level)
        allowed = {
            "studentized": norm.isf(level) * error - np.log(level) * bound / n,
            "bernstein": (2 * log) ** 0.5 * error + 7 * (2 * bound) * log / (3 * (n - 1)),
            "theorem": 4 * np.abs(critics).max() * (np.log(slack.size / level) / n) ** 0.5,
        }.get(radius, radius)
        slack[p, g] = min(slack[p, g], allowed - abs(loss.mean()))
    clear = np.abs(slack) > 1e-4
    assert 0 < (slack > 0).sum() < slack.size
    np.testing.assert_array_equal(unpack(mask)[clear], (slack > 0)[clear])


def test_the_default_radius_keeps_the_true_pair(task):
    model, classes = task
    best = int(exact.value(model, classes.policies).argmax())
    link = exact.link_functions(model, np.asarray(classes.policies[best])).critics
    true_critic = int(np.abs(classes.critics - link).max(axis=(1, 2)).argmin())

    def lost(learner):
        states = (learner.advance(learner.init(jax.random.key(s)), 99) for s in range(100))
        return sum(not unpack(state.search.mask)[best, true_critic] for state in states)

    assert lost(build(task)) <= 5
    assert lost(build(task, radius=0.05)) > 50


def test_an_empty_feasible_set_is_a_status_and_the_race_still_runs(task):
    result = build(task, critics=task[1].critics + 100).run(jax.random.key(0))
    assert result.status == Status.EMPTY_FEASIBLE_SET
    assert result.history.survivors[0] == 0 and np.isnan(result.history.optimistic_value).all()
    assert result.interval[0] <= exact.value(task[0], result.policy) <= result.interval[1]
    assert result.env_steps < 60_000


def test_an_overflow_is_not_mistaken_for_elimination(task):
    result = build(task, critics=task[1].critics * 1e30).run(jax.random.key(0))
    assert result.status == Status.NONFINITE_ESTIMATE


def test_a_new_seed_radius_or_model_compiles_nothing(task, caplog):
    def run(seed, noise, radius):
        model = jaxpoac.load(f"lock:horizon={HORIZON},noise={noise},seed={seed}")
        classes = exact.classes_from_models(exact.model_variants(model, CANDIDATES), 0)
        return build((model, classes), radius=radius).run(jax.random.key(seed))

    run(0, 0.3, "studentized")
    with jax.log_compiles():
        run(1, 0.1, "bernstein"), run(2, 0.2, 0.5)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


def test_classes_may_be_functions_or_the_same_at_every_step(task):
    learner = jaxpoac.provable(
        task[0],
        policies=[lambda step, window, a=a: jax.nn.one_hot((a + step) % 4, 4) for a in range(3)],
        critics=np.array([[0.0, 1.0], [2.0, 3.0]]),
    )
    assert learner.search.loss.policies[1].argmax(axis=-1).tolist() == [
        [1, 1],
        [2, 2],
        [3, 3],
        [0, 0],
    ]
    assert learner.search.loss.critics[1].tolist() == [[2, 3]] * HORIZON


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"policies": np.ones((2, 4, 2, 4))}, r"policies\[0, 0, 0\] sum to 4"),
        ({"policies": np.ones((2, 4, 3, 4)) / 4}, "policies has shape"),
        ({"critics": np.full((2, 4, 2), np.nan)}, r"critics\[0, 0, 0\] is nan"),
        ({"critics": None}, "both policies and critics"),
        ({"radius": "bernstien"}, "Did you mean 'bernstein'"),
        ({"radius": -1.0}, "radius must be"),
        ({"search": "gird"}, "Did you mean 'grid'"),
        ({"search": "linear"}, "takes no policies"),
        ({"delta": 0}, "delta"),
        ({"steps": 20}, "steps is 20, too few for one round"),
        ({"memory": 12}, "`memory=12` would need about"),
    ],
)
def test_bad_settings_are_named(task, settings, words):
    with pytest.raises(InputError, match=words):
        build(task, **settings)


def test_a_grid_too_large_is_refused_with_its_size(task):
    policies, critics = np.full((200_000, 2, 4), 0.25), np.zeros((500_000, 2))
    with pytest.raises(InputError, match=r"500,000 critics would need about 37\.5 GB"):
        build(task, policies=policies, critics=critics)
