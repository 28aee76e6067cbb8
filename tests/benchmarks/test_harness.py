import subprocess

import jax
import numpy as np
import pytest

import jaxpoac
from benchmarks.field import quick, records, runs
from benchmarks.field.__main__ import main
from benchmarks.field.records import Run
from benchmarks.field.stacked import Restarting, Stack
from benchmarks.field.tables import Scores
from benchmarks.field.tasks import TASKS

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "commit", lambda: "now")
    return tmp_path / "records.jsonl"


@pytest.fixture
def stand_in(monkeypatch):
    """From a function of the run to its value, to the list of the runs that are then made."""

    def install(value):
        def measure(run, folder):
            made.append(run)
            return {"value": value(run), "standard_error": 0, "seconds": 0}

        made = []
        monkeypatch.setattr(runs, "measure", measure)
        return made

    return install


def test_probed_ucbvi_opens_twelve_step_locks_through_the_command(path):
    main(f"lock-12 --variants probed-ucbvi:bonus=0.1 --seeds 0 1 --records {path}".split())
    found = records.seeds_of(records.read(path), "lock-12", "probed-ucbvi:bonus=0.1", 150_000)
    assert [(run["seed"], run["commit"], run["best_known"]) for run in found] == [
        (0, "now", 1),
        (1, "now", 1),
    ]
    assert min(run["value"] for run in found) > 0.85


def test_a_learner_of_the_package_is_recorded_with_its_settings_and_its_budget():
    record = runs.measure(Run("tiger-10", "ucbvi:bonus=0.3", 20_000, 3))
    tiger = jaxpoac.load("tiger:horizon=10")
    result = jaxpoac.ucbvi(tiger, memory=1, steps=20_000, bonus=0.3).run(jax.random.key(3))
    assert record["value"] == pytest.approx(jaxpoac.exact.value(tiger, result.policy), abs=1e-4)


def test_only_what_is_missing_or_carried_from_a_page_is_run_unless_asked_again(path, stand_in):
    olds = [{"commit": "now"}, {"commit": "old"}, {"commit": "old", "carried": "page"}]
    for seed, old in enumerate(olds):
        records.add(path, Run("tally", "defaults", 500_000, seed), old | {"value": 0})
    made, command = stand_in(lambda run: 1), f"tally --seeds 0 1 2 3 --records {path}"
    main(command.split())
    assert [run.seed for run in made] == [2, 3]
    main(f"{command} --again".split())
    assert [run.seed for run in made] == [2, 3, 1]
    found = records.read(path).values()
    assert [(run["value"], run["commit"]) for run in found] == [(0, "now")] + [(1, "now")] * 3
    assert not any("carried" in run for run in found)


@pytest.mark.parametrize("words", ["lock-6", "hse --variants pop", "hse --variants ppo:width"])
def test_a_bad_name_is_refused_before_any_run(path, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(f"{words} --records {path}".split())
    assert words.split()[-1] in capsys.readouterr().err.splitlines()[-1]


def test_each_change_to_the_code_changes_the_commit_that_is_recorded(tmp_path):
    (code := tmp_path / "jaxpoac" / "learner.py").parent.mkdir()
    code.write_text("first")
    for words in ("init", "add .", "-c user.name=test -c user.email=test commit -m first"):
        subprocess.run(["git", "-C", tmp_path, *words.split()], check=True, capture_output=True)
    clean = records.commit(tmp_path)
    (tmp_path / "notes.md").write_text("no code")
    assert records.commit(tmp_path) == clean and "+" not in clean
    changed = set()
    for text in ("second", "third"):
        code.write_text(text)
        changed.add(records.commit(tmp_path))
    assert len(changed) == 2 and all(name.startswith(f"{clean}+") for name in changed)


@pytest.mark.parametrize(
    ("tally", "runs_of_tally", "verdict"),
    [
        ([0.53], 1, "No harm in 6 checks."),
        ([0.51, 0.6, 0.6], 3, "No harm in 6 checks."),
        ([0.51, 0.6, 0.51], 3, "Harm on tally (defaults)."),
    ],
)
def test_the_quick_set_tells_harm_from_an_unlucky_seed(
    path, stand_in, monkeypatch, capsys, tally, runs_of_tally, verdict
):
    # The floor is 0.6 - 3 * 0.01 - 0.05.
    monkeypatch.setattr(records, "PUBLISHED", path.with_name("baseline.jsonl"))
    for task, variant, _ in quick.CHECKS["memory"]:
        for seed, value in enumerate((0.7, 0.6)):
            run = Run(task, variant, TASKS[task].steps, seed)
            records.add(records.PUBLISHED, run, {"value": value, "standard_error": 0.01})
    made = stand_in(lambda run: tally[run.seed] if run.task == "tally" else 1)
    assert quick.main(f"--parts memory --records {path}".split()) == verdict.startswith("Harm")
    assert capsys.readouterr().out.splitlines()[-1] == verdict
    assert len(made) == 5 + runs_of_tally


def test_every_quick_check_has_a_published_baseline():
    published = Scores(records.read(records.PUBLISHED))
    for checks in quick.CHECKS.values():
        for task, variant, _ in checks:
            assert published.runs(task, variant), (task, variant)


def test_a_tuned_baseline_shows_the_setting_with_the_best_mean():
    values = {"ucbvi:bonus=0.1": [0.5, 0.7], "ucbvi:bonus=0.3": [0.0, 1.0]}
    found = {
        Run("lock-12", variant, 150_000, seed): {"value": value}
        for variant, own in values.items()
        for seed, value in enumerate(own)
    }
    assert Scores(found).cell("lock-12", "tuned-ucbvi") == "0.6 (0.5, 0.7)"
    assert Scores(found).cell("lock-12", "tuned-ppo") == "Not run"


def test_the_outside_ppo_sees_the_window_and_the_step_and_restarts():
    # The state copies the last action and is seen; the reward is 1 + 2 * state + action.
    copy = np.broadcast_to(np.eye(2), (2, 2, 2))
    env = jaxpoac.make_tabular(copy, np.eye(2), [[1, 2], [3, 4]], [1, 0], horizon=2).simulator()
    view = Restarting(Stack(env.observation_space, actions=2, horizon=2, memory=1))
    key, step = jax.random.key(0), jax.jit(view.step)

    first, episode = jax.jit(view.reset)(key, env)
    assert first.tolist() == [0, 0, 0, 0, 1, 0, 1, 0]
    seen, episode, reward, done, _ = step(key, episode, 1, env)
    assert (seen.tolist(), reward, done) == ([1, 0, 0, 1, 0, 1, 0, 1], 2, False)
    seen, episode, reward, done, _ = step(key, episode, 0, env)
    assert (seen.tolist(), reward, done) == (first.tolist(), 3, True)


def test_the_outside_ppo_restarts_when_the_pole_falls():
    pytest.importorskip("gymnax")
    env, key = TASKS["whole-cartpole"].make(0, None).simulator(), jax.random.key(0)
    view = Restarting(Stack(env.observation_space, actions=2, horizon=500, memory=None))

    def push(episode, key):
        _, episode, reward, done, _ = view.step(key, episode, 1, env)
        return episode, (reward, done)

    _, (rewards, ends) = jax.lax.scan(push, view.reset(key, env)[1], jax.random.split(key, 40))
    assert ends.sum() >= 3 and rewards.all()
