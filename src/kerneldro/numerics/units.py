"""Units for the rows and columns of a compiled model, in which its numbers are near 1.

They fit the entries' logarithms by least squares (Curtis and Reid, 1972), so the user's own units
drop out. They are powers of 2, and round nothing.
"""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.tolerances import NO_LIMIT

#: An entry this many bits below its row is negligible, and a limit as far from the others is
#: round-off or only a large number. They are fitted again with next to no weight.
OUTLYING_BITS, MOST_FITS = 8, 6
#: So small a share of the entries cannot move the fit.
FEW = 0.02
#: A bound is more often such a number than another limit is.
BOUND_WEIGHT = 0.3


def units(matrix: Any, limits: Array, is_integer: Array, ties: Any = None) -> tuple[Array, Array]:
    """Return units for the rows and the columns, in which the matrix's entries are near 1.

    If `ties` is given, the rows' logarithms lie in its range. An integer variable keeps the unit 1.
    """
    from scipy import sparse
    from scipy.sparse.linalg import cg

    (height, width), entries = matrix.shape, matrix.tocoo()
    ties = sparse.eye_array(height, format="csr") if ties is None else ties
    limited = np.flatnonzero((limits != 0) & (np.abs(limits) < NO_LIMIT))
    rows, count = np.append(entries.row, limited), entries.nnz
    logs = np.log2(np.abs(np.append(entries.data, limits[limited])))
    columns = sparse.csr_array(
        (np.ones(count), (np.arange(count), entries.col)), (len(rows), width)
    )
    design = sparse.hstack([ties[rows], -columns], format="csr")
    _, values, repeats = np.unique(logs[count:], return_inverse=True, return_counts=True)
    is_bound = np.bincount(entries.row, minlength=height)[limited] == 1
    weights = first = np.append(
        np.ones(count), np.where(is_bound, BOUND_WEIGHT, 1) / repeats[values]
    )
    fitted = np.zeros(design.shape[1])
    for _ in range(MOST_FITS):
        normal = design.T @ (design * weights[:, None]).tocsr()
        jacobi = sparse.diags_array(1 / np.where(normal.diagonal() > 0, normal.diagonal(), 1.0))
        fitted, _ = cg(
            normal, design.T @ (weights * logs), fitted, rtol=1e-7, maxiter=300, M=jacobi
        )
        below = design @ fitted - logs
        if len(limited):
            middle = np.quantile(below[count:], 0.5, weights=first[count:], method="inverted_cdf")
            below[count:] = np.abs(below[count:] - middle)
        weights, before = first * np.where(below > OUTLYING_BITS, 1e-6, 1.0), weights
        is_changed = weights != before
        if not is_changed[count:].any() and is_changed.mean() < FEW:
            break
    of_rows, of_columns = fitted[: ties.shape[1]], fitted[ties.shape[1] :]
    # A step of a whole number must not be lost in the tolerance, so the other units follow it down.
    shift = max(float(np.median(of_columns[is_integer])), 0.0) if is_integer.any() else 0.0
    return np.exp2(ties @ of_rows.round() - round(shift)), np.exp2(
        (of_columns.round() - round(shift)) * ~is_integer
    )
