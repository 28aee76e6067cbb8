import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import InputError
from jaxpoac.learn.selection.parallel_budget import Rounds, default_batch


@given(
    st.integers(1, 10**5),
    st.integers(1, 2**31 - 1) | st.integers(1, 2 * 10**10),
    st.sampled_from([0, 0.9, 1]),
    st.sampled_from([(32, 64, 6), (128, 16, 4), (5, 4, 4)]),
)
def test_a_budget_is_kept_and_a_refusal_names_one_that_does(horizon, steps, discount, sizes):
    batch, sizes = sizes[1], {"length": sizes[0], "candidates": sizes[2]}
    try:
        budget = Rounds(**sizes, horizon=horizon, discount=discount).divide(steps, batch)
    except InputError as error:
        steps = int(re.search(r"to ([\d,]+) or more", str(error))[1].replace(",", ""))
        budget = Rounds(**sizes, horizon=horizon, discount=discount).divide(steps, batch)
    evaluation = budget.measured * (budget.candidates * budget.trial_rounds + budget.winner_rounds)
    assert sizes["length"] * (budget.batch * budget.learning_rounds + evaluation) <= steps
    assert min(budget.trial_rounds, budget.winner_rounds) * sizes["length"] >= budget.reach
    assert budget.batch == batch and (budget.winner_rounds + 1) * sizes["length"] < 2**31


@pytest.mark.parametrize(
    ("steps", "devices", "room", "largest", "batch"),
    [
        (10**10, 1, None, math.inf, 64),
        (10**10, 2, None, math.inf, 64),
        (10**10, 3, None, math.inf, 192),
        (10**6, 1, 48e9, math.inf, 64),
        (10**7, 1, 48e9, math.inf, 128),
        (10**8, 1, 48e9, math.inf, 1024),
        (10**10, 1, 48e9, math.inf, 4096),
        (10**10, 1, 12e9, math.inf, 1024),
        (10**10, 8, 48e9, math.inf, 32768),
        (10**10, 1, 48e9, 1000, 512),
    ],
)
def test_the_default_batch_follows_the_accelerator_and_the_budget(
    steps, devices, room, largest, batch
):
    assert default_batch(64, steps, 32, devices, room, lambda batch: batch <= largest) == batch
