"""Piecewise-linear decisions, constraints and the further balls, against CVXPY models."""

from itertools import product
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracles import gaussian_gram, gram_root
from scipy.optimize import Bounds, LinearConstraint
from scipy.spatial.distance import cdist
from scipy.stats import norm as normal

import kerneldro as kd

ROWS, DUAL = 14, {1: np.inf, 2: 2, np.inf: 1}
RNG = np.random.default_rng(0)
Z = RNG.uniform(0.2, 1.8, (ROWS, 3))
P = RNG.dirichlet(np.full(ROWS, 5.0))
SIGNED = np.column_stack([Z[:, :2], np.where(Z[:, 0] + RNG.normal(0, 0.5, ROWS) > 1, 1.0, -1.0)])
CLASSES = np.column_stack([Z[:, :2], np.arange(ROWS) % 3])
TENSOR = RNG.normal(size=(4, 4, 3))
LIMITS = {
    "bounds": ([0.1, -np.inf, -2], [np.inf, 0.3, 2]),
    "constraints": LinearConstraint([1, 1, 0], 0.5, 0.5),
}


def limits(t):
    return [t[0] >= 0.1, t[1] <= 0.3, cp.abs(t[2]) <= 2, t[0] + t[1] == 0.5]


def residual(t, z):
    return z[:2] @ t[:2] + t[2] - z[2]


def in_z(slope_of):
    """A linear model's pieces as (slope in z, constant), for one row's label."""
    return lambda t, z: [(rate * cp.hstack([t[0], t[1], -1]), rate * t[2]) for rate in slope_of]


def newsvendor_lines(t, z):
    return [
        (np.array(rates), -(np.array(rates) @ t)) for rates in product([-1, 4], [-2, 3], [-1, 5])
    ]


def overlapping_lines(t, z):
    signs = product([1, -1], repeat=2)
    return [(np.array([a + b, a, -b]), -a * t[0] - b * t[1]) for a, b in signs]


#: The loss; its data; θ's length; its constraints; its loss at one row, or its lines in z.
MODELS = {
    "mean_cvar": (
        kd.MeanCVaR(0.3, 2),
        Z - 1,
        4,
        lambda t: [t[:3] >= 0, cp.sum(t[:3]) == 1],
        lambda t, z: [(-t[:3], 2 * t[3]), (-(1 + 2 / 0.3) * t[:3], 2 * (1 - 1 / 0.3) * t[3])],
    ),
    "newsvendor": (
        kd.Newsvendor([1, 2, 1], [4, 3, 5], constraints=LinearConstraint([1, 1, 1], ub=3)),
        Z,
        3,
        lambda t: [t >= 0, cp.sum(t) <= 3],
        newsvendor_lines,
    ),
    "four_pieces": (
        kd.PiecewiseLinear(
            lambda t, z: [z @ c[:3] @ [*t, 1] + c[3] @ [*t, 1] for c in TENSOR], 2, bounds=(-1, 1)
        ),
        Z,
        2,
        lambda t: [cp.abs(t) <= 1],
        lambda t, z: [(c[:3, :2] @ t + c[:3, 2], c[3, :2] @ t + c[3, 2]) for c in TENSOR],
    ),
    "overlapping": (
        kd.PiecewiseLinear(
            lambda t, z: [s * (z @ [[1, 1], [1, 0], [0, -1]] - t) for s in (1, -1)], 2
        ),
        Z,
        2,
        lambda t: [],
        overlapping_lines,
    ),
    "absolute": (kd.AbsoluteError(**LIMITS), Z, 3, limits, in_z([-1, 1])),
    "pinball": (kd.Pinball(0.8, l2=0.1), Z, 3, lambda t: [], in_z([-0.8, 0.2])),
    "hinge": (
        kd.Hinge(l2=0.1, **LIMITS),
        SIGNED,
        3,
        limits,
        lambda t, z: [(np.zeros(3), 0), (-z[2] * cp.hstack([t[0], t[1], 0]), 1 - z[2] * t[2])],
    ),
    "quadratic": (
        kd.QuadraticLinear([0, 0, 0]),
        Z,
        3,
        lambda t: [],
        lambda t, z: [(t, cp.sum_squares(t) / 2)],
    ),
    "squared": (kd.SquaredError(l2=0.1, **LIMITS), Z, 3, limits, lambda t, z: residual(t, z) ** 2),
    "huber": (kd.Huber(0.2), Z, 3, lambda t: [], lambda t, z: cp.huber(residual(t, z), 0.2) / 2),
    "logistic": (
        kd.Logistic(**LIMITS),
        SIGNED,
        3,
        limits,
        lambda t, z: cp.logistic(-z[2] * (z[:2] @ t[:2] + t[2])),
    ),
    "multinomial": (
        kd.Multinomial(3, l2=0.1),
        CLASSES,
        9,
        lambda t: [],
        lambda t, z: cp.log_sum_exp(np.kron(np.eye(3) - np.eye(3)[int(z[2])], [*z[:2], 1]) @ t),
    ),
    "smooth": (
        kd.SmoothLoss(
            lambda t, z: np.exp(-z @ t),
            lambda t, z: -np.exp(-z @ t)[:, None] * z,
            lambda t, z, w: z.T * (w * np.exp(-z @ t)) @ z,
            3,
            bounds=(0, 1),
            constraints=LinearConstraint([1, 1, 1], 1, 1),
        ),
        Z - 1,
        3,
        lambda t: [t >= 0, cp.sum(t) == 1],
        lambda t, z: cp.exp(-z @ t),
    ),
}
AFFINE = list(MODELS)[:8]
LIPSCHITZ = {
    "huber": lambda t: [0.2 * cp.hstack([t[0], t[1], -1])],
    "logistic": lambda t: [t[:2]],
    "multinomial": lambda t: [
        t[3 * j : 3 * j + 2] - t[3 * k : 3 * k + 2] for j, k in [(0, 1), (0, 2), (1, 2)]
    ],
}


