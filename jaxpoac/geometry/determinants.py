"""The quantifier-free description of the value set, in exact rational arithmetic.

A point is a member when `C(x) p = f(x)` has a solution `p >= 0`. If there is one there is a basic
one, whose entries are ratios of determinants.
"""

import itertools
import math
import numbers
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Shaped

from jaxpoac.core.errors import InputError
from jaxpoac.geometry.bellman import Tables, check_points, check_tables

MAX_STATES = 8
MAX_COLUMNS = 12


class Basis(NamedTuple):
    """A member's certificate. With `d = det C[rows, columns]`, each `d * d_t` is at least 0."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    determinant: Fraction
    replaced: tuple[Fraction, ...]
    """The determinants `d_t`, with column `t` replaced by `f[rows]`."""
    policy: Shaped[np.ndarray, "O A"]


def contains_exactly(
    transition: Any, emission: Any, reward: Any, discount: Any, point: Any
) -> Basis | None:
    """A certificate if `point` is a member, else None. No tolerance is involved.

    Entries are integers, fractions, strings such as "73/11", or floats, which are read as by
    `rational`. A computed float is rarely on the boundary or the surface that it approximates.

    A float is read as the simple fraction that it rounds, so 0.85 is 17/20. It takes up to 8 states
    and 12 pairs of observation and action.

    Args:
        transition: The chance of each next state, given a state and an action.
        emission: The chance of each observation in each state.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.
        point: A value for each state.

    Examples:
        >>> geometry.contains_exactly(*tables, ["63/11", "83/11"]) is not None
        True
    """
    model = rational_tables(
        transition, emission, reward, discount, MAX_STATES, MAX_COLUMNS, "The determinantal test"
    )
    x = _rationals("point", point)
    if check_points(x.astype(float), len(model.reward), "point").ndim > 1:
        raise InputError(f"point has shape {x.shape}; pass one at a time.")
    system = stacked_system(model, x)
    matrix, target = system[:, :-1], system[:, -1]
    rows = _eliminate(matrix.T)[0]
    if len(_eliminate(system)[0]) > len(rows):
        return None

    # Once the system is consistent, any independent rows have the same solutions.
    for columns in itertools.combinations(range(matrix.shape[1]), len(rows)):
        square = matrix[np.ix_(rows, columns)]
        if not (determinant := _determinant(square)):
            continue
        replaced = []
        for t in range(len(rows)):
            changed = square.copy()
            changed[:, t] = target[list(rows)]
            replaced.append(_determinant(changed))
            if determinant * replaced[-1] < 0:
                break
        else:
            policy = np.full(model.policy_shape, Fraction(0))
            policy.flat[list(columns)] = np.array(replaced) / determinant
            return Basis(rows, columns, determinant, tuple(replaced), policy)
    return None


def rational(number: Any) -> Fraction:
    """A float becomes the simple fraction that it rounds, if any, or else the decimal it prints."""
    if isinstance(number, numbers.Integral):
        return Fraction(int(number))
    printed = Fraction(str(number))
    if isinstance(number, numbers.Rational | str):
        return printed
    simple = printed.limit_denominator(10**6)
    return simple if abs(simple - printed) <= 4 * math.ulp(number) else printed


def _rationals(field: str, array: Any) -> np.ndarray:
    try:
        return np.vectorize(rational, otypes=[object])(np.asarray(array, dtype=object))
    except (TypeError, ValueError, ZeroDivisionError):
        raise InputError(f"{field} must be a rectangular array of finite numbers.") from None


def rational_tables(
    transition: Any,
    emission: Any,
    reward: Any,
    discount: Any,
    max_states: int,
    max_columns: int,
    work: str,
) -> Tables:
    """Checked tables of fractions, refused by size before any entry is converted."""
    shapes = [np.asarray(table, dtype=object).shape for table in (emission, reward)]
    if all(len(shape) == 2 for shape in shapes):
        (states, observations), (_, actions) = shapes
        if states > max_states or observations * actions > max_columns:
            raise InputError(
                f"{work} takes exponential time and is limited to {max_states} states and "
                f"{max_columns} policy entries, O*A; this model has {states:,} and "
                f"{observations * actions:,}."
            )
    exact = Tables(*map(_rationals, Tables._fields, (transition, emission, reward, discount)))
    check_tables(*(table.astype(float) for table in exact))
    return exact._replace(discount=exact.discount.item())


def stacked_system(model: Tables, point: np.ndarray) -> Shaped[np.ndarray, "S+O O*A+1"]:
    """`[C(x) | f(x)]`, for a point of fractions or of symbols. Column `o * A + a` is `p[o, a]`."""
    observations, actions = model.policy_shape
    q = model.reward + model.discount * (model.transition @ point)
    backups = (model.emission[:, :, None] * q[:, None, :]).reshape(len(point), -1)
    sums = np.eye(observations, dtype=int).repeat(actions, axis=1)
    ones = np.ones((observations, 1), int)
    return np.block([[backups, point[:, None]], [sums.astype(object), ones.astype(object)]])


def _eliminate(matrix: np.ndarray) -> tuple[tuple[int, ...], Fraction]:
    """Gaussian elimination: the pivot columns, and the signed product of the pivots."""
    rows = [list(row) for row in matrix]
    pivots, product = [], Fraction(1)
    for column in range(matrix.shape[1]):
        index = next((i for i, row in enumerate(rows) if row[column]), None)
        if index is None:
            continue
        top = rows.pop(index)
        pivots.append(column)
        product *= (-1) ** index * top[column]
        for row in filter(lambda row: row[column], rows):
            factor = Fraction(row[column]) / top[column]
            row[column:] = [a - factor * b for a, b in zip(row[column:], top[column:], strict=True)]
    return tuple(pivots), product


def _determinant(square: np.ndarray) -> Fraction:
    pivots, product = _eliminate(square)
    return product if len(pivots) == len(square) else Fraction(0)
