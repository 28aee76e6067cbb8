import re

from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import InputError
from jaxpoac.learn.stream_budget import divide_streams


@given(
    st.integers(1, 10**5),
    st.integers(1, 2**31 - 1),
    st.sampled_from([0, 0.9, 1]),
    st.sampled_from([(32, 64, 4), (128, 16, 2), (5, 4, 2)]),
)
def test_a_budget_is_kept_and_a_refusal_names_one_that_does(horizon, steps, discount, sizes):
    sizes = dict(zip(("length", "usual_batch", "finalists"), sizes, strict=True))
    try:
        budget = divide_streams(steps, None, horizon, discount, **sizes)
    except InputError as error:
        steps = int(re.search(r"to ([\d,]+) or more", str(error))[1].replace(",", ""))
        budget = divide_streams(steps, None, horizon, discount, **sizes)
    race = 2 * budget.racers * budget.race_rounds
    assert sizes["length"] * (budget.batch * budget.learning_rounds + race) <= steps
    assert budget.race_rounds * sizes["length"] >= budget.reach
