"""Writing Cassandra's `.POMDP` format, in the forms that strict readers accept."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from jaxpoac.core.errors import InputError
from jaxpoac.formats.files import FORMAT_VERSION
from jaxpoac.formats.pomdp_syntax import is_name
from jaxpoac.models.tabular import Tabular


def pomdp_lines(model: Tabular) -> Iterator[str]:
    transition, reward = (np.asarray(table) for table in _stationary_tables(model))
    hidden = not _shows_its_state(model)
    if hidden and np.any(np.asarray(model.start) @ model.first_emission()[:, 1:]):
        raise _lossy("an observation before the first action")

    horizon = "" if model.horizon is None else f" horizon={model.horizon}"
    yield f"# jaxpoac format={FORMAT_VERSION}{horizon}"
    yield f"discount: {_number(model.discount)}"
    yield "values: reward"
    labels = {}
    for field in ("states", "actions", "observations")[: 2 + hidden]:
        names, count = getattr(model.names, field), getattr(model, field)
        if unfit := [name for name in names or () if not is_name(name)]:
            raise _lossy(f"the name {unfit[0]!r} among the {field}")
        labels[field] = names or [str(index) for index in range(count)]
        yield f"{field}: {' '.join(names) if names else count}"
    states, actions = labels["states"], labels["actions"]
    yield f"start: {' '.join(map(_number, model.start))}"

    yield from _rows("T", transition.swapaxes(0, 1), actions, states, states)
    emission = model.later_emission()
    if hidden:
        yield from _rows("O", emission, actions, states, labels["observations"])

    # Readers weight a reward by T and O, whose rounded rows need not sum to exactly 1.
    mass = np.einsum("sat,at->sa", transition, emission.sum(axis=-1))
    reward = reward / np.where(np.abs(mass - 1) > 1e-14, mass, 1)
    wildcards = "* : *" if hidden else "*"
    yield ""
    for a, s in np.argwhere(reward.T):
        yield f"R: {actions[a]} : {states[s]} : {wildcards} {_number(reward[s, a])}"


def _stationary_tables(model: Tabular) -> tuple[np.ndarray, np.ndarray]:
    first = model.transition_at(0), model.reward_at(0)
    if np.any(model.transition != first[0]) or np.any(model.reward != first[1]):
        raise _lossy("tables that vary with time")
    return first


def _shows_its_state(model: Tabular) -> bool:
    same_names = model.names.observations in (None, model.names.states)
    return same_names and np.array_equal(model.emission, np.eye(model.states))


def _lossy(what: str) -> InputError:
    return InputError(f"A .POMDP file cannot hold {what}. Save this model as .npz.")


def _rows(
    keyword: str,
    table: Float[np.ndarray, "A S K"],
    actions: Sequence[str],
    states: Sequence[str],
    outcomes: Sequence[str],
) -> Iterator[str]:
    yield ""
    for action, matrix in zip(actions, table, strict=True):
        for state, row in zip(states, matrix, strict=True):
            head, possible = f"{keyword}: {action} : {state}", np.flatnonzero(row).tolist()
            if 4 * len(possible) > len(row):
                yield f"{head}\n{' '.join(map(_number, row))}"
            else:
                yield from (f"{head} : {outcomes[k]} {_number(row[k])}" for k in possible)


def _number(value: float) -> str:
    """The shortest digits that read back exactly, with no exponent."""
    return np.format_float_positional(float(value), trim="0")
