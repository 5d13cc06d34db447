"""The generic tool: each pair of loss and ball, written by hand in CVXPY as its usual dual."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist, pdist

import kerneldro as kd

DUAL_NORMS = {1: "inf", 2: 2, np.inf: 1}


@dataclass
class Model:
    """A loss in CVXPY. What all rows share is kept out of the rows' constraints."""

    rows: Any
    shared: Any = 0.0
    constraints: list[Any] = field(default_factory=list)
    #: The steepest gradients in z, whose longest is the Lipschitz constant.
    steepest: list[Any] = field(default_factory=list)
    #: For a loss that is piecewise affine in z: each piece's values, and its slope.
    pieces: list[tuple[Any, Any]] = field(default_factory=list)
    #: The sign that the slopes have in each row.
    signs: Any = 1.0


def _linear_model(loss: Any, data: np.ndarray) -> Model:
    x, y = data[:, :-1], data[:, -1]
    beta, intercept = cp.Variable(x.shape[1]), cp.Variable()
    shared = loss.l2 / 2 * cp.sum_squares(beta) if loss.l2 else 0.0
    if loss.has_labels:
        scores, slope, signs = loss.margin - cp.multiply(y, x @ beta + intercept), beta, -y
    else:
        scores, slope, signs = x @ beta + intercept - y, cp.hstack([beta, -1.0]), np.ones(len(y))
    if isinstance(loss, kd.SquaredError):
        return Model(cp.square(scores), shared, steepest=[slope], pieces=[(scores, slope)])
    steepest = [loss.steepness * slope]
    if isinstance(loss, kd.Logistic):
        return Model(cp.logistic(scores), shared, steepest=steepest)
    if isinstance(loss, kd.Huber):
        return Model(cp.huber(scores, loss.delta) / 2, shared, steepest=steepest)
    low, high = loss.slope_range
    pieces = [(side * scores, side * slope) for side in (low, high)]
    # With cp.pos in its place, CVXPY 1.9 gives HiGHS wrong bounds for the hinge.
    rows = low * scores + (high - low) * (excess := cp.Variable(len(y), nonneg=True))
    return Model(rows, shared, [scores <= excess], steepest, pieces, signs)


def _multinomial(loss: Any, data: np.ndarray) -> Model:
    x, labels = data[:, :-1], np.eye(loss.classes)[data[:, -1].astype(int)]
    beta, intercepts = cp.Variable((x.shape[1], loss.classes)), cp.Variable((1, loss.classes))
    scores = x @ beta + np.ones((len(x), 1)) @ intercepts
    rows = cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(labels, scores), axis=1)
    steepest = [beta[:, j] - beta[:, k] for j in range(loss.classes) for k in range(j)]
    return Model(rows, loss.l2 / 2 * cp.sum_squares(beta), steepest=steepest)


def _portfolio(loss: Any, data: np.ndarray) -> Model:
    shares, tau = cp.Variable(data.shape[1], nonneg=True), cp.Variable()
    costs, tail = cp.Variable(len(data)), loss.weight / loss.alpha
    constraints = [cp.sum(shares) == 1, costs == -data @ shares]
    if loss.constraints is not None:
        constraints.append(loss.constraints.A @ shares <= loss.constraints.ub)
    pieces = [(costs, -shares), (costs + tail * (costs - tau), -(1 + tail) * shares)]
    rows = costs + tail * cp.pos(costs - tau)
    return Model(rows, loss.weight * tau, constraints, [pieces[1][1]], pieces)


def _newsvendor(loss: Any, data: np.ndarray) -> Model:
    orders = cp.Variable((1, data.shape[1]), nonneg=True)
    left = np.ones((len(data), 1)) @ orders - data
    rows = cp.sum(loss.holding * left + (loss.holding + loss.backorder) * cp.pos(-left), axis=1)
    steepest = cp.Constant(np.full(data.shape[1], max(loss.holding, loss.backorder)))
    pieces = [(loss.holding * left, -loss.holding), (-loss.backorder * left, loss.backorder)]
    return Model(rows, steepest=[steepest], pieces=pieces)


def _quadratic(loss: Any, data: np.ndarray) -> Model:
    offset = cp.Variable(data.shape[1])
    rows = data @ offset
    return Model(rows, cp.sum_squares(offset) / 2, [], [offset], [(rows, offset)])


MODELS: dict[type, Callable[[Any, np.ndarray], Model]] = {
    kd.Multinomial: _multinomial,
    kd.MeanCVaR: _portfolio,
    kd.Newsvendor: _newsvendor,
    kd.QuadraticLinear: _quadratic,
}


