"""Units for the rows and columns of a compiled model, in which its numbers are near 1.

They fit the entries' logarithms by least squares (Curtis and Reid, 1972), so the user's own units
drop out. They are powers of 2, and round nothing.
"""

from typing import Any

import numpy as np

from kerneldro.checks import Array
from kerneldro.numerics.tolerances import NO_LIMIT

#: A limit this many bits above its row is only a large number, and is fitted again without weight.
OUTLYING_BITS, MOST_FITS = 6, 6
#: A bound is more often such a number than another limit is.
BOUND_WEIGHT = 0.01


def units(matrix: Any, limits: Array, is_whole: Array, ties: Any = None) -> tuple[Array, Array]:
    """The rows' logarithms are ties·(anything), if given. A whole number keeps its unit of 1."""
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
    first = np.where(np.bincount(entries.row, minlength=height)[limited] == 1, BOUND_WEIGHT, 1.0)
    weights, fitted = np.append(np.ones(count), first), np.zeros(design.shape[1])
    for _ in range(MOST_FITS):
        normal = design.T @ (design * weights[:, None]).tocsr()
        jacobi = sparse.diags_array(1 / np.where(normal.diagonal() > 0, normal.diagonal(), 1.0))
        fitted = cg(normal, design.T @ (weights * logs), fitted, rtol=1e-7, maxiter=300, M=jacobi)[
            0
        ]
        above = (logs - design @ fitted)[count:]
        # Above the smaller limits, since the large ones may have drawn the fit to themselves.
        above -= min(np.quantile(above, 0.1, method="lower"), 0) if len(above) else 0
        if np.array_equal(
            refitted := first * np.where(above > OUTLYING_BITS, 1e-6, 1.0), weights[count:]
        ):
            break
        weights[count:] = refitted
    of_rows, of_columns = fitted[: ties.shape[1]], fitted[ties.shape[1] :]
    # A step of a whole number must not be lost in the tolerance, so the other units follow it down.
    shift = max(float(np.median(of_columns[is_whole])), 0.0) if is_whole.any() else 0.0
    return np.exp2(ties @ of_rows.round() - round(shift)), np.exp2(
        (of_columns.round() - round(shift)) * ~is_whole
    )
