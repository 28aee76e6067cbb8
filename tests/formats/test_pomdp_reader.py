import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.errors import InputError
from jaxpoac.formats.loading import load
from jaxpoac.formats.models import pomdp_rewards
from jaxpoac.formats.models.pomdp_reader import parse_pomdp
from jaxpoac.models.tabular import Names

CLEAN = (Path(__file__).parents[1] / "fixtures" / "greenhouse.POMDP").read_text()


def assert_is_greenhouse(model):
    np.testing.assert_array_equal(model.transition, [[[1, 0], [0, 1]], [[0.3, 0.7], [0, 1]]])
    np.testing.assert_array_equal(model.emission, [[[0.8, 0.2], [0.1, 0.9]]] * 2)
    np.testing.assert_allclose(model.reward, [[0, -0.5], [2, -0.5]], rtol=1e-15)
    np.testing.assert_array_equal(model.start, [0.25, 0.75])
    assert (model.discount, model.horizon) == (0.9, None)
    assert model.names == Names(("dry", "moist"), ("wait", "water"), ("low", "high"))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN.encode(), id="clean"),
        pytest.param(CLEAN.encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "\r").encode(), id="CR"),
        pytest.param(CLEAN.replace(" ", "\t").rstrip().encode(), id="tabs, no last newline"),
        pytest.param(CLEAN.replace(" : ", ":").replace("* ", "*").encode(), id="tight"),
        pytest.param(CLEAN.replace("-0.5", "- .5").replace("2.0", "+2e0").encode(), id="numbers"),
        pytest.param(f"# café: T\n{CLEAN}".encode("latin-1"), id="Latin-1 comment"),
        pytest.param(f"# a\u2028b\x0cc\n{CLEAN}".encode(), id="odd breaks in a comment"),
    ],
)
def test_files_read_alike_however_they_were_saved(content, tmp_path):
    path = tmp_path / "serre à [x].PomDP"
    path.write_bytes(content)
    assert_is_greenhouse(load(str(path)))


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [0.5, 0.5]),
        ("start: uniform", [0.5, 0.5]),
        ("start: moist", [0, 1]),
        ("start: 0", [1, 0]),
        ("start: 0 1", [0, 1]),
        ("start: dry moist", [0.5, 0.5]),
        ("start include: 0 1", [0.5, 0.5]),
        ("start exclude: dry", [0, 1]),
    ],
)
def test_start_forms_and_reset(line, start):
    model = parse_pomdp(CLEAN.replace("start: 0.25 0.75", line) + "T: wait : dry reset")
    assert model.start.tolist() == model.transition[0, 0].tolist() == start


