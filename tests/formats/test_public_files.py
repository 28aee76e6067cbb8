import json

import numpy as np
import pytest

from jaxpoac.core.errors import InputError
from jaxpoac.formats.loading import load
from jaxpoac.formats.models.files import save_model


def uniform_value(model, horizon):
    belief, total = model.start, 0.0
    for step in range(horizon):
        total += model.discount**step * belief @ model.reward.mean(axis=1)
        belief = belief @ model.transition.mean(axis=1)
    return total


@pytest.mark.parametrize("folder", ["forms", "real"])
def test_each_file_gives_its_expected_result_and_survives_a_rewrite(shared, folder, tmp_path):
    listing = json.loads((shared / "pomdp" / folder / "expected.json").read_text())
    assert len(listing) > 20
    for name, expected in listing.items():
        path = shared / "pomdp" / folder / name
        if "error" in expected:
            with pytest.raises(InputError, match=rf"{name}: (?=line \d+: ).*{expected['error']}"):
                load(path)
            continue
        model = load(path)
        for field in ("states", "actions", "observations", "discount"):
            assert getattr(model, field) == expected[field], name
        # The listed values of files with rounded rows are only as good as the rounding.
        tolerance = 20 * expected.get("max_row_sum_error", 1e-10)
        listed = expected["uniform_policy_value"]["10"]
        assert uniform_value(model, 10) == pytest.approx(listed, rel=tolerance), name

        save_model(model, tmp_path / name)
        again = load(tmp_path / name)
        assert again.names == model.names
        for table in ("transition", "emission", "start"):
            np.testing.assert_array_equal(getattr(again, table), getattr(model, table), name)
        np.testing.assert_allclose(again.reward, model.reward, rtol=1e-13, err_msg=name)
