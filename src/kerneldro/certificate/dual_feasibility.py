"""Restore dual feasibility: change the minorants' slopes until the gradient of their sum is zero.

The sum is then a constant that lies below the objective at every θ, however far away. Let A hold
the minorants' rows, the diagonal D the squared room that each slope has in its domain, and r the
gradient of the sum. The slopes change by −D·A·(AᵀDA)⁻¹r, which is the least change in the norm that
D defines, as in an affine-scaling step for a linear program.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from kerneldro.certificate.minorants import LEAST_EDGE_ROOM, Affine, Minorant, Ramps, Squares
from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics import accurate
from kerneldro.numerics.progress import report
from kerneldro.numerics.rows import row_lengths
from kerneldro.numerics.stacks import Cholesky, diagonal
from kerneldro.numerics.tolerances import (
    EPS,
    FACTORED_ANGLE,
    HELD_SHARE,
    LAST_MOVE,
    MOST_NOISE,
    NO_MOVE,
    WORST_CONDITION,
)

#: Moves, and changes of axes, together.
MOST_STEPS = 40
MOST_MOVES = 10


def feasible_dual_values(minorants: list[Minorant], free: Array) -> Array:
    """Return `feasible_dual_value` for a stack, or NaN for a problem that needs more than one step.

    An interior point's rooms differ by many orders, so the equations are factorised twice: the
    first factor gives axes in which the second is accurate.
    """
    rows = [_in_theta(minorant, minorant.rows.array(), len(free)) for minorant in minorants]
    rows = rows if free.all() else [each.compress(free, axis=-1) for each in rows]
    shape = (len(minorants[0].slopes), *rows[0].shape[-1:] * 2)
    rows = [each if each.ndim == 3 else each[None].repeat(shape[0], axis=0) for each in rows]
    for minorant in minorants:
        minorant.edge_room = LEAST_EDGE_ROOM / 100

    def gram_of(images: list[Array]) -> Array:
        moving = (
            (a, b) for a, b in zip(minorants, images, strict=True) if not isinstance(a, Affine)
        )
        return sum((each.mT @ minorant.respond(each) for minorant, each in moving), np.zeros(shape))

    gram, identity = gram_of(rows), np.broadcast_to(np.eye(shape[1]), shape)
    diagonal(gram)[:] *= 1 + 64 * EPS
    axes = Cholesky(gram).forward(identity).mT
    images = [each @ axes for each in rows]
    second = Cholesky(gram_of(images))
    half = second.forward(
        np.sum([np.vecmat(a.slopes, b) for a, b in zip(minorants, images, strict=True)], axis=0)
    )
    sizes = (
        (np.abs(minorant.slopes) + minorant.room(), np.abs(each))
        for minorant, each in zip(minorants, rows, strict=True)
    )
    noise = EPS * np.matvec(
        np.abs(second.forward(axes.mT)), sum(np.vecmat(*each) for each in sizes)
    )
    is_sure = (row_lengths(half) <= LAST_MOVE) & (row_lengths(noise) <= MOST_NOISE)
    step = np.where(is_sure[:, None], -second.backward(half), 0.0)
    for minorant, each in zip(minorants, images, strict=True):
        is_sure &= isinstance(minorant, Affine) or minorant.shift_slopes(np.matvec(each, step))
    return np.where(is_sure, sum(minorant.value() for minorant in minorants), np.nan)


def feasible_dual_value(
    minorants: list[Minorant], theta: Array, free: Array, angle: float
) -> float:
    """Return a value that the minorants' sum does not go below, or −∞ if these slopes give none.

    Only the `free` entries of θ vary. Columns within `angle` of dependent count as dependent.
    """
    holder = _Holder.among(minorants, free)
    if holder is not None:
        doubt = _restore_feasibility(minorants, theta, free & ~holder.held, angle)
        if math.isfinite(doubt) and holder.takes_the_rest():
            return math.fsum(minorant.value() for minorant in minorants) - doubt
    doubt = _restore_feasibility(minorants, theta, free, angle)
    return (
        math.fsum(minorant.value() for minorant in minorants) - doubt
        if math.isfinite(doubt)
        else -math.inf
    )


def _gradient(minorants: list[Minorant], size: int) -> Array:
    gradient = np.zeros(size)
    for minorant in minorants:
        minorant.add_to(gradient, minorant.rows.total(minorant.slopes))
    return gradient


class _Holder(NamedTuple):
    """A penalty or bounds, whose rows each read one entry of θ and can cancel its gradient.

    Those entries need no equation, and in a wide problem they are nearly all.
    """

    minorants: list[Minorant]
    minorant: Minorant
    rows: Index
    held: Array

    @classmethod
    def among(cls, minorants: list[Minorant], free: Array) -> "_Holder | None":
        able = [each for each in minorants if isinstance(each, Squares | Ramps)]
        if not able or not 0 < len((rows := able[-1].rows).single) <= 2 * len(free):
            return None
        terms = np.zeros(len(free))
        for minorant in minorants:
            minorant.add_to(terms, minorant.rows.absolute().total(np.abs(minorant.slopes)))
        needs = np.abs(_gradient(minorants, len(free))) + terms * (EPS / HELD_SHARE)
        rooms = able[-1].room()[rows.single] * np.abs(rows.entries)
        roomy = np.flatnonzero((HELD_SHARE * rooms > needs[rows.columns]) & free[rows.columns])
        entries, first = np.unique(rows.columns[roomy], return_index=True)
        held = np.zeros(len(free), dtype=bool)
        held[entries] = True
        return cls(minorants, able[-1], roomy[first], held) if len(entries) else None

    def takes_the_rest(self) -> bool:
        minorant, rows = self.minorant, self.minorant.rows
        changes, single = np.zeros(len(rows)), rows.single[self.rows]
        changes[single] = (
            _gradient(self.minorants, len(self.held))[self.held] / rows.entries[self.rows]
        )
        if not (np.abs(changes[single]) <= 10 * HELD_SHARE * minorant.room()[single]).all():
            return False
        minorant.set_slopes(minorant.slopes - changes)
        return True


def _restore_feasibility(
    minorants: list[Minorant], theta: Array, free: Array, angle: float
) -> float:
    """Cancel the gradient in the `free` entries. Returns the doubt that is left: ∞ if it fails."""
    if not free.any():
        return 0.0
    equations: _Equations = _AsGiven(minorants, free)
    moves = 0
    for _ in range(MOST_STEPS):
        report("checking the lower bound")
        gram, gradient = equations.gram_and_gradient()
        if not np.isfinite(gram).all() or moves == MOST_MOVES:
            break
        step = _solve(gram, -gradient) if equations.is_current() else None
        if step is None:
            equations = equations.improved(gram, angle)
            continue
        length = math.sqrt(abs(gradient @ step))
        if length <= NO_MOVE or (_moved(minorants, equations.times(step)) and length <= LAST_MOVE):
            return equations.doubt(theta)
        moves += 1
    return math.inf


def _moved(minorants: list[Minorant], changes: list[Array]) -> bool:
    """Move every part. True if all stayed in their domains."""
    fits = [minorant.shift_slopes(each) for minorant, each in zip(minorants, changes, strict=True)]
    return all(fits)


def _solve(gram: Array, right_side: Array) -> Array | None:
    """Solve the equations, or return None if they are ill-conditioned even after scaling."""
    scales = np.sqrt(gram.diagonal())
    if right_side[scales == 0].any():
        return None
    if not scales.any():
        return np.zeros(len(scales))
    scales = np.where(scales > 0, scales, 1.0)
    scaled = gram / scales
    scaled /= scales[:, None]
    np.fill_diagonal(scaled, 1.0)
    factor, failed = scipy.linalg.lapack.dpotrf(scaled.T, overwrite_a=1, clean=0)
    if failed or not scipy.linalg.lapack.dpocon(factor, 1.0)[0] * WORST_CONDITION > 1:
        return None
    return scipy.linalg.lapack.dpotrs(factor, right_side / scales)[0] / scales


class _AsGiven:
    """The equations in θ's own entries."""

    def __init__(self, minorants: list[Minorant], free: Array) -> None:
        self.minorants, self.free = minorants, free
        self._rows = [minorant.rows for minorant in minorants]
        if not free.all():
            self._rows = [minorant.rows.on_columns(_own(minorant, free)) for minorant in minorants]
        places = free.cumsum() - 1
        self._places = [
            None if minorant.entries is None else places[minorant.entries[free[minorant.entries]]]
            for minorant in minorants
        ]

    def gram_and_gradient(self) -> tuple[Array, Array]:
        size = np.count_nonzero(self.free)
        gram, gradient = np.zeros((size, size)), np.zeros(size)
        for minorant, rows, places in zip(self.minorants, self._rows, self._places, strict=True):
            if places is None:
                gram += minorant.gram(rows)
                gradient += rows.total(minorant.slopes)
            else:
                np.add.at(gram, np.ix_(places, places), minorant.gram(rows))
                np.add.at(gradient, places, rows.total(minorant.slopes))
        return gram, gradient

    def times(self, step: Array) -> list[Array]:
        pairs = zip(self._rows, self._places, strict=True)
        return [rows @ (step if places is None else step[places]) for rows, places in pairs]

    def is_current(self) -> bool:
        return True

    def improved(self, gram: Array, angle: float) -> "_Equations":
        return _Whitened(self.minorants, self.free, angle)

    def doubt(self, theta: Array) -> float:
        return 0.0


