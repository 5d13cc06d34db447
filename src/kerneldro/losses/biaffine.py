"""Read the coefficients of a function that is affine in θ and in z, or find that it is not."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.progress import report
from kerneldro.numerics.rows import LEAST_WIDTH, product
from kerneldro.numerics.tolerances import EPS, SAME_FUNCTION

Pieces = Callable[[Array, Array], Array]

#: So far out, a coefficient's product drowns every other term, and is read to its last bit.
FAR = 2.0**100
#: Pieces × terms × points × (length of θ + 1). The gradients then take 1.6 GB.
MOST_ENTRIES = 200_000_000
NOT_AFFINE = (
    "each piece must be affine in theta for fixed z, affine in z for fixed theta, and read one "
    "row of z at a time, but {}. Return the pieces themselves, with no maximum or abs; for any "
    "other convex loss, use ConvexLoss or SmoothLoss."
)


def stacked(returned: Any, rows: int) -> Array:
    """Return what the user's function returned, as an array of shape (pieces, terms, rows)."""
    if not isinstance(returned, list | tuple) or not returned:
        raise ValueError(
            "the function must return a list of pieces, each of shape (rows,) or (rows, terms); "
            f"got {type(returned).__name__} of length {np.size(returned)}"
        )
    try:
        pieces = [np.asarray(piece, dtype=float) for piece in returned]
    except (TypeError, ValueError) as error:
        raise ValueError(f"each piece must be a NumPy array of numbers: {error}") from None
    terms = max((piece.shape[-1] for piece in pieces if piece.ndim == 2), default=None)
    shape = (rows,) if terms is None else (rows, terms)
    result = np.empty((len(pieces), *shape))
    for place, piece in enumerate(pieces):
        try:
            result[place] = np.broadcast_to(piece, shape)
        except ValueError:
            raise ValueError(
                f"the pieces must share one shape, (rows,) or (rows, terms); for {rows} rows of z "
                f"they have {', '.join(str(each.shape) for each in pieces)}"
            ) from None
    return result[:, None] if terms is None else result.transpose(0, 2, 1)


