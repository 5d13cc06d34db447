"""Losses that are sums of maxima of pieces, each affine in θ and in z."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from kerneldro.checks import Array, Index, count
from kerneldro.losses import biaffine
from kerneldro.losses.base import (
    MOST_MISMATCH,
    AffinePieces,
    Conic,
    Constrained,
    Lipschitz,
    Objective,
    Polyhedral,
    Setting,
    Slopes,
)
from kerneldro.numerics import accurate
from kerneldro.numerics.design import Dropped, dropped
from kerneldro.numerics.feasible import FeasibleSet, feasible_set
from kerneldro.numerics.frame import Frame
from kerneldro.numerics.tolerances import EPS, FLOOR
from kerneldro.numerics.whitening import aligned, whiten

#: Ways to pick one piece from each term, where a Wasserstein ball must list them.
MOST_COMBINATIONS = 256


class Biaffine(Constrained, Lipschitz, AffinePieces):
    """All that follows from `pieces_at`."""

    @abstractmethod
    def pieces_at(self, theta: Array, points: Array) -> Array: ...

    def coefficients(self, columns: int) -> Array:
        """Read afresh if the function has changed, as one that reads a global variable may."""
        size, known = self.theta_size(columns), self.__dict__.get("_coefficients")
        if known is not None and known.shape[2:] == (columns + 1, size + 1):
            probe = np.sin(np.arange(1.0, 1 + size + 2 * columns))
            try:
                biaffine.verify(self.pieces_at, known, probe[:size], probe[size:].reshape(2, -1))
            except ValueError:
                pass
            else:
                return known
        self._coefficients = biaffine.read_coefficients(self.pieces_at, size, columns)
        return self._coefficients

    @property
    def last_coefficients(self) -> Array:
        """As they were when the loss was last bound, which spares a check at every radius."""
        return self._coefficients

    def values(self, theta: Array, points: Array) -> Array:
        return self.pieces_at(theta, points).max(axis=0).sum(axis=0)

    def round_off(self, theta: Array, points: Array) -> Array:
        sizes = biaffine.magnitudes(self.coefficients(points.shape[1]), theta, points)
        return 8 * EPS * sizes.max(axis=0).sum(axis=0)

    def piece_slopes(self, points: Array) -> tuple[Slopes, Array]:
        in_z = self.coefficients(points.shape[1])[:, :, :-1]
        return Slopes(in_z[..., :-1], in_z[..., -1]), np.ones(len(points))

    def _terms_overlap(self, columns: int) -> bool:
        return bool((self.coefficients(columns)[:, :, :-1].any(axis=(0, 3)).sum(axis=0) > 1).any())

    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        in_z, overlap = (
            self.coefficients(points.shape[1])[:, :, :-1],
            self._terms_overlap(points.shape[1]),
        )
        terms = [_distinct(term) for term in in_z.swapaxes(0, 1)]
        if not overlap:
            terms = [_longest_if_constant(term, dual_norm) for term in terms]
        if not overlap and dual_norm == math.inf:
            slopes = np.concatenate(terms)
        else:
            slopes = _combinations(terms, "norm=1" if not overlap else "domain='support'")
        return Slopes(slopes[..., :-1], slopes[..., -1])

    def separable(self, points: Array, norm: float) -> AffinePieces:
        columns = points.shape[1]
        coefficients, overlap = self.coefficients(columns), self._terms_overlap(columns)
        if coefficients.shape[1] == 1 or (norm == 1 and not overlap):
            return self
        terms = [_distinct(term) for term in coefficients.swapaxes(0, 1)]
        one_term = _combinations(terms, "norm=1" if not overlap else "domain='support'")[:, None]
        return FromCoefficients(one_term, self.feasible(self.theta_size(columns)))

    def recession(self, points: Array) -> "Biaffine":
        """The loss's slope far out along θ, for the directions in a box that stay feasible."""
        coefficients = self.coefficients(points.shape[1]).copy()
        coefficients[..., -1] = 0
        gradients, size = _gradients(coefficients, points)[0], coefficients.shape[-1] - 1
        reach = np.array([1 / (accurate.typical(column) or 1.0) for column in gradients.T])
        feasible, cone = self.feasible(size), []
        if feasible is not None:
            rows = feasible.given.matrix
            cone.append((rows, np.full(len(rows), -np.inf), np.zeros(len(rows))))
        return FromCoefficients(coefficients, feasible_set(size, -reach, reach, cone))

    def bind(self, points: Array) -> Objective:
        return self.bind_in(points, Setting())

    def bind_in(self, points: Array, setting: Setting) -> Objective:
        reach = np.full(points.shape[1], setting.reach)
        coefficients = self.coefficients(points.shape[1])
        size = coefficients.shape[-1] - 1
        biaffine.check_size(len(coefficients) * coefficients.shape[1] * len(points) * size)
        gradients, magnitudes = _gradients(coefficients, points)
        found = whiten(gradients, magnitudes, centred=False, always=setting.whitened)
        basis = found.seen
        if found.row_weights.min() < 1e-3:
            basis = aligned(basis, _products(gradients, basis), rescale=False)
        basis = np.column_stack([basis, found.null, found.doubtful])
        feasible, doubts = self.feasible(size), found.doubtful_columns or found.explained
        start = np.zeros(size) if feasible is None else feasible.inside
        biaffine.verify(self.pieces_at, coefficients, start + basis.sum(axis=1), points)
        offset = self.pieces_at(start, points)
        unit = float(np.abs(offset).mean()) or 1.0
        frame = Frame.around(start, basis, feasible, np.ones(size), unit)
        # Within bounds, no coefficient can grow large enough to use a doubtful direction.
        harmless = not doubts or (
            feasible is not None and np.isfinite(feasible.widths[doubts]).all()
        )
        lost = None if harmless else dropped("theta's coordinate", found)
        moves = (coefficients[:, :, :-1] * reach[:, None]).reshape(-1, size + 1)
        moves, first_size = moves[moves.any(axis=1)], accurate.typical(offset) or unit
        raw = PiecewiseObjective(self, points, frame, np.zeros(0), offset, moves, lost, first_size)
        return raw.rescaled(np.zeros(raw.size), unit)


