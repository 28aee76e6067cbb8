import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Discrete
from jaxpoac.memory.counts import WithCounts, counted_pairs
from jaxpoac.memory.traces import LastSteps

MEMORY = WithCounts(LastSteps(MultiDiscrete((3, 3), (0, 0), (2,)), Discrete(2), 0))
advance, read = jax.jit(MEMORY.advance), jax.jit(MEMORY.read)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1))
def test_each_part_asks_how_often_the_other_has_shown_its_value(pairs):
    shown = np.array(pairs)
    carry = MEMORY.first(shown[0])
    for observation in shown[1:]:
        carry = advance(carry, 0, observation)
    wanted = (shown[:, ::-1] == shown[-1]).sum(axis=0)
    vector = np.asarray(read(carry, shown[-1]))
    assert vector[-2:].tolist() == wanted.tolist()
    assert vector[6:-2].reshape(2, -1).argmax(axis=1).tolist() == wanted.clip(max=31).tolist()


def test_only_discrete_parts_that_are_alike_are_paired():
    found = counted_pairs(convert_space({"a": 4, "b": (4,), "c": 2, "d": 4}))
    assert found == [(slice(0, 4), slice(10, 14)), (slice(10, 14), slice(0, 4))]