class _Whitened:
    """The equations on independent columns, in axes that are fitted with accurate products."""

    def __init__(self, minorants: list[Minorant], free: Array, angle: float) -> None:
        self.minorants, self.free = minorants, free
        for minorant in minorants:
            minorant.release_negligible()
        self._live = [minorant.levers() > 0 for minorant in minorants]
        rows = [
            _in_theta(minorant, minorant.rows.array()[live], len(free))
            for minorant, live in zip(minorants, self._live, strict=True)
        ]
        independent, self._null = independent_columns(np.vstack(rows) * free, angle)
        self._axes: Array | None = np.eye(len(free))[:, independent]
        self._images = [
            _in_theta(minorant, minorant.rows.array(), len(free))[:, independent]
            for minorant in minorants
        ]

    def gram_and_gradient(self) -> tuple[Array, Array]:
        pairs = list(zip(self.minorants, self._images, strict=True))
        gram = np.sum([images.T @ minorant.respond(images) for minorant, images in pairs], axis=0)
        return gram, np.sum([minorant.slopes @ images for minorant, images in pairs], axis=0)

    def times(self, step: Array) -> list[Array]:
        return [images @ step for images in self._images]

    def is_current(self) -> bool:
        """Return False once a slope has reached 0.

        That row may have been the only one to depend on some direction of θ.
        """
        pairs = zip(self.minorants, self._live, strict=True)
        return all(np.array_equal(minorant.levers() > 0, live) for minorant, live in pairs)

    def improved(self, gram: Array, angle: float) -> "_Equations":
        if not self.is_current():
            return _Whitened(self.minorants, self.free, angle)
        scales = np.sqrt(gram.diagonal())
        scales = np.where(scales > 0, scales, 1.0)
        values, vectors = np.linalg.eigh(gram / scales / scales[:, None])
        change = vectors / np.sqrt(np.maximum(values, 64 * EPS)) / scales[:, None]
        if self._axes is None:
            self._images = [_product(images, change) for images in self._images]
        else:
            # Two columns for one entry of θ are added here, where their sum loses nothing.
            axes, self._axes = self._axes @ change, None
            self._images = [
                _product(minorant.rows.array(), _own(minorant, axes)) for minorant in self.minorants
            ]
        return self

    def doubt(self, theta: Array) -> float:
        """Return what the last bits of dependent columns may have added to the value at θ."""
        needless = (self._null @ (theta * self.free))[:, None]
        gains = [
            minorant.slopes @ _product(minorant.rows.array(), _own(minorant, needless))
            for minorant in self.minorants
        ]
        return max(float(np.sum(gains)), 0.0)