def _gradients(coefficients: Array, points: Array) -> tuple[Array, Array]:
    """One row for each piece, term and point, and the sizes of the terms that make it."""
    rows, in_theta = np.column_stack([points, np.ones(len(points))]), coefficients[..., :-1]
    shape = -1, in_theta.shape[-1]
    return (rows @ in_theta).reshape(shape), (np.abs(rows) @ np.abs(in_theta)).reshape(shape)


def _products(gradients: Array, basis: Array) -> Array:
    return accurate.affine(gradients, basis, np.zeros(basis.shape[1]))


def _distinct(term: Array) -> Array:
    return np.array(list({piece.tobytes(): piece for piece in term}.values()))


def _longest_if_constant(term: Array, dual_norm: float) -> Array:
    if len(term) == 2 and not (term[0] + term[1]).any():
        return term[:1]
    if term[..., :-1].any():
        return term
    return term[None, np.linalg.norm(term[..., -1], dual_norm, axis=1).argmax()]


def _combinations(terms: list[Array], advice: str) -> Array:
    total = math.prod(map(len, terms))
    if total > MOST_COMBINATIONS and len(terms) > 1:
        raise ValueError(
            "this Wasserstein ball must list every way to pick one piece from each term, and "
            f"takes at most {MOST_COMBINATIONS}; the loss has {total:,}. Use "
            f"WassersteinBall({advice})."
        )
    return np.array([sum(picked) for picked in product(*terms)])


class PiecewiseLinear(Biaffine):
    """l(θ, z) = max over k of piece_k(θ, z), or a sum of such maxima.

    Parameters
    ----------
    fn : `fn(theta, z)` is NumPy, with z of shape (rows, columns), and returns a list of pieces.
        Each is affine in θ for fixed z, and affine in z for fixed θ. If a piece has shape (rows,),
        the loss is their maximum; if (rows, terms), it is the sum over terms of the maximum.
    size : the length of θ.
    bounds : (low, high), each a number for all of θ, or one for each entry.
    constraints : a `scipy.optimize.LinearConstraint` on θ, or a list of them.

    Raises
    ------
    ValueError : when it is solved, if `fn` is not of that form.

    Examples
    --------
    >>> loss = PiecewiseLinear(lambda t, z: [t[0] - z[:, 0], 4 * (z[:, 0] - t[0])], size=1)
    >>> loss([2.0], [[1.0], [3.0]])
    array([1., 4.])
    """

    def __init__(
        self,
        fn: Callable[[Array, Array], Any],
        size: int,
        *,
        bounds: Any = None,
        constraints: Any = None,
    ) -> None:
        if not callable(fn):
            raise ValueError(
                f"fn must be a function fn(theta, z) that returns the pieces; got {fn!r}"
            )
        self.fn, self.size = fn, count("size", size)
        self.constrain(bounds, constraints)

    def theta_size(self, columns: int) -> int:
        return self.size

    def check(self, name: str, points: Array) -> None:
        try:
            self.coefficients(points.shape[1])
        except (IndexError, TypeError) as error:
            raise ValueError(
                f"fn failed for a theta of length {self.size} and {name}'s {points.shape[1]} "
                f"columns: {error}"
            ) from error

    def pieces_at(self, theta: Array, points: Array) -> Array:
        return biaffine.stacked(self.fn(theta.copy(), points.copy()), len(points))


