"""Each loss as a CVXPY expression of θ itself."""

from functools import singledispatch
from typing import Any

import numpy as np

from kerneldro.checks import Array
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.kinked import TwoLines
from kerneldro.losses.linear_model import LinearLoss
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.piecewise import Biaffine
from kerneldro.losses.quadratic_linear import QuadraticLinear


def stated(loss: Loss, theta: Any, points: Array) -> tuple[Any, list[Any]]:
    """The rows' losses, and the constraints on their own variables."""
    import cvxpy as cp

    if isinstance(loss, ConvexLoss):
        return loss.stated(theta, points)
    terms = zip(*pieces(loss, theta, points), strict=True)
    return sum(cp.maximum(*term) if len(term) > 1 else term[0] for term in terms), []


@singledispatch
def pieces(loss: Loss, theta: Any, points: Array) -> list[list[Any]]:
    """For each piece, its value in each term."""
    raise ValueError(
        f"risk limits and CVXPY constraints need a loss with a CVXPY form, and "
        f"{type(loss).__name__} has none; write it as a ConvexLoss"
    )


@pieces.register
def _biaffine(loss: Biaffine, theta: Any, points: Array) -> list[list[Any]]:
    coefficients = loss.coefficients(points.shape[1])
    gradients, entries = coefficients.gradients(points), coefficients.layout.entries
    offsets = coefficients.at(np.zeros(theta.size), points)
    own = [theta] * offsets.shape[1] if entries is None else [theta[j : j + 1] for j in entries]
    return [
        [matrix @ part + offset for matrix, offset, part in zip(*piece, own, strict=True)]
        for piece in zip(gradients, offsets, strict=True)
    ]


@pieces.register
def _linear_model(loss: LinearLoss, theta: Any, points: Array) -> list[list[Any]]:
    import cvxpy as cp

    rows = np.column_stack([points[:, :-1], np.ones(len(points))])
    scores = loss.signs(points)[:, None] * rows @ theta + loss.scores(np.zeros(theta.size), points)
    ridge = loss.l2 / 2 * cp.sum_squares(theta[:-1]) if loss.l2 and theta.size > 1 else 0.0
    if isinstance(loss, TwoLines):
        return [[slope * scores + ridge] for slope in loss.slope_range]
    if not hasattr(loss, "conic"):
        return pieces.dispatch(Loss)(loss, theta, points)
    return [[loss.conic(scores) + ridge]]


@pieces.register
def _multinomial(loss: Multinomial, theta: Any, points: Array) -> list[list[Any]]:
    import cvxpy as cp

    blocks = cp.reshape(theta, (loss.classes, points.shape[1]), order="C")
    scores = np.column_stack([points[:, :-1], np.ones(len(points))]) @ blocks.T
    own = cp.sum(cp.multiply(scores, 1.0 * (points[:, -1:] == loss.labels)), axis=1)
    ridge = loss.l2 / 2 * cp.sum_squares(blocks[:, :-1]) if loss.l2 else 0.0
    return [[cp.log_sum_exp(scores, axis=1) - own + ridge]]


@pieces.register
def _quadratic(loss: QuadraticLinear, theta: Any, points: Array) -> list[list[Any]]:
    import cvxpy as cp

    return [[points @ (theta - loss.v) + cp.sum_squares(theta - loss.v) / 2]]
