"""Estimates against exact values, on logs that NumPy plays."""

import dataclasses

import jax
import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from benchmarks import log_cases as cases
from jaxpoac import InputError, exact, load_log, off_policy_value
from jaxpoac.logs import evaluation, fitting, hidden
from jaxpoac.logs.importance import weighted_importance
from jaxpoac.logs.intervals import Influenced
from jaxpoac.logs.logger import estimated_logger
from jaxpoac.logs.symbols import coded
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.graphs import GraphPolicy
from jaxpoac.policies.tables import StationaryPolicy, TablePolicy

MODEL = cases.random_model(3, horizon=16)
PLAIN, CONFOUNDED = cases.case_of(MODEL), cases.case_of(MODEL, confounded=True)
FRAME = cases.logged(MODEL, PLAIN.behaviour, 1280, 0)


def covers(found, truth, within):
    low, high = found["interval"]
    return low < truth < high < low + 2 * within


@pytest.mark.parametrize("recorded", [True, False])
def test_links_and_the_model_are_right_where_importance_has_no_sample(recorded):
    found = off_policy_value(
        load_log(FRAME.drop(columns=[] if recorded else "probability")), PLAIN.policy
    )
    links, model, importance = found.estimates.values()
    assert covers(links, PLAIN.truth, 1.2) and covers(model, PLAIN.truth, 0.6)
    assert found.estimator == "model" and not model["logger_saw_state"]
    assert np.isnan(importance["value"]) and "effective sample" in importance["reason"]
    assert abs(cases.observations_as_states(FRAME, PLAIN.policy) - PLAIN.truth) > 1.2


def test_the_models_interval_is_as_wide_as_its_spread_over_logs():
    logs = (load_log(cases.logged(MODEL, PLAIN.behaviour, 1280, seed)) for seed in range(1, 9))
    found = [off_policy_value(log, PLAIN.policy, estimator="model") for log in logs]
    scores = [3.92 * (own.value - PLAIN.truth) / np.ptp(own.interval) for own in found]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_a_policy_with_no_table_is_simulated_in_the_model():
    successors = np.tile([0, 1, 2, 0, 1, 2], (3, 1))
    graph = GraphPolicy(np.array([2, 0, 1]), successors, successors[0], 3, None)
    found = off_policy_value(load_log(FRAME), graph)
    assert covers(found._asdict(), exact.value(MODEL, graph), 0.8)
    assert "window" in found.estimates["links"]["reason"]


def test_a_logger_who_saw_the_state_is_noticed_and_allowed_for():
    frame = cases.logged(MODEL, CONFOUNDED.behaviour, 1280, 0)
    found = off_policy_value(load_log(frame.drop(columns="probability")), PLAIN.policy)
    naive = cases.observations_as_states(frame, PLAIN.policy) - PLAIN.truth
    assert covers(found._asdict(), PLAIN.truth, abs(naive) / 5)
    assert found.estimates["model"]["logger_saw_state"]
    assert "hidden state" in found.estimates["links"]["reason"]
    linked = off_policy_value(load_log(frame), PLAIN.policy, estimator="links")
    assert covers(linked._asdict(), PLAIN.truth, abs(naive) / 2)


