"""The Wasserstein ball: on the whole space, on a box, or on a finite support."""

import math

from numpy.typing import ArrayLike

from kerneldro.balls.base import Ball, Region
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.balls.finite_transport import FiniteSupport
from kerneldro.balls.whole_space import RootMeanSquare, WholeSpace
from kerneldro.checks import Array, one_of
from kerneldro.domains import Box
from kerneldro.losses.base import Loss

#: Data rows times support points: the estimators' 100,000 rows, with their extra support.
MOST_PAIRS = 10_100_000_000


class WassersteinBall(Ball):
    """The distributions that the data can be moved to, with (E ‖move‖^order)^(1/order) ≤ radius.

    On the whole space or a box, a regression's target moves like any column, and class labels stay.

    Parameters
    ----------
    radius : at least 0, in the data's units. `solve_path` needs none.
    norm : 1, 2 or `np.inf`.
    order : 1, or 2 for `SquaredError` or a finite support.
    domain : "space", where order 1 gives ERM plus radius times the loss's Lipschitz constant in z;
        a `Box`, for a loss that is piecewise linear in z; or "support", for any loss, where mass
        moves between the data and `extra_support`. There whole rows count, labels too.
    extra_support : more points, as rows, for `domain="support"`.

    Raises
    ------
    ValueError : when it is solved, if it does not take the loss. The message names one that does.

    Examples
    --------
    >>> import kerneldro as kd
    >>> loss = kd.Newsvendor(holding=1, backorder=4)
    >>> round(kd.solve(loss, [1.0, 2.0], WassersteinBall(0.1)).value, 9)  # ERM's 0.5, plus 4·radius
    0.9

    References
    ----------
    Mohajerin Esfahani and Kuhn (2018), "Data-driven distributionally robust optimization using the
    Wasserstein metric".
    """

    def __init__(
        self,
        radius: float | None = None,
        *,
        norm: float = 2,
        order: int = 1,
        domain: str | Box = "space",
        extra_support: ArrayLike | None = None,
    ) -> None:
        super().__init__(radius, extra_support=extra_support)
        if isinstance(norm, bool) or norm not in (1, 2, math.inf):
            raise ValueError(f"norm must be 1, 2 or np.inf; got {norm!r}")
        if isinstance(order, bool) or order not in (1, 2):
            raise ValueError(f"order must be 1 or 2; got {order!r}")
        self.norm, self.order = norm if math.isinf(norm) else int(norm), int(order)
        self.domain = domain
        if not isinstance(domain, Box):
            self.domain = one_of("domain, if not a Box,", domain, ("space", "support"))
        if self.domain != "support" and self.extra_support is not None:
            raise ValueError("extra_support needs domain='support'; any other has every point")

    def check(self, loss: Loss, name: str, points: Array) -> None:
        if isinstance(self.domain, Box):
            self.domain.sides(points, loss.has_labels, name)

    def bind(self, support: Array, centre: Array, data_rows: int) -> Region:
        if self.domain == "support":
            if data_rows * len(support) > MOST_PAIRS:
                raise ValueError(
                    f"WassersteinBall(domain='support') takes at most {MOST_PAIRS:,} pairs of a "
                    f"data row and a support point; got {data_rows * len(support):,}. For "
                    "SquaredError, order=2 on the whole space has no such limit."
                )
            return FiniteSupport(support, centre, self.norm, self.order)
        if not isinstance(self.domain, Box) or self.domain.is_everything:
            return (WholeSpace if self.order == 1 else RootMeanSquare)(support, centre, self.norm)
        if self.order == 2:
            raise ValueError(
                "a Wasserstein ball of order 2 takes no box. The nearest that solve hold this one, "
                "so they bound its value: order=2 with no domain for SquaredError, and order=1 on "
                "the box for a piecewise-linear loss."
            )
        return BoxTransport(support, centre, self.norm, self.domain)
