"""Seeded problems with a huge number that changes nothing: an offset, a big M, or large rows.

The model by hand leaves that number out, and tries every choice of the integers.
"""

import time
from dataclasses import replace
from itertools import combinations, product

import cvxpy as cp
import numpy as np

import kerneldro as kd
from soak import stated
from soak.decisions import SLACK
from soak.driver import Outcome

BALLS = {
    "erm": lambda radius: None,
    "kl": kd.KLBall,
    "cvar": kd.CVaRBall,
    "tv": kd.TVBall,
    "pearson": lambda radius: kd.ChiSquareBall(radius, form="pearson"),
}


class Case:
    tol = 1e-6

    def __init__(self, seed):
        self.seed, self.rng = seed, np.random.default_rng([seed, 13])
        self.form, self.n = self.rng.choice(self.forms), int(self.rng.integers(3, 40))
        self.ball, self.radius = self.rng.choice(list(BALLS)), 10 ** self.rng.uniform(-2, 0)
        self.huge, self.p = np.round(10 ** self.rng.uniform(0, 14)), np.full(self.n, 1 / self.n)
        self.draw()

    def __str__(self):
        return f"seed {self.seed}: {type(self).__name__} {self.huge:.1e}, {self.form}, {self.ball}"

    def make_ball(self):
        return BALLS[self.ball](self.radius)

    def least(self, losses, rules=()):
        value, own = stated.worst(self.ball, self.radius, losses, self.rows, self.p)
        return stated.least(value, [*own, *rules])

    def faults(self, solution):
        slack = SLACK * max(1, abs(solution.value))
        claims = {
            "the lower bound is above the optimum": solution.lower_bound > self.optimum() + slack,
            "the value is below theta's": solution.value < self.value_at(solution.theta) - slack,
            "the gap is too wide": solution.gap > self.tol * max(self.size, abs(solution.value)),
            "a constraint is broken": not self.is_feasible(solution),
        }
        return [claim for claim, is_so in claims.items() if is_so]


class Offset(Case):
    """A `ConvexBall` limits the mean of columns that the loss does not read, such as dates."""

    forms, size = ("norm", "each", "own variable", "equation", "uncentred"), 10

    def draw(self):
        self.ball, self.rows = (
            "means",
            self.rng.integers(0, 10 ** self.rng.integers(1, 4), (self.n, 2)),
        )
        self.demands = self.rows[:, 0] / self.rows.max(initial=1) + self.rng.exponential(
            size=self.n
        )
        self.radius *= (self.form != "equation") * self.rows.std()

    def within(self, q, p, rows, radius):
        z, mean = rows[:, 1:], cp.Variable(2)
        return {
            "norm": [cp.norm(z.T @ (q - p)) <= radius],
            "each": [cp.abs(z.T @ (q - p)) <= radius],
            "own variable": [mean == z.T @ q, cp.norm(mean - p @ z) <= radius],
            "equation": [z.T @ q == p @ z],
            "uncentred": [q @ z <= p @ z + radius, q @ z >= p @ z - radius],
        }[self.form]

    @property
    def norm(self):
        return 2 if self.form in ("norm", "own variable") else np.inf

    def solve(self):
        loss = kd.PiecewiseLinear(lambda t, z: [t[0] - z[:, 0], 4 * (z[:, 0] - t[0])], 1)
        data = np.column_stack([self.demands, self.rows + np.array([self.huge, 0])])
        return kd.solve(loss, data, kd.ConvexBall(self.within, self.radius or 1), progress=False)

    def value_at(self, theta):
        w, centred = cp.Variable(2), self.rows - self.p @ self.rows
        losses = cp.maximum(theta[0] - self.demands, 4 * (self.demands - theta[0]))
        price = self.radius * cp.norm(w, stated.DUAL[self.norm])
        return stated.least(cp.max(losses - centred @ w) + price)

    def optimum(self):
        return self.value_at(cp.Variable(1))

    def is_feasible(self, solution):
        shift = np.linalg.norm((solution.weights - self.p) @ self.rows, self.norm)
        return shift <= self.radius + 10 * SLACK * self.rows.max()


