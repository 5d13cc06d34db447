"""Coordinates for a linear model in which the data's units, offsets and collinearity vanish."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kerneldro.checks import Array, Index


@dataclass(frozen=True)
class Design:
    """Scores are matrix·x + offset, and the model's coefficients are coefficients·x."""

    matrix: Array
    offset: Array
    coefficients: Array
    #: The mean row (features, target); the target's entry is 0 in classification.
    middle: Array
    #: The target's spread; 1 in classification.
    unit: float
    is_regression: bool

    def scores(self, x: Array) -> Array:
        return self.matrix @ x + self.offset

    def theta(self, x: Array) -> Array:
        slopes = self.coefficients @ x
        return np.append(slopes, self.middle[-1] + self.unit * x[-1] - self.middle[:-1] @ slopes)

    def restricted(self, rows: Index) -> "Design":
        return replace(self, matrix=self.matrix[rows], offset=self.offset[rows])

    def sensitivity(self) -> tuple[Array, Array]:
        """An affine map from x to a vector as long as the score's gradient in the data row."""
        matrix = np.vstack([self.coefficients, np.zeros(self.matrix.shape[1])])
        return matrix, np.append(np.zeros(len(self.coefficients)), float(self.is_regression))


def spread(centred: Array, middle: Array, weights: Array | None = None) -> Array:
    """Each column's standard deviation, or 0 where it is only the round-off of a constant."""
    deviation = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    return np.where((np.ptp(centred, axis=0) > 4e-16 * np.abs(middle)), deviation, 0.0)


def whitened(points: Array, margin: float | None, l2: float, degree: int) -> Design:
    middle = points.mean(axis=0)
    centred = points - middle
    spreads = spread(centred, middle)
    if margin is not None:
        middle[-1], spreads[-1] = 0.0, 1.0
    unit, varying = float(spreads[-1]) or 1.0, np.flatnonzero(spreads[:-1])
    features, scales = centred[:, varying], spreads[varying, None]

    _, singular, axes = np.linalg.svd(features / scales.T, full_matrices=False)
    # Centring leaves errors in proportion to a column's offset, which must not pass for rank.
    noise = 1e-15 * (np.abs(middle[varying]) / spreads[varying]).max(initial=0.0)
    kept = singular > max(1e-11, noise) * math.sqrt(len(points))
    basis = axes[kept].T / scales * (math.sqrt(len(points)) / singular[kept])
    if kept.sum() < len(varying):
        # Of all coefficients that predict alike, keep the shortest: it is best under any penalty.
        row_space = np.linalg.qr(axes[kept].T * scales)[0]
        basis = row_space @ (row_space.T @ basis)
    if l2 and kept.any():
        stacked = np.vstack([np.eye(kept.sum()), math.sqrt(l2 * unit ** (2 - degree)) * basis])
        basis = basis @ np.linalg.inv(np.linalg.qr(stacked, mode="r"))

    matrix = unit * np.column_stack([features @ basis, np.ones(len(points))])
    coefficients = np.zeros((points.shape[1] - 1, matrix.shape[1]))
    coefficients[varying, :-1] = unit * basis
    if margin is None:
        return Design(matrix, -centred[:, -1], coefficients, middle, unit, True)
    offset = np.full(len(points), margin)
    return Design(-points[:, -1:] * matrix, offset, coefficients, middle, unit, False)
