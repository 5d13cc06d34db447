"""Shrink the big M in rows such as x ≤ M·y, for an integer y, or refuse it.

A solver takes y = 1e-7 for 0, and so lets x be 1e-7·M. The other rows often bound x, and that
bound then serves as M (Savelsbergh, 1994).
"""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.standard_form import StandardForm
from kerneldro.numerics.tolerances import EPS, LARGEST_M, MASTER_TOLERANCE, NO_LIMIT
from kerneldro.numerics.units import units
from kerneldro.solution import SolverError

PROPAGATIONS = 4


def without_big_m(form: StandardForm) -> StandardForm:
    """Return the same feasible set. Raises SolverError if some M stays too large to solve with."""
    if not form.is_integer.any() or form.is_integer.all():
        return form
    form = _tightened(form)
    sizes, is_integer = abs(form.matrix), form.is_integer
    of_integers, others = _row_maxima(sizes * is_integer), form.matrix[:, ~is_integer]
    # An integer's coefficient is a limit that can be switched on, and may be only a large number.
    limits = np.maximum(np.abs(form.limits), of_integers)
    of_others = _row_maxima(abs(others) * units(others, limits, is_integer[~is_integer])[1])
    is_big = (of_others > 0) & (of_integers > LARGEST_M * of_others)
    if is_big.any():
        raise SolverError(
            f"an integer variable has the coefficient {of_integers[is_big].max():g}, over "
            f"{LARGEST_M:g} times the other terms of its constraint. No solver can be trusted with "
            "such a big M. Use the smallest M that will do, or give bounds to what it limits."
        )
    return form


def _row_maxima(matrix: Any) -> Array:
    return matrix.max(axis=1).toarray().ravel()


def _least_of_others(entries: Any, low: Array, high: Array) -> Array:
    """Return, for each entry, the least sum of its row's other terms within the bounds."""
    terms = entries.data * np.where(entries.data > 0, low[entries.col], high[entries.col])
    is_open = np.abs(terms) >= NO_LIMIT
    terms[is_open] = 0.0
    # The largest term is summed apart, so that taking it away again costs no digits.
    largest = np.zeros(entries.shape[0])
    np.maximum.at(largest, entries.row, np.abs(terms))
    is_largest = np.abs(terms) == largest[entries.row]

    def of_others(values: Array) -> Array:
        return np.bincount(entries.row, values)[entries.row] - values

    least = of_others(terms * is_largest) + of_others(terms * ~is_largest)
    return np.where(of_others(1.0 * is_open) > 0, -np.inf, least)


def _implied_bounds(form: StandardForm) -> tuple[Array, Array]:
    from scipy import sparse

    zero, linear = form.cones.zero, form.cones.linear_rows
    entries = sparse.vstack([form.matrix[:linear], -form.matrix[:zero]]).tocoo()
    limits = np.append(form.limits[:linear], -form.limits[:zero])
    low, high = np.where(form.is_binary, 0.0, -np.inf), np.where(form.is_binary, 1.0, np.inf)
    for _ in range(PROPAGATIONS):
        sides = (limits[entries.row] - _least_of_others(entries, low, high)) / entries.data
        np.minimum.at(high, entries.col[entries.data > 0], sides[entries.data > 0])
        np.maximum.at(low, entries.col[entries.data < 0], sides[entries.data < 0])
    return low, high


def _tightened(form: StandardForm) -> StandardForm:
    """Shrink each big M to twice what the row's other terms can use."""
    (low, high), entries, limits = _implied_bounds(form), form.matrix.tocoo(copy=True), form.limits
    rows, columns, given = entries.row, entries.col, entries.data
    most = -_least_of_others(-entries, low, high)
    # The row holds in earnest at y = 0 if M is negative, and at y = 1 if it is positive.
    limit = limits[rows] - np.maximum(given, 0)
    enough = 2 * np.maximum(most - limit, 0)
    is_switch = (
        form.is_integer[columns] & (low[columns] >= 0) & ((given < 0) | (high[columns] <= 1))
    )
    # In a·x ≤ b + M·(1 − y), the sum b + M may have lost b's digits.
    is_exact = (given < 0) | (EPS * given <= MASTER_TOLERANCE * enough)
    is_inequality = form.cones.is_inequality[rows]
    # A coefficient of 0 would lose the bounds on y that this row may be the source of.
    is_smaller = (enough > 0) & (enough < np.abs(given))
    found = np.flatnonzero(is_switch & is_exact & is_inequality & is_smaller)
    found = found[np.unique(rows[found], return_index=True)[1]]  # Each relies on its row's others.
    limits = limits.copy()
    limits[rows[found]] = limit[found] + enough[found] * (given[found] > 0)
    given[found] = np.sign(given[found]) * enough[found]
    return form._replace(matrix=entries.tocsr(), limits=limits)
