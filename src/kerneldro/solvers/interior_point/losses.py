"""The points' losses, as a block of the interior-point method.

Piece k of term t at point j has a mass y and a slack s. The masses of a term add up to the point's
weight q_j, and piece plus slack is the same for all its pieces. Summed over the terms, that is the
point's level, which must equal the ball's epigraph variable there.

Eliminating the masses leaves each point with one gradient Ḡ_j and one compliance c_j, and adds the
curvature of the kinks to x's equations. The ball then gives the change in the weights as

    Δq = R·(F·z + right side),    with F = [Ḡ, the ball's columns],

where z holds the changes in x and in the ball's multipliers. So FᵀRF joins the system.
"""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.pieces import Pieces, RoundedKink
from kerneldro.numerics.stacks import Cholesky, diagonal
from kerneldro.solvers.interior_point.balls import Weights
from kerneldro.solvers.interior_point.blocks import Block, Point
from kerneldro.solvers.interior_point.kinks import (
    KINKS,
    ManyPieces,
    OnePiece,
    RoundedPieces,
    over_pieces,
    over_terms,
)

#: Each diagonal entry grows by this share, so that round-off cannot make the matrix indefinite.
JITTER = 2e-15


class Losses(Block):
    _half: Array

    def __init__(self, pieces: Pieces, ball: Weights) -> None:
        self.pieces, self.ball, self.size_of_x = pieces, ball, pieces.layout.size
        self.is_curved = pieces.is_curved or ball.is_curved

    def spread(self, x: Array, unit: Array) -> Array:
        """Return about how far the value at x is from the best one."""
        self.values, self.jacobian = self.pieces.values(x), self.pieces.jacobian(x)
        self.shape = self.values.shape[1:]
        self.count = self.values[0].size if self.shape[0] > 1 or self.ball.varies else 0
        tops = over_pieces(np.maximum, self.values)
        self.losses = over_terms(tops)
        leads = over_terms(tops - over_pieces(np.minimum, self.values))
        self.deviation = np.maximum(self.losses.std(axis=1), 0.1 * unit)
        steepest = np.abs(self.jacobian).max(axis=(1, 2, 4), initial=0.0).mean(axis=1)
        return np.maximum(self.deviation + leads.mean(axis=1), 0.1 * steepest)

    def start(self, x: Array, spread: Array, prices: Array) -> tuple[Array, Array, Array]:
        count, ball = len(x), self.ball
        self.residual = np.zeros(count)
        self.leads = self.jacobian[:, 1:2] - self.jacobian[:, :1] if self.shape[0] == 2 else None
        if not self.count:
            ball.pairs = slice(0)
            return (np.zeros((count, 0)),) * 3
        weights, rooms, own_masses, own_slacks = ball.start(self.losses, x, spread, self.deviation)
        slacks = (
            self.values.max(axis=1, keepdims=True)
            - self.values
            + rooms[:, None, None] / self.shape[1]
        )
        masses = weights[:, None, None] / slacks / (1 / slacks).sum(axis=1, keepdims=True)
        masses, slacks = masses.reshape(count, -1), slacks.reshape(count, -1)
        products = 0 * masses + np.vecdot(masses, slacks)[:, None] / self.count
        ball.pairs = slice(self.count, self.count + own_masses.shape[1])
        pairs = (masses, own_masses), (slacks, own_slacks), (products, own_masses * own_slacks)
        return tuple(map(np.hstack, pairs))  # type: ignore[return-value]

    def _of_pieces(self, values: Array) -> Array:
        return values[:, : self.count].reshape(-1, *self.shape)

    def _of_ball(self, values: Array) -> Array:
        return values[:, self.ball.pairs]

    def piece_masses(self, masses: Array) -> Array:
        return (
            self._of_pieces(masses)
            if self.count
            else self.ball.centre[:, None, None].repeat(self.shape[1], 2)
        )

    def move_to(self, point: Point) -> None:
        """Evaluate the losses there. Spare slack pays for curvature, so `point` may change."""
        ball = self.ball
        self.masses, self.weights = self.piece_masses(point.masses), ball.centre
        self.values = self._values(point)
        self.losses = over_terms(tops := over_pieces(np.maximum, self.values))
        if not self.count:
            return
        least = over_pieces(np.minimum, slacks := self._of_pieces(point.slacks))
        if self.shape[0] > 1:
            # Otherwise the round-off of a large first slack would stay to the end.
            np.add(tops[:, None] - self.values, least[:, None], out=slacks)
        if not ball.varies:
            return
        self.weights, self._rooms = over_pieces(np.add, self.masses)[:, 0], over_terms(least)
        own = self._of_ball(point.masses), self._of_ball(point.slacks)
        ball.move_to(self.weights, *own, point.x)
        self._excess = ball.excess(self.losses + self._rooms)
        if self.is_curved:
            paid = np.minimum(np.maximum(self._excess, 0) / self._rooms, 0.5)
            slacks -= (paid[:, None] * least)[:, None]
            paid *= self._rooms
            self._excess, self._rooms = self._excess - paid, self._rooms - paid
            self.residual = (
                np.vecdot(self.weights, np.abs(self._excess)) + ball.is_curved * ball.residual
            )

    def _values(self, point: Point) -> Array:
        return self.pieces.values(point.x[:, : self.size_of_x])

    def _kinks(self, compliance: Array) -> OnePiece:
        return KINKS.get(self.shape[0], ManyPieces)(
            self.pieces.layout, self.jacobian, self.leads, compliance
        )

    def _rises(self, aims: Array) -> Array:
        """Return the rise of each piece and of the ball's slacks, for fixed x and masses."""
        return aims[:, self.pairs] - self._slacks[:, self.pairs]

    def size(self, added: Array) -> Array:
        """Return the value's size, given the quadratic part.

        Losses of both signs may cancel in it.
        """
        value = np.abs(np.vecdot(self.weights, self.losses) + added)
        return np.maximum(value, 0.1 * np.vecdot(self.weights, np.abs(self.losses)))

    def shortfall(self) -> Array | float:
        """Return what the residuals add to the gap."""
        if not self.ball.varies:
            return 0.0
        residual = self.residual if self.ball.is_curved else self.residual + self.ball.residual
        return residual + (self._excess - self._rooms).max(axis=1, initial=0.0)

    def departure(self, before: "Losses", step: Point, length: Array) -> Array:
        """Return how much worse the last move was than its linearisation, in the value's units."""
        departure = self.residual - before.residual
        if not self.pieces.is_curved:
            return departure
        rises = (self.values - before.values).reshape(len(length), -1)
        linear = length * np.vecdot(self._gradient, step.x[:, : self.size_of_x])
        return departure + np.vecdot(before.masses.reshape(rises.shape), rises) - linear

    def curvature_along(self, step: Array) -> Any:
        own = step[:, : self.size_of_x]
        return np.vecdot(own, np.matvec(self._hessian, own)) if self.pieces.is_curved else 0.0

    def add_gradient(self, gradient: Array, point: Point) -> None:
        if self.pieces.is_curved:
            self.jacobian = self.pieces.jacobian(point.x[:, : self.size_of_x])
        self._gradient = self.pieces.layout.total(self.masses, self.jacobian)
        gradient[:, : self.size_of_x] += self._gradient
        self.ball.add_gradient(gradient)

    def add_hessian(self, matrix: Array, point: Point, compliance: Array) -> None:
        own = matrix[:, : self.size_of_x, : self.size_of_x]
        if self.pieces.is_curved:
            self._hessian = self.pieces.hessian(point.x[:, : self.size_of_x], self.weights)
            own += self._hessian
        if not self.count:
            return
        self.kinks, self._slacks = self._kinks(self._of_pieces(compliance)), point.slacks
        self.kinks.add_hessian(own)
        if self.ball.varies:
            gradients, give = self.kinks.by_point()
            columns, self._diagonal = self.ball.factorise(give, self._of_ball(compliance))
            self._border = self.ball.forward(gradients, columns)

    def factorised(self, matrix: Array) -> Cholesky:
        """Return the whole system, from its part in x."""
        self._matrix = matrix
        if not self.ball.varies:
            return Cholesky(matrix.copy(), JITTER)
        border, size = self._border, matrix.shape[1]
        self._matrix = np.zeros((len(matrix), border.shape[2], border.shape[2]))
        self._matrix[:, :size, :size], diagonal(self._matrix)[:, size:] = matrix, self._diagonal
        return Cholesky.of_sum(self._matrix, border, JITTER)

    def solve(self, factor: Cholesky, right_side: Array, refined: bool) -> Array:
        """Solve Newton's equations.

        If `refined`, a second pass removes the round-off of the first.
        """
        if not self.ball.varies:
            return factor.solve(right_side)
        solution = factor.solve(right_side - np.vecmat(self._half, self._border))
        self._half = self._half + np.matvec(self._border, solution)
        if refined:
            left = (
                right_side - np.matvec(self._matrix, solution) - np.vecmat(self._half, self._border)
            )
            solution = solution + (correction := factor.solve(left))
            self._half += np.matvec(self._border, correction)
        return solution

    def add_right_side(self, right_side: Array, aims: Array) -> None:
        if not self.count:
            return
        rises = self._rises(aims)
        self.kinks.add_right_side(right_side[:, : self.size_of_x], self._of_pieces(rises))
        if self.ball.varies:
            on_points = self._excess + self.kinks.mean(self._of_pieces(rises))
            self._half, own = self.ball.right_sides(on_points, self._of_ball(rises))
            right_side[:, right_side.shape[1] - own.shape[1] :] += own

    def fill_step(self, solution: Array, masses: Array) -> None:
        if not self.count:
            return
        change = None
        if self.ball.varies:
            change = self.ball.step(self._half, solution, self._of_ball(masses))
        self.kinks.fill_step(solution[:, : self.size_of_x], change, self._of_pieces(masses))


