"""The linear program of a polyhedral loss, written from the adversary's side.

Its variables are the masses on the pieces, and x is the multiplier of their gradients' balance.
With two pieces and fixed weights, a row of data is then a bounded column and no constraint, so
the simplex method works on a basis the size of θ.
"""

from typing import Any, NamedTuple

import numpy as np

from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Objective, Polyhedral
from kerneldro.numerics.frame import FAR, Polyhedron
from kerneldro.numerics.highs import LinearProgram
from kerneldro.numerics.rows import Rows, stacked


def suits_simplex(objective: Objective, most_rows: int, most_entries: int) -> bool:
    """Whether the program is small enough. Past that, an interior-point method is faster."""
    if not isinstance(objective, Polyhedral):
        return False
    pieces, terms, points, width = objective.affine_pieces()[0].shape
    rows = terms * points * (1 if pieces <= 2 else 5)
    return rows <= most_rows and rows * width <= most_entries


class Extension(NamedTuple):
    """A ball's own variables v ≥ 0 and constraints. Masses are in units of 1/points."""

    #: What each variable adds to the expected loss, as an affine function of x: (variables, size +
    #: 1).
    gains: Array
    #: Its constraints, on_masses·masses + on_own·v ≤ 0 or as `limits` says. None stands for zeros.
    on_own: Any
    on_masses: Any = None
    limits: tuple[Any, Any] = (-np.inf, 0.0)
    #: If the weights vary: weights = this matrix·v.
    weights: Any = None


class Found(NamedTuple):
    x: Array
    multipliers: Multipliers
    own: Array
    #: The derivative of the optimum in the limit of each of the ball's constraints.
    duals: Array


class _Bounds(NamedTuple):
    """At most one bound on each entry of x. It makes that entry's balance an inequality."""

    #: The bounds' rows in the polyhedron, the entries of x that they bound, and the other rows.
    rows: Index
    columns: Index
    others: Array
    #: For each entry of x: 1 for an upper bound, −1 for a lower one, or 0; and where it is.
    entries: Array
    corner: Array

    @classmethod
    def of(cls, polyhedron: Polyhedron) -> "_Bounds":
        split, size = polyhedron.rows, len(polyhedron.inside)
        # A far corner would cost the others their digits.
        order = polyhedron.limits[split.single].argsort()
        order = order[np.abs(polyhedron.limits[split.single[order]]) < FAR]
        columns, first = np.unique(split.columns[order], return_index=True)
        rows, others = split.single[order[first]], np.full(len(split), True)
        entries, corner = np.zeros((2, size))
        entries[columns], others[rows] = split.entries[order[first]], False
        corner[columns] = polyhedron.limits[rows] / entries[columns]
        return cls(rows, columns, others, entries, corner)

    def multipliers(self, shortfalls: Array, of_others: Array) -> Array:
        multipliers = np.zeros(len(self.others))
        multipliers[self.others] = of_others
        multipliers[self.rows] = np.maximum(shortfalls * self.entries, 0)[self.columns]
        return multipliers


