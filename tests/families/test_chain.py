import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, Status, exact, provable
from jaxpoac.learn.collection.episodes import RoundPlan, play, probed_samples
from jaxpoac.learn.provable.finite.chain import Leaders
from jaxpoac.learn.search import Measurement, Round

pytestmark = pytest.mark.usefixtures("quick_compilation")
H, P, G = 3, 3, 3
MODEL = jaxpoac.load(f"random:horizon={H}")


@jax.jit
def one_round(learner, state, key):
    search, strata = learner.search, learner.search.probe.strata(H)
    plan = RoundPlan(key, search.policy(state), *(jnp.repeat(c, learner.batch) for c in strata))
    episodes = play(learner.env, search.probe, plan, H)
    returns = Measurement(jnp.float32(0), jnp.float32(1), jnp.array([0.0, 1.0]))
    state, finding = search.update(state, key, Round(jnp.int32(0), 10, episodes, returns))
    return state, finding, probed_samples(episodes, H)[:4], episodes.carry[0]


def mean_losses(policy, critic, pool, discount):
    """Of one whole pair at every step, sample by sample."""
    window, action, reward, following = (np.hstack(column) for column in zip(*pool, strict=True))
    steps, later = np.arange(H)[:, None], np.vstack([critic[1:], 0 * critic[:1]])
    residual = reward + discount * later[steps, following] - critic[steps, window]
    return (policy.shape[-1] * policy[steps, window, action] * residual).mean(axis=1)


def test_it_equals_brute_force_over_the_product():
    model = jaxpoac.make_tabular(
        MODEL.transition, MODEL.emission, MODEL.reward, MODEL.start, discount=0.8, horizon=H
    )
    steps, outcomes = np.arange(H), set()
    for seed in range(12):
        rng, radius = np.random.default_rng(seed), 0.03 + 0.02 * seed
        policies = rng.dirichlet(np.ones(model.actions), (P, H, model.observations))
        critics = exact.link_functions(model, policies).critics + rng.normal(0, 0.2, (G, H, 1))
        learner = provable(
            model,
            search="chain",
            policies=policies,
            critics=critics,
            radius=radius,
            batch=300,
            rounds=4,
        )
        pairs = set(
            itertools.product(*[list(itertools.product(range(n), repeat=H)) for n in (P, G)])
        )
        state, pool, firsts = learner.search.init(jax.random.key(seed)), [], []
        for index in range(3):
            state, finding, samples, first = one_round(learner, state, jax.random.key(index))
            pool, firsts = [*pool, samples], [*firsts, first]
            pairs = {
                (p, g)
                for p, g in pairs
                if np.abs(mean_losses(policies[p, steps], critics[g, steps], pool, 0.8)).max()
                <= radius
            }
            outcomes.add(bool(pairs))
            if not pairs:
                assert finding.status == Status.EMPTY_FEASIBLE_SET
                break
            promises = critics[:, 0, np.hstack(firsts)].mean(axis=1)
            best = max(promises[g[0]] for _, g in pairs)
            assert finding.optimistic_value == pytest.approx(best, rel=1e-5)
            assert tuple(state.playing.tolist()) in {p for p, g in pairs if promises[g[0]] == best}
            pool = pool if state.pool.repeats else []
    assert outcomes == {True, False}


@pytest.fixture(scope="module")
def lock():
    """No one member opens the lock: each repeats one action, so the steps must be mixed."""
    model = jaxpoac.load("lock:horizon=5,noise=0.2")
    policies = np.eye(4)[:, None].repeat(2, axis=1)
    best = exact.best_memory_policy(model, 0).policy
    critics = np.stack([np.zeros((5, 2)), exact.link_functions(model, best).critics])
    return model, provable(model, search="chain", policies=policies, critics=critics, steps=500_000)


def test_it_opens_a_lock_that_no_member_of_the_classes_opens(lock):
    model, learner = lock
    assert exact.value(model, learner.search.loss.policies).max() == 0
    for seed in range(5):
        result = learner.run(jax.random.key(seed))
        assert (result.status, exact.value(model, result.policy)) == (Status.OK, 1)


def test_leaders_keep_the_best_means():
    leaders = Leaders(jnp.full((2, 1), -1), jnp.zeros(2), jnp.zeros(2))
    for policy, measured in [(7, 1.0), (8, 5.0), (7, 3.0), (9, 1.5), (6, 2.5)]:
        leaders = jax.jit(Leaders.after)(leaders, jnp.array([policy]), measured)
    assert (leaders.choices.tolist(), leaders.means.tolist()) == ([[6], [8]], [2.5, 5.0])


def test_a_mask_past_the_memory_limit_is_refused():
    policies = np.full((1, MODEL.observations, MODEL.actions), 1 / MODEL.actions)
    with pytest.raises(
        InputError, match=r"10,000 critics per step would need .* Use fewer critics"
    ):
        provable(
            MODEL, search="chain", policies=policies, critics=np.zeros((10_000, MODEL.observations))
        )
