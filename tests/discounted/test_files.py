import dataclasses

import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, Names, exact

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_variables_multiply_out_with_the_observed_one_first(patrol):
    drift, stay = np.array([[0.9, 0.1], [0, 1]]), np.eye(2)
    close = np.block([[drift, 0 * stay], [0 * stay, np.array([[1, 0], [1, 0]])]])
    moves = np.stack([np.kron(stay, drift), np.kron(stay[::-1], drift), close], axis=1)
    np.testing.assert_allclose(patrol.transition, moves)
    np.testing.assert_allclose(
        patrol.later_emission(), [np.kron(stay, [[0.8, 0.2], [0.3, 0.7]])] * 3
    )
    np.testing.assert_allclose(patrol.reward, moves @ [3, 0, 3, 0] + [0, -1, -2])
    np.testing.assert_allclose(patrol.start, [0.375, 0.125] * 2)
    # The post is seen from the first step on, and the sound only after an action.
    assert patrol.first_emission().argmax(axis=1).tolist() == [0, 0, 2, 2]
    assert patrol.names.states == ("s0_shut", "s0_open", "s1_shut", "s1_open")


def test_the_observed_variable_survives_an_archive_and_is_not_lost_in_text(patrol, tmp_path):
    jaxpoac.save_model(patrol, tmp_path / "m.npz")
    copy = jaxpoac.load(tmp_path / "m.npz")
    np.testing.assert_array_equal(copy.first_emission(), patrol.first_emission())
    with pytest.raises(InputError, match="npz"):
        jaxpoac.save_model(patrol, tmp_path / "m.POMDP")


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16"])
def test_the_declared_encoding_is_used(patrol_file, tmp_path, encoding):
    text = patrol_file.read_text().replace("UTF-8", encoding).replace("walk ", "flâner ")
    (path := tmp_path / "m.POMDPX").write_text(text, encoding=encoding, newline="\r\n")
    assert jaxpoac.load(path).names.actions == ("wait", "flâner", "close")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</Discount>", "", "Malformed XML, inside <Discount> at line 4"),
        ("deed post_0<", "deed spot_0<", r"<Parent> at line \d+.*spot_0"),
        ("close s1", "shout s1", r"<Instance> at line \d+.*shout"),
        ("0.8 0.2 0.3", "0.8 0.2 0.4", r"<CondProb> at line \d+.*'sound' given 'open' sum to 1.1"),
        ("0.75 0.25", "0,75 0,25", r"<ProbTable> at line \d+: Expected numbers"),
        ('type="TBL"', 'type="DD"', "Decision diagrams"),
        ("<pomdpx ", '<!DOCTYPE pomdpx [<!ENTITY a "b">]><pomdpx ', "entity"),
        ("<NumValues>2<", "<NumValues>1000000000000<", "2,000,000,000,000 states"),
    ],
)
def test_a_bad_pomdpx_file_names_its_element(patrol_file, tmp_path, old, new, cause):
    (path := tmp_path / "m.pomdpx").write_text(patrol_file.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        jaxpoac.load(path)


@pytest.mark.parametrize("twin", ["real/tiger.POMDP", "large/hallway2.POMDP"])
def test_twins_have_the_same_values(shared, twin):
    flat = shared / "pomdp" / twin
    paths = flat, shared / "pomdp" / "large" / f"{flat.stem}.pomdpx"
    endless = [exact.uniform_value(jaxpoac.load(path)) for path in paths]
    short = [exact.optimal_value(jaxpoac.load(path, horizon=3)).value for path in paths]
    assert endless[0] == pytest.approx(endless[1]) and short[0] == pytest.approx(short[1])


ALPHA = "0\n0 0 0 0\n\n2\n-1 -1 -1 5\n"
POLICY = """<Policy type="value"><AlphaVector vectorLength="2" numObsValue="2" numVectors="3">
<Vector action="0" obsValue="0">0 0</Vector> <Vector action="0" obsValue="1">0 0</Vector>
<SparseVector action="2" obsValue="1"><Entry>0 -1</Entry><Entry>1 5</Entry></SparseVector>
</AlphaVector></Policy>"""


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        *((name, ALPHA, "utf-8-sig") for name in ("p.alpha", "p.alpha12", "p.policy")),
        *((name, POLICY, "utf-8-sig") for name in ("p.policy", "policy.out", "p.policyx", "p")),
        ("p.xml", f"\n {POLICY}", "utf-16"),
    ],
)
def test_other_solvers_vectors_act_on_the_belief(patrol, tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    policy = jaxpoac.load_policy(tmp_path / name, patrol)
    carry = policy.memory.first(np.array([0, 2]))
    assert policy.act(None, 0, carry).tolist() == [0, 2]
    # Just closed, the gate is surely shut.
    carry = policy.memory.advance(carry, np.array([0, 2]), np.array([1, 3]))
    assert policy.act(None, 1, carry).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.alpha", ALPHA.replace("2\n", "3\n"), "line 4: Expected one action from 0 to 2"),
        ("p.alpha", ALPHA[:-3], "line 5: Expected 4 numbers"),
        ("p.alpha", "", "no vectors"),
        ("policy.out", "Time |#Trial |#Backup", "neither an .npz archive, nor SARSOP's XML"),
        ("policy.out", "PK", "not a readable .npz"),
        ("p.policy", POLICY.replace('th="2"', 'th="3"'), "3 hidden states"),
        ("p.policy", POLICY.replace("1 5", "2 5"), "<Entry> at line 3"),
    ],
)
def test_bad_vectors_are_refused(patrol, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        jaxpoac.load_policy(tmp_path / name, patrol)


def test_thousands_of_vectors_act_by_the_best_of_the_observed_part(tmp_path):
    rng, (parts, length, count) = np.random.default_rng(0), (5, 3, 1500)
    states = parts * length
    moves = np.kron(np.roll(np.eye(parts), 1, axis=1), np.full((length, length), 1 / length))
    tables = np.repeat(moves[:, None], 4, axis=1), np.repeat(np.eye(parts), length, axis=0)
    start = np.full(states, 1 / states)
    model = jaxpoac.make_tabular(*tables, np.zeros((states, 4)), start, discount=0.5)
    vectors, actions = rng.normal(size=(count, parts, length)), rng.integers(4, size=count)
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
    vectors[:, 2] = 0
    lines = (
        f"{a}\n{' '.join(map(str, v.ravel()))}\n" for a, v in zip(actions, vectors, strict=True)
    )
    (path := tmp_path / "p.alpha").write_text("".join(lines))
    policy = jaxpoac.load_policy(path, model)
    assert len(policy.blocks) > 1024 and np.bincount(policy.blocks).min() == 1

    seen, chances = rng.integers(parts, size=101), rng.dirichlet(np.ones(length), 101)
    carry = policy.memory.first(seen)._replace(chances=np.float32(chances))
    best = actions[(vectors[:, seen] * chances).sum(axis=2).argmax(axis=0)]
    np.testing.assert_array_equal(policy.act(None, 0, carry), best)


def three_states(folder, row="0.25 0.25 0.5", seen="true", start=""):
    (path := folder / "m.pomdpx").write_text(f"""<pomdpx><Discount>0.9</Discount><Variable>
<StateVar vnamePrev="x0" vnameCurr="x1" fullyObs="{seen}"><NumValues>3</NumValues></StateVar>
<ActionVar vname="a"><NumValues>2</NumValues></ActionVar><RewardVar vname="r"/></Variable>{start}
<StateTransitionFunction><CondProb><Var>x1</Var><Parent>a x0</Parent><Parameter>
<Entry><Instance>* * -</Instance><ProbTable>{row}</ProbTable></Entry>
</Parameter></CondProb></StateTransitionFunction><RewardFunction/></pomdpx>""")
    return jaxpoac.load(path)


@pytest.mark.parametrize("start", ["", "<InitialStateBelief/>"])
def test_only_a_fully_observed_model_may_leave_out_its_start(tmp_path, start):
    np.testing.assert_allclose(three_states(tmp_path, start=start).start, [1 / 3] * 3)
    with pytest.raises(InputError, match="InitialStateBelief"):
        three_states(tmp_path, start=start, seen="false")


@pytest.mark.parametrize("third", ["0.3333", "0.3334", "0.333", "0.33"])
def test_a_rounded_row_is_scaled_with_one_warning(tmp_path, caplog, third):
    model = three_states(tmp_path, f"{third} {third} {third}")
    np.testing.assert_allclose(model.transition, 1 / 3, rtol=1e-12)
    (record,) = caplog.records
    assert f"given 'a0 s0' sum to {3 * float(third):.7g}" in record.getMessage()


@pytest.mark.parametrize("row", ["0.33 0.33 0.32", "0 0 0"])
def test_a_row_that_rounding_cannot_explain_is_refused(tmp_path, row):
    with pytest.raises(InputError, match="sum to"):
        three_states(tmp_path, row)


HEAD = "discount: 0.9\nvalues: reward\nstates: 2\nactions: 1\n"


@pytest.mark.parametrize("stamp", ["horizon = 7", "Horizon: 7", ", horizon=7 # steps"])
def test_a_stamped_horizon_is_read_however_it_is_spaced(tmp_path, stamp):
    (path := tmp_path / "m.POMDP").write_text(f"# jaxpoac format=1 {stamp}\n{HEAD}T: * identity")
    assert jaxpoac.load(path).horizon == 7
    path.write_text(path.read_text().replace("7", "seven"))
    with pytest.raises(InputError, match="Write the horizon as"):
        jaxpoac.load(path)


def test_sizes_are_refused_before_the_body_is_parsed(tmp_path):
    (path := tmp_path / "m.POMDP").write_text(HEAD.replace("2", "900000000") + "T: : ?")
    with pytest.raises(InputError, match="900,000,000 states"):
        jaxpoac.load(path)


def test_what_pomdp_solve_cannot_read_goes_into_comments(tmp_path):
    (path := tmp_path / "m.POMDP").write_text(f"{HEAD}start: 0.25 0.75\nT: * identity")
    names = Names(("café", "cafe"), ("左",), ("café", "cafe"))
    jaxpoac.save_model(dataclasses.replace(jaxpoac.load(path), names=names), path, overwrite=True)
    (start,) = (line for line in path.read_text("ascii").splitlines() if line.startswith("start"))
    copy = jaxpoac.load(path)
    assert len(start.split()) == 2 and copy.start.tolist() == [0.25, 0.75] and copy.names == names
