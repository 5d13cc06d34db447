"""Seeded linear models with groups, own balls, costs and bandwidths, against models by hand.

The library gets each column in an awkward unit, which the ball's costs or bandwidths undo.
"""

import time

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

import kerneldro as kd
from soak import stated
from soak.decisions import SLACK
from soak.driver import Outcome

FINITE = ["groups", "means", "mmd", "support"]
PAIRS = [
    *(("logistic", ball) for ball in [*FINITE, "space", "flips", "flips"]),
    *(("hinge", ball) for ball in [*FINITE, "space", "flips", "flips"]),
    *(("absolute", ball) for ball in [*FINITE, "space", "box", "box"]),
    *(("squared", ball) for ball in [*FINITE, "order2", "order2"]),
]
LOSSES = {
    "logistic": (kd.Logistic, lambda fit, y: cp.logistic(-cp.multiply(y, fit))),
    "hinge": (kd.Hinge, lambda fit, y: cp.pos(1 - cp.multiply(y, fit))),
    "absolute": (kd.AbsoluteError, lambda fit, y: cp.abs(fit - y)),
    "squared": (kd.SquaredError, lambda fit, y: cp.square(fit - y)),
}
BOUND = 5.0


class Case:
    def __init__(self, seed):
        rng = np.random.default_rng([seed, 11])
        self.seed, (self.loss, self.ball) = seed, PAIRS[seed % len(PAIRS)]
        n, self.has_labels = int(rng.integers(4, 30)), self.loss in ("logistic", "hinge")
        x = rng.standard_t(5, (n, 2)) + 1
        x = x.round() if rng.random() < 0.4 else x
        y = x @ [1, -1] + rng.normal(size=n)
        self.rows = np.column_stack(
            [x, np.where(y > 0, 1.0, -1.0) if self.has_labels else y.round(1)]
        )
        self.weights = rng.integers(1, 4, n) if rng.random() < 0.3 else np.ones(n)
        self.radius, self.norm = 10 ** rng.uniform(-3, 0), [1, 2, np.inf][rng.integers(3)]
        self.costs = np.where(rng.random(3) < 0.3, np.inf, rng.uniform(0.3, 3, 3))
        self.label_cost = (
            10 ** rng.uniform(-1.5, 1) if self.ball == "flips" or rng.random() < 0.7 else np.inf
        )
        self.units = 10.0 ** (rng.integers(-5, 6, 3) * (rng.random() < 0.6))
        self.is_bounded = self.loss == "logistic" or rng.random() < 0.3
        if self.has_labels:
            self.costs[-1], self.units[-1] = np.inf, 1.0
        self.theta_units = self.units[-1] / np.append(self.units[:-1], 1)

    def __str__(self):
        scales = f"costs {self.costs}, units {self.units}"
        return f"seed {self.seed}: {self.loss}, {self.ball} {self.radius:.2g}, {scales}"

    def box(self):
        return self.rows.min(axis=0) - 0.2, self.rows.max(axis=0) + 0.2

    def make_ball(self):
        radius, units = self.radius, self.units
        if self.ball == "groups":
            return kd.GroupBall(radius, stated.group_of(self.rows))
        if self.ball == "means":
            return kd.ConvexBall(lambda q, p, z, r: [cp.norm((z / units).T @ (q - p)) <= r], radius)
        if self.ball == "mmd":
            return kd.MMDBall(radius, kernel=kd.GaussianKernel(stated.BANDWIDTH * units))
        domains = {"support": "support", "box": kd.Box(*(side * units for side in self.box()))}
        is_flipped = self.has_labels and self.ball in ("support", "flips")
        return kd.WassersteinBall(
            radius,
            norm=self.norm,
            order=1 + (self.ball == "order2"),
            domain=domains.get(self.ball, "space"),
            cost=(self.costs / units)[: 3 - self.has_labels],
            label_cost=self.label_cost if is_flipped else None,
        )

    def worst(self, theta):
        rows, p, radius = self.rows, self.weights / self.weights.sum(), self.radius
        fit, formula = rows[:, :2] @ theta[:2] + theta[2], LOSSES[self.loss][1]
        losses, price = formula(fit, rows[:, 2]), cp.Variable(nonneg=True)
        slope = cp.hstack([theta[0], theta[1], -1.0])
        steepness = cp.norm(cp.multiply(slope, 1 / self.costs), stated.DUAL[self.norm])
        if self.ball == "space":
            return p @ losses + radius * steepness, []
        if self.ball == "order2":
            return cp.square(
                cp.norm(cp.multiply(np.sqrt(p), fit - rows[:, 2])) + radius * steepness
            ), []
        if self.ball == "flips":
            flipped = formula(fit, -rows[:, 2]) - price * self.label_cost
            return price * radius + p @ cp.maximum(losses, flipped), [steepness <= price]
        if self.ball == "box":
            factors, still = np.where(np.isinf(self.costs), 1, self.costs), np.isinf(self.costs)
            sides = [np.where(still, rows, side) * factors for side in self.box()]
            pieces = [(way * cp.multiply(slope, 1 / factors), way * theta[2]) for way in (1, -1)]
            return stated.transported(radius, pieces, rows * factors, p, self.norm, sides)
        if self.ball == "support":
            costs, above, gains = self.distances(), cp.Variable(len(p)), cp.Variable(len(p))
            i, j = np.isfinite(costs).nonzero()
            return price * radius + p @ gains, [
                losses <= above,
                above[j] - price * costs[i, j] <= gains[i],
            ]
        return stated.worst(self.ball, radius, losses, rows, p)

    def distances(self):
        still = np.isinf(self.costs)
        scaled = self.rows * np.where(still, 0, self.costs)
        found = cdist(scaled, scaled, "minkowski", p=self.norm)
        for column in np.flatnonzero(still):
            fee = self.label_cost if self.has_labels and column == 2 else np.inf
            found += np.where(self.rows[:, column, None] != self.rows[:, column], fee, 0)
        return found

    def faults(self, solution):
        unit, theta = self.units[-1] ** (1 + (self.loss == "squared")), cp.Variable(3)
        value, lower = solution.value / unit, solution.lower_bound / unit
        found, rules = self.worst(theta)
        least = stated.least(found, rules + [cp.abs(theta) <= BOUND] * int(self.is_bounded))
        at = stated.least(*self.worst(cp.Constant(solution.theta / self.theta_units)))
        slack = SLACK * max(1, value)
        claims = {
            "the lower bound is above the optimum": lower > least + slack,
            "the value is below theta's": value < at - slack,
            "the gap is too wide": value - lower > slack,
            "the distribution falls short": solution.weights is not None
            and solution.weights @ self.make_loss()(solution.theta, solution.support) / unit
            < lower - slack,
        }
        return [claim for claim, is_so in claims.items() if is_so]

    def make_loss(self):
        sides = -BOUND * self.theta_units, BOUND * self.theta_units
        return LOSSES[self.loss][0](bounds=sides if self.is_bounded else None)


def run(seed):
    case, start = Case(seed), time.process_time()
    given = case.make_loss(), case.rows * case.units, case.make_ball()
    try:
        solution = kd.solve(*given, sample_weight=case.weights, progress=False)
    except kd.SolverError as error:
        return Outcome(str(case), "SolverError", time.process_time() - start, [], str(error))
    return Outcome(str(case), solution.solver, time.process_time() - start, case.faults(solution))