class Model:
    def __init__(self, name):
        self.loss, self.data, size, constraints, self.row = MODELS[name]
        self.name, self.t = name, cp.Variable(size)
        self.constraints, slopes = constraints(self.t), [i for i in range(size) if i % 3 < 2]
        self.penalty = getattr(self.loss, "l2", 0) / 2 * cp.sum_squares(self.t[slopes])

    def losses(self):
        rows = [self.row(self.t, z) for z in self.data]
        if self.name in AFFINE:
            rows = [
                cp.max(cp.hstack([a @ z + b for a, b in row]))
                for row, z in zip(rows, self.data, strict=True)
            ]
        return cp.hstack(rows)

    def least(self, value, constraints=()):
        program = cp.Problem(cp.Minimize(value + self.penalty), [*self.constraints, *constraints])
        return program.solve(solver="CLARABEL")

    def check(self, ball, expected, fast=True):
        solution, other = kd.solve_path(
            self.loss, self.data, ball, [ball.radius, ball.radius / 3], sample_weight=P
        )
        assert solution.value == pytest.approx(expected, rel=2e-6, abs=2e-7)
        assert other.value <= solution.value + 1e-9
        assert solution.lower_bound_proved
        assert solution.gap <= 3e-8 * max(1, abs(expected))
        assert not fast or solution.solver not in ("clarabel", "best_response")
        again = kd.worst_case(self.loss, solution.theta, self.data, ball, sample_weight=P)
        assert again.value == pytest.approx(solution.value, abs=1e-7)
        for found in (solution, again):
            if found.weights is not None:
                reached = found.weights @ self.loss(found.theta, found.support)
                assert reached == pytest.approx(found.value, abs=2e-6)
        if self.name != "smooth":
            conic = kd.solve(self.loss, self.data, ball, sample_weight=P, solver="clarabel")
            assert conic.value == pytest.approx(solution.value, rel=3e-6, abs=1e-6)
        return solution


