"""Seeded problems with second stages, integer variables and limits, against models by hand.

The library gets each in awkward units. The model by hand is at a scale of 1, and tries every choice
of the integer variables.
"""

import time
from itertools import product

import cvxpy as cp
import numpy as np

import kerneldro as kd
from soak import stated
from soak.driver import Outcome

REWEIGHTING = ["erm", "kl", "cvar", "tv", "pearson", "mmd", "support", "groups", "means"]
KINDS = ["pieces", "pieces", "shipping", "rationing", "curved"]
#: The accuracy of the models by hand.
SLACK = 2e-6


class Case:
    def __init__(self, seed):
        rng = np.random.default_rng([seed, 7])
        self.seed, self.kind, n = seed, rng.choice(KINDS), int(rng.integers(3, 25))
        moving = ["space", "box"] * 2 * bool(self.kind == "pieces")
        self.ball, self.norm = rng.choice(REWEIGHTING + moving), [1, 2, np.inf][rng.integers(3)]
        self.radius = 0.0 if self.ball == "erm" else 10 ** rng.uniform(-3, 0)
        self.rows = (
            rng.exponential(size=(n, 2)) if rng.random() < 0.5 else rng.uniform(0, 3, (n, 2))
        )
        if rng.random() < 0.3:
            self.rows = self.rows.round()
        self.weights = rng.integers(0, 3, n) + np.eye(n)[0] if rng.random() < 0.3 else np.ones(n)
        self.is_whole = self.kind != "curved" and rng.random() < 0.4
        self.has_limit = rng.random() < 0.6 or (self.kind == "pieces" and not self.is_whole)
        self.is_whole, self.has_limit = bool(self.is_whole), bool(self.has_limit)
        self.tail, self.limit = rng.choice([1, 0.5, 0.1]), rng.uniform(-0.5, 2.5)
        self.cap = rng.choice([3.0, 1e9, 1e20]) if not self.is_whole else 3.0
        self.budget, self.tensor = rng.uniform(3, 8), rng.normal(size=(3, 3, 3))
        self.prices = rng.uniform(0.5, 4, 3)
        # The units of the rows, of θ and of the loss.
        self.z_unit, self.unit, self.cost_unit = 10.0 ** (rng.integers(-5, 6, 3) * (seed % 2))
        self.unit = 1.0 if self.is_whole else self.unit

    def __str__(self):
        marks = ", whole" * self.is_whole + f", tail {self.tail}" * self.has_limit
        units = f"units {self.z_unit:g}, {self.unit:g} and {self.cost_unit:g}"
        return f"seed {self.seed}: {self.kind}{marks}, {self.ball} {self.radius:.2g}, {units}"

    def pieces(self, theta):
        affine = [each[:, :2] @ theta + each[:, 2] for each in self.tensor]
        return [(each[:2], each[2]) for each in affine]

    def shortages(self, theta):
        return [(np.eye(2)[j], -theta[j]) for j in range(2)]

    def second_stage(self, theta, z):
        (first, second, third), stock = self.prices, cp.reshape(theta, (1, 2), order="C")
        own = cp.Variable(z.shape, nonneg=True)
        if self.kind == "shipping":
            short = cp.pos(z - stock - own[:, ::-1] + own)
            return first * cp.sum(theta) + cp.sum(second / 4 * own + 2 * third * short, axis=1), []
        if self.kind == "rationing":  # A third of each row's demand must be met.
            served = cp.sum(own, axis=1)
            rules = [own <= z, own <= stock, served >= z.sum(axis=1) / 3]
            return first / 2 * cp.sum(theta) - own @ [second, third], rules
        return first * cp.sum(theta) + second * cp.sum(own**2, axis=1), [own + stock >= z]

    def in_units(self, pieces):
        def fn(theta, z):
            parts = pieces(theta / self.unit)
            return [self.cost_unit * (z / self.z_unit @ slope + rest) for slope, rest in parts]

        return fn

    def arguments(self):
        unit, whole = self.unit, int(self.is_whole)
        if self.kind == "pieces":
            limits = {"bounds": (0, self.cap * unit), "integrality": whole}
            budget = [1, 1], -np.inf, self.budget * unit
            loss = kd.PiecewiseLinear(self.in_units(self.pieces), 2, constraints=budget, **limits)
        else:

            def fn(theta, z):
                losses, rules = self.second_stage(theta / unit, z / self.z_unit)
                return self.cost_unit * losses, rules

            def within(theta):
                return [theta >= 0, theta <= self.cap * unit, cp.sum(theta) <= self.budget * unit]

            loss = kd.ConvexLoss(fn, 2, within, integrality=whole)
        g = kd.PiecewiseLinear(self.in_units(self.shortages), 2)
        limits = [kd.RiskLimit(g, self.limit * self.cost_unit, self.tail)] * self.has_limit
        options = {"subject_to": limits, "sample_weight": self.weights, "progress": False}
        return (loss, self.z_unit * self.rows, self.make_ball()), options

    def make_ball(self):
        radius, length, unit = self.radius, self.radius * self.z_unit, self.z_unit
        return {
            "erm": lambda: None,
            "kl": lambda: kd.KLBall(radius),
            "cvar": lambda: kd.CVaRBall(radius),
            "tv": lambda: kd.TVBall(radius),
            "pearson": lambda: kd.ChiSquareBall(radius, form="pearson"),
            "mmd": lambda: kd.MMDBall(radius, kernel=kd.GaussianKernel(stated.BANDWIDTH * unit)),
            "support": lambda: kd.WassersteinBall(length, domain="support"),
            "groups": lambda: kd.GroupBall(radius, lambda z: stated.group_of((z / unit).round(9))),
            "means": lambda: kd.ConvexBall(
                lambda q, p, z, r: [cp.norm(z.T @ (q - p)) <= r], length
            ),
            "space": lambda: kd.WassersteinBall(length, norm=self.norm),
            "box": lambda: kd.WassersteinBall(
                length, norm=self.norm, domain=kd.Box(0, self.side() * unit)
            ),
        }[self.ball]()

    def side(self):
        return self.rows.max() + 0.5

    def worst(self, theta, of_limit):
        rows, p = self.rows[self.weights > 0], self.weights[self.weights > 0] / self.weights.sum()
        if not of_limit and self.kind != "pieces":
            losses, own = self.second_stage(theta, rows)
            value, rules = stated.worst(self.ball, self.radius, losses, rows, p)
            return value, own + rules
        pieces = self.shortages(theta) if of_limit else self.pieces(theta)
        if of_limit and self.tail < 1:
            tau = cp.Variable()
            pieces = [(a / self.tail, tau + (b - tau) / self.tail) for a, b in pieces]
            pieces.append((np.zeros(2), tau))
        if self.ball in ("space", "box"):
            box = (0, self.side()) if self.ball == "box" else None
            return stated.transported(self.radius, pieces, rows, p, self.norm, box)
        losses = cp.maximum(*(rows @ slope + rest for slope, rest in pieces))
        return stated.worst(self.ball, self.radius, losses, rows, p)

    def optimum(self, limit_change=0.0):
        theta = cp.Variable(2)
        value, rules = self.worst(theta, False)
        rules += [theta >= 0, theta <= min(self.cap, 10), cp.sum(theta) <= self.budget]
        if self.has_limit:
            risk, more = self.worst(theta, True)
            rules += [*more, risk <= self.limit + limit_change]
        if not self.is_whole:
            return stated.least(value, rules)
        choices = [each for each in product(range(4), repeat=2) if sum(each) <= self.budget]
        return np.min([stated.least(value, [*rules, theta == np.array(each)]) for each in choices])

    def faults(self, solution):
        theta, unit = solution.theta / self.unit, self.cost_unit
        value, lower = solution.value / unit, solution.lower_bound / unit
        slack, at = SLACK * max(1, abs(value)), cp.Constant(theta)
        size = max(1, abs(value), np.abs(self.tensor).max() * np.abs(self.rows).max() * 3)
        claims = {
            "the lower bound is above the optimum": lower > self.optimum(-SLACK / 20) + slack,
            "the value is below theta's": value < stated.least(*self.worst(at, False)) - slack,
            "the gap is too wide": value - lower > (1e-4 if self.is_whole else 1e-6) * size,
            "theta breaks a constraint": theta.min() < 0 or theta.sum() > self.budget * (1 + 1e-10),
            "theta is not whole": self.is_whole and (theta != theta.round()).any(),
        }
        if self.has_limit:
            risk = stated.least(*self.worst(at, True))
            claims["the limit is broken"] = risk > self.limit + SLACK
            claims["`limits` is wrong"] = abs(risk - solution.limits[0] / unit) > 10 * SLACK
            claims["`limits` is too high"] = solution.limits[0] / unit > self.limit + 1e-8
        return [claim for claim, is_so in claims.items() if is_so]


def run(seed):
    case = Case(seed)
    (arguments, options), start = case.arguments(), time.process_time()
    try:
        solution = kd.solve(*arguments, **options)
    except (kd.SolverError, ValueError) as error:
        seconds = time.process_time() - start
        if isinstance(error, kd.SolverError):
            return Outcome(str(case), "SolverError", seconds, [], str(error))
        is_false = "infeasible" not in str(error) or np.isfinite(case.optimum(-SLACK))
        return Outcome(
            str(case), "refused", seconds, [f"refused: {error}"] * int(is_false), str(error)
        )
    return Outcome(str(case), solution.solver, time.process_time() - start, case.faults(solution))
