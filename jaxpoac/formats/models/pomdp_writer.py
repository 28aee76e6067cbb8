"""Writing Cassandra's `.POMDP` format, in the forms that strict readers accept."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from jaxpoac.core.errors import InputError
from jaxpoac.formats.models import pomdp_notes
from jaxpoac.models.dynamics import Dynamics, in_float64
from jaxpoac.models.sparse import SparseTabular, sparse_form


def pomdp_lines(tables: Dynamics) -> Iterator[str]:
    model = sparse_form(_stationary(tables))
    hidden, possible = not _shows_its_state(model), np.flatnonzero(model.start)
    if hidden and np.any((model.start @ model.first_signals())[1:]):
        raise _lossy("an observation before the first action")

    yield pomdp_notes.stamp(model.horizon)
    fields = ("states", "actions", "observations")[: 2 + hidden]
    named = {field: getattr(model.names, field) or () for field in fields}
    stand_ins = pomdp_notes.ascii_names(set().union(*named.values()))
    yield from itertools.starmap(pomdp_notes.name_note, stand_ins.items())
    yield f"discount: {_number(model.discount)}"
    yield "values: reward"
    labels = {}
    for field, names in named.items():
        count = getattr(model, field)
        labels[field] = [stand_ins.get(name, name) for name in names] or [*map(str, range(count))]
        yield f"{field}: {' '.join(labels[field]) if names else count}"
    states, actions, chances = labels["states"], labels["actions"], map(_number, model.start)
    # In an MDP file, pomdp-solve takes one state.
    yield f"start: {' '.join(chances) if hidden else states[model.start.argmax()]}"
    if not hidden and model.start[possible].tolist() != [1]:
        yield pomdp_notes.start_note(" ".join(chances))

    yield from _rows("T", model.moves, actions, states, states)
    if hidden:
        yield from _rows("O", model.signals, actions, states, labels["observations"])

    # Readers weight a reward by T and O, whose rounded rows need not sum to exactly 1.
    emitted = model.signals.sum(axis=1).reshape(model.actions, 1, model.states)
    mass = model.pull_each(0, emitted)[:, 0].T
    reward = model.reward / np.where(np.abs(mass - 1) > 1e-14, mass, 1)
    wildcards = "* : *" if hidden else "*"
    yield ""
    for a, s in np.argwhere(reward.T):
        yield f"R: {actions[a]} : {states[s]} : {wildcards} {_number(reward[s, a])}"


def _stationary(model: Dynamics) -> Dynamics:
    if not model.time_varying:
        return model
    dense = in_float64(model.dense())
    transition, reward = dense.transition_at(0), dense.reward_at(0)
    if np.any(dense.transition != transition) or np.any(dense.reward != reward):
        raise _lossy("tables that vary with time")
    return dataclasses.replace(dense, transition=transition, reward=reward)


def _shows_its_state(model: SparseTabular) -> bool:
    if not model.start_emits or model.names.observations not in (None, model.names.states):
        return False
    first = model.first_signals()
    return first.nnz == model.states == model.observations and bool((first.diagonal() == 1).all())


def _lossy(what: str) -> InputError:
    return InputError(f"A .POMDP file cannot hold {what}. Save this model as .npz.")


def _rows(
    keyword: str,
    rows: csr_array,
    actions: Sequence[str],
    states: Sequence[str],
    outcomes: Sequence[str],
) -> Iterator[str]:
    yield ""
    spans = itertools.starmap(slice, itertools.pairwise(rows.indptr))
    for (action, state), span in zip(itertools.product(actions, states), spans, strict=True):
        head, possible, chances = (
            f"{keyword}: {action} : {state}",
            rows.indices[span],
            rows.data[span],
        )
        if 4 * len(possible) > len(outcomes):
            yield f"{head}\n{' '.join(map(_number, np.bincount(possible, chances, len(outcomes))))}"
        else:
            for outcome, chance in zip(possible, chances, strict=True):
                yield f"{head} : {outcomes[outcome]} {_number(chance)}"


def _number(value: float) -> str:
    """The shortest digits that read back exactly, with no exponent."""
    return np.format_float_positional(float(value), trim="0")