@pytest.mark.parametrize("ball_name", ["cvar", "tv", "kl", "pearson", "neyman", "mmd", "support"])
@pytest.mark.parametrize("name", MODELS)
def test_balls_on_the_data(name, ball_name):
    model, radius = Model(name), 0.15
    bounds, level, price = cp.Variable(ROWS), cp.Variable(), cp.Variable(nonneg=True)
    constraints, s = [model.losses() <= bounds], cp.Variable(ROWS)
    value = level + price * radius + P @ s
    if ball_name == "cvar":
        ball, value = kd.CVaRBall(radius), level + (1 + radius) * P @ cp.pos(bounds - level)
    elif ball_name == "tv":
        ball = kd.TVBall(radius)
        constraints += [bounds - level <= price / 2, s >= bounds - level, s >= -price / 2]
    elif ball_name == "kl":
        ball = kd.KLBall(radius)
        constraints += [bounds - level + cp.rel_entr(price * np.ones(ROWS), s + price) <= 0]
    elif ball_name == "pearson":
        ball = kd.ChiSquareBall(radius, form="pearson")
        value = level + np.sqrt(1 + radius) * cp.norm(
            cp.multiply(np.sqrt(P), cp.pos(bounds - level))
        )
    elif ball_name == "neyman":
        ball = kd.ChiSquareBall(radius)
        constraints += [
            2 * price - 2 * cp.geo_mean(cp.hstack([price, price + level - bounds[i]])) <= s[i]
            for i in range(ROWS)
        ]
    elif ball_name == "mmd":
        ball, root = kd.MMDBall(radius), gram_root(gaussian_gram(model.data, model.data))
        value = level + P @ root @ s + radius * cp.norm(s)
        constraints += [bounds <= level + root @ s]
    else:
        ball = kd.WassersteinBall(radius, norm=1, order=2, domain="support")
        costs, value = cdist(model.data, model.data, "cityblock") ** 2, price * radius**2 + P @ s
        constraints += [bounds - price * costs[i] <= s[i] for i in range(ROWS)]
    model.check(ball, model.least(value, constraints))


def textbook_wasserstein(model, radius, norm, low, high):
    """Corollary 5.1 of Mohajerin Esfahani and Kuhn, with multipliers for every row and piece."""
    price, s, constraints = cp.Variable(), cp.Variable(ROWS), []
    for i, z in enumerate(model.data):
        for slope, constant in model.row(model.t, z):
            up, down = cp.Variable((2, 3), nonneg=True)
            rooms = [np.where(np.isfinite(room), room, 0) for room in (high - z, z - low)]
            constraints += [
                cp.multiply(np.isinf(high), up) == 0,
                cp.multiply(np.isinf(low), down) == 0,
            ]
            constraints += [slope @ z + constant + up @ rooms[0] + down @ rooms[1] <= s[i]]
            constraints += [cp.norm(slope - up + down, DUAL[norm]) <= price]
    return model.least(price * radius + P @ s, constraints)


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("name", [*AFFINE, *LIPSCHITZ])
def test_wasserstein_on_the_whole_space(name, norm):
    model, radius, far = Model(name), 0.05, np.full(3, np.inf)
    if name in AFFINE:
        expected = textbook_wasserstein(model, radius, norm, -far, far)
    else:
        steepest = cp.max(
            cp.hstack([cp.norm(slope, DUAL[norm]) for slope in LIPSCHITZ[name](model.t)])
        )
        expected = model.least(P @ model.losses() + radius * steepest)
    model.check(kd.WassersteinBall(radius, norm=norm), expected)


@pytest.mark.parametrize(("radius", "is_open"), [(0.6, False), (0.3, True)])
@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("name", AFFINE)
def test_wasserstein_on_a_box(name, norm, radius, is_open):
    model = Model(name)
    low, high = (
        model.data.min(axis=0) - 0.1,
        model.data.max(axis=0) + np.array([0, np.inf if is_open else 0.2, 0]),
    )
    columns = 2 if name == "hinge" else 3
    ball = kd.WassersteinBall(radius, norm=norm, domain=kd.Box(low[:columns], high[:columns]))
    is_linear_program = norm != 2 and name not in ("pinball", "hinge", "quadratic")
    solution = model.check(
        ball, textbook_wasserstein(model, radius, norm, low, high), is_linear_program
    )
    assert not is_linear_program or solution.solver in ("highs", "interior_point")
    if not is_open:
        assert (low <= solution.support).all()
        assert (solution.support <= high).all()


@pytest.mark.parametrize("norm", DUAL)
def test_order_two(norm):
    model, radius = Model("squared"), 0.2
    t, z = model.t, model.data
    error = cp.norm(cp.multiply(np.sqrt(P), z[:, :2] @ t[:2] + t[2] - z[:, 2]))
    expected = model.least(
        cp.square(error + radius * cp.norm(cp.hstack([t[0], t[1], -1]), DUAL[norm]))
    )
    solution = model.check(kd.WassersteinBall(radius, norm=norm, order=2), expected)
    moves = np.linalg.norm(solution.support[ROWS:] - z, norm, axis=1)
    assert P @ moves**2 == pytest.approx(radius**2)


MEANS, DEVIATIONS = 0.03 * np.arange(1, 11), 0.025 * np.arange(1, 11)


def returns(rng, n):
    return rng.normal(0, 0.02, (n, 1)) + rng.normal(MEANS, DEVIATIONS, (n, 10))


