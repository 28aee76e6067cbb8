import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.projections import signed_basis
from jaxpoac.formats.migrations.format_1 import _as_sums
from jaxpoac.learn.provable.tabular import operators, sharing
from jaxpoac.learn.provable.tabular.mixes import steady_mixes
from jaxpoac.learn.provable.tabular.sketches import SketchedMix, WholeMix, sketch_for
from jaxpoac.learn.provable.tabular.window_model import Outcomes, WindowModel
from jaxpoac.memory.windows import Windows

pytestmark = pytest.mark.usefixtures("quick_compilation")
seeds = st.integers(0, 999)
add_group, fit = jax.jit(sharing.add_group), jax.jit(sharing.shared_operators)


def fitted(rng, sketch, transition, emission, size, groups=12):
    """From groups with random beliefs and known mixes. `transition` is `[H,Z,S,A,S]`."""
    horizon, pasts, states, actions, _ = transition.shape
    moments, total = sharing.empty_sums(sketch, horizon), 0
    for _ in range(groups):
        belief = rng.dirichlet(np.ones(states), (horizon, pasts))
        joint = np.einsum("hzs,so,hzsat,tn->hzoan", belief, emission, transition, emission)
        arrivals = rng.poisson(size * joint).reshape(horizon, -1, actions, emission.shape[1])
        group = Outcomes(np.int32(arrivals), np.zeros(arrivals.shape[:3], np.float32), None)
        moments = add_group(moments, group, np.float32(belief @ emission), sketch)
        total += group.arrivals
    zeros = np.zeros((2, horizon), np.float32)
    return fit(moments, WindowModel(group._replace(arrivals=total), zeros[0], zeros), 1.0, sketch)


def error(found, sketch, transition, emission):
    """Of the flows from a sure belief, after the padded first step."""
    mixes = np.float32(np.broadcast_to(emission.T, (transition.shape[1], *emission.T.shape)))
    flows = np.einsum("hwadn,wds->hwans", found.flow, sketch.features(mixes))
    true = np.einsum("so,hzsat,tn->hzoans", emission, transition, emission).reshape(flows.shape)
    return np.sqrt(((flows - true)[1:] ** 2).mean() / (true**2).mean())


@pytest.mark.parametrize("shape", [(1, 4), (8, 1)], ids=["steps", "pasts"])
def test_what_agrees_is_shared_and_what_differs_is_not(shape):
    rng, sketch = np.random.default_rng(0), WholeMix(Windows(2, 2, 1), 2)
    emission = np.array([[0.9, 0.1], [0.1, 0.9]])
    alike = np.broadcast_to(rng.dirichlet([0.3] * 2, (*shape, 2, 2)), (8, 4, 2, 2, 2))
    unlike = rng.dirichlet([0.3] * 2, (8, 4, 2, 2))

    def missed(transition, size):
        return error(fitted(rng, sketch, transition, emission, size), sketch, transition, emission)

    assert missed(alike, 200) < 0.75 * missed(unlike, 200)
    assert missed(unlike, 100_000) < 0.02


def test_a_sketch_keeps_beliefs_of_low_rank_apart():
    rng, windows = np.random.default_rng(0), Windows(40, 2, 0)
    emission, transition = rng.dirichlet([0.3] * 40, 3), rng.dirichlet([0.3] * 3, (2, 1, 3, 2))
    errors = [
        error(fitted(rng, sketch, transition, emission, 10**7), sketch, transition, emission)
        for sketch in (SketchedMix(windows, 10), SketchedMix(windows, 1))
    ]
    assert errors[0] < 0.05 < 0.2 < errors[1]
    assert sketch_for(Windows(300, 4, 0), 3).size < 12 and sketch_for(windows, 2).size == 40


@given(seeds, st.sampled_from([1, 4]))
def test_a_link_is_the_transpose_of_the_features(seed, size):
    rng, sketch = np.random.default_rng(seed), SketchedMix(Windows(5, 2, 1), size)
    mixes, parts = jnp.float32(rng.random((10, 5, 2))), jnp.float32(rng.random((50, size, 2)))
    expected = (sketch.features(mixes) * parts).sum()
    assert (sketch.link(parts) * mixes).sum() == pytest.approx(float(expected), abs=1e-3)


@given(seeds, st.sampled_from([3, 9]))
def test_the_root_inverts_the_ridged_gram(seed, size):
    rows = np.random.default_rng(seed).normal(size=(4, 5, size))
    root = np.asarray(sharing._inverse_root(jnp.float32(gram := rows.mT @ rows)))
    np.testing.assert_allclose(root @ root.mT, np.linalg.inv(gram + np.eye(size)), atol=1e-3)


def test_noise_in_a_mix_is_dropped_and_a_real_change_is_kept():
    def counts(*rows):
        return Outcomes(np.int32(rows).reshape(2, 2, 1, 1), None, None)

    group, run = counts([53, 47], [900, 100]), counts([5000, 5000], [5000, 5000])
    mixes = steady_mixes(group, run, Windows(2, 1, 0), 0.0)
    np.testing.assert_allclose(mixes[:, 0, 0], [0.5, 0.9], atol=1e-3)


@pytest.mark.parametrize("kind", [WholeMix, SketchedMix])
def test_the_first_formats_regression_becomes_the_same_sums(kind):
    rng, windows = np.random.default_rng(0), Windows(4, 2, 0)
    sketch = kind(windows, 4 if kind is WholeMix else 3)
    old, new = operators.empty_regression(windows, 2), sharing.empty_sums(sketch, 2)
    for _ in range(4):
        group = Outcomes(
            np.int32(rng.poisson(5, (2, 4, 2, 4))), np.float32(rng.random((2, 4, 2))), None
        )
        seen = group.visits.sum(axis=-1)[:, None]
        old = operators.regress(old, group, windows)
        new = add_group(new, group, seen / seen.sum(axis=-1, keepdims=True), sketch)
    for found, expected in zip(
        _as_sums(*map(np.asarray, old), sketch.size).values(), new, strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=5e-3)


def test_the_projections_that_stored_states_rely_on_never_change():
    signs = "".join("-+"[int(above)] for above in (signed_basis(6, 4)[:, 1:] > 0).ravel())
    assert signs == "++----+++++++++++-"
