"""Inputs on which a certificate could be false, loose, or never come."""

import warnings
from fractions import Fraction
from itertools import permutations
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from oracles import BALLS, PAIRS, make_ball, make_data, make_loss

import kerneldro as kd
from kerneldro.losses.objective import Objective
from kerneldro.solvers.interior_point import method

pytestmark = pytest.mark.filterwarnings("error::kerneldro.PrecisionWarning")

X, U, E = np.random.default_rng(0).normal(size=(3, 20)) * [[1], [1], [0.1]]
SHARES = np.array([[0, 1, 0], [1, 1 + 2**-51, 1], [2, 1, 2], [3, 1, 3.1]])
KL = kd.KLBall(0.1)


def exact_residuals(theta, data):
    exact = np.vectorize(Fraction, otypes=[object])
    return np.array(exact(data) @ exact(np.append(theta[:-1], -1)) + Fraction(theta[-1]), float)


@pytest.mark.parametrize("ball_name", BALLS)
@pytest.mark.parametrize("loss_name", ["squared", "absolute"])
def test_a_column_that_sums_shares_changes_nothing(loss_name, ball_name):
    loss = make_loss(loss_name, l2=0)
    ball = make_ball("support" if ball_name == "space" else ball_name, 0.05)
    solution, without = kd.solve(loss, SHARES, ball), kd.solve(loss, SHARES[:, [0, 2]], ball)
    assert solution.theta[1] == 0
    assert solution.lower_bound_proved
    assert solution.value == pytest.approx(without.value, rel=1e-7)


@pytest.mark.parametrize("radius", [0, 0.05])
def test_the_estimators_do_not_fit_round_off(radius):
    model = kd.DRORegressor(ball="kl", radius=radius)
    expected = model.fit(SHARES[:, :1], SHARES[:, 2]).coef_[0]
    assert model.fit(SHARES[:, :2], SHARES[:, 2]).coef_.tolist() == [pytest.approx(expected), 0]
    alone = model.fit(X[:, None], U + X).predict(X[:, None])
    twice = np.c_[X, X + 1e4]
    assert model.fit(twice, U + X).predict(twice) == pytest.approx(alone, abs=1e-6)
    assert np.abs(model.coef_).max() < 10


@pytest.mark.parametrize("loss", [kd.SquaredError(), kd.AbsoluteError()])
def test_an_offset_changes_nothing(loss):
    plain = np.c_[X, X + 0.01 * U, np.arange(20), U + E]
    data = plain + np.array([0, 0, 1e14, 0])
    solution = kd.solve(loss, data, KL)
    assert solution.value == pytest.approx(kd.solve(loss, plain, KL).value, rel=1e-7)
    residuals = exact_residuals(solution.theta, data)
    worst = kd.worst_case(loss, [0.0], residuals, KL).value
    assert solution.lower_bound <= worst <= solution.value * (1 + 1e-12)


@pytest.mark.parametrize("offset", [0, 180, 1e9])
def test_the_hinge_loss_keeps_its_digits_on_the_margin(offset):
    theta, labels = np.array([0.7, -0.4, 0.4 * offset + 0.1]), np.sign(E)
    on_margin = (labels * (1 - 1e-15) + 0.4 * (U + offset) - theta[2]) / 0.7
    data = np.c_[on_margin, U + offset, labels]
    expected = np.maximum(-labels * exact_residuals(theta, data), 0)
    assert expected.any()
    assert kd.Hinge()(theta, data) == pytest.approx(expected, rel=1e-10, abs=0)


def test_a_dropped_direction_is_named_and_unproved():
    data = np.c_[X, E, X + 1e-12 * U, U + E]
    with pytest.warns(kd.PrecisionWarning, match="columns 0, 2 are so nearly collinear"):
        assert not kd.solve(kd.SquaredError(), data, kd.KLBall(0.01)).lower_bound_proved
    with pytest.warns(kd.PrecisionWarning, match="columns 0, 2"):
        model = kd.DRORegressor(ball="kl").fit(data[:, :-1], data[:, -1])
    assert not model.solution_.lower_bound_proved
    # A penalty rules out the huge coefficients that could use it.
    assert kd.solve(kd.SquaredError(l2=0.01), data, kd.KLBall(0.01)).lower_bound_proved


