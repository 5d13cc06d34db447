"""Turn a caller's arguments into clean values, or say what is wrong with them."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]  # Of float64. NumPy's stubs give a weighted bincount as integers.
Index = NDArray[np.intp]

# Past this size a squared distance or a squared loss overflows.
LARGEST_ENTRY = 1e100
#: A sparse matrix is filled in, and then takes 400 MB.
MOST_SPARSE_ENTRIES = 50_000_000


class RowError(ValueError):
    """It may blame one row, whose number then takes the place of "{row}" in the message."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row

    def __str__(self) -> str:
        return str(self.args[0]).replace("{row}", f"row {self.row} (counting from 0)")


@contextmanager
def numbered_as(numbers: Index) -> Iterator[None]:
    """Make an error in work on some of the rows give its row's number among them all."""
    try:
        yield
    except RowError as error:
        if error.row is not None and error.row < len(numbers):
            error.row = int(numbers[error.row])
        raise


def _filled(name: str, values: Any) -> Any:
    if type(values).__name__ == "MaskedArray" and values.mask.any():
        raise ValueError(
            f"{name} has a masked entry in {_place(np.argwhere(np.atleast_1d(values.mask))[0])}; "
            "remove that row, or fill it in"
        )
    if not hasattr(values, "toarray"):
        return list(values.values()) if isinstance(values, Mapping) else values
    if math.prod(values.shape) > MOST_SPARSE_ENTRIES:
        raise ValueError(
            f"{name} is a sparse matrix of shape {values.shape}, and may have at most "
            f"{MOST_SPARSE_ENTRIES:,} entries, zeros included"
        )
    return values.toarray()


def _place(place: Index) -> str:
    return f"row {place[0]}, column {place[1] if len(place) > 1 else 0} (counting from 0)"


def _as_finite(name: str, values: ArrayLike) -> Array:
    values = _filled(name, values)
    try:
        if np.iscomplexobj(np.asarray(values)):
            raise TypeError("found complex numbers")
        array = np.array(values, dtype=float, order="C", ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    usable = np.abs(array) <= LARGEST_ENTRY
    if not usable.all():
        place = np.argwhere(~usable)[0]
        entry = array[tuple(place)]
        raise ValueError(
            f"{name} has {'NaN' if np.isnan(entry) else entry} in {_place(place)}; every "
            f"entry must be finite and at most {LARGEST_ENTRY:g} in size"
        )
    return array


def as_points(name: str, values: ArrayLike, columns: int | None = None) -> Array:
    """Return a private (rows, columns) copy. A flat array is one column."""
    points = _as_finite(name, values)
    if points.ndim == 1:
        points = points[:, None]
    if points.ndim != 2 or points.size == 0:
        raise ValueError(f"{name} must have shape (rows, columns), not empty; got {points.shape}")
    if columns is not None and points.shape[1] != columns:
        raise ValueError(f"{name} must have {columns} columns; got {points.shape[1]}")
    return points


def as_vector(name: str, values: ArrayLike, length: int | None = None) -> Array:
    vector = _as_finite(name, values)
    if vector.ndim != 1 or (length is not None and len(vector) != length):
        wanted = "be one-dimensional" if length is None else f"have shape ({length},)"
        raise ValueError(f"{name} must {wanted}; got shape {vector.shape}")
    return vector


def as_number(what: str, value: Any) -> float:
    """Check the result of the user's function `what`."""
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    is_single = np.size(value) == 1
    if not (is_single and isinstance(np.ravel(value)[0], Real | np.bool_) and np.isfinite(value)):
        shown = repr(value) if is_single else f"shape {np.shape(value)}"
        raise ValueError(f"{what} must return one finite number; got {shown}")
    return float(np.ravel(value)[0])


def as_limits(name: str, values: Any) -> Array:
    """Return a number or a vector, in which infinities are allowed."""
    try:
        limits = np.array(
            list(values.values()) if isinstance(values, Mapping) else values, dtype=float
        )
    except (TypeError, ValueError):
        limits = np.array(np.nan)
    if limits.ndim > 1 or np.isnan(limits).any():
        raise ValueError(f"{name} must be a number or a list of numbers, not NaN; got {values!r}")
    return limits


def as_distribution(name: str, values: ArrayLike | None, length: int) -> Array:
    """Return weights that sum to one; uniform ones for None."""
    if values is None:
        return np.full(length, 1 / length)
    weights = as_vector(name, values, length)
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"{name} must be at least 0; row {row} is {weights[row]}")
    if not weights.any():
        raise ValueError(f"{name} is zero in every row; at least one weight must be positive")
    return weights / weights.sum()


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def non_negative(name: str, value: Any) -> float:
    if not _is_finite_number(value) or value < 0:
        raise ValueError(f"{name} must be a finite number, at least 0; got {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not _is_finite_number(value) or value <= 0:
        raise ValueError(f"{name} must be a finite number above 0; got {value!r}")
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not _is_finite_number(value) or not 0 < value < 1:
        raise ValueError(f"{name} must be a number strictly between 0 and 1; got {value!r}")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def one_of(name: str, value: Any, options: tuple[str, ...]) -> str:
    """Return the option that `value` names, in any letter case."""
    if not isinstance(value, str) or value.lower() not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}")
    return value.lower()
