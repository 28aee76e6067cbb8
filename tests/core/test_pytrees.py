import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.pytrees import packed, unpacked

LEAF = st.tuples(
    st.sampled_from(["float32", "bfloat16", "int32", "bool"]), st.sampled_from([(), (0,), (2, 3)])
)


@given(st.lists(LEAF, max_size=4))
def test_a_packed_tree_comes_back_whole(kinds):
    rng = np.random.default_rng(0)
    tree = [jnp.asarray(rng.integers(2**30, size=shape), dtype) for dtype, shape in kinds]
    with jax.numpy_dtype_promotion("strict"):
        found = unpacked(packed(tree), jax.tree.map(jnp.zeros_like, tree))
    for leaf, own in zip(found, tree, strict=True):
        np.testing.assert_array_equal(leaf, own, strict=True)
