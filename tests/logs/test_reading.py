"""Tables as people save them, and what is refused."""

import sys
import types

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from jaxpoac import InputError, load_log
from jaxpoac.exact.episodes import PlayedEpisodes
from jaxpoac.formats.logs.loading import is_log
from jaxpoac.formats.runs.episodes import save_episodes

HEADER = "episode,step,observation,action,reward,probability,terminated"
ROWS = [
    "2,0,NA,wait,0.5,0.25,false",
    "2,1,red light,=go(),-1,1,true",
    "10,5,red light,wait,2,0.5,false",
    "10,7,NA,wait,3,0.5,false",
    "10,10,NA,=go(),4,0.5,false",
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="log.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load_log(tmp_path / name, **options)

    return from_text


def contents(log):
    arrays = log.observation.codes, log.action.codes, log.reward, log.lengths, log.terminated
    return log.names, *(own.tolist() for own in arrays)


WORDS = jaxpoac.Names(None, ("=go()", "wait"), ("NA", "red light"))
EXPECTED = WORDS, [0, 1, 1, 0, 0], [1, 0, 1, 1, 0], [0.5, -1, 2, 3, 4], [2, 3], [True, False]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,,,,,\n")),
        "\ufeff\n\n" + CLEAN.replace(HEADER, HEADER.title()).replace("true", "TRUE"),
        CLEAN.replace("red light", '"red light"').replace(",5,", ",5.0,").replace("false", "0"),
        "\n".join([HEADER, *ROWS[::-1]]),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    assert contents(read(text, "log.TXT")) == EXPECTED


@given(st.permutations(range(5)))
def test_a_frame_reads_the_same_in_any_order(order):
    frame = pandas.DataFrame([ROWS[row].split(",") for row in order], columns=HEADER.split(","))
    log = load_log(frame.astype({"episode": int, "reward": float, "action": "category"}))
    assert contents(log) == EXPECTED and log.probability.tolist() == [0.25, 1, 0.5, 0.5, 0.5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward", "pay", "No column is called 'reward'.*'pay'"),
        ("observation", "seen", "observation=none"),
        ("probability", "reward", "Several columns are called 'reward'"),
        ("10,7", "\n10,5", "'step', row 6: this step is repeated.* row 4"),
        (",-1,", ",,", "'reward', row 3: the cell is empty"),
        (",-1,", ",nan,", "'reward', row 3: 'nan' is not a finite"),
        (",-1,", ',"1,5",', "'reward', row 3: '1,5'.*point for decimals"),
        ("0.25", "0", r"'probability', row 2: '0' is not in \(0, 1\]"),
        ("0.25", "25", "'probability', row 2: '25'"),
        ("0.25,false", "0.25,true", "'terminated', row 2: .* later steps"),
        ("0.25,false", "0.25,maybe", "'terminated', row 2: 'maybe'"),
        ("wait,3", "Wait,3", "'action', row 5: 'Wait' and 'wait' differ only in letter case"),
        ("10,7", "10,soon", "'step', row 5: 'soon'"),
        ("episode", "Visits\nepisode", "title"),
        ("episode", "Visits in May,,,,,,\nepisode", "title.*'Visits in May'"),
        ("4,0.5,false", "4,0.5,false,9", "line 6"),
        (CLEAN, HEADER, "no rows"),
        (CLEAN, "", "no table"),
    ],
)
def test_a_fault_is_named_with_its_column_and_row(read, old, new, message):
    with pytest.raises(InputError, match=f"log.csv: .*{message}"):
        read(CLEAN.replace(old, new))


def test_what_is_no_text_or_is_too_large_is_refused(read, monkeypatch):
    with pytest.raises(InputError, match="not UTF-8"):
        read(CLEAN.encode("utf-16"))
    with pytest.raises(InputError, match="Parquet"):
        read(CLEAN, "log.parquet")
    monkeypatch.setenv("JAXPOAC_MEMORY_GB", "1e-6")
    with pytest.raises(InputError, match="past the limit"):
        read(CLEAN)


def test_decimal_commas_are_no_words(read):
    with pytest.raises(InputError, match="'observation', row 2: decimals need a point"):
        read("episode;observation;action;reward\n1;0,37;0;1\n1;-2,5;1;0")


