"""The MMD ball around too many rows for Kp, with bounds that still hold for the true ball.

A function of few terms has an exact mean and norm, so the upper bound needs nothing new. The
distance of weights on few points needs only an upper bound on pᵀKp. That is the squared norm of the
centre's projection on some landmarks, plus that of what the projection leaves; and by the triangle
inequality, what it leaves is no longer than the sum of what it leaves of each block of rows.
"""

import math
from functools import cached_property

import numpy as np
import scipy

from kerneldro.balls.mmd_set import MMDSet
from kerneldro.inputs.checks import Array, Index
from kerneldro.kernels import Kernel, kernel_sum
from kerneldro.kernels.sums import own_sums
from kerneldro.numerics.progress import quietly, report
from kerneldro.numerics.tolerances import KERNEL_NOISE

LANDMARKS = 1500
#: Rows in a block. Twice as many cost twice the time, and narrow the gap.
BLOCKS = (500, 1000, 2000, 4000, 8000)


class SketchedSet(MMDSet):
    is_exact = False
    factor = None

    def __init__(self, support: Array, centre: Array, kernel: Kernel) -> None:
        super().__init__(support, centre, kernel)
        rng = np.random.default_rng(0)
        # In a random order, since blocks of sorted rows would leave far more.
        self._order = rng.permutation(np.flatnonzero(centre))
        drawn = np.unique(rng.choice(len(centre), LANDMARKS, p=centre))
        gram = self.block(drawn, drawn)
        factor, order, rank, _ = scipy.linalg.lapack.dpstrf(gram, lower=1, tol=1e-8 * gram.max())
        self._landmarks, self._factor = drawn[order[:rank] - 1], np.tril(factor[:rank, :rank])
        self._block = BLOCKS[-1]

    def _split(self, rows: Index) -> tuple[Array, float]:
        """Return these rows' part of the centre: its projection, and the length of the rest."""
        points, weights = self.support[rows], self.centre[rows]
        along = scipy.linalg.solve_triangular(
            self._factor,
            kernel_sum(self.kernel, self.support[self._landmarks], points, weights),
            lower=True,
        )
        rest = weights @ own_sums(self.kernel, points, weights) - along @ along
        return along, math.sqrt(max(rest, 0) + self._noise(along, weights.sum()))

    def _coefficients(self, along: Array) -> Array:
        return scipy.linalg.solve_triangular(self._factor, along, lower=True, trans="T")

    def _noise(self, along: Array, mass: float) -> float:
        return (
            10
            * KERNEL_NOISE
            * self.kernel_bound
            * (mass + np.abs(self._coefficients(along)).sum()) ** 2
        )

    def aim_for(self, tol: float, radius: float) -> None:
        """Choose the blocks, from a forecast of the relative gap that each size would leave."""
        tried, squares = self._order[: BLOCKS[-1]], []
        for block in BLOCKS:
            parts = np.array_split(tried, math.ceil(len(tried) / block))
            squares.append(
                (sum(self._split(rows)[1] for rows in parts) / self.centre[tried].sum()) ** 2
            )
        # The weights must shrink into the ball, or else the dual is off by what landmarks miss.
        gaps = [max(0.6 * square, 1.3 * squares[-1]) / radius**2 for square in squares]
        if tol < gaps[-1]:
            advice = f"Use tol={1.1 * gaps[2]:.2g}, or " if gaps[2] < 0.5 else "Use "
            raise ValueError(
                f"with {len(self.centre):,} points, tol={tol:g} is out of reach for an MMD ball "
                f"of radius {radius:g}. {advice}a larger radius, or at most 100,000 points."
            )
        self._block = next(block for block, gap in zip(BLOCKS, gaps, strict=True) if gap <= tol)

    @cached_property
    def _sketch(self) -> tuple[Array, float]:
        """Return the projection's coordinates, and a bound on pᵀKp."""
        along, rest = np.zeros(len(self._landmarks)), 0.0
        for start in range(0, len(self._order), self._block):
            report(f"landmarks: row {start:,} of {len(self._order):,}")
            with quietly():
                part, length = self._split(self._order[start : start + self._block])
            along, rest = along + part, rest + length
        return along, float(along @ along + rest**2 + self._noise(along, 1.0))

    def around_projection(self) -> MMDSet:
        """Return a ball that solvers can work in. Its centre has few weights, of either sign."""
        centre = np.zeros(len(self.centre))
        centre[self._landmarks] = self._coefficients(self._sketch[0])
        return MMDSet(self.support, centre, self.kernel)

    def distance(self, weights: Array) -> float:
        rows = np.flatnonzero(weights)
        if len(rows) > BLOCKS[-1]:
            return math.inf
        points, masses = self.support[rows], weights[rows]
        cross = self.centre @ kernel_sum(self.kernel, self.support, points, masses)
        return math.sqrt(
            max(masses @ own_sums(self.kernel, points, masses) - 2 * cross + self._sketch[1], 0)
        )
