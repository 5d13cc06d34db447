"""The decision problem in CVXPY, from which a master is compiled.

Its variables are θ, a level for the objective and for each risk limit, and what bounds the rows'
losses. The ball enters either by its dual, or later by cuts that tie each level to those losses.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import ConicSet
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.balls.whole_space import WholeSpace
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.cvxpy_constraints import CvxpyConstraints
from kerneldro.numerics.big_m import without_big_m
from kerneldro.numerics.cvxpy_bridge import quiet_sums
from kerneldro.numerics.feasible import Limits
from kerneldro.numerics.standard_form import StandardForm, standard_form
from kerneldro.numerics.vertices import repaired
from kerneldro.solvers.cuts.risks import Risk, in_theta


class Columns(NamedTuple):
    """Where one risk's variables are among the tracked ones."""

    #: Its worst case, and its tail's threshold τ.
    level: int
    threshold: int
    #: Each row's loss, and what the weights multiply: that, or its tail's integrand.
    losses: Index
    weighed: Index


class MasterModel:
    """Minimise the first risk's level, with every other's at most its limit.

    With a `radius`, the levels are the ball's worst cases. With none, they lie above the centre's
    means, and cuts must raise them. With `by_tangents`, the same holds for second stages' losses,
    which start from their tangents at that θ. With `by_means`, no row has a variable, and the cuts
    are tangents of whole means.
    """

    @quiet_sums()
    def __init__(
        self,
        risks: list[Risk],
        owners: list[Loss],
        size: int,
        radius: float | None = None,
        by_tangents: Array | None = None,
        by_means: bool = False,
    ) -> None:
        import cvxpy as cp

        self.theta, self.radius, self.by_means = cp.Variable(size), radius, by_means
        self.tracked = [self.theta]
        self.places: list[Columns] = []
        self.constraints: list[Any] = []
        self.whole = np.full(size, False)
        #: The user's constraints on θ: those in CVXPY, and the bounds and linear ones.
        self._stated: list[Any] = []
        self._linear: list[Limits] = []
        for loss in owners:
            own = loss.theta_size(risks[0].points.shape[1])
            self.whole[:own] |= loss.integer_entries(own)
            theta = self.theta[:own] if own < size else self.theta
            self._stated += (stated := loss.stated_constraints(theta))
            self.constraints += stated
            if not isinstance(loss, ConvexLoss) and (feasible := loss.feasible(own)) is not None:
                self._linear.append(feasible.given)
                self.constraints.append(feasible.given.matrix @ theta <= feasible.given.right_sides)
        self.has_tangents = [
            by_tangents is not None and bool(risk.second_stage and risk.second_stage.has_tangents)
            for risk in risks
        ]
        for risk, is_cut in zip(risks, self.has_tangents, strict=True):
            self._add_risk(risk, by_tangents if is_cut else None)

    @cached_property
    def form(self) -> StandardForm:
        form = standard_form(self.tracked, self.constraints)
        form.is_integer[form.tracked[: len(self.whole)]] |= self.whole
        return without_big_m(form)

    @cached_property
    def _check(self) -> CvxpyConstraints:
        return CvxpyConstraints(self._stated, self.theta, holding_others=True)

    def feasible_theta(self, theta: Array, columns: Array) -> Array | None:
        """Return a θ close by that meets the user's own constraints, given the other variables."""
        sets = self._linear
        if self._stated:
            self.form.assign(columns)
            sets = [*sets, self._check.linear_limits()]
        if (found := repaired(theta, sets, self.whole)) is None:
            return None
        return found if self._check.curved_hold(found, found + np.abs(found).max()) else None

    def _track(self, size: int) -> tuple[Any, Index]:
        import cvxpy as cp

        start = sum(each.size for each in self.tracked)
        self.tracked.append(cp.Variable(size))
        return self.tracked[-1], start + np.arange(size)

    def _add_risk(self, risk: Risk, tangents_at: Array | None) -> None:
        import cvxpy as cp

        theta, count = risk.entries(self.theta, risk.points), len(risk.points)
        (level, threshold), places = self._track(2)
        if self.by_means:
            self.places.append(Columns(int(places[0]), int(places[1]), places[:0], places[:0]))
            for in_tail in np.zeros(count), np.ones(count):
                tangent = risk.mean_tangent(
                    np.zeros(self.theta.size), risk.ambiguity_set.centre, in_tail
                )
                self.constraints.append(tangent @ cp.hstack([self.theta, threshold, 1.0]) <= level)
            return
        losses, of_losses = weighed, of_weighed = self._track(count)
        if tangents_at is None:
            stated, own = _stated(risk.loss, theta, risk.points)
            self.constraints.extend(own)
        else:
            values, gradients = risk.rows_at(tangents_at)
            stated = values + gradients @ (theta - risk.entries(tangents_at, risk.points))
        self.constraints.append(stated <= losses)
        measure = risk.measure
        if risk.tail < 1:
            weighed, of_weighed = self._track(count)
            below = measure.mean_weight * losses + measure.tail_weight * threshold
            beyond = measure.tail_weight / risk.tail * (losses - threshold)
            self.constraints += [below <= weighed, below + beyond <= weighed]
        self.places.append(Columns(int(places[0]), int(places[1]), of_losses, of_weighed))
        self.constraints.append(self._worst(risk, theta, threshold, weighed) <= level)

    def _worst(self, risk: Risk, theta: Any, threshold: Any, weighed: Any) -> Any:
        import cvxpy as cp

        ambiguity_set, loss, radius = risk.ambiguity_set, risk.moved_loss, self.radius
        if radius is None:
            return ambiguity_set.centre @ weighed
        assert isinstance(ambiguity_set, ConicSet)
        if isinstance(ambiguity_set, WholeSpace):
            radius *= risk.measure.steepest
        elif isinstance(ambiguity_set, BoxTransport):
            if loss is not risk.loss:
                theta = cp.hstack([theta, cp.reshape(threshold, 1, order="C")])
            loss = ambiguity_set.separable(loss)
        dual = ambiguity_set.conic(
            in_theta(loss, risk.points, theta.size), theta, weighed, radius, 1.0
        )
        self.constraints += dual.constraints
        return dual.value


def _stated(loss: Loss, theta: Any, points: Array) -> tuple[Any, list[Any]]:
    """Return the rows' losses, and the constraints on their own variables."""
    if isinstance(loss, ConvexLoss):
        return loss.stated(theta, points)
    if not (objective := in_theta(loss, points, theta.size)).has_cvxpy_form:
        raise ValueError(
            f"risk limits and CVXPY constraints need a loss with a CVXPY form, and "
            f"{type(loss).__name__} has none; write it as a ConvexLoss"
        )
    return objective.conic(theta)