def test_a_faint_direction_is_used():
    solution = kd.solve(kd.SquaredError(), np.c_[X, X + 1e-9 * U, U + E], kd.KLBall(0.01))
    expected = kd.solve(kd.SquaredError(), np.c_[X, U, U + E], kd.KLBall(0.01))
    assert solution.value == pytest.approx(expected.value, rel=1e-5)
    assert solution.lower_bound_proved


@pytest.mark.parametrize(
    "ball",
    [KL, kd.ChiSquareBall(1), kd.CVaRBall(1), kd.TVBall(0.1), kd.WassersteinBall(0.1, order=2)],
)
def test_a_row_that_can_carry_no_weight_changes_nothing(ball):
    data = np.array([[0, 0], [1, 1.2], [2, 1.9], [3, 3.1], [4, 999999999]])
    solution = kd.solve(kd.SquaredError(), data, ball, sample_weight=[1, 1, 1, 1, 0])
    without = kd.solve(kd.SquaredError(), data[:4], ball)
    assert (solution.value, solution.lower_bound) == (without.value, without.lower_bound)
    assert solution.weights[4] == 0
    assert ball is not KL or solution.value == pytest.approx(0.0155546, abs=1e-7)


def test_a_huge_row_does_not_loosen_the_tolerance():
    data = np.c_[X, X + E]
    data[0] = 1e9
    solution = kd.solve(kd.SquaredError(), data, KL)
    assert solution.gap <= 1e-8 * solution.value < 1e-9
    shifted = np.vstack([X[:, None] + 3, [[1e6]]])
    solution = kd.solve(kd.QuadraticLinear([0.0]), shifted, kd.KLBall(1))
    assert solution.gap <= 1e-6 * abs(solution.value) < 1e-5


def test_a_huge_row_does_not_make_classes_separable():
    data = np.c_[X, np.sign(X + 10 * E)]
    data[0, 0] = 1e9 * data[0, 1]
    rest = kd.solve(kd.Logistic(), data[1:])
    solution = kd.solve(kd.Logistic(), data)
    assert solution.theta == pytest.approx(rest.theta)
    assert solution.lower_bound == pytest.approx(rest.value * 19 / 20, rel=1e-9)


def test_rounding_theta_is_reported_and_stays_within_the_bounds():
    data = np.c_[X, X + E + 1e13]
    with pytest.warns(kd.PrecisionWarning, match="rounding theta"):
        solution = kd.solve(kd.AbsoluteError(), data, KL)
    true = kd.worst_case(kd.AbsoluteError(), [0.0], exact_residuals(solution.theta, data), KL)
    assert solution.value == pytest.approx(true.value, rel=1e-9)
    centred = kd.solve(kd.AbsoluteError(), data - [0, 1e13], KL)
    assert solution.lower_bound == pytest.approx(centred.value, rel=1e-7)