class RoundedLosses(Losses):
    """A rounded kink is the least, over a number e, of the larger of the two pieces

        f_0 + softness·e·(e + 1)/2    and    f_1 + softness·e·(e − 1)/2.

    The slacks' difference tells each point's e. At the solution, ½ + e is the second piece's share.
    """

    pieces: RoundedKink

    def __init__(self, pieces: RoundedKink, ball: Weights) -> None:
        super().__init__(pieces, ball)
        self.is_curved = ball.varies

    @property
    def _softness(self) -> Array:
        return self.pieces.softness[:, None, None, None]

    def _values(self, point: Point) -> Array:
        values = super()._values(point)
        levels = values + self._of_pieces(point.slacks)
        weights = self.masses[:, :1] + self.masses[:, 1:]
        e = (levels[:, 1:] - levels[:, :1]) / self._softness
        self._shares = np.concatenate([0.5 - e, 0.5 + e], axis=1)
        self._error = self.masses[:, 1:] / weights - self._shares[:, 1:]
        return values + self._softness / 2 * e * np.concatenate([e + 1, e - 1], axis=1)

    def shortfall(self) -> Array | float:
        return super().shortfall() + np.vecdot(
            self.weights, (self._softness * self._error**2)[:, 0, 0]
        )

    def _kinks(self, compliance: Array) -> OnePiece:
        return RoundedPieces(
            super()._kinks(compliance), self._shares, self._softness / self.weights[:, None, None]
        )

    def _rises(self, aims: Array) -> Array:
        rises, pulls = super()._rises(aims), self._softness * self._error * self._shares[:, ::-1]
        self._of_pieces(rises)[:] += pulls * [[[1]], [[-1]]]
        return rises


def losses_block(pieces: Pieces, ball: Weights) -> Losses:
    return RoundedLosses(pieces, ball) if isinstance(pieces, RoundedKink) else Losses(pieces, ball)
