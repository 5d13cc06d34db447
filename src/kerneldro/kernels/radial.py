"""Kernels that depend on distance alone."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from kerneldro.inputs.checks import Array, as_points, as_vector, positive
from kerneldro.inputs.labels import ByName
from kerneldro.inputs.printing import PrintsAsCall
from kerneldro.kernels.distances import median_distance
from kerneldro.kernels.double_double import Wide

Kernel = Callable[[Array, Array], Array]
BAND = 128


@dataclass(repr=False, eq=False)
class RadialKernel(PrintsAsCall, ByName, ABC):
    """A function of r = ‖z − z'‖ / bandwidth. `"median"` takes the bandwidth from the data."""

    bandwidth: Any = "median"

    def __post_init__(self) -> None:
        given = self.bandwidth
        if np.ndim(given) or isinstance(given, Mapping):
            self.bandwidth = as_vector("bandwidth", given)
            for each in self.bandwidth.tolist():
                positive("each bandwidth", each)
            self.note_labels(bandwidth=given)
        elif given != "median":
            self.bandwidth = positive("bandwidth, if not 'median',", given)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name)) for name, value in asdict(self).items()
        )

    # These three let scikit-learn search over `kernel__bandwidth`.
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return asdict(self)

    def set_params(self, **params: Any) -> Self:
        unknown = sorted(set(params) - set(self.get_params()))
        if unknown:
            raise ValueError(f"{self!r} has no parameter {unknown[0]!r}")
        if "bandwidth" in params:
            vars(self).pop("_labels", None)
        vars(self).update(vars(replace(self, **params)))
        return self

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def fitted(self, data: Array) -> Self:
        """Return the kernel with a number as its bandwidth."""
        kernel = copy.copy(self)
        if isinstance(self.bandwidth, str):
            kernel.bandwidth = median_distance(data)
        elif np.ndim(self.bandwidth) and len(self.bandwidth) != data.shape[1]:
            raise ValueError(
                f"bandwidth has {len(self.bandwidth)} entries, for {data.shape[1]} columns"
            )
        return kernel

    def __call__(self, x: Array, y: Array) -> Array:
        if isinstance(self.bandwidth, str):
            raise ValueError("bandwidth='median' needs data first: call kernel.fitted(data)")
        return self._profile(self._minus_r_squared(x, y, self.bandwidth))

    def gram(self, points: Array) -> Array:
        """Return k(points, points). Symmetry spares nearly half of the exponentials."""
        matrix = self._minus_r_squared(points, points, self.bandwidth)
        for start in range(0, len(points), BAND):
            stop = start + BAND
            matrix[start:stop, start:] = self._profile(matrix[start:stop, start:])
            matrix[stop:, start:stop] = matrix[start:stop, stop:].T
        return matrix

    def _minus_r_squared(self, x: Array, y: Array, bandwidth: Any) -> Array:
        if np.ndim(bandwidth):
            return -scipy.spatial.distance.cdist(x, y, "sqeuclidean", w=bandwidth**-2.0)
        squares = scipy.spatial.distance.cdist(x, y, "sqeuclidean")
        squares *= -1 / bandwidth**2
        return squares

    @abstractmethod
    def _profile(self, minus_r_squared: Array) -> Array:
        """Map −r² to the kernel's value. This may overwrite its argument."""

    @abstractmethod
    def wide_profile(self, r_squared: Wide) -> Wide:
        """Return the kernel's value to 30 digits."""


