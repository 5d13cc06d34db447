"""The linear program of a polyhedral loss, written from the adversary's side.

Its variables are the masses on the pieces, and x is the multiplier of their gradients' balance.
With two pieces and fixed weights, a row of data is then a bounded column and no constraint, so
the simplex method works on a basis the size of θ.
"""

from typing import Any, NamedTuple

import numpy as np

from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.losses.base import Objective, Polyhedral
from kerneldro.numerics.highs import LinearProgram


def suits_simplex(objective: Objective, most_rows: int) -> bool:
    """Whether the program has few enough constraints. Past that, Newton's method is faster."""
    if not isinstance(objective, Polyhedral):
        return False
    pieces, terms, points = objective.affine_pieces()[1].shape
    return terms * points <= (most_rows if pieces <= 2 else most_rows // 5)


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


class PiecesProgram:
    """The ball's variables are the first columns, and its constraints the first rows."""

    def __init__(self, objective: Any, weights: Array, extension: Extension | None = None) -> None:
        from scipy import sparse

        jacobian, offsets = objective.affine_pieces()
        self.objective, self.shape = objective, offsets.shape
        (pieces, terms, points), size = offsets.shape, objective.size
        ball = extension or Extension(np.zeros((0, size + 1)), np.zeros((0, 0)))
        self._ball, self._fixed = ball, points * weights * (ball.weights is None)
        gains = np.concatenate([jacobian, offsets[..., None]], axis=-1) / objective.unit
        matrix, limits, _ = objective.frame.polyhedron
        # Piece 0 takes whatever mass the others leave.
        base, own = gains[0].sum(axis=0), ball.gains / objective.unit
        if ball.weights is not None:
            own = own + ball.weights.T @ base
        others = (gains[1:] - gains[0]).reshape(-1, size + 1)
        columns = np.vstack([own, others, np.column_stack([matrix, -limits])])
        self._ends = np.cumsum([len(own), len(others)])

        def spanning(first: Any, second: Any) -> Any:
            rows = sparse.csr_array(first, copy=True)
            rows = rows if second is None else sparse.hstack([rows, second], format="csr")
            rows.resize(first.shape[0], len(columns))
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
        balance = -self._fixed @ base[:, :-1]
        self._balance = slice(ball.on_own.shape[0], ball.on_own.shape[0] + size)
        blocks, low, high = [*blocks, columns[:, :-1].T], [*low, balance], [*high, balance]
        highest = np.full(len(columns), np.inf)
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
            -columns[:, -1], whole, (np.concatenate(low), np.concatenate(high)), (0.0, highest)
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
        multipliers = Multipliers(masses / masses.sum(axis=0), nu * (unit / points))
        x, duals = vertex.row_duals[self._balance], vertex.row_duals[: self._balance.start]
        return Found(x, multipliers, own / points, -unit * duals)