def test_a_logger_who_only_remembers_is_not_taken_for_one():
    probs = 0.1 + 0.7 * np.eye(3)[np.arange(108) // 6 % 3]
    played = jaxpoac.play(MODEL, StationaryPolicy(probs, Windows(6, 3, 1)), episodes=1280)
    steps = coded(log := load_log(played))
    logger, repeats = estimated_logger(steps), steps.action == np.roll(steps.action, 1)
    later = log.step > 0
    np.testing.assert_allclose(logger.probability[later], (0.1 + 0.7 * repeats)[later], atol=0.03)
    found = off_policy_value(log, PLAIN.policy)
    assert covers(found._asdict(), PLAIN.truth, 0.8)
    assert logger.remembers and not found.estimates["model"]["logger_saw_state"]


def test_links_take_memory_a_table_for_each_step_and_a_longer_horizon():
    probs = np.random.default_rng(0).dirichlet([0.5] * 3, (20, 108))
    policy = TablePolicy(probs, Windows(6, 3, 1))
    truth = exact.value(dataclasses.replace(MODEL, horizon=20, discount=0.9), policy)
    found = off_policy_value(load_log(FRAME), policy, estimator="links", horizon=20, discount=0.9)
    assert covers(found._asdict(), truth, 0.5)


def test_links_lengthen_a_future_that_is_too_short_or_say_so():
    """Nothing is observed, and only a reward can tell the state."""
    frame = cases.logged(MODEL, PLAIN.behaviour, 6000, 0).assign(observation=0)
    policy = StationaryPolicy(np.array([[0.8, 0.1, 0.1]]), Windows(1, 3, 0))
    found = off_policy_value(load_log(frame), policy, estimator="links").estimates["links"]
    truth = exact.value(MODEL, np.tile(policy.probs, (16, 6, 1)))
    assert covers(found, truth, 1.5) and found["future"] > 1
    # An action now pays four steps later, which no future reaches.
    frame["reward"] = 1.0 * (frame.groupby("episode").action.shift(4) == 0)
    assert "too short" in off_policy_value(load_log(frame), policy, estimator="links").reason


def ending(frame, hazard, terminated):
    """After action 0, an episode stops with this chance. Its record may stop after any."""
    stops = np.random.default_rng(1).random(len(frame)) < hazard
    stops = pandas.Series(stops & ((frame.action == 0) | (not terminated)))
    kept = stops.groupby(frame.episode).cumsum() - stops == 0
    return frame.assign(terminated=stops & terminated)[kept]


@pytest.mark.parametrize("terminated", [True, False])
def test_an_end_earns_nothing_more_and_a_record_that_stops_is_no_end(terminated):
    policy = StationaryPolicy(np.tile([0.2, 0.4, 0.4], (6, 1)), Windows(6, 3, 0))
    log = load_log(ending(FRAME, 0.3 if terminated else 0.05, terminated))
    chances, truth = MODEL.start, 0
    for _ in range(16):
        truth += chances @ MODEL.reward @ policy.probs[0]
        goes_on = policy.probs[0] * [1 - 0.3 * terminated, 1, 1]
        chances = np.einsum("s,a,sat->t", chances, goes_on, MODEL.transition)
    for name in evaluation.ESTIMATORS[:: 1 if terminated else 2]:
        assert covers(off_policy_value(log, policy, estimator=name)._asdict(), truth, 2), name


def test_importance_matches_a_plain_one_and_its_pulls_match_doubling_an_episode():
    frame = FRAME[FRAME.step < 3]
    found = off_policy_value(load_log(frame), PLAIN.policy, estimator="importance")
    assert found.value == pytest.approx(cases.weighted_importance(frame, PLAIN.policy))

    def estimate(frame):
        log = load_log(frame)
        return weighted_importance(
            log, 3 * PLAIN.policy.probs[log.observation.codes, log.action.codes], 3, 0.9
        )

    once = estimate(frame := ending(frame, 0.3, True))
    heaviest = np.abs(once.influence).argsort()[-40]
    twice = estimate(pandas.concat([frame, frame[frame.episode == heaviest].assign(episode=9999)]))
    assert twice.value - once.value == pytest.approx(once.influence[heaviest], rel=0.05)


def test_a_mixture_is_worth_the_mean_of_its_components():
    model, frame = dataclasses.replace(MODEL, horizon=3), FRAME[FRAME.step < 3]
    probs = np.broadcast_to((0.02 + 0.94 * np.eye(3))[:2, None, None], (2, 3, 6, 3))
    mixture = Mixture(TablePolicy(probs, Windows(6, 3, 0)))
    found = off_policy_value(load_log(frame), mixture, estimator="importance")
    assert covers(found._asdict(), exact.value(model, mixture), 0.6)
    # Drawing a component afresh at each step would use far more of the episodes.
    assert found.estimates["importance"]["effective_sample"] < 150


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (FRAME[FRAME.episode < 4], "5 episodes"),
        (FRAME.assign(action=FRAME.action % 2, probability=0.5), "action '2', which was never"),
        (FRAME.assign(action=FRAME.observation % 3, probability=1), "never logged in such a"),
        (FRAME.assign(probability=0.2), "do not fit the logged actions"),
    ],
)
def test_no_number_is_given_where_the_log_cannot_support_one(frame, reason):
    found = off_policy_value(load_log(frame), PLAIN.policy, estimator="links")
    assert np.isnan([found.value, *found.interval]).all() and reason in found.reason


def test_estimators_that_disagree_give_no_answer(monkeypatch):
    wrong = Influenced(PLAIN.truth + 9, np.resize([0.001, -0.001], 1280), {})
    monkeypatch.setattr(evaluation, "fitted", lambda *_: None)
    monkeypatch.setattr(evaluation, "modelled_value", lambda *_: wrong)
    found = off_policy_value(load_log(FRAME), PLAIN.policy)
    assert np.isnan(found.value) and "disagree: links gives" in found.reason