def check_size(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise ValueError(
            f"a piecewise-linear loss takes at most {MOST_ENTRIES:,} for pieces × terms × rows × "
            f"length of theta; got {entries:,}"
        )


class Coefficients(NamedTuple):
    """Each piece is (z, 1)·slopes·θ + (z, 1)·offsets, with θ as `layout` says."""

    #: Shape (pieces, terms, columns + 1, width).
    slopes: Array
    offsets: Array
    layout: Layout

    @classmethod
    def of(cls, tensor: Array) -> "Coefficients":
        """Make them from matrices C, such that each piece is (z, 1)·C·(θ, 1)."""
        return cls(
            np.ascontiguousarray(tensor[..., :-1]), tensor[..., -1], Layout(tensor.shape[-1] - 1)
        )

    def tensor(self) -> Array:
        check_size(self.offsets.size * (self.layout.size + 1))
        return np.concatenate([self.layout.dense(self.slopes), self.offsets[..., None]], axis=-1)

    def at(self, theta: Array, points: Array) -> Array:
        in_z = self.layout.times(self.slopes, theta) + self.offsets
        return in_z[..., :-1] @ points.mT[..., None, :, :] + in_z[..., -1:]

    def absolute(self) -> "Coefficients":
        """Return their sizes, which give the terms that a piece's round-off is relative to."""
        return Coefficients(np.abs(self.slopes), np.abs(self.offsets), self.layout)

    def gradients(self, points: Array) -> Array:
        """Return the gradients in θ, of shape (pieces, terms, points, width)."""
        return self.gains(points) + self.slopes[:, :, -1:]

    def gains(self, shifts: Array) -> Array:
        """Return what these changes in z add to the gradients."""
        in_z = self.slopes[:, :, :-1]
        check_size(len(in_z) * in_z.shape[1] * shifts.shape[-2] * in_z.shape[3])
        if in_z.shape[3] == 1:
            return (in_z[..., 0] @ shifts.mT[..., None, :, :])[..., None]
        if in_z.shape[3] < LEAST_WIDTH:
            return shifts[..., None, None, :, :] @ in_z
        by_piece = [np.stack([product(shifts, term) for term in piece], -3) for piece in in_z]
        return np.stack(by_piece, -4)


def read_coefficients(pieces: Pieces, size: int, columns: int) -> Coefficients:
    points = FAR * np.eye(columns + 1, columns)

    def in_z(theta: Array) -> tuple[Array, Array]:
        """Return the coefficients of (z, 1), and the sizes that they are the differences of."""
        values = pieces(theta, points).copy()
        if not np.isfinite(values).all():
            raise ValueError(NOT_AFFINE.format("one is not finite for large arguments"))
        sizes = np.abs(values)
        values[..., :-1] = (values[..., :-1] - values[..., -1:]) / FAR
        sizes[..., :-1] = (sizes[..., :-1] + sizes[..., -1:]) / FAR
        return values, sizes

    def real(values: Array, sizes: Array) -> Array:
        return np.where(np.abs(values) <= 8 * EPS * sizes, 0.0, values)

    with np.errstate(all="ignore"):
        (offsets, offset_sizes), found = in_z(np.zeros(size)), []
        for entry in range(size):
            report(f"reading the loss: entry {entry:,} of {size:,}")
            values, sizes = in_z(FAR * (np.arange(size) == entry))
            if values.shape != offsets.shape:
                raise ValueError(NOT_AFFINE.format("the number of pieces or terms changes"))
            slopes = real((values - offsets) / FAR, (sizes + offset_sizes) / FAR)
            terms = np.flatnonzero(slopes.any(axis=(0, 2)))
            found.append((terms, slopes[:, terms]))
            check_size(slopes[:, terms].size * size)
        coefficients = _packed(found, real(offsets, offset_sizes))
        rng = np.random.default_rng(0)
        # No count of terms is mistaken for this many rows.
        rows = 12 + offsets.shape[1]
        for theta_size in (1e-6, 1.0, 1e6):
            probes = rng.normal(size=(rows, columns)) * np.resize([1e-6, 1.0, 1e6], (rows, 1))
            theta = theta_size * rng.normal(size=size)
            for sign in (1, -1):
                verify(pieces, coefficients, sign * theta, sign * probes)
                verify(pieces, coefficients, sign * theta, -sign * probes)
    return coefficients


def _packed(found: list[tuple[Index, Array]], offsets: Array) -> Coefficients:
    """Make coefficients from the terms that read each entry of θ, and their slopes in it."""
    readers, count = np.concatenate([terms for terms, _ in found]), offsets.shape[1]
    is_single = count > 1 and len(np.unique(readers)) == len(readers)
    width, entries = 1 if is_single else len(found), np.zeros(count, dtype=np.intp)
    check_size(offsets.size * width)
    packed = np.zeros((*offsets.shape, width))
    for entry, (terms, slopes) in enumerate(found):
        packed[..., entry % width][:, terms], entries[terms] = slopes, entry
    return Coefficients(packed, offsets, Layout(len(found), entries if is_single else None))


def verify(pieces: Pieces, coefficients: Coefficients, theta: Array, points: Array) -> None:
    given, expected = pieces(theta, points), coefficients.at(theta, points)
    if given.shape != expected.shape:
        raise ValueError(NOT_AFFINE.format("the number of pieces or terms changes"))
    sizes = coefficients.absolute().at(np.abs(theta), np.abs(points))
    wrong = np.argwhere(~(np.abs(given - expected) <= SAME_FUNCTION * sizes))
    if len(wrong):
        raise ValueError(NOT_AFFINE.format(f"piece {wrong[0, 0]} (counting from 0) is not"))