class BigM(Case):
    """At most two of four assets are held, or of four items ordered."""

    forms, tol = ("long", "long and short", "switched off", "orders", "capped orders"), 1e-4

    def draw(self):
        self.has_orders = "orders" in self.form
        self.unit = 10.0 ** self.rng.integers(-2, 3) if self.has_orders else 0.01
        self.rows = self.rng.normal(3 if self.has_orders else 0.05, 1, (self.n, 4))
        self.huge, self.size = self.huge * (10 * self.unit if self.has_orders else 2), 50

    def within(self, theta):
        held, x = cp.Variable(4, boolean=True), theta[:4]
        if self.form == "switched off":
            return [x <= self.huge * (1 - held), cp.sum(held) >= 2]
        sizes = cp.abs(x) if self.form == "long and short" else x
        return [sizes <= self.huge * held, cp.sum(held) <= 2]

    @property
    def sides(self):
        return {"long and short": (-1, 2), "capped orders": (0, 9)}.get(self.form, (0, np.inf))

    def solve(self):
        if self.has_orders:
            bounds = 0, self.sides[1] * self.unit
            loss = kd.Newsvendor(1, 4, bounds=bounds, constraints=self.within)
        else:
            loss = kd.MeanCVaR(0.2, 1, bounds=self.sides, constraints=self.within)
        found = kd.solve(loss, self.rows * self.unit, self.make_ball(), progress=False)
        units = self.unit if self.has_orders else np.array([1, 1, 1, 1, self.unit])
        bounds = {"value": found.value / self.unit, "lower_bound": found.lower_bound / self.unit}
        return replace(found, theta=found.theta / units, **bounds)

    def losses(self, theta):
        if self.has_orders:
            left_over = np.ones((self.n, 1)) @ cp.reshape(theta, (1, 4), order="C") - self.rows
            return cp.sum(cp.maximum(left_over, -4 * left_over), axis=1)
        costs = -self.rows @ theta[:4]
        return costs + theta[4] + cp.pos(costs - theta[4]) / 0.2

    def value_at(self, theta):
        return self.least(self.losses(cp.Constant(theta)))

    def optimum(self):
        theta, (low, high) = cp.Variable(4 if self.has_orders else 5), self.sides
        rules = [theta[:4] >= low, theta[:4] <= min(high, 100)]
        rules += [] if self.has_orders else [cp.sum(theta[:4]) == 1]
        unheld = map(list, combinations(range(4), 2))
        return np.min([self.least(self.losses(theta), [*rules, theta[j] == 0]) for j in unheld])

    def is_feasible(self, solution):
        return np.count_nonzero(np.abs(solution.theta[:4]) > 1e-9 * ("short" in self.form)) <= 2


class LargeRows(Case):
    """Sales are limited by the stock and by demands, of which some or all are huge."""

    forms, size = (
        tuple(map(" ".join, product(["log", "root", "square", "kinked"], ["some", "all"]))),
        100,
    )

    def draw(self):
        self.rows = self.rng.uniform(1, 20, (self.n, 1))
        self.rows[self.rng.random(self.n) < (1 if "all" in self.form else 0.5)] *= self.huge

    def revenue(self, sold):
        return {
            "log": lambda: 30 * cp.log(1 + sold),
            "root": lambda: 15 * cp.sqrt(sold),
            "square": lambda: 8 * sold - cp.square(sold) / 4,
            "kinked": lambda: cp.minimum(5 * sold, 48 + sold),
        }[self.form.split()[0]]()

    def stage(self, theta, rows):
        sold = cp.Variable(len(rows))
        return 2 * theta[0] - self.revenue(sold), [sold <= theta[0], sold <= rows[:, 0]]

    def solve(self):
        return kd.solve(kd.ConvexLoss(self.stage, 1), self.rows, self.make_ball(), progress=False)

    def value_at(self, theta):
        return self.least(*self.stage(theta, self.rows.clip(max=100)))

    def optimum(self):
        return self.value_at(cp.Variable(1))

    def is_feasible(self, solution):
        return True


class OffsetDemands(Case):
    """The order moves with the demands, and the losses stay."""

    forms, size = ("integer", "linear", "curved"), 100

    def draw(self):
        self.rows = self.rng.integers(0, 20, (self.n, 1)).astype(float)
        self.tol = 1e-4 if self.form == "integer" else self.tol

    def stage(self, theta, rows):
        short = cp.Variable(len(rows), nonneg=True)
        price = cp.square(short) if self.form == "curved" else 4 * short
        return cp.pos(theta[0] - rows[:, 0]) + price, [short >= rows[:, 0] - theta[0]]

    def solve(self):
        is_integer = self.form == "integer"
        loss = kd.Newsvendor(1, 4, integrality=1) if is_integer else kd.ConvexLoss(self.stage, 1)
        found = kd.solve(loss, self.rows + self.huge, self.make_ball(), progress=False)
        return replace(found, theta=found.theta - self.huge)

    def value_at(self, theta):
        return self.least(*self.stage(theta, self.rows))

    def optimum(self):
        least = self.value_at(theta := cp.Variable(1))
        if self.form != "integer" or np.isnan(least):
            return least
        return np.min([self.value_at(near(theta.value)) for near in (np.floor, np.ceil)])

    def is_feasible(self, solution):
        return self.form != "integer" or solution.theta[0] % 1 == 0


def run(seed):
    case, start = (Offset, BigM, LargeRows, OffsetDemands)[seed % 4](seed), time.process_time()
    try:
        solution = case.solve()
    except (kd.SolverError, ValueError) as error:
        seconds, names_cause = time.process_time() - start, "big M" in str(error)
        if names_cause or "subtract its mean" in str(error):
            faults = [f"refused: {error}"] * bool(case.huge < 1e4)
            return Outcome(str(case), "refused", seconds, faults, str(error))
        faults = [] if isinstance(error, kd.SolverError) else [f"refused: {error}"]
        return Outcome(str(case), "SolverError", seconds, faults, str(error))
    return Outcome(str(case), solution.solver, time.process_time() - start, case.faults(solution))