_Equations = _AsGiven | _Whitened


def independent_columns(rows: Array, angle: float) -> tuple[Index, Array]:
    """Return the independent columns, and an N with rows·N = 0 that keeps θ's dependent entries.

    This is the one decision on rank. Scaling a row keeps its digits, so columns that differ under
    any scaling are independent. Beside huge values no one scaling shows them all, so the last one
    suits the combination that seems to vanish.
    """
    rows = rows[rows.any(axis=1)]
    sizes, counts = np.abs(rows), np.maximum(np.count_nonzero(rows, axis=0), 1)
    usual = np.exp(np.log(np.where(rows, sizes, 1.0)).sum(axis=0) / counts)
    found = _pivoted(rows / (sizes @ (1 / usual))[:, None], angle)
    if len(found[0]) < min(len(rows), rows.any(axis=0).sum()):
        suspects = np.abs(found[1]) * usual[:, None]
        suspects = (suspects / suspects.max(axis=0).clip(1e-300)).max(axis=1) + EPS**2
        for units in (1 / sizes.max(axis=0).clip(1e-300), suspects / usual):
            other = _pivoted(rows / (sizes @ units)[:, None], angle)
            found = max(found, other, key=lambda each: len(each[0]))
    return found


def _pivoted(rows: Array, angle: float) -> tuple[Index, Array]:
    null, seen = np.zeros((rows.shape[1],) * 2), np.flatnonzero(rows.any(axis=0))
    if not len(seen):
        return seen, null
    scales = np.abs(rows[:, seen]).max(axis=0)
    scales *= np.linalg.norm(rows[:, seen] / scales, axis=0)
    rows = rows[:, seen] / scales
    axes, upper, order = scipy.linalg.qr(rows, mode="economic", pivoting=True, check_finite=False)
    rank = clear = int(np.sum(np.abs(upper.diagonal()) > FACTORED_ANGLE))
    if clear < len(upper):
        # A factor's round-off grows with the number of rows, and that of a residual does not.
        fits = scipy.linalg.solve_triangular(
            upper[:clear, :clear], upper[:clear, clear:], check_finite=False
        )
        left = rows[:, order[clear:]] - rows[:, order[:clear]] @ fits
        left -= axes[:, :clear] @ (axes[:, :clear].T @ left)
        rest, later = scipy.linalg.qr(left, mode="r", pivoting=True, check_finite=False)
        order[clear:], upper[:clear, clear:] = order[clear:][later], upper[:clear, clear:][:, later]
        upper[clear:, clear:] = rest[: len(upper) - clear]
        rank += int(np.sum(np.abs(upper.diagonal()[clear:]) > angle))
    independent, dependent, scales = seen[order[:rank]], seen[order[rank:]], scales[order]
    combinations = scipy.linalg.solve_triangular(
        upper[:rank, :rank], upper[:rank, rank:], check_finite=False
    )
    null[np.ix_(independent, dependent)] = -combinations * scales[rank:] / scales[:rank, None]
    null[dependent, dependent] = 1
    return independent, null


def _own(minorant: Minorant, by_entry: Array) -> Array:
    return by_entry if minorant.entries is None else by_entry[minorant.entries]


def _in_theta(minorant: Minorant, rows: Array, size: int) -> Array:
    return (
        rows if minorant.entries is None else rows @ (minorant.entries[:, None] == np.arange(size))
    )


def _product(rows: Array, columns: Array) -> Array:
    return accurate.affine(rows, columns, np.zeros(columns.shape[1]))
