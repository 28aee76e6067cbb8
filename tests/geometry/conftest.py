import json

import jax
import pytest

from jaxpoac import geometry
from jaxpoac.models.tabular import make_tabular


@pytest.fixture(scope="session")
def cases(shared):
    """The reference instances by name, each with its four arrays under "tables"."""
    loaded = json.loads((shared / "geometry" / "cases.json").read_bytes())
    return {c["name"]: c | {"tables": (c["T"], c["beta"], c["r"], c["gamma"])} for c in loaded}


@pytest.fixture(scope="session")
def noisy():
    """Anderson and Montúfar's very noisy instance, which has three local maxima."""
    transition = [[[0.85, 0.15], [0.65, 0.35]], [[0.25, 0.75], [0.15, 0.85]]]
    emission = [[0.65, 0.35], [0.35, 0.65]]
    return make_tabular(transition, emission, [[1, 0], [0, 1]], [0.5, 0.5], discount=0.9)


@pytest.fixture(scope="session")
def noisy_landscape(noisy):
    return geometry.landscape(noisy, jax.random.key(0))
