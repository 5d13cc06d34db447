"""Losses that are sums of maxima of pieces, each affine in θ and in z."""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, count
from kerneldro.losses import biaffine
from kerneldro.losses.base import (
    NO_BALL,
    AffinePieces,
    Constrained,
    Lipschitz,
    PieceSlopes,
    Setting,
    Slopes,
)
from kerneldro.losses.biaffine import Coefficients
from kerneldro.losses.objective import Objective
from kerneldro.losses.pieces import LinearPieces, sum_of_maxima
from kerneldro.losses.piecewise_objective import bound
from kerneldro.numerics import accurate
from kerneldro.numerics.feasible import FeasibleSet, feasible_set
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.stacks import for_each
from kerneldro.numerics.tolerances import EPS

#: Ways to pick one piece from each term, where a Wasserstein ball must list them.
MOST_COMBINATIONS = 256


class Biaffine(Constrained, Lipschitz, AffinePieces):
    """All that follows from `pieces_at`."""

    @abstractmethod
    def pieces_at(self, theta: Array, points: Array) -> Array: ...

    def coefficients(self, columns: int) -> Coefficients:
        # A user's subclass may have other pieces than its parent states.
        stated = self._stated(columns) if type(self).__module__.startswith("kerneldro.") else None
        self._coefficients: Coefficients = stated or self._probed(columns)
        return self._coefficients

    def _probed(self, columns: int) -> Coefficients:
        """Probe the function again only if it has changed, as one that reads a global may."""
        known, size = vars(self).get("_coefficients"), self.theta_size(columns)
        if known and (known.offsets.shape[2], known.layout.size) == (columns + 1, size):
            probe = np.sin(np.arange(1.0, 1 + size + 2 * columns))
            with suppress(ValueError):
                biaffine.verify(self.pieces_at, known, probe[:size], probe[size:].reshape(2, -1))
                return known
        return biaffine.read_coefficients(self.pieces_at, size, columns)

    def _stated(self, columns: int) -> Coefficients | None:
        """Return the coefficients, if they are known without probing the function."""
        return None

    @property
    def last_coefficients(self) -> Coefficients:
        """Return the coefficients from the last `bind`, which spares a check at every radius."""
        return self._coefficients

    def values(self, theta: Array, points: Array) -> Array:
        return sum_of_maxima(self.pieces_at(theta, points))

    def round_off(self, theta: Array, points: Array) -> Array:
        sizes = self.coefficients(points.shape[1]).absolute().at(np.abs(theta), np.abs(points))
        return 8 * EPS * sum_of_maxima(sizes)

    def piece_slopes(self, points: Array) -> PieceSlopes:
        slopes, offsets, layout = coefficients = self.coefficients(points.shape[1])
        owners, columns = _readers(coefficients).argmax(axis=0), np.arange(points.shape[1])
        own = slopes[:, owners, columns]
        rows = layout.rows(own.reshape(-1, own.shape[-1]), np.tile(owners, len(own))).array()
        in_z = Slopes(rows.reshape(*own.shape[:2], -1), offsets[:, owners, columns])
        return PieceSlopes(in_z, np.ones(len(points)), owners)

    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        coefficients = self.coefficients(points.shape[1])
        overlap, (slopes, offsets, layout) = _terms_overlap(coefficients), coefficients
        in_z = np.concatenate([slopes, offsets[..., None]], axis=-1)[:, :, :-1]
        terms = [_distinct(term) for term in in_z.swapaxes(0, 1)]
        if not overlap:
            terms = [_longest(term, dual_norm) for term in terms]
        if not overlap and not slopes[:, :, :-1].any():
            longest = np.sum([term[..., -1] for term in terms], axis=0)
            return Slopes(np.zeros((*longest.shape, layout.size)), longest)
        biaffine.check_size(sum(term[..., 0].size for term in terms) * layout.size)
        if layout.entries is not None:
            terms = [
                _widened(*each, layout.size) for each in zip(terms, layout.entries, strict=True)
            ]
        if not overlap and dual_norm == math.inf:
            found = np.concatenate(terms)
        else:
            found = _combinations(terms, "norm=1" if not overlap else "domain='support'")
        return Slopes(found[..., :-1], found[..., -1])

    def steepest_per_cost(self, points: Array, dual_norm: float, rates: Array | None) -> Slopes:
        if rates is None:
            return self.steepest_slopes(points, dual_norm)
        # Which slopes can be the longest depends on the rates.
        (slopes, offsets, layout), factors = self.coefficients(points.shape[1]), np.append(rates, 1)
        scaled = Coefficients(slopes * factors[:, None], offsets * factors, layout)
        return FromCoefficients(scaled, None).steepest_slopes(points, dual_norm)

    def separable(self, points: Array, norm: float) -> AffinePieces:
        coefficients = self.coefficients(points.shape[1])
        overlap = _terms_overlap(coefficients)
        if coefficients.offsets.shape[1] == 1 or (norm == 1 and not overlap):
            return self
        terms = [_distinct(term) for term in coefficients.tensor().swapaxes(0, 1)]
        one_term = _combinations(terms, "norm=1" if not overlap else "domain='support'")[:, None]
        return FromCoefficients(Coefficients.of(one_term), self.feasible(coefficients.layout.size))

    def tail_loss(
        self, points: Array, tail: float, mean_weight: float, tail_weight: float
    ) -> "Biaffine":
        """Return the loss mean_weight·l + tail_weight·(τ + (l − τ)₊/tail), of θ and then τ."""
        merged = self.separable(points, norm=2)
        assert isinstance(merged, Biaffine)
        own = np.insert(merged.coefficients(points.shape[1]).tensor(), -1, 0.0, axis=-1)
        in_tail = (mean_weight + tail_weight / tail) * own
        below = mean_weight * (own if mean_weight else own[:1])
        in_tail[:, 0, -1, -2], below[:, 0, -1, -2] = tail_weight * (1 - 1 / tail), tail_weight
        tensor = np.concatenate([in_tail, below])
        return FromCoefficients(Coefficients.of(tensor), None)

    def in_last_entry(self, others: Array, points: Array) -> "Biaffine":
        """Return the loss as a function of θ's last entry alone, with no limit on it."""
        tensor = self.coefficients(points.shape[1]).tensor()
        offsets = tensor[..., :-2] @ others + tensor[..., -1]
        return FromCoefficients(
            Coefficients.of(np.stack([tensor[..., -2], offsets], axis=-1)), None
        )

    def recession(self, points: Array) -> "Biaffine":
        """Return the loss's slope far out along θ, over the feasible directions in a box."""
        slopes, offsets, layout = self.coefficients(points.shape[1])
        coefficients, size = Coefficients(slopes, 0 * offsets, layout), layout.size
        gradients = layout.dense(coefficients.gradients(points)).reshape(-1, size)
        reach = np.array([1 / (accurate.typical(column) or 1.0) for column in gradients.T])
        feasible, cone = self.feasible(size), []
        if feasible is not None:
            rows = feasible.given.matrix
            cone.append((rows, np.full(len(rows), -np.inf), np.zeros(len(rows))))
        return FromCoefficients(coefficients, feasible_set(size, -reach, reach, cone))

    def pieces_in(self, points: Array, preconditioner: Preconditioner) -> LinearPieces:
        gradients = self._coefficients.gradients(points)
        offset = self.pieces_at(preconditioner.origin, points)
        if (entries := self._coefficients.layout.entries) is None:
            rows = accurate.affine(
                gradients.reshape(offset.size, -1),
                preconditioner.basis,
                np.zeros(preconditioner.size),
            )
            return LinearPieces(rows.reshape(*offset.shape, preconditioner.size), offset)
        if (
            preconditioner.size
            and (np.count_nonzero(axes := preconditioner.basis[entries], axis=1) <= 1).all()
        ):
            layout = Layout(preconditioner.size, np.abs(axes).argmax(axis=1))
            return LinearPieces(gradients * axes.sum(axis=1)[:, None, None], offset, layout)
        biaffine.check_size(offset.size * preconditioner.size)
        return LinearPieces(gradients * preconditioner.basis[entries, None], offset)

    def bind(self, points: Array, setting: Setting = NO_BALL) -> Objective:
        return bound(self, self.coefficients(points.shape[1]), points, setting)