class FromCoefficients(Biaffine):
    def __init__(self, coefficients: Array, feasible: FeasibleSet | None) -> None:
        self._coefficients, self._feasible_set = coefficients, feasible

    def theta_size(self, columns: int) -> int:
        return int(self._coefficients.shape[-1]) - 1

    def coefficients(self, columns: int) -> Array:
        return self._coefficients

    def feasible(self, size: int) -> FeasibleSet | None:
        return self._feasible_set

    def pieces_at(self, theta: Array, points: Array) -> Array:
        return biaffine.evaluate(self._coefficients, theta, points)


@dataclass
class PiecewiseObjective(Polyhedral, Conic):
    """The pieces are matrix·x + offset."""

    loss: Biaffine
    points: Array
    frame: Frame
    matrix: Array
    offset: Array
    #: What a ball's moves can add to each piece, as rows for (θ, 1).
    moves: Array
    dropped: Dropped | None
    #: A typical piece's size at the centre of the feasible set.
    first_size: float = math.inf
    unit: float = 1.0
    prefers_vertices = True

    def rescaled(self, x: Array, unit: float) -> Self:
        frame = self.frame.fitted(x, unit, self.moves[:, :-1] / unit)
        return replace(self, unit=unit).in_frame(frame)

    def in_frame(self, frame: Frame) -> Self:
        gradients = _gradients(self.loss.coefficients(self.points.shape[1]), self.points)[0]
        offset = self.loss.pieces_at(frame.origin, self.points)
        matrix = _products(gradients, frame.basis).reshape(*offset.shape, frame.size)
        return replace(self, frame=frame, matrix=matrix, offset=offset)

    def theta(self, x: Array) -> Array:
        """An entry that is at its bound but for the frame's round-off is put exactly on it."""
        theta, frame = self.frame.feasible_theta(x), self.frame
        if frame.feasible is not None:
            noise = 64 * EPS * (np.abs(frame.origin) + np.abs(frame.basis) @ np.abs(x))
            snapped = theta
            for side in (frame.feasible.low, frame.feasible.high):
                snapped = np.where(np.abs(snapped - side) <= noise, side, snapped)
            if (snapped != theta).any() and frame.feasible.given.holds(snapped):
                return snapped
        return theta

    def _magnitude(self, x: Array) -> float:
        """A typical row's terms. Each row is judged alone for whether they are only round-off."""
        sizes, most = (
            self.loss.round_off(at, self.points) for at in (self.theta(x), self.frame.span(x))
        )
        return accurate.typical(sizes * (sizes > FLOOR * most)) / (8 * EPS)

    def typical_loss(self, x: Array) -> float:
        losses = self.values(x)
        return accurate.typical(losses * (np.abs(losses) > self.gap_floor(x)))

    def _size_at(self, x: Array) -> float:
        exposure = np.abs(self.moves @ np.append(self.theta(x), 1.0)).max(initial=0)
        size = max(
            float(np.abs(self.values(x)).mean()),
            1e-6 * self._magnitude(x),
            min(exposure, self.unit),
        )
        return self.unit if self._vanishes(x, size) else size

    def _vanishes(self, x: Array, size: float) -> bool:
        """Losses that vanish with the entries of θ that they see have no size of their own."""
        if not 0 < size < 1e-12 * self.unit:
            return not size
        theta = self.theta(x)
        left = theta * (np.abs(theta) > 1e-9 * self.frame.span(x))
        return not left.any() or not self.loss.round_off(left, self.points).any()

    def suits(self, x: Array) -> bool:
        return 1 / MOST_MISMATCH < self._size_at(x) / self.unit < MOST_MISMATCH

    def recentred(self, x: Array) -> Objective:
        return self.rescaled(x, self._size_at(x))

    def gap_floor(self, x: Array) -> float:
        size = self._magnitude(x)
        return FLOOR * (min(self.unit, self.first_size) if self._vanishes(x, size) else size)

    def pieces(self, x: Array) -> Array:
        return self.matrix @ x + self.offset

    def jacobian(self, x: Array) -> Array:
        return self.matrix

    def affine_pieces(self) -> tuple[Array, Array]:
        return self.matrix, self.offset

    def hessian_root(self, x: Array, weights: Array) -> Array:
        return np.zeros((0, self.size))

    def restricted(self, rows: Index) -> Self:
        return replace(
            self,
            points=self.points[rows],
            matrix=self.matrix[:, :, rows],
            offset=self.offset[..., rows],
        )

    def conic_pieces(self, x: Any) -> list[list[Any]]:
        matrices, offsets = self.matrix / self.unit, self.offset / self.unit
        return [
            [matrix @ x + offset for matrix, offset in zip(*piece, strict=True)]
            for piece in zip(matrices, offsets, strict=True)
        ]

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        terms = zip(*self.conic_pieces(x), strict=True)
        return sum(cp.maximum(*term) if len(term) > 1 else term[0] for term in terms), []
