"""Dividing a budget of environment steps into rounds and batches."""

from typing import Any, NamedTuple

from jaxpoac.core.errors import TooFewStepsError, check_count
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.learn.search import Search
from jaxpoac.learn.selection.halving import Halving

# With smaller batches a round says too little; a tight budget gives up rounds instead.
_USEFUL_BATCH = 32
# Larger rounds would only cost memory; an ample budget buys more rounds instead.
_MOST_STEPS_PER_ROUND = 2**22
_MOST_ROUNDS = 100_000
_TOO_LONG = (
    "No budget is that large: lower `horizon`, `batch` or `rounds`, or use `method='actor-critic'`"
)


class Budget(NamedTuple):
    batch: int
    """Episodes per stratum and round."""
    learning_rounds: int
    halving: Halving

    @property
    def rounds(self) -> int:
        return self.learning_rounds + self.halving.rounds


def divide_budget(
    search: Search,
    horizon: int,
    steps: int,
    batch: int | None,
    rounds: int | None,
    evaluates: bool,
    first_format: bool = False,
) -> Budget:
    """The largest run that `steps` pays for, keeping `batch` and `rounds` where they are set.

    With `first_format`, the rounds are those that `linear` has in the runs of that format.
    """
    steps = check_count("steps", steps)
    lengths = search.probe.strata(horizon).length
    learning_cost, evaluation_cost = int(lengths.sum()), len(lengths) * horizon
    full_halving = 2 * search.candidate_count - 1 if evaluates else 0

    def split(total: int) -> tuple[int, int]:
        evaluating = min(total // 3, max(full_halving, total // 8)) if evaluates else 0
        return total - evaluating, evaluating

    def cost(total: int) -> int:
        learning, evaluating = split(total)
        return learning * learning_cost + evaluating * evaluation_cost

    def affordable(size: int) -> int:
        low, high = 1, _MOST_ROUNDS
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if size * cost(middle) <= steps else (low, middle - 1)
        return low

    # A mixture keeps a policy for each round.
    least = search.small_batch() if evaluates else None
    if batch is not None:
        batch = check_count("batch", batch, 2)
    if rounds is not None:
        rounds = check_count("rounds", rounds, maximum=_MOST_ROUNDS)
    elif batch is not None:
        rounds = affordable(batch)
    else:
        largest = max(_MOST_STEPS_PER_ROUND // evaluation_cost, _USEFUL_BATCH)
        usual_rounds = 4 * horizon + 48 if first_format else search.default_rounds()
        wanted = max(usual_rounds + full_halving, affordable(largest))
        rounds = min(wanted, affordable(_USEFUL_BATCH))
        if not first_format and least and (usual := steps // cost(rounds)) > least:
            # Ten times the budget then makes the first rounds 1.8 times as large, at most.
            rounds = max(rounds, affordable(int(least * (usual / least) ** 0.25)))
    batch = batch or max(steps // cost(rounds), 2)
    if batch * cost(rounds) > steps:
        what = "one round" if rounds == 1 else f"{rounds:,} rounds"
        more = "Raise `steps`" if batch * cost(rounds) <= MAX_COUNT else _TOO_LONG
        raise TooFewStepsError(
            f"steps is {steps:,}, too few for {what} with a batch of {batch:,}: that takes "
            f"{batch * cost(rounds):,}. {more}."
        )
    learning, evaluating = split(rounds)
    repeats = max(rounds // (search.default_rounds() + full_halving), 1) if least else 1
    return Budget(batch, learning, Halving.within(evaluating, search.candidate_count, repeats))


def unmeasured(search: Any, horizon: int, steps: int, batch: int | None) -> str:
    """The warning for a budget under three rounds, of which the last would measure."""
    lengths = search.probe.strata(horizon).length
    enough = (batch or _USEFUL_BATCH) * (2 * int(lengths.sum()) + len(lengths) * horizon)
    remedy = f"{enough:,} would do" if enough <= MAX_COUNT else _TOO_LONG.replace("`", "")
    problem = f"{int(steps):,} steps leave no round to measure the policy, so it has no estimate"
    return f"{problem}. {remedy}."