def stalling_problem():
    table = np.loadtxt(Path(__file__).parents[1] / "data/stalls.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def test_a_ball_that_holds_every_weighting_gives_the_minimax_fit():
    data, weights = stalling_problem()
    ball = kd.ChiSquareBall(1000, form="pearson")
    solution = kd.solve(kd.Pinball(0.9), data, ball, sample_weight=weights)
    rows, theta = 1e5 * data[weights > 0], cp.Variable(4)
    residuals = rows[:, -1] - rows[:, :-1] @ theta[:-1] - theta[-1]
    minimax = cp.Problem(cp.Minimize(cp.max(cp.maximum(0.9 * residuals, -0.1 * residuals))))
    assert 1e5 * solution.value == pytest.approx(minimax.solve(solver="CLARABEL"), rel=1e-7)


def test_the_interior_point_method_has_a_budget(monkeypatch):
    monkeypatch.setattr(method, "MOST_STEPS", 2)
    loss = kd.SmoothLoss(
        lambda t, z: np.cosh(t[0] - z[:, 0]),
        lambda t, z: np.sinh(t - z),
        lambda t, z, w: w @ np.cosh(t - z) * np.eye(1),
        1,
    )
    with pytest.raises(ValueError, match="found no minimum"):
        kd.solve(loss, X, kd.CVaRBall(1))


def test_the_advised_tol_works():
    data = np.c_[X, X + E]
    data[0] = 3e11, 1e11
    with pytest.raises(kd.SolverError, match="try tol=") as caught:
        kd.solve(kd.AbsoluteError(), data, KL, tol=1e-13)
    tol = float(str(caught.value).rpartition("tol=")[2].rstrip("."))
    solution = kd.solve(kd.AbsoluteError(), data, KL, tol=tol)
    assert solution.gap <= tol * solution.value


def own_squared_error(columns):
    return kd.ConvexLoss(lambda t, z: cp.square(z[:, :-1] @ t[:-1] + t[-1] - z[:, -1]), columns)


@pytest.mark.parametrize("ball", [KL, kd.ChiSquareBall(0.1), kd.MMDBall(0.1)])
@pytest.mark.parametrize("units", [[1, 1], [1, 1e-9], [1e-3, 1e3], [1e6, 1e-3]])
def test_units_do_not_matter_to_the_users_own_loss(ball, units):
    data = np.array([[0, 100], [1, 900], [2, 2200], [3, 2800], [4, 4500]]) * units
    expected = kd.solve(kd.SquaredError(), data, ball).value
    assert ball is not KL or expected == pytest.approx(69933.7 * units[1] ** 2, rel=1e-6)
    assert kd.solve(own_squared_error(2), data, ball).value == pytest.approx(
        expected, rel=2e-6, abs=0
    )


def test_the_users_own_loss_on_raw_data():
    from sklearn.datasets import load_diabetes

    data = np.column_stack(load_diabetes(return_X_y=True, scaled=False))[:150]
    expected = kd.solve(kd.SquaredError(), data, KL).value
    assert kd.solve(own_squared_error(11), data, KL).value == pytest.approx(expected, rel=2e-6)


def power(r):
    return cp.power(cp.abs(r), 1.5)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize(
    "atom",
    [
        cp.abs,
        cp.pos,
        power,
        lambda r: cp.norm(cp.vstack([r, 2 * r]), axis=0),
    ],
)
def test_units_do_not_matter_with_constraints(atom, unit):
    def solved(scale):
        loss = kd.ConvexLoss(
            lambda t, z: atom(z[:, 0] - t[0] - t[1]), 2, lambda t: [t <= 0.1 * scale, t >= 0]
        )
        return kd.solve(loss, scale * (X + 1), KL).value / scale ** (1.5 if atom is power else 1)

    assert solved(unit) == pytest.approx(solved(1), rel=2e-6)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter_to_a_smooth_loss(unit):
    def solved(s):
        loss = kd.SmoothLoss(
            lambda t, z: s * np.cosh((t[0] - z[:, 0]) / s),
            lambda t, z: np.sinh((t - z) / s),
            lambda t, z, w: w @ np.cosh((t - z) / s) / s * np.eye(1),
            1,
        )
        return kd.solve(loss, s * (X + 2), KL).value / s

    assert solved(unit) == pytest.approx(solved(1.0), rel=1e-7)


@pytest.mark.parametrize("loss_name", ["absolute", "hinge", "squared"])
def test_tiny_mmd_radii_are_certified(loss_name):
    rows = make_data(loss_name, 60)[:, 1:]
    ball = kd.MMDBall(extra_support=rows[30:])
    path = kd.solve_path(make_loss(loss_name, 0), rows[:30], ball, [0, 1e-8, 1e-7, 1e-6, 1e-5])
    assert all(s.lower_bound_proved and s.gap <= 1e-8 * s.value for s in path)
    assert (np.diff([s.value for s in path]) > 0).all()
    tiny, losses = path[1], make_loss(loss_name, 0)(path[1].theta, rows)
    assert (tiny.majorant(rows) >= losses - 1e-8).all()


def test_the_users_kernel_cannot_prove_a_tiny_radius():
    kernel, data = lambda x, y: np.exp(-((x - y.T) ** 2)), np.linspace(0, 1, 40)[:, None] ** 2
    with pytest.warns(kd.PrecisionWarning, match="your kernel's matrix"):
        solution = kd.solve(kd.AbsoluteError(), data, kd.MMDBall(1e-5, kernel=kernel))
    assert not solution.lower_bound_proved


@pytest.mark.parametrize(("loss_name", "ball_name"), PAIRS[::5])
def test_a_theta_that_differs_from_the_solvers_is_caught(loss_name, ball_name, monkeypatch):
    loss, data = make_loss(loss_name), make_data(loss_name, 15)
    honest = Objective.theta
    monkeypatch.setattr(Objective, "theta", lambda self, x: honest(self, x) + 0.05)
    monkeypatch.setattr(type(loss.bind(data)), "best_rounded", Objective.theta)
    with warnings.catch_warnings(action="ignore"), pytest.raises(kd.SolverError):
        kd.solve(loss, data, make_ball(ball_name, 0.1))


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_a_column_of_no_slope_does_not_make_an_open_column_free(order):
    # The worst move spends 1 on the walled column, and the rest of its length of 2 on the open two.
    slopes, high = np.array([0, 1, 1, 3.0])[list(order)], np.array([5, np.inf, np.inf, 1])
    loss = kd.PiecewiseLinear(lambda theta, z: [z @ slopes + theta[0]], 1)
    ball = kd.WassersteinBall(2, domain=kd.Box(-1, high[list(order)]))
    worst = kd.worst_case(loss, [0.0], np.zeros((1, 4)), ball)
    assert worst.value == pytest.approx(3 + np.sqrt(2 * 3), rel=1e-7)
    assert worst.value >= 3 + np.sqrt(2 * 3) - 1e-14


def with_missing_value_code(loss, code, count):
    """Twenty ordinary rows, and more whose class a huge first feature gives away."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 2))
    data = np.column_stack([x, np.sign(rng.normal(size=20) - x[:, 0])])
    data = np.vstack([data, *[[-code, 0, 1]] * count])
    if isinstance(loss, kd.PiecewiseLinear):
        data[:, :2] *= data[:, 2:]
    if isinstance(loss, kd.Multinomial):
        data[:, 2] = data[:, 2] > 0
    return data


@pytest.mark.parametrize(
    "loss",
    [
        kd.Logistic(l2=0.1),
        kd.Hinge(),
        kd.Multinomial(2, l2=0.1),
        kd.PiecewiseLinear(lambda theta, z: [0 * z[:, 0], 1 - z @ theta], 3),
    ],
    ids=lambda loss: type(loss).__name__,
)
@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("code", [1e9, 1e12, 1e15])
def test_huge_rows_that_cost_nothing_do_not_hide_the_others(loss, count, code):
    mild, huge = (kd.solve(loss, with_missing_value_code(loss, c, count)) for c in (1e3, code))
    assert huge.lower_bound_proved
    assert huge.value == pytest.approx(mild.value, rel=1e-7)


@pytest.mark.parametrize("code", [1e9, 1e12])
def test_huge_rows_do_not_make_classes_seem_separable(code):
    loss = kd.Logistic()
    mild, huge = (kd.solve(loss, with_missing_value_code(loss, c, 8)) for c in (1e3, code))
    assert huge.value == pytest.approx(mild.value, rel=1e-7)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.c_[U, np.r_[3e30, X[1:]], np.r_[1e30, E[1:]]], r"Columns 1, 2 .* code for a missing"),
        (np.c_[U, X, X + E + 1e13], r"Column 2 .* a large offset"),
        (np.c_[X, E, X + 1e-10 * U, U], r"Columns 0, 2 .* nearly collinear"),
    ],
)
def test_what_double_precision_cannot_resolve_is_named(data, cause):
    with pytest.raises((kd.SolverError, kd.PrecisionWarning), match=cause):
        kd.solve(kd.AbsoluteError(), data, KL, tol=1e-12)


def test_a_residual_that_cancels_beyond_twice_the_precision_is_exact():
    theta, row = [1 + 2.0**-30, 1.0, 1.0, 1.0, 0.0], [2.0**60 + 2**30, 0, 0, 0, 0]
    row[1:4] = 2.0**-70, -(2.0**60 + 2**31), -1.0
    assert kd.AbsoluteError()(theta, [row])[0] == 2.0**-70
