"""Read the coefficients of a function that is affine in θ and in z, or find that it is not."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerneldro.checks import Array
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
    """What the user's function returned, as an array of shape (pieces, terms, rows)."""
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


def read_coefficients(pieces: Pieces, size: int, columns: int) -> Array:
    """C of shape (pieces, terms, columns + 1, size + 1), with each piece (z, 1)·C·(θ, 1)."""
    points = FAR * np.eye(columns + 1, columns)
    with np.errstate(all="ignore"):
        check_size(pieces(np.zeros(size), points).size * (size + 1))
        far = np.stack([pieces(theta, points) for theta in FAR * np.eye(size + 1, size)], axis=-1)
        coefficients, sizes = far.copy(), np.abs(far)
        for axis in (-1, -2):
            view, size_view = np.moveaxis(coefficients, axis, 0), np.moveaxis(sizes, axis, 0)
            view[:-1] = (view[:-1] - view[-1]) / FAR
            size_view[:-1] = (size_view[:-1] + size_view[-1]) / FAR
        coefficients[np.abs(coefficients) <= 8 * EPS * sizes] = 0
        if not np.isfinite(coefficients).all():
            raise ValueError(NOT_AFFINE.format("one is not finite for large arguments"))
        rng = np.random.default_rng(0)
        # No count of terms is mistaken for this many rows.
        rows = 12 + coefficients.shape[1]
        for theta_size in (1e-6, 1.0, 1e6):
            probes = rng.normal(size=(rows, columns)) * np.resize([1e-6, 1.0, 1e6], (rows, 1))
            theta = theta_size * rng.normal(size=size)
            for sign in (1, -1):
                verify(pieces, coefficients, sign * theta, sign * probes)
                verify(pieces, coefficients, sign * theta, -sign * probes)
    return coefficients


def evaluate(coefficients: Array, theta: Array, points: Array) -> Array:
    in_z = coefficients[..., :-1] @ theta + coefficients[..., -1]
    return in_z[..., :-1] @ points.T + in_z[..., -1:]


def magnitudes(coefficients: Array, theta: Array, points: Array) -> Array:
    """The sum of the sizes of each piece's terms, which its round-off is relative to."""
    return evaluate(np.abs(coefficients), np.abs(theta), np.abs(points))


def verify(pieces: Pieces, coefficients: Array, theta: Array, points: Array) -> None:
    given, expected = pieces(theta, points), evaluate(coefficients, theta, points)
    if given.shape != expected.shape:
        raise ValueError(NOT_AFFINE.format("the number of pieces or terms changes"))
    wrong = np.argwhere(
        ~(np.abs(given - expected) <= SAME_FUNCTION * magnitudes(coefficients, theta, points))
    )
    if len(wrong):
        raise ValueError(NOT_AFFINE.format(f"piece {wrong[0, 0]} (counting from 0) is not"))
