"""The linear models as a user would write them. The built-in loss's fit is then a rival."""

import cvxpy as cp
import numpy as np
from scipy.special import expit

import kerneldro as kd
from soak.cases import PAIRS

WRITTEN = ["squared", "absolute", "pinball", "huber", "logistic", "hinge"]


def suits(seed):
    loss, ball = PAIRS[seed % len(PAIRS)]
    return loss in WRITTEN and ball not in ("space", "box", "order2")


def own_loss(case, limits):
    is_smooth = case.loss in ("squared", "logistic") and case.seed // len(PAIRS) % 2
    return _smooth(case, limits) if is_smooth else _convex(case)


def _convex(case):
    options = case.options

    def losses(t, z):
        score, y = z[:, :-1] @ t[:-1] + t[-1], z[:, -1]
        fit = {
            "squared": lambda: (score - y) ** 2,
            "absolute": lambda: cp.abs(score - y),
            "pinball": lambda: cp.pos(score - y) - options["quantile"] * (score - y),
            "huber": lambda: cp.huber(score - y, options["delta"]) / 2,
            "logistic": lambda: cp.logistic(-cp.multiply(y, score)),
            "hinge": lambda: cp.pos(1 - cp.multiply(y, score)),
        }[case.loss]()
        return fit + options["l2"] / 2 * cp.sum_squares(t[:-1]) if options["l2"] else fit

    def constraints(t):
        sides = [(t[j], options["low"][j], options["high"][j]) for j in range(t.size)]
        if "row" in options:
            sides.append((options["row"] @ t, *options["limits"]))
        if "huge" in options:
            sides.append((options["loose_row"] @ t, -options["huge"], options["huge"]))
        return [
            *(each == low for each, low, high in sides if low == high),
            *(each >= low for each, low, high in sides if -np.inf < low < high),
            *(each <= high for each, low, high in sides if low < high < np.inf),
        ]

    return kd.ConvexLoss(losses, case.data.shape[1], constraints if "low" in options else None)


def _smooth(case, limits):
    size = case.data.shape[1]
    ridge = case.options["l2"] * (np.arange(size) < size - 1)

    def parts(t, z):
        """The design, and the loss with its two derivatives in the score."""
        design, y = np.column_stack([z[:, :-1], np.ones(len(z))]), z[:, -1]
        score = design @ t
        if case.loss == "squared":
            return design, (score - y) ** 2, 2 * (score - y), np.full(len(z), 2.0)
        wrong = expit(-y * score)
        return design, np.logaddexp(0, -y * score), -y * wrong, wrong * expit(y * score)

    def gradients(t, z):
        design, _, slopes, _ = parts(t, z)
        return slopes[:, None] * design + ridge * t

    def hessian(t, z, w):
        design, _, _, curvatures = parts(t, z)
        return design.T * (w * curvatures) @ design + w.sum() * np.diag(ridge)

    return kd.SmoothLoss(
        lambda t, z: parts(t, z)[1] + ridge @ t**2 / 2, gradients, hessian, size, **limits
    )
