"""Spaces as navix, Jumanji and dm_env declare them."""

from types import SimpleNamespace as Declared

import numpy as np
import pytest

from jaxpoac.core.errors import InputError
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Box, Discrete

BYTES = Declared(n=256, shape=(1, 2), dtype=np.uint8)


@pytest.mark.parametrize(
    ("declared", "right"),
    [
        (Declared(n=9, shape=(1, 2)), MultiDiscrete((9, 9), (0, 0), (1, 2))),
        (Declared(n=3, shape=(3,)), MultiDiscrete((3, 3, 3), (0, 0, 0), (3,))),
        (Declared(n=np.array([4, 5]), shape=(2,)), MultiDiscrete((4, 5), (0, 0), (2,))),
        (BYTES, Box((1, 2), (0,), (255,), pixels=True)),
        (Declared(num_values=4, shape=(), minimum=0, maximum=3), Discrete(4)),
        (Declared(num_values=np.array([2, 3]), shape=(2,)), MultiDiscrete((2, 3), (0, 0), (2,))),
        (Declared(minimum=-1, maximum=np.array([1, 2]), shape=(2,)), Box((2,), (-1,), (1, 2))),
    ],
)
def test_each_entry_has_the_declared_values(declared, right):
    assert convert_space(declared, "observations") == right


def test_actions_are_never_an_image():
    assert convert_space(BYTES, "actions").count == 256**2


def test_counts_must_fit_the_shape():
    with pytest.raises(InputError, match=r"shape \(3,\), but counts of \(2,\)"):
        convert_space(Declared(n=np.array([4, 5]), shape=(3,)))