def _readers(coefficients: Coefficients) -> Array:
    """Return whether each term reads each column."""
    slopes, offsets = (part[:, :, :-1] for part in coefficients[:2])
    return np.logical_or(slopes.any(axis=(0, 3)), offsets.any(axis=0))


def _terms_overlap(coefficients: Coefficients) -> bool:
    return coefficients.offsets.shape[1] > 1 and bool(
        (_readers(coefficients).sum(axis=0) > 1).any()
    )


def _widened(term: Array, entry: int, size: int) -> Array:
    """Return a term's coefficients of (θ, 1), from those of (its own entry, 1)."""
    wide = np.zeros((*term.shape[:-1], size + 1))
    wide[..., [entry, size]] = term
    return wide


def _distinct(term: Array) -> Array:
    return np.array(list({piece.tobytes(): piece for piece in term}.values()))


def _longest(term: Array, dual_norm: float) -> Array:
    """Drop the slopes that are known to be no longer than another, at every θ."""
    if not term[..., :-1].any():
        return term[None, np.linalg.norm(term[..., -1], dual_norm, axis=1).argmax()]
    flat = term.reshape(len(term), -1)
    piece, place = divmod(int(np.abs(flat).argmax()), flat.shape[1])
    multiples = np.outer(flat[:, place] / flat[piece, place], flat[piece])
    is_shorter = (np.abs(flat - multiples) <= 2 * EPS * np.abs(flat)).all(axis=1)
    is_shorter[piece] = False
    return term[~is_shorter]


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
    fn
        `fn(theta, z)` is NumPy, with z of shape (rows, columns), and returns a list of pieces. Each
        is affine in θ for fixed z, and affine in z for fixed θ. If a piece has shape (rows,), the
        loss is their maximum; if (rows, terms), it is the sum over terms of the maximum.
    size
        The length of θ.
    bounds
        (low, high), each a number for all of θ, or one for each entry.
    constraints
        A `scipy.optimize.LinearConstraint` on θ, or a list of them; or a function, as in
        `ConvexLoss`.
    integrality
        1 for each entry of θ that is a whole number, and 0 for the others.

    Raises
    ------
    ValueError
        When it is solved, if `fn` is not of that form.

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
        integrality: Any = None,
    ) -> None:
        if not callable(fn):
            raise ValueError(
                f"fn must be a function fn(theta, z) that returns the pieces; got {fn!r}"
            )
        self.fn, self.size = fn, count("size", size)
        self.constrain(bounds, constraints, integrality)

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
        def of_one(theta: Array, points: Array) -> Array:
            return biaffine.stacked(self.fn(theta.copy(), points.copy()), len(points))

        return for_each(of_one, theta, points)


class FromCoefficients(Biaffine):
    def __init__(self, coefficients: Coefficients, feasible: FeasibleSet | None) -> None:
        self._coefficients, self._feasible_set = coefficients, feasible

    def theta_size(self, columns: int) -> int:
        return self._coefficients.layout.size

    def coefficients(self, columns: int) -> Coefficients:
        return self._coefficients

    def feasible(self, size: int) -> FeasibleSet | None:
        return self._feasible_set

    def pieces_at(self, theta: Array, points: Array) -> Array:
        return self._coefficients.at(theta, points)