class PiecesProgram:
    """The ball's variables are the first columns, and its constraints the first rows."""

    def __init__(self, objective: Any, weights: Array, extension: Extension | None = None) -> None:
        from scipy import sparse

        jacobian, offsets = objective.affine_pieces()
        self.objective, self.shape = objective, offsets.shape
        (pieces, terms, points), size = offsets.shape, objective.size
        ball = extension or Extension(np.zeros((0, size + 1)), np.zeros((0, 0)))
        self._ball, self._fixed = ball, points * weights * (ball.weights is None)
        layout, unit, polyhedron = objective.layout, objective.unit, objective.frame.polyhedron
        # Piece 0 takes whatever mass the others leave.
        base = np.column_stack(
            [layout.mixed(np.ones((1, terms, points)), jacobian[:1]), offsets[0].sum(axis=0)]
        )
        own = (
            ball.gains / unit
            if ball.weights is None
            else (ball.gains + ball.weights.T @ base) / unit
        )
        changes = (jacobian[1:] - jacobian[0]).reshape(offsets[1:].size, jacobian.shape[-1]) / unit
        others = layout.rows(changes, np.arange(len(changes)) // points % terms)
        self._bounds = bounds = _Bounds.of(polyhedron)
        limits = Rows(polyhedron.matrix[bounds.others])
        at_zero = (
            own[:, -1],
            (offsets[1:] - offsets[0]).ravel() / unit,
            -polyhedron.limits[bounds.others],
        )
        slopes = [Rows(own[:, :-1]), others, limits]
        gains = np.concatenate(at_zero) + np.concatenate([each @ bounds.corner for each in slopes])
        self._ends = np.cumsum([len(own), len(others)])

        def spanning(first: Any, second: Any) -> Any:
            rows = sparse.csr_array(first, copy=True)
            rows = rows if second is None else sparse.hstack([rows, second], format="csr")
            rows.resize(first.shape[0], len(gains))
            return rows

        blocks, low, high = [], [], []
        if extension is not None:
            on_others, used = None, np.zeros(ball.on_own.shape[0])
            if ball.on_masses is not None:
                on_base = ball.on_masses[:, : terms * points]
                used = on_base @ np.tile(self._fixed, terms)
                if pieces > 1:
                    on_others = ball.on_masses[:, terms * points :] - sparse.hstack(
                        [on_base] * (pieces - 1)
                    )
            blocks, low, high = (
                [spanning(ball.on_own, on_others)],
                [ball.limits[0] - used],
                [ball.limits[1] - used],
            )
        balance = -self._fixed @ base[:, :-1] / unit
        self._balance = slice(ball.on_own.shape[0], ball.on_own.shape[0] + size)
        blocks.append(stacked(slopes).T)
        low.append(np.where(bounds.entries > 0, -np.inf, balance))
        high.append(np.where(bounds.entries < 0, np.inf, balance))
        self._wanted = balance
        highest = np.full(len(gains), np.inf)
        if ball.weights is None:
            highest[slice(*self._ends)] = np.tile(self._fixed, (pieces - 1) * terms)
        if pieces > 2 or (pieces == 2 and ball.weights is not None):
            varying = sparse.csr_array((points, len(own))) if ball.weights is None else ball.weights
            totals = sparse.hstack([sparse.eye_array(terms * points)] * (pieces - 1))
            blocks.append(spanning(-sparse.vstack([varying] * terms), totals))
            low, high = (
                [*low, np.full(terms * points, -np.inf)],
                [*high, np.tile(self._fixed, terms)],
            )
        whole = (
            blocks[0] if len(blocks) == 1 else sparse.vstack([sparse.csr_array(b) for b in blocks])
        )
        self.program = LinearProgram(
            -gains, whole, (np.concatenate(low), np.concatenate(high)), (0.0, highest)
        )

    def solve(self) -> Found | None:
        vertex = self.program.solve()
        if vertex is None:
            return None
        columns, (first, last) = np.maximum(vertex.columns, 0), self._ends
        own, others, nu = columns[:first], columns[first:last], columns[last:]
        masses = np.empty(self.shape)
        masses[1:] = others.reshape(masses[1:].shape)
        totals = self._fixed if self._ball.weights is None else self._ball.weights @ own
        masses[0] = np.maximum(totals - masses[1:].sum(axis=0), 0) + 1e-300
        unit, points = self.objective.unit, self.shape[2]
        nu = self._bounds.multipliers(self._wanted - vertex.rows[self._balance], nu)
        multipliers = Multipliers(masses / masses.sum(axis=0), nu * (unit / points))
        x, duals = (
            self._bounds.corner + vertex.row_duals[self._balance],
            vertex.row_duals[: self._balance.start],
        )
        return Found(x, multipliers, own / points, -unit * duals)