def test_columns_are_named_joined_or_left_out(read):
    text = "id,when,a,b,pick,pay\nx,2024-05-02,1,u,2,1\nx,2024-05-01,0,v,1,0\ny,2024-05-01,1,u,1,5"
    log = read(text, columns="Episode=ID, step=when,observation=a+b,action=pick,reward=pay")
    names = jaxpoac.Names(None, ("1", "2"), ("0+v", "1+u"))
    assert contents(log) == (names, [0, 1, 1], [0, 1, 0], [0, 1, 5], [2, 1], [False, True])
    assert "count as ended" in log.notes[0]
    roles = {"episode": None, "observation": "none", "action": "a", "reward": "pay"}
    bandit = read(text, columns=roles)
    assert contents(bandit)[:5] == (jaxpoac.Names(), [0, 0, 0], [1, 0, 1], [1, 0, 5], [1, 1, 1])


def test_vectors_come_from_columns_or_from_lists_in_parquet(tmp_path):
    points = np.random.default_rng(0).normal(size=(300, 2))
    frame = pandas.DataFrame({"x": points[:, 0], "y": points[:, 1], "observation": list(points)})
    frame = frame.assign(episode=np.arange(300) // 3, action=0, reward=1)
    frame.set_index("episode").to_parquet(tmp_path / "log.parquet")
    for log in load_log(tmp_path / "log.parquet"), load_log(frame, columns="observation=x+y"):
        assert log.observation.real and (log.observation.numbers == points).all()
    with pytest.raises(InputError, match=r"'x', row 8: .* finite number"):
        load_log(
            frame.assign(x=frame.x.astype(str).mask(frame.index == 7, "?")), columns="observation=x"
        )
    with pytest.raises(InputError, match="discrete actions"):
        load_log(frame, columns="action=x")


def test_played_saved_and_minari_episodes_agree(tmp_path, monkeypatch):
    seen = {"b": np.array([[5, 6, 7], [7, 5, 0]]), "a": np.ones((2, 3, 1), bool)}
    steps = seen, np.array([[0, 2], [2, 0]]), np.array([[1.0, 2], [3, 0]])
    played = PlayedEpisodes(*steps, np.array([2, 1]), *np.eye(2, dtype=bool)[::-1], np.zeros(2))
    save_episodes(played, 0.9, tmp_path / "log.npz", overwrite=False)

    def episode(index, length):
        return types.SimpleNamespace(
            observations={key: own[index, : length + 1] for key, own in seen.items()},
            actions=played.actions[index, :length],
            rewards=played.rewards[index, :length],
            terminations=played.terminated[[index]],
        )

    dataset = types.SimpleNamespace(iterate_episodes=lambda: [episode(0, 2), episode(1, 1)])
    fake = types.SimpleNamespace(load_dataset=lambda name, download: {"our/v0": dataset}[name])
    monkeypatch.setitem(sys.modules, "minari", fake)
    names = jaxpoac.Names(None, None, ("1+5", "1+6", "1+7"))
    for source in played, tmp_path / "log.npz", "minari:our/v0":
        found = contents(load_log(source))
        assert found == (names, [0, 1, 2], [0, 2, 2], [1, 2, 3], [2, 1], [False, True])
    jaxpoac.save_model(jaxpoac.load("tiger"), tmp_path / "model.npz")
    texts = [f"{tmp_path}/log.npz", f"{tmp_path}/model.npz", "python:e.py:f:map=a.csv", "a.CSV"]
    assert [*map(is_log, texts)] == [True, False, False, True]
    with pytest.raises(InputError, match="do not fit"):
        load_log(played._replace(lengths=np.array([3, 1])))


def test_the_public_logs(shared):
    folder, roles = shared / "logs", "episode=subjID,step=trial"
    log = load_log(
        folder / "two-step.txt", columns=f"{roles},observation=none,action=level1_choice"
    )
    assert len(log.reward) == 2190 and log.names.actions == ("1", "2")
    roles = "episode=none,observation=position,action=item_id,reward=click"
    log = load_log(folder / "open-bandit-bts.csv", columns=f"{roles},probability=propensity_score")
    found = jaxpoac.off_policy_value(log, "uniform", estimator="importance")
    own = found.estimates["importance"]
    assert (found.value, own["unweighted_value"]) == pytest.approx((0.0031894, 0.0030086), abs=1e-7)
    assert round(own["effective_sample"]) == 656 and found.interval[0] < 0.0046 < found.interval[1]
