import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.exact.candidates import classes_from_models, model_variants


@pytest.fixture(scope="session")
def lock():
    return jaxpoac.load("lock:horizon=3,noise=0.1")


@pytest.fixture(scope="session")
def builders(lock):
    """Every kind of learner, small, as a function of the environment and of further settings."""
    classes = classes_from_models(model_variants(lock, 4), 0)._asdict()
    small = {"batch": 64, "rounds": 12}
    return {
        "linear": lambda env, **more: jaxpoac.provable(env, **small | more),
        "grid": lambda env, **more: jaxpoac.provable(env, **classes | small | more),
        "ucbvi": lambda env, **more: jaxpoac.ucbvi(env, **small | more),
    }


@pytest.fixture(scope="session")
def assert_same():
    def check(first, second):
        assert jax.tree.structure(first) == jax.tree.structure(second)
        pairs = zip(jax.tree.leaves_with_path(first), jax.tree.leaves(second), strict=True)
        for (path, one), other in pairs:
            assert one.dtype == other.dtype, path
            if jax.dtypes.issubdtype(one.dtype, jax.dtypes.prng_key):
                one, other = jax.random.key_data(one), jax.random.key_data(other)
            np.testing.assert_array_equal(one, other, err_msg=jax.tree_util.keystr(path))

    return check


@pytest.fixture(scope="module", autouse=True)
def always_quick(quick_compilation):
    pass
