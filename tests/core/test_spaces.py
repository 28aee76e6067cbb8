import itertools
import json

import chex
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxpoac import InputError
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.masks import Masked
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.core.stored_spaces import space_from_json, space_to_json

NESTED = spaces.Dict(
    cards=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary((1, 2))]),
    dials=spaces.MultiDiscrete([2, 3]),
    image=spaces.Box(0, 255, (2, 2), np.uint8),
    speed=spaces.Box(np.float32([-1, -np.inf]), np.float32([2, 3])),
)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(-2, 2)), min_size=1, max_size=3))
def test_members_are_numbered_in_the_order_of_enumeration(entries):
    counts, starts = zip(*entries, strict=True)
    listed = np.array(list(itertools.product(*(range(s, s + n) for n, s in entries))))
    several = spaces.MultiDiscrete(counts, start=starts), listed
    product = spaces.Tuple(spaces.Discrete(n, start=s) for n, s in entries), tuple(listed.T)
    for declared, members in (several, product):
        space = convert_space(declared)
        assert space.count == space.sizes == len(listed)
        assert space.index(members).tolist() == list(range(len(listed)))
        np.testing.assert_array_equal(space.member(np.arange(len(listed))), members)
        assert space.contains(members).all()
    assert convert_space(several[0]).contains(listed + counts).sum() == 0


def test_a_nested_member_is_encoded_field_by_field():
    member = {
        "speed": [0.5, -7],
        "image": np.uint8([[0, 51], [255, 0]]),
        "dials": [1, 0],
        "cards": (2, [[0, 1]]),
    }
    space = convert_space(NESTED)
    expected = [0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0.2, 1, 0, 0.5, -7]
    np.testing.assert_allclose(space.encode(member), expected, rtol=1e-6)
    assert (space.count, space.sizes) == (None, (18,))
    np.testing.assert_array_equal(space.parts[-1].bounds, [[-1, -np.inf], [2, 3]])


def test_both_libraries_give_the_same_space():
    gymnax_spaces = pytest.importorskip("gymnax.environments.spaces")

    def declare(library):
        box = library.Box(-1, 1, (2,))
        return library.Dict({"b": library.Tuple([library.Discrete(2), box]), "a": box})

    assert convert_space(declare(spaces)) == convert_space(declare(gymnax_spaces))


def test_text_is_left_out_with_a_notice_and_a_mask_is_not_counted(caplog):
    fields = {"mission": spaces.Text(5), "action_mask": spaces.MultiBinary(2), "cell": 3}
    space = convert_space(fields, "observations")
    assert "observations['mission'] is text" in caplog.text
    member = {"mission": "go", "action_mask": np.int8([0, 1]), "cell": 2}
    assert (space.count, space.index(member), space.encode(member).tolist()) == (3, 2, [0, 0, 1])
    assert space.legal(member).tolist() == [False, True]
    assert Discrete(3).legal(2) is None


def test_infinity_is_an_observation_only_where_no_bound_is_declared():
    sensor = Box((2,), (0.0,), (1.0, float(np.finfo(np.float32).max)))
    rows = np.float32([[7, np.inf], [np.inf, 0], [0, -np.inf], [0, np.nan], [-7, 3e38]])
    assert sensor.contains(rows).tolist() == [True, False, False, False, True]
    assert sensor.contains_finite(rows).tolist() == [False, False, False, False, True]
    np.testing.assert_array_equal(sensor.encode(rows)[::4, 1], np.float32(1e30))


def test_a_mask_function_takes_any_batch():
    space = Masked(Box((3,)), lambda observation: observation[1:] > 0)
    batch = np.arange(-6, 6).reshape(2, 2, 3)
    chex.assert_trees_all_equal(space.legal(batch), batch[..., 1:] > 0)


@pytest.mark.parametrize(
    "declared", [spaces.Text(3), spaces.Sequence(NESTED), spaces.OneOf([spaces.Discrete(2)])]
)
def test_other_spaces_are_refused_by_name(declared):
    with pytest.raises(InputError, match=f"observations must be .* not {type(declared).__name__}"):
        convert_space(declared, "observations")


def test_spaces_come_back_from_json():
    space = convert_space({"action_mask": (4,), "rest": NESTED})
    text = space_to_json(space)
    json.loads(text, parse_constant=pytest.fail)
    assert space_from_json(text, "observations") == space
    with pytest.raises(InputError, match="but the environment has"):
        space_from_json(text, "observations", Discrete(2))
    with pytest.raises(InputError, match="damaged"):
        space_from_json(text.replace("[2, 3]", "[2]"), "observations")
    masked = Masked(Discrete(2), abs)
    assert space_from_json(space_to_json(masked), "observations", masked) is masked
    with pytest.raises(InputError, match="`action_mask` is a function"):
        space_from_json(space_to_json(masked), "observations")
