"""The polynomials whose zeros hold the boundary of the value set. Needs SymPy."""

import functools
import itertools
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxpoac.core.extras import require
from jaxpoac.geometry.determinants import rational_tables, stacked_system

MAX_STATES = 4
MAX_COLUMNS = 6


class Minor(NamedTuple):
    """A minor of `[C(x) | f(x)]` that is not identically zero, in SymPy's symbols `x0, x1, ...`.

    With `k` the rank of `C` at almost every point, the kinds are:
    `rank`, a `k`-minor of `C`, which is a basis's `d`; `sign`, a `k`-minor that includes `f`, which
    is a `d_t` up to sign; and `consistency`, a `(k+1)`-minor, which is zero at every member.
    """

    kind: Literal["rank", "sign", "consistency"]
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    """Column `o * A + a` belongs to `policy[o, a]`, and column `O * A` is `f`."""
    polynomial: Any
    factors: tuple[Any, ...]
    """Its distinct irreducible factors over the rationals, without constants."""


def boundary_polynomials(transition: Any, emission: Any, reward: Any, discount: Any) -> list[Minor]:
    """The determinants of `contains_exactly` as polynomials in the point, with their factors.

    It needs SymPy, and takes up to 4 states and 6 pairs of observation and action.

    Args:
        transition: The chance of each next state, given a state and an action.
        emission: The chance of each observation in each state.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.

    Examples:
        >>> geometry.boundary_polynomials(*tables)[0].factors
        (9*x0 - 9*x1 - 100, 9*x0 - 9*x1 + 50)
    """
    model = rational_tables(
        transition, emission, reward, discount, MAX_STATES, MAX_COLUMNS, "Symbolic work"
    )
    sympy = require("sympy", "symbolic")
    symbols = sympy.symbols(f"x:{len(model.reward)}")
    ring = sympy.QQ[symbols].ring
    system = [[ring(sympy.S(x)) for x in row] for row in stacked_system(model, np.array(symbols))]
    height, target = len(system), len(system[0]) - 1

    @functools.cache
    def expand(rows: tuple[int, ...], columns: tuple[int, ...]) -> Any:
        """Cofactor expansion: the minors share most of their parts, and nothing is divided."""
        terms = (
            (-1) ** i * system[rows[0]][column] * expand(rows[1:], columns[:i] + columns[i + 1 :])
            for i, column in enumerate(columns)
            if system[rows[0]][column]
        )
        return sum(terms, ring.zero) if rows else ring.one

    def minors(kind: Any, size: int) -> list[Minor]:
        fixed = () if kind == "rank" else (target,)
        found = []
        for rows, free in itertools.product(
            itertools.combinations(range(height), size),
            itertools.combinations(range(target), size - len(fixed)),
        ):
            if determinant := expand(rows, free + fixed):
                factors = tuple(factor.as_expr() for factor, _ in determinant.factor_list()[1])
                found.append(Minor(kind, rows, free + fixed, determinant.as_expr(), factors))
        return found

    # The rows that sum the policy are independent, so some size has a minor.
    bases = next(filter(None, (minors("rank", size) for size in range(height, 0, -1))))
    rank = len(bases[0].rows)
    return bases + minors("sign", rank) + minors("consistency", rank + 1)
