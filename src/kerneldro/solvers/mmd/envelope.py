"""A loss of two pieces, made smooth by the method of multipliers.

With d the second piece's lead, a row's loss is the first piece plus the largest t·d − width·(t −
share)²/2 over 0 ≤ t ≤ 1. That is the loss itself once `shares` are the optimum's, at any width.
"""

from typing import Self

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.pieces import Pieces
from kerneldro.numerics.stacks import weighted_gram

#: At first the rounded kinks hold this many rows for each entry of θ, or are this share of d wide.
FIRST_ROWS, FIRST_SHARE = 1.5, 0.1
#: The width shrinks by a factor between these. The less the shares change, the more it can.
SHRINKS = 1e-4, 0.03
MOST_CROSSINGS = 60


class Envelope(Pieces):
    def __init__(self, base: Pieces, shares: Array, width: float, turns: Array) -> None:
        self.base, self.shares, self.width = base, shares, width
        #: The gradient of d, which is constant.
        self._turns = turns
        self._last: tuple[Array, tuple[Array, Array, Array]] | None = None

    @classmethod
    def around(cls, base: Pieces, x: Array, shares: Array | None) -> Self:
        leads = np.diff(base.values(x)[:, 0], axis=0)[0]
        jacobian = base.layout.dense(base.jacobian(x))[:, 0]
        sizes = np.sort(np.abs(leads))
        width = max(
            sizes[min(int(FIRST_ROWS * len(x)) + 3, len(sizes) - 1)], FIRST_SHARE * sizes.mean()
        )
        return cls(
            base, 1.0 * (leads > 0) if shares is None else shares, width, jacobian[1] - jacobian[0]
        )

    def sharpened(self, x: Array, rows: Index) -> Self:
        """Sharpen the envelope with the shares at x.

        Only these rows have weight, and need rounding.
        """
        shares = 1.0 * self.base.values(x)[:, 0].argmax(axis=0)
        shares[rows] = self.shares_at(x)[rows]
        shrink = float(np.clip(3 * np.abs(shares - self.shares)[rows].max(), *SHRINKS))
        return type(self)(self.base, shares, shrink * self.width, self._turns)

    def best_length(self, x: Array, step: Array, weights: Array, fall: float) -> float:
        """Find the best length of Newton's step, allowing for rows that reach or leave a kink."""
        before, turns = self._at(x)[0], self._turns @ step
        after = before + turns / self.width
        changing = np.flatnonzero(
            (np.floor(before.clip(-1, 1)) != np.floor(after.clip(-1, 1))) & (weights > 0)
        )
        if not len(changing):
            return 1.0
        before, moves = before[changing], (after - before)[changing]
        crossings = np.append(-before / moves, (1 - before) / moves)
        lengths = np.append(
            np.sort(crossings[(crossings > 0) & (crossings < 1)])[:MOST_CROSSINGS], 1.0
        )
        lengths = np.append(0.0, lengths)[:, None]
        modelled = before.clip(0, 1) + lengths * moves * ((before > 0) & (before < 1))
        missed = ((before + lengths * moves).clip(0, 1) - modelled) @ (weights * turns)[changing]
        slopes = np.maximum.accumulate(fall * (lengths[:, 0] - 1) + missed)
        return float(np.interp(0.0, slopes, lengths[:, 0]))

    def shares_at(self, x: Array) -> Array:
        return self._at(x)[2]

    def _at(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the shares before they are clipped, the losses, and the shares."""
        if self._last is None or self._last[0] is not x:
            first, second = self.base.values(x)[:, 0]
            leads = second - first
            wanted = self.shares + leads / self.width
            shares = np.minimum(np.maximum(wanted, 0), 1)
            values = first + shares * leads - self.width / 2 * (shares - self.shares) ** 2
            self._last = x, (wanted, values, shares)
        return self._last[1]

    def values(self, x: Array) -> Array:
        return self._at(x)[1][None, None]

    def jacobian(self, x: Array) -> Array:
        return (
            self.base.layout.dense(self.base.jacobian(x))[:1]
            + self.shares_at(x)[:, None] * self._turns
        )

    def hessian(self, x: Array, weights: Array) -> Array:
        shares = self.shares_at(x)
        bent = np.flatnonzero((shares > 0) & (shares < 1))
        kinks = weighted_gram(self._turns[bent], weights[bent] / self.width)
        return kinks + self.base.hessian(x, weights)

    def restricted(self, rows: Index) -> Self:
        part = self.base.restricted(rows)
        return type(self)(part, self.shares[rows], self.width, self._turns[rows])