def test_labels_go_by_the_policys_words_and_an_unknown_one_is_refused(tmp_path):
    names = jaxpoac.Names(None, ("Up", "down", "left"), tuple("fedcba"))
    frame = FRAME[FRAME.step < 2]
    words = frame.assign(action=np.array(["up", "down", "left"])[frame.action])
    words["observation"] = np.array(names.observations)[frame.observation]
    jaxpoac.save_policy(PLAIN.policy, tmp_path / "policy.npz", names=names)

    def value(frame, policy=PLAIN.policy, **options):
        return off_policy_value(load_log(frame), policy, estimator="importance", **options).value

    saved = jaxpoac.load_policy(tmp_path / "policy.npz")
    assert value(words, saved) == value(words, names=names) == value(frame, saved) == value(frame)
    with pytest.raises(InputError, match="`names`"):
        value(words)
    for label in "jump", 3:
        odd = frame.astype({"action": object})
        odd.iloc[6, odd.columns.get_loc("action")] = label
        with pytest.raises(InputError, match=f"'action', row 7: the policy has no '{label}'"):
            value(odd, saved)


@given(st.integers(0, 2**31))
def test_the_interval_of_a_normal_mean_is_students(seed):
    sample = np.random.default_rng(seed).normal(size=200)
    low, high = Influenced(sample.mean(), (sample - sample.mean()) / 200, {}).interval()
    assert 1 <= (high - low) / (2 * 1.9719 * sample.std(ddof=1) / 200**0.5) < 1.1


def test_the_likelihood_is_the_sum_over_every_path():
    steps = coded(load_log(FRAME[(FRAME.step < 4) & (FRAME.episode < 8)]))
    lanes, outcomes = hidden.laid_out(steps)
    rng, count = np.random.default_rng(0), outcomes.possible.shape[1]
    shapes = (2, 2), (1, 2, 6), (6, 2, 3), (3, 2, 2 * count), (3, 2, 1)
    tables = hidden.normalised(hidden.Laws(*map(rng.random, shapes)))
    moves, total = tables.moves.reshape(3, 2, count, 2), 0
    paths = np.indices([2] * 5).reshape(5, -1)
    for o, a, k in (
        np.stack([steps.symbol, steps.action, steps.level], 1).reshape(8, 4, 3).mT[..., None]
    ):
        now, later = paths[:-1], paths[1:]
        chances = tables.emission[0, now, o] * tables.logger[o, now, a] * moves[a, now, k, later]
        total += np.log(tables.start[0, paths[0]] @ chances.prod(axis=0))
    found = jax.jit(hidden.filtered)(*jax.tree.map(np.asarray, (tables, hidden.take(lanes, 0))))[0]
    assert found.sum() == pytest.approx(total, rel=1e-5)


ALWAYS = StationaryPolicy(np.tile([1.0, 0, 0], (6, 1)), Windows(6, 3, 0))


def test_a_flag_on_every_last_row_is_a_time_limit():
    log = load_log(FRAME.assign(terminated=FRAME.step == 15))
    assert "time limit" in log.notes[0] and not log.ends.any()
    assert covers(off_policy_value(log, PLAIN.policy)._asdict(), PLAIN.truth, 0.6)


@pytest.mark.parametrize("shown", [False, True])
def test_links_do_not_miss_what_only_the_last_step_pays(shown):
    last = FRAME.step == 15
    frame = FRAME.assign(reward=1.0 * last, observation=last * shown * 1)
    reason = off_policy_value(load_log(frame), ALWAYS, estimator="links").reason
    assert "too short" in reason


def test_a_model_that_cannot_follow_the_step_gives_no_answer(monkeypatch):
    monkeypatch.setattr(fitting, "_LADDER", fitting._LADDER[:1])
    drifting = FRAME.assign(reward=FRAME.reward.where(FRAME.step < 15, 3 - FRAME.reward.min()))
    assert "with the step" in off_policy_value(load_log(drifting), ALWAYS, estimator="model").reason


def test_many_whole_numbers_stay_labels_for_a_policy_that_counts_them():
    seen = np.random.default_rng(0).integers(1, 301, len(FRAME))
    log = load_log(FRAME.assign(observation=seen, reward=1.0 * (FRAME.action == seen % 3)))
    policy = StationaryPolicy(np.eye(3)[np.arange(301) % 3], Windows(301, 3, 0))
    assert log.observation.real
    assert off_policy_value(log, policy, estimator="links").value == pytest.approx(16)