def test_without_observations_the_state_is_seen():
    model = parse_pomdp(
        "discount: 1 values: cost states: a b actions: 2 T: 0 identity T: 1 uniform "
        "R: 0 1 2 3 4  R: 1 : a 2 4  R: 1 : b : b 10"
    )
    assert model.emission.tolist() == [[1, 0], [0, 1]]
    assert model.reward.tolist() == [[-1, -3], [-4, -5]]
    assert model.names.observations == ("a", "b")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("discount: 0.9", "", "line 9: .*'discount:'"),
        ("discount: 0.9", "discount: 1.5", "line 2: The discount"),
        ("discount: 0.9", "discount 0.9", "line 2: Expected a colon"),
        ("values: reward", "values: rewards", "line 3: .*Did you mean 'reward'"),
        ("values: reward", "values: reward values: cost", "line 3: 'values' is given twice"),
        ("states:", "States:", "line 4: .*Did you mean 'states'"),
        ("dry moist", "0", "line 4: 'states' takes one positive count"),
        ("dry moist", "dry dry", "line 4: .*twice"),
        ("wait water", "wait reset", "line 5: .*'reset' is no name"),
        ("observations: low high", "", "line 14: .*'observations:'"),
        ("start: 0.25 0.75", "start: 0.25 0.25", "line 7: .*sum to 0.5"),
        ("start: 0.25 0.75", "start exclude: *", "line 7: .*no state"),
        ("0.3 0.7", "0,3 0,7", "line 11: Expected a number, not '0,3'"),
        ("0.3 0.7", "nan 0.7", "line 11: Expected a number"),
        ("0.3 0.7", "0.3 0.7 0.0", "line 9: 'T: wait' needs 2 by 2 numbers, but has 5"),
        ("0.3 0.7", "0.3 0.6", "line 9: .*'T: wait : moist'.* sum to 0.9"),
        ("0.3 0.7", "-0.3 1.3", "line 11: '-0.3' is no probability"),
        ("T: water : * : moist 1.0", "", "No line sets the row 'T: water : dry'"),
        ("moist 1.0", "moist : 1.0", "line 12: .*Remove the colon before '1.0'"),
        ("moist 1.0", "mosit 1.0", "line 12: .*Did you mean 'moist'"),
        pytest.param(
            "wait water", f"wait {'w' * 5000}", r"'water'\. Did you mean 'wait'\?$", id="long"
        ),
        ("moist 1.0", "2 1.0", "line 12: There is no state 2"),
        ("0.8 0.2\n0.1 0.9", "identity", "line 14: 'identity' cannot stand here"),
        ("2.0", "1e999", "line 18: .*too large"),
        (": * : * : * -0.5", "-0.5", "line 19: .*at least an action and a state"),
        ("* -0.5", "", "line 19: Expected a name"),
        ("dry moist", str(10**30), "GB, past the limit"),
        ("# A plant", "# jaxpoac format=5\n#", "format version 5"),
    ],
)
def test_refusals_give_line_and_cause(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_pomdp(CLEAN.replace(old, new))


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 13, 50, 2**21]))
def test_rewards_match_the_dense_table_at_any_block_size(seed, block):
    rng = np.random.default_rng(seed)
    shape = (3, 4, 4, 2)
    moves, signals = rng.dirichlet(np.ones(4), (3, 4)), rng.dirichlet(np.ones(2), (3, 4))
    lines = ["discount: 1 values: reward states: 4 actions: 3 observations: 2"]
    for a in range(3):
        lines += [f"T: {a}", *moves[a].ravel(), f"O: {a}", *signals[a].ravel()]
    dense, wild, shortest = np.zeros(shape), rng.choice([0.3, 1], 4), rng.choice([2, 4])
    for _ in range(12):
        depth = rng.integers(shortest, 5)
        at = ["*" if rng.random() < wild[i] else rng.integers(shape[i]) for i in range(depth)]
        values = rng.integers(-2, 3, shape[depth:])
        dense[tuple(slice(None) if i == "*" else i for i in at)] = values
        lines += [f"R: {' : '.join(map(str, at))}", *np.ravel(values)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pomdp_rewards, "_BLOCK_CELLS", block)
        model = parse_pomdp("\n".join(map(str, lines)))
    expected = np.einsum("ast,ato,asto->sa", moves, signals, dense)
    np.testing.assert_allclose(model.reward, expected, atol=1e-12)


def test_the_dense_reward_table_is_never_built():
    text = (
        "discount: 1 values: reward states: 500 actions: 2 observations: 200 "
        "T: * uniform O: * uniform R: 1 : 7 : 8 : 9 100000"
    )
    tracemalloc.start()
    model = parse_pomdp(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.reward[7, 1] == pytest.approx(1) == model.reward.sum()
    assert peak < 8 * 2 * 500 * 500 * 200 / 10


@given(st.lists(st.tuples(st.integers(0, 50), st.sampled_from([*CLEAN.split(), ""])), max_size=3))
def test_a_mangled_file_gives_a_valid_model_or_a_refusal(edits):
    words = CLEAN.partition("\n")[2].split()
    for at, word in edits:
        words[at % len(words)] = word
    try:
        model = parse_pomdp(" ".join(words))
    except InputError as error:
        assert "line" in str(error)
    else:
        np.testing.assert_allclose(model.transition.sum(axis=-1), 1)