class GaussianKernel(RadialKernel):
    """k(z, z') = exp(−‖z − z'‖² / bandwidth²), with no factor 2, as in Zeng and Lam (2022).

    Parameters
    ----------
    bandwidth
        A positive number, one for each column, or "median" for the median distance between data
        rows.

    Raises
    ------
    ValueError
        For any other bandwidth; or for a median, if all the rows are identical.

    Examples
    --------
    >>> GaussianKernel(1.0)(np.zeros((1, 1)), np.full((1, 1), 2.0)).round(3)
    array([[0.018]])
    """

    def _minus_r_squared(self, x: Array, y: Array, bandwidth: Any) -> Array:
        middle = np.mean(x, axis=0)
        left, right = (x - middle) / bandwidth, (y - middle) / bandwidth
        left_squares = np.einsum("ij,ij->i", left, left)
        if left_squares.max() > 10:
            return super()._minus_r_squared(x, y, bandwidth)
        # One matrix product is several times faster, and as accurate this near the middle.
        right_squares = np.einsum("ij,ij->i", right, right)
        return (
            np.column_stack([2 * left, -left_squares, np.ones(len(x))])
            @ np.column_stack([right, np.ones(len(y)), -right_squares]).T
        )

    def _profile(self, minus_r_squared: Array) -> Array:
        return np.exp(minus_r_squared, out=minus_r_squared)

    def wide_profile(self, r_squared: Wide) -> Wide:
        return (-r_squared).exp()


class LaplaceKernel(RadialKernel):
    """k(z, z') = exp(−‖z − z'‖ / bandwidth), with the Euclidean norm.

    Parameters
    ----------
    bandwidth
        A positive number, one for each column, or "median" for the median distance between data
        rows.

    Raises
    ------
    ValueError
        For any other bandwidth; or for a median, if all the rows are identical.

    Examples
    --------
    >>> LaplaceKernel(1.0)(np.zeros((1, 1)), np.full((1, 1), 2.0)).round(3)
    array([[0.135]])
    """

    def _profile(self, minus_r_squared: Array) -> Array:
        return np.exp(-np.sqrt(-minus_r_squared))

    def wide_profile(self, r_squared: Wide) -> Wide:
        return (-r_squared.sqrt()).exp()


@dataclass(repr=False, eq=False)
class MaternKernel(RadialKernel):
    """The Matérn kernel of smoothness `nu`, with s = sqrt(2·nu)·‖z − z'‖ / bandwidth.

    It is exp(−s) for nu = 0.5, (1 + s)·exp(−s) for 1.5, and (1 + s + s²/3)·exp(−s) for 2.5.

    Parameters
    ----------
    bandwidth
        A positive number, one for each column, or "median" for the median distance between data
        rows.
    nu
        0.5, 1.5 or 2.5.

    Raises
    ------
    ValueError
        For any other values; or for a median, if all the rows are identical.

    Examples
    --------
    >>> MaternKernel(1.0)(np.zeros((1, 1)), np.full((1, 1), 2.0)).round(3)
    array([[0.14]])
    """

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5; got {self.nu!r}")

    def _profile(self, minus_r_squared: Array) -> Array:
        s = np.sqrt(-2 * self.nu * minus_r_squared)
        return (1 + s * ((self.nu > 1) + (self.nu > 2) * s / 3)) * np.exp(-s)

    def wide_profile(self, r_squared: Wide) -> Wide:
        s = (r_squared * (2 * self.nu)).sqrt()
        return (s * (s * float(self.nu > 2) / 3.0 + float(self.nu > 1)) + 1.0) * (-s).exp()


def fit_kernel(kernel: Kernel | None, data: Array, support: Array) -> Kernel:
    """Fix a built-in kernel's bandwidth on `data`, or check the user's kernel on `support`."""
    if kernel is None:
        kernel = GaussianKernel()
    if isinstance(kernel, RadialKernel):
        return kernel.fitted(data)
    if not callable(kernel) or isinstance(kernel, type):
        raise ValueError(
            f"kernel must be like GaussianKernel(), or a function k(x, y); got {kernel!r}"
        )
    probe = support[:: math.ceil(len(support) / 1000)]
    gram = as_points("the kernel's matrix", kernel(probe, probe))
    if gram.shape != (len(probe), len(probe)):
        raise ValueError(f"kernel(x, y) must have shape (len(x), len(y)); got {gram.shape}")
    noise = 1e-10 * np.abs(gram).max()
    if np.abs(gram - gram.T).max() > noise or np.linalg.eigvalsh(gram)[0] < -noise * len(gram):
        raise ValueError("kernel must be symmetric and positive semidefinite; on the data it isn't")
    return kernel
