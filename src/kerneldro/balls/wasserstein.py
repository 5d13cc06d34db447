"""The Wasserstein ball: on the whole space, on a box, or on a finite support."""

from __future__ import annotations

import copy
import math
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.base import AmbiguitySet, Ball
from kerneldro.balls.box import Box
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.balls.finite_transport import FiniteSupport
from kerneldro.balls.label_flips import LabelFlips
from kerneldro.balls.transport_cost import TransportCost
from kerneldro.balls.whole_space import RootMeanSquare, WholeSpace
from kerneldro.inputs.checks import Array, as_limits, one_of, positive
from kerneldro.losses.base import Loss

#: Data rows times support points: the estimators' 100,000 rows, with their extra support.
MOST_PAIRS = 10_100_000_000


class WassersteinBall(Ball):
    """The distributions that the data can be moved to, with (E ‖move‖^order)^(1/order) ≤ radius.

    On the whole space or a box, a regression's target moves like any column, and by default class
    labels stay.

    Parameters
    ----------
    radius
        At least 0, in the data's units. `solve_path` needs none.
    norm
        1, 2 or `np.inf`.
    order
        1, or 2 for `SquaredError` or a finite support.
    domain
        "space", where order 1 gives ERM plus radius times the loss's Lipschitz constant in z; a
        `Box`, for a loss that is piecewise linear in z; or "support", for any loss, where mass
        moves between the data and `extra_support`.
    extra_support
        More points, as rows, for `domain="support"`.
    cost
        A positive number for each column, or for each of a classifier's features. A move's length
        is then ‖cost·move‖, and `np.inf` holds a column still.
    label_cost
        What changing a class label adds to that. On the whole space the default is `np.inf`, and a
        box takes no other. On a support, by default, a label counts as a column.

    Raises
    ------
    ValueError
        When it is solved, if it does not take the loss. The message names one that does.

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

    norm: float
    order: int
    domain: str | Box
    cost: Array | None = None
    label_cost: float | None = None
    _class_labels: Array | None = None

    def __init__(
        self,
        radius: float | None = None,
        *,
        norm: float = 2,
        order: int = 1,
        domain: str | Box = "space",
        extra_support: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        label_cost: float | None = None,
    ) -> None:
        super().__init__(radius, extra_support=extra_support)
        if not isinstance(norm, Real) or isinstance(norm, bool) or norm not in (1, 2, math.inf):
            raise ValueError(
                f"norm must be 1, 2 or np.inf; got {norm!r}. To weigh the columns, use `cost`."
            )
        self.cost = None if cost is None else as_limits("cost", cost)
        if self.cost is not None and not (self.cost > 0).all():
            raise ValueError(f"each cost must be above 0, or np.inf; got {cost!r}")
        self.note_labels(cost=cost)
        if label_cost is not None:
            self.label_cost = (
                math.inf if label_cost == math.inf else positive("label_cost", label_cost)
            )
        if isinstance(order, bool) or order not in (1, 2):
            raise ValueError(f"order must be 1 or 2; got {order!r}")
        self.norm, self.order = norm if math.isinf(norm) else int(norm), int(order)
        self.domain = domain
        if not isinstance(domain, Box):
            self.domain = one_of("domain, if not a Box,", domain, ("space", "support"))
        if self.domain != "support" and self.extra_support is not None:
            raise ValueError("extra_support needs domain='support'; any other has every point")

    def suited_to(self, loss: Loss) -> Self:
        if self.label_cost is None:
            return self
        if self.label_cost < math.inf and not loss.has_labels:
            raise ValueError(
                f"label_cost is for a classifier, and {type(loss).__name__} has no class labels. "
                "Give a regression's target its cost in `cost`."
            )
        twin = copy.copy(self)
        twin._class_labels = loss.labels
        twin.label_cost = self.label_cost if loss.has_labels else None
        return twin

    def check(self, loss: Loss, name: str, points: Array) -> None:
        if self.cost is not None and self.cost.ndim:
            columns, given = points.shape[1], len(self.cost)
            if given not in (columns, columns - loss.has_labels):
                raise ValueError(f"cost has {given} entries, but {name} has {columns} columns")
            is_unused = self.domain != "support" and self.label_cost is None
            if loss.has_labels and given == columns and self.cost[-1] < math.inf and is_unused:
                raise ValueError(
                    "the last column is a class label: leave it out of cost, and give label_cost"
                )
        if isinstance(self.domain, Box):
            self.domain.sides(points, loss.has_labels, name)

    def bind(self, support: Array, centre: Array) -> AmbiguitySet:
        costs, columns = self.cost, support.shape[1]
        if costs is not None:
            costs = np.append(costs, 1.0)[:columns] if costs.ndim else np.full(columns, costs)
        if self.domain == "support":
            if (pairs := np.count_nonzero(centre) * len(support)) > MOST_PAIRS:
                raise ValueError(
                    f"WassersteinBall(domain='support') takes at most {MOST_PAIRS:,} pairs of a "
                    f"data row and a support point; got {pairs:,}. For "
                    "SquaredError, order=2 on the whole space has no such limit."
                )
            return FiniteSupport(
                support, centre, TransportCost(self.norm, self.order, costs, self.label_cost)
            )
        moving = support, centre, self.norm, None if costs is None else 1 / costs
        is_whole_space = not isinstance(self.domain, Box) or self.domain.is_everything
        if self.label_cost is not None and self.label_cost < math.inf:
            if not is_whole_space or self.order == 2 or self._class_labels is None:
                raise ValueError(
                    "a finite label_cost needs order=1 and no domain, which holds this ball and so "
                    "bounds its value; or domain='support'"
                )
            return LabelFlips(*moving, self._class_labels, self.label_cost)
        if is_whole_space:
            return (WholeSpace if self.order == 1 else RootMeanSquare)(*moving)
        if self.order == 2:
            raise ValueError(
                "a Wasserstein ball of order 2 takes no box. The nearest that solve hold this one, "
                "so they bound its value: order=2 with no domain for SquaredError, and order=1 on "
                "the box for a piecewise-linear loss."
            )
        assert isinstance(self.domain, Box)
        return BoxTransport(*moving, self.domain)