def true_risk(shares):
    spread = np.sqrt(0.02**2 + shares**2 @ DEVIATIONS**2)
    return -11 * MEANS @ shares + 10 * normal.pdf(normal.ppf(0.8)) / 0.2 * spread


@pytest.mark.parametrize("n", [30, 300])
def test_the_portfolio_agrees_with_the_prototype(n):
    reference = pd.read_csv(Path(__file__).parents[1] / "data/portfolio_prototype.csv").query(
        "n == @n"
    )
    rng, trials, ball = np.random.default_rng(0), 150, kd.WassersteinBall(norm=1)
    paths = [
        kd.solve_path(kd.MeanCVaR(), returns(rng, n), ball, reference["radius"])
        for _ in range(trials)
    ]
    for row, solutions in zip(reference.itertuples(), zip(*paths, strict=True), strict=True):
        error = 4 * np.sqrt(1 / trials + 1 / row.trials)
        risks, values = np.transpose([(true_risk(s.theta[:-1]), s.value) for s in solutions])
        assert risks.mean() == pytest.approx(row.risk, abs=error * row.risk_sd + 1e-5)
        assert values.mean() == pytest.approx(row.value, abs=error * row.value_sd)
    assert paths[0][-1].theta[:-1] == pytest.approx(np.full(10, 0.1), abs=1e-12)


def test_the_named_portfolio_is_the_written_one():
    written = kd.PiecewiseLinear(
        lambda t, z: [-z @ t[:-1] + 10 * t[-1], -51 * z @ t[:-1] - 40 * t[-1]],
        size=11,
        bounds=([0] * 10 + [-np.inf], np.inf),
        constraints=LinearConstraint([1] * 10 + [0], 1, 1),
    )
    data, ball = returns(np.random.default_rng(1), 50), kd.WassersteinBall(0.01, norm=1)
    mine, named = (kd.solve(loss, data, ball) for loss in (written, kd.MeanCVaR(0.2, 10)))
    assert mine.theta == pytest.approx(named.theta, abs=1e-10)
    assert 0 < np.count_nonzero(named.theta[:-1]) < 10


@pytest.mark.parametrize(
    "bounds", [(0, 0.15), (None, [0.15] * 10), Bounds([0] * 10 + [-9], [0.15] * 10 + [9])]
)
def test_a_portfolios_bounds_are_on_its_weights(bounds):
    data = returns(np.random.default_rng(1), 50) - 1
    theta = kd.solve(kd.MeanCVaR(bounds=bounds), data).theta
    assert (theta[:-1].min(), theta[:-1].max(), theta[:-1].sum()) == pytest.approx((0, 0.15, 1))
    assert theta[-1] > 0.15


def test_the_newsvendor_orders_a_quantile():
    demands = np.random.default_rng(0).exponential(size=(51, 40))
    solution = kd.solve(kd.Newsvendor(1, 4), demands, kd.WassersteinBall(0.1))
    assert solution.theta == pytest.approx(np.sort(demands, axis=0)[40], abs=1e-6)
    assert solution.value == pytest.approx(
        kd.solve(kd.Newsvendor(1, 4), demands).value + 0.4 * 40**0.5
    )


def test_constraints_that_leave_no_interior():
    hidden = [LinearConstraint([1, 1, 0], lb=1), LinearConstraint([[2, 2, 0]], ub=2)]
    stated = LinearConstraint([1, 1, 0], 1, 1)
    first, second = (
        kd.solve(kd.SquaredError(constraints=c), Z, kd.KLBall(0.1)) for c in (hidden, stated)
    )
    assert first.theta == pytest.approx(second.theta, abs=1e-5)
    fixed = kd.solve(kd.SquaredError(bounds=([1, 2, 3], [1, 2, 3])), Z, kd.KLBall(0.1))
    assert fixed.value == pytest.approx(
        kd.worst_case(kd.SquaredError(), [1, 2, 3], Z, kd.KLBall(0.1)).value
    )


def test_a_ball_can_bound_what_erm_does_not():
    loss = kd.PiecewiseLinear(lambda t, z: [-z @ t, 0.5 - 3 * z @ t], 1)
    data = np.array([-0.1, 0.4, 0.6])
    for ball in (
        None,
        kd.KLBall(0.01),
        kd.WassersteinBall(0.01),
        kd.MMDBall(0.01),
        kd.CVaRBall(0.1),
    ):
        with pytest.raises(ValueError, match="unbounded"):
            kd.solve(loss, data, ball)
    for ball in (kd.KLBall(1), kd.WassersteinBall(0.5), kd.CVaRBall(2), kd.MMDBall(0.7)):
        solution = kd.solve(loss, data, ball)
        grid = [kd.worst_case(loss, [t], data, ball).value for t in np.linspace(-1, 2, 13)]
        assert solution.lower_bound <= min(grid) <= solution.value + 0.1


