"""What solvers and the certificate need from a loss."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.checks import Array, Index, as_points, as_vector


class Minimum(NamedTuple):
    """A minimiser of a weighted loss, and a value that no θ can go below."""

    x: Array
    lower_bound: float
    attained: bool = True


class Loss(ABC):
    """A loss l(θ, z) that is convex in θ."""

    def __call__(self, theta: ArrayLike, points: ArrayLike) -> Array:
        """Return the loss of `theta` at each row of `points`."""
        rows = as_points("points", points)
        self.check("points", rows)
        return self.values(as_vector("theta", theta, self.theta_size(rows.shape[1])), rows)

    def why_unattained(self) -> str:
        return "the loss has no minimum on these points: it falls for ever in some direction of θ"

    def check(self, name: str, points: Array) -> None:  # noqa: B027
        """Raise ValueError if the loss is not defined on these rows."""

    @abstractmethod
    def theta_size(self, columns: int) -> int: ...

    @abstractmethod
    def values(self, theta: Array, points: Array) -> Array: ...

    @abstractmethod
    def bind(self, points: Array) -> "Objective": ...

    def lipschitz(self, theta: Array) -> float:
        """The Lipschitz constant of l(θ, ·), which must also be convex."""
        raise ValueError(
            f"WassersteinBall(domain='space') needs the loss's Lipschitz constant in z, which "
            f"{type(self).__name__} does not know; use domain='support'"
        )

    def transported(self, theta: Array, points: Array, weights: Array, radius: float) -> Array:
        """Move the rows a mean distance of at most `radius`, the way that hurts `theta` most."""
        return points


class Objective(ABC):
    """A loss on fixed points, as a function of well-scaled coordinates x."""

    loss: Loss
    size: int
    #: Losses below this are round-off, so tolerances are never taken relative to less.
    floor: float = 0.0
    lower_bound_proved = True

    def theta(self, x: Array) -> Array:
        return x.copy()

    @abstractmethod
    def values(self, x: Array) -> Array: ...

    @abstractmethod
    def minimise(self, weights: Array, start: Array | None = None) -> Minimum:
        """Minimise Σ weights·loss."""

    def lipschitz(self, x: Array) -> float:
        return self.loss.lipschitz(self.theta(x))


class Differentiable(Objective):
    """Each point's loss is the largest of some smooth convex pieces."""

    def values(self, x: Array) -> Array:
        return self.pieces(x).max(axis=0)

    @abstractmethod
    def pieces(self, x: Array) -> Array:
        """Shape (pieces, points)."""

    @abstractmethod
    def jacobian(self, x: Array) -> Array:
        """Shape (pieces, points, size)."""

    @abstractmethod
    def hessian(self, x: Array, weights: Array) -> Array:
        """The Hessian of Σ weights·loss, which the pieces share."""

    @abstractmethod
    def restricted(self, rows: Index) -> "Differentiable":
        """The same objective, in the same coordinates, on some of the points."""


class Conic(Objective):
    @abstractmethod
    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        """The losses as a CVXPY expression of the variable x, and the constraints on x."""


class Lipschitz(Objective):
    @abstractmethod
    def minimise_with_lipschitz(self, weights: Array, radius: float) -> Minimum:
        """Minimise Σ weights·loss + radius·Lip(θ)."""

    @abstractmethod
    def conic_lipschitz(self, x: Any) -> Any: ...


class ShiftedQuadratic(Objective):
    """Losses unit²·(½‖x‖² + zᵀx), for z in `scaled_points`."""

    unit: float
    scaled_points: Array

    @abstractmethod
    def exact_saddle(self, weights: Array) -> tuple[Array, Array] | None:
        """Weights near these and an x that minimises them, at which all losses are equal."""


class FixedTheta(Differentiable, Conic, Lipschitz):
    """The losses of one θ, with nothing left to choose. It turns any solver into `worst_case`."""

    size = 0

    def __init__(self, loss: Loss, theta: Array, points: Array) -> None:
        self.loss, self._theta, self._points = loss, theta, points
        self._values = loss.values(theta, points)
        self.floor = 1e-5 * float(np.abs(self._values).max())

    def theta(self, x: Array) -> Array:
        return self._theta.copy()

    def pieces(self, x: Array) -> Array:
        return self._values[None]

    def jacobian(self, x: Array) -> Array:
        return np.zeros((1, len(self._values), 0))

    def hessian(self, x: Array, weights: Array) -> Array:
        return np.zeros((0, 0))

    def restricted(self, rows: Index) -> Differentiable:
        return FixedTheta(self.loss, self._theta, self._points[rows])

    def minimise(self, weights: Array, start: Array | None = None) -> Minimum:
        return Minimum(np.zeros(0), float(weights @ self._values))

    def minimise_with_lipschitz(self, weights: Array, radius: float) -> Minimum:
        mean = self.minimise(weights).lower_bound
        return Minimum(np.zeros(0), mean + radius * self.loss.lipschitz(self._theta))

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        return self._values, []

    def conic_lipschitz(self, x: Any) -> Any:
        return self.loss.lipschitz(self._theta)
