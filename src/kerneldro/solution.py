"""What a solve returns, and what it raises when it cannot prove its answer."""

from collections.abc import Callable
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from kerneldro.checks import Array, as_points


class SolverError(RuntimeError):
    """No solver reached a certified gap within the tolerance."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A decision, with the evidence that it is optimal.

    The optimal value lies in [`lower_bound`, `value`], and `value` bounds the worst-case
    expected loss of `theta`. `weights` on the rows of `support` (data rows first) are a worst
    case for `theta`; both are None where no distribution attains it. `lower_bound_proved` is
    False where the lower bound rests on a numerical minimum of the user's own loss.
    """

    theta: Array
    value: float
    lower_bound: float
    radius: float
    solver: str
    lower_bound_proved: bool
    support: Array | None = field(repr=False)
    weights: Array | None = field(repr=False)
    _majorant: Callable[[Array], Array] | None = field(default=None, repr=False)

    @property
    def gap(self) -> float:
        """The absolute duality gap."""
        return self.value - self.lower_bound

    def majorant(self, z: ArrayLike) -> Array:
        """Evaluate the dual function f0 + f at each row of `z`.

        It lies above the loss on the support. Wherever else it does, `value` would still be an
        upper bound if those points joined the support.
        """
        if self._majorant is None or self.support is None:
            raise ValueError("only a solution for an MMDBall of positive radius has a majorant")
        columns = self.support.shape[1]
        points = as_points("z", z)
        if columns > 1 and points.shape == (columns, 1):
            points = points.T
        return self._majorant(as_points("z", points, columns))