def pieces(fn, size=1):
    return kd.PiecewiseLinear(fn, size)


@pytest.mark.parametrize(
    ("loss", "ball", "message"),
    [
        (pieces(lambda t, z: [np.abs(z[:, 0] - t[0])]), None, "must be affine"),
        (pieces(lambda t, z: [t[0] * np.abs(z[:, 0]), 0]), None, "must be affine"),
        (pieces(lambda t, z: [0, z[:, 0] - t[0] + 1e-9 * t[0] ** 2]), None, "piece 1"),
        (pieces(lambda t, z: [z[:, 0] * z[:, 1] - t[0], t[0]]), None, "must be affine"),
        (pieces(lambda t, z: [z[:, 0] - z[:, 0].mean() - t[0], t[0]]), None, "one row of z"),
        (pieces(lambda t, z: [np.clip(z[:, 0], -9, 9) - t[0], t[0]]), None, "must be affine"),
        (pieces(lambda t, z: [np.exp(z[:, 0]) - t[0]]), None, "not finite"),
        (pieces(lambda t, z: z[:, 0] - t[0]), None, "a list of pieces"),
        (pieces(lambda t, z: [z - t, z[:, 0]], 3), None, "share one shape"),
        (pieces(lambda t, z: [z[:, 5] - t[0]]), None, "3 columns"),
        (pieces(lambda t, z: [z[:, 0] - t[0]]), None, "unbounded"),
        (kd.SquaredError(bounds=(1, 0)), None, "infeasible"),
        (kd.Newsvendor(bounds=(0, 0.3), constraints=([1, 1, 1], 1, 1)), None, "infeasible"),
        (kd.Newsvendor(constraints=LinearConstraint([1, 1, 1], ub=-1)), None, "infeasible"),
        (kd.SquaredError(bounds=([0, 0], 1)), None, "length 2, but theta has length 3"),
        (kd.Huber(constraints=LinearConstraint([1, 1], 0)), None, "2 columns, but theta has 3"),
        (kd.Newsvendor([1, 2]), None, "holding has 2"),
        (kd.Multinomial(3), None, "labels 0 to 2"),
        (
            kd.Newsvendor(),
            kd.WassersteinBall(1, domain=kd.Box(0, Z[:5].max())),
            r"outside the box in row \d+",
        ),
        (kd.Newsvendor(), kd.WassersteinBall(1, domain=kd.Box([0, 0], 9)), "2 sides"),
        (kd.Newsvendor(), kd.WassersteinBall(1, order=2), "order=1"),
        (kd.SquaredError(), kd.WassersteinBall(1), "order=2"),
        (kd.Huber(), kd.WassersteinBall(1, domain=kd.Box(0, 9)), "with no domain"),
    ],
)
def test_what_cannot_be_solved_says_why(loss, ball, message):
    with pytest.raises(ValueError, match=message):
        kd.solve(loss, Z, ball)


@pytest.mark.parametrize(
    "text",
    [
        "SquaredError()",
        "Pinball(quantile=0.9, l2=0.1)",
        "Huber(delta=2.0, bounds=(0, np.inf))",
        "Multinomial(classes=3)",
        "QuadraticLinear(v=[1.0, 2.0])",
        "MeanCVaR(alpha=0.1, constraints=LinearConstraint([[1.0, 0.0]], [0.0], [0.5]))",
        "Newsvendor(holding=[1.0, 2.0], backorder=4.0)",
        "MMDBall(radius=0.1, kernel=MaternKernel(bandwidth=2.0, nu=2.5))",
        "WassersteinBall(radius=0.1, norm=np.inf, domain=Box(low=-1.0, high=np.inf))",
        "ChiSquareBall(form='pearson')",
        "KLBall(radius=1.0)",
        "CVaRBall(radius=9.0)",
        "TVBall()",
        "GaussianKernel()",
    ],
)
def test_things_print_as_their_constructor_calls(text):
    assert repr(eval(text, vars(kd) | {"np": np, "LinearConstraint": LinearConstraint})) == text