def _on_rows(ball: Any, losses: Any, data: np.ndarray, radius: Any) -> tuple[Any, list[Any]]:
    """The worst case of a ball that only reweights the rows."""
    n, level, lam = len(data), cp.Variable(), cp.Variable(nonneg=True)
    if isinstance(ball, kd.CVaRBall):
        return level + (1 + radius) * cp.mean(cp.pos(losses - level)), []
    if isinstance(ball, kd.MMDBall):
        gram = np.exp(-cdist(data, data, "sqeuclidean") / np.median(pdist(data)) ** 2)
        factor, w = np.linalg.cholesky(gram + 1e-12 * np.eye(n)), cp.Variable(n)
        return level + factor.mean(axis=0) @ w + radius * cp.norm(w), [losses <= level + factor @ w]
    bounds, extra = cp.Variable(n), cp.Variable(n)
    above = [losses <= bounds]
    if isinstance(ball, kd.TVBall):
        kept = (1 - radius) * level + cp.mean(cp.pos(bounds - level))
        return kept + radius * cp.max(bounds), above
    if isinstance(ball, kd.KLBall):
        cones = cp.ExpCone(bounds - level, lam * np.ones(n), extra)
        return level + lam * (radius - 1) + cp.mean(extra), [*above, cones]
    if isinstance(ball, kd.WassersteinBall):
        moves = bounds[None, :] - lam * cdist(data, data) <= extra[:, None]
        return lam * radius + cp.mean(extra), [*above, moves]
    if ball.form == "pearson":
        return level + np.sqrt((1 + radius) / n) * cp.norm(bounds - level), above
    room = level - bounds
    cones = cp.SOC(room + lam, cp.vstack([2 * extra, room - lam]))
    return level + lam * (1 + radius) - 2 * cp.mean(extra), [*above, cones]


def _on_box(ball: Any, model: Model, data: np.ndarray, radius: Any) -> tuple[Any, list[Any]]:
    """Corollary 5.1 of Mohajerin Esfahani and Kuhn (2018). In the 1-norm, rows share prices."""
    lam, levels, constraints = cp.Variable(nonneg=True), cp.Variable(model.pieces[0][0].shape), []
    for values, slope in model.pieces:
        columns = data.shape[1] if np.isscalar(slope) else slope.size
        moving, signs = data[:, :columns], np.broadcast_to(model.signs, len(data))[:, None]
        rooms = ball.domain.high - moving, moving - ball.domain.low
        shape = (1 if ball.norm == 1 else len(data), columns)
        paid, gains = np.ones(shape) * slope if np.isscalar(slope) else slope[None, :], 0.0
        for way in (1, -1):
            room = np.where(way * signs > 0, *rooms)
            if np.isfinite(room).all():
                unpaid = cp.Variable(shape, nonneg=True)
                paid, gains = paid - way * unpaid, gains + cp.multiply(room, unpaid)
        lengths = cp.abs(paid) if ball.norm == 1 else cp.norm(paid, DUAL_NORMS[ball.norm], axis=1)
        gains = gains if values.ndim == 2 else cp.sum(gains, axis=1)
        constraints += [lengths <= lam, values + gains <= levels]
    return lam * radius + cp.sum(levels) / len(data), constraints


def program(loss: Any, data: np.ndarray, ball: Any, radius: Any = None) -> Any:
    """`radius` replaces the ball's, and may be a CVXPY parameter."""
    model = MODELS.get(type(loss), _linear_model)(loss, data)
    if ball is None:
        return cp.Problem(cp.Minimize(cp.mean(model.rows) + model.shared), model.constraints)
    radius, constraints = ball.radius if radius is None else radius, []
    if not isinstance(ball, kd.WassersteinBall) or ball.domain == "support":
        value, constraints = _on_rows(ball, model.rows, data, radius)
    elif isinstance(ball.domain, kd.Box):
        value, constraints = _on_box(ball, model, data, radius)
    else:
        lengths = [cp.norm(each, DUAL_NORMS[ball.norm]) for each in model.steepest]
        steepest = cp.max(cp.hstack(lengths))
        value = cp.mean(model.rows) + radius * steepest
        if ball.order == 2:
            value = cp.square(cp.norm(model.pieces[0][0]) / np.sqrt(len(data)) + radius * steepest)
    return cp.Problem(cp.Minimize(value + model.shared), model.constraints + constraints)


def solve(loss: Any, data: np.ndarray, ball: Any, solver: str = "CLARABEL") -> float:
    """The value, or NaN if the solver fails, or does not take the program."""
    options = {"max_threads": 1} if solver == "CLARABEL" else {"threads": 1}
    try:
        value = program(loss, data, ball).solve(solver=solver, **options)
    except cp.SolverError:
        return np.nan
    return float(value)
