"""Hundreds of columns, against programs written by hand in CVXPY."""

import tracemalloc
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import kerneldro as kd
from kerneldro.balls import finite_transport
from kerneldro.certificate.class_pairs import ClassPairs
from kerneldro.inputs import checks
from kerneldro.numerics import accurate
from kerneldro.numerics.rows import RowMatrix, product

DUAL = {1: "inf", 2: 2, np.inf: 1}


def least(value, constraints=()):
    program = cp.Problem(cp.Minimize(value), list(constraints))
    return program.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def worst(losses, ball):
    if ball is None:
        return cp.mean(losses)
    level = cp.Variable()
    if isinstance(ball, kd.CVaRBall):
        return level + (1 + ball.radius) * cp.mean(cp.pos(losses - level))
    kept = (1 - ball.radius) * level + cp.mean(cp.pos(losses - level))
    return kept + ball.radius * cp.max(losses)


def agrees(solution, expected):
    assert solution.lower_bound_proved
    assert solution.value == pytest.approx(expected, rel=1e-6, abs=1e-9)


def returns(n, d):
    rng = np.random.default_rng(0)
    return rng.normal(0, 0.02, (n, 1)) + rng.normal(np.linspace(0, 0.01, d), 0.03, (n, d))


def portfolio(data):
    shares, tau = cp.Variable(data.shape[1], nonneg=True), cp.Variable()
    return shares, -data @ shares + 10 * tau + 50 * cp.pos(-data @ shares - tau)


REWEIGHTING = pytest.mark.parametrize("ball", [None, kd.CVaRBall(0.5), kd.TVBall(0.1)], ids=str)


@REWEIGHTING
@pytest.mark.parametrize("cap", [np.inf, 0.05])
def test_a_portfolio_of_more_assets_than_days(ball, cap):
    shares, losses = portfolio(data := returns(60, 120))
    expected = least(worst(losses, ball), [cp.sum(shares) == 1, shares <= min(cap, 1)])
    agrees(kd.solve(kd.MeanCVaR(0.2, 10, bounds=(0, cap)), data, ball), expected)


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("domain", ["space", kd.Box(-1, np.inf)], ids=["space", "roomy box"])
def test_a_wide_portfolio_in_each_norm(norm, domain):
    shares, losses = portfolio(data := returns(40, 100))
    expected = least(cp.mean(losses) + 0.051 * cp.norm(shares, DUAL[norm]), [cp.sum(shares) == 1])
    ball = kd.WassersteinBall(0.001, norm=norm, domain=domain)
    agrees(kd.solve(kd.MeanCVaR(0.2, 10), data, ball), expected)


def test_many_inequalities():
    rows = np.random.default_rng(1).normal(size=(1000, 20))
    shares, losses = portfolio(data := returns(50, 20))
    right_sides = rows.mean(axis=1) + 0.3
    expected = least(cp.mean(losses), [cp.sum(shares) == 1, rows @ shares <= right_sides])
    loss = kd.MeanCVaR(0.2, 10, constraints=LinearConstraint(rows, ub=right_sides))
    agrees(kd.solve(loss, data), expected)


@REWEIGHTING
@pytest.mark.parametrize("budget", [(-np.inf, np.inf), (-np.inf, 50), (50, 50)], ids=str)
@pytest.mark.parametrize("own", [False, True], ids=["built in", "own"])
def test_a_newsvendor_of_many_items(ball, budget, own):
    demands, orders = np.random.default_rng(0).exponential(1, (20, 60)), cp.Variable((1, 60))
    left = np.ones((20, 1)) @ orders - demands
    limits = [cp.sum(orders) >= max(budget[0], 0), cp.sum(orders) <= min(budget[1], 1e3)]
    expected = least(
        worst(cp.sum(cp.maximum(left, -4 * left), axis=1), ball), [orders >= 0, *limits]
    )
    options = {"bounds": (0, np.inf), "constraints": LinearConstraint(np.ones(60), *budget)}
    loss = kd.Newsvendor(1, 4, **options)
    if own:  # Its terms read the entries in another order.
        loss = kd.PiecewiseLinear(lambda t, z: [t[::-1] - z, 4 * (z - t[::-1])], 60, **options)
    agrees(kd.solve(loss, demands, ball), expected)


def test_a_subclass_with_other_pieces_does_not_get_its_parents_coefficients():
    class Doubled(kd.Newsvendor):
        def pieces_at(self, theta, points):
            return super().pieces_at(theta, 2 * points)

    demands = np.random.default_rng(0).exponential(1, (20, 3))
    agrees(kd.solve(Doubled(1, 4), demands), 2 * kd.solve(kd.Newsvendor(1, 4), demands).value)


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("kind", [kd.Hinge, kd.Logistic, kd.SquaredError])
@pytest.mark.parametrize("l2", [0, 0.01])
def test_more_features_than_rows(kind, norm, l2):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25, 80)) * rng.uniform(0.2, 3, 80) + 5
    y, beta, intercept = np.sign(x[:, 0] - 5), cp.Variable(80), cp.Variable()
    scores = x @ beta + intercept
    if kind is kd.SquaredError:
        reach = 0.1 * cp.norm(cp.hstack([beta, -1]), DUAL[norm])
        value = cp.square(cp.norm(scores - y) / 5 + reach)
    else:
        margins = cp.multiply(y, scores)
        losses = cp.pos(1 - margins) if kind is kd.Hinge else cp.logistic(-margins)
        value = cp.mean(losses) + 0.1 * cp.norm(beta, DUAL[norm])
    ball = kd.WassersteinBall(0.1, norm=norm, order=1 + (kind is kd.SquaredError))
    agrees(kd.solve(kind(l2=l2), np.c_[x, y], ball), least(value + l2 / 2 * cp.sum_squares(beta)))


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("radius", [0.3, 50])
def test_the_quadratic_loss_shrinks_the_mean_in_each_norm(norm, radius):
    data, theta = np.random.default_rng(0).normal(0.3, 1, (10, 60)), cp.Variable(60)
    value = cp.sum_squares(theta) / 2 + data.mean(0) @ theta + radius * cp.norm(theta, DUAL[norm])
    ball = kd.WassersteinBall(radius, norm=norm)
    agrees(kd.solve(kd.QuadraticLinear(np.zeros(60)), data, ball), least(value))


def test_ten_classes_of_digits():
    x, y = (part[:600] for part in load_digits(return_X_y=True))
    model = LogisticRegression(C=1 / (0.1 * len(x)), tol=1e-9, max_iter=5000).fit(x / 16, y)
    loss, theta = kd.Multinomial(10, l2=0.1), np.c_[model.coef_, model.intercept_].ravel()
    agrees(kd.solve(loss, np.c_[x / 16, y]), loss(theta, np.c_[x / 16, y]).mean())


@pytest.mark.parametrize("loss", [kd.AbsoluteError(), kd.Hinge(l2=0.01)], ids=str)
@pytest.mark.parametrize("ties", [False, True])
def test_pivoting_with_a_kink_agrees_with_clarabel(loss, ties):
    data = np.random.default_rng(0).normal(size=(200, 5))
    data[:, -1] += data[:, 0]
    data = np.round(2 * data) if ties else data
    data[:, -1] = np.where(data[:, -1] > 0, 1, -1) if loss.has_labels else data[:, -1]
    for found in kd.solve_path(loss, data, kd.MMDBall(), [0.003, 0.02]):
        assert found.solver == "pivoting"
        agrees(found, kd.solve(loss, data, kd.MMDBall(found.radius), solver="clarabel").value)


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("order", [1, 2])
def test_transport_costs_need_not_be_stored(norm, order, monkeypatch):
    rng = np.random.default_rng(0)
    data, weights = rng.normal(size=(40, 3)), rng.integers(0, 3, 40)
    ball = kd.WassersteinBall(0.3, norm=norm, order=order, domain="support", extra_support=data + 1)
    expected = kd.solve(kd.SquaredError(), data, ball, sample_weight=weights, solver="clarabel")
    monkeypatch.setattr(finite_transport, "MOST_STORED_PAIRS", 1000)
    agrees(kd.solve(kd.SquaredError(), data, ball, sample_weight=weights), expected.value)


def peak_bytes(loss, data, ball):
    tracemalloc.start()
    kd.solve(loss, data, ball)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("ball", [kd.KLBall(0.1), kd.WassersteinBall(0.01)], ids=str)
def test_no_matrix_has_a_row_and_a_column_for_each_feature(ball):
    x = np.random.default_rng(0).normal(size=(20, 5000))
    assert peak_bytes(kd.Logistic(l2=0.01), np.c_[x, np.sign(x[:, 0])], ball) < 5000**2 * 8 / 5


def test_a_newsvendors_memory_is_far_below_its_dense_gradients():
    demands = np.random.default_rng(0).exponential(1, (100, 200))
    assert peak_bytes(kd.Newsvendor(1, 4), demands, kd.KLBall(0.1)) < 2 * demands.nbytes * 200 / 3


def test_too_many_features_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 10,000 features; got 10,001"):
        kd.solve(kd.SquaredError(), np.ones((2, 10_002)))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_matrices_give_the_dense_result(form):
    rng = np.random.default_rng(0)
    x = OneHotEncoder().fit_transform(rng.integers(0, 4, (60, 3))).toarray()
    y = x @ rng.normal(size=12) + rng.normal(size=60)
    data, loss = np.c_[x, y], kd.SquaredError(l2=0.1)
    balls = [kd.MMDBall(0.05, extra_support=each(data[:5] + 1)) for each in (form, np.array)]
    assert kd.solve(loss, form(data), balls[0]).value == kd.solve(loss, data, balls[1]).value
    for model, target in [(kd.DRORegressor, y), (kd.DROClassifier, y > 0)]:
        fits = [model(random_state=0).fit(each, target).predict(each) for each in (form(x), x)]
        assert np.array_equal(*fits)


def test_a_sparse_matrix_past_the_limit_is_refused():
    huge = sparse.csr_array((1 + checks.MOST_SPARSE_ENTRIES // 1000, 1000))
    with pytest.raises(ValueError, match="at most 50,000,000 entries, zeros included"):
        kd.solve(kd.SquaredError(), huge)


def test_split_rows_multiply_as_their_matrix_does():
    rng = np.random.default_rng(0)
    singles = np.eye(60)[rng.integers(60, size=90)] * rng.integers(-2, 3, (90, 1))
    matrix = rng.permutation(np.vstack([singles, rng.normal(size=(5, 60))]))
    labels = rng.integers(3, size=(15, 1)) == np.arange(3)
    for whole in (RowMatrix(matrix), ClassPairs(rng.normal(size=(15, 20)), labels)):
        kept = rng.random(60) < 0.5
        for rows, expected in [
            (whole, whole.array()),
            (whole.absolute(), np.abs(whole.array())),
        ]:
            step, weights = rng.normal(size=60), rng.random(len(rows))
            assert rows @ step == pytest.approx(expected @ step)
            assert rows.total(weights) == pytest.approx(weights @ expected)
        part, expected = whole.on_columns(kept), whole.array()[:, kept]
        assert part @ step[kept] == pytest.approx(expected @ step[kept])
        assert part.gram(weights) == pytest.approx(expected.T * weights @ expected)
    assert np.array_equal(RowMatrix(matrix).array(), matrix)
    dense = rng.normal(size=(95, 95))
    assert product(dense, matrix) == pytest.approx(dense @ matrix)


def test_a_wide_product_that_cancels_is_accurate():
    rng = np.random.default_rng(0)
    left = rng.normal(size=(40, 200)) * 10 ** rng.uniform(-3, 3, 200)
    right = np.linalg.pinv(left) + 1e-9 * rng.normal(size=(200, 40))
    found = accurate.affine(left, right, np.zeros(40))
    for i, j in rng.integers(40, size=(20, 2)):
        exact = sum(Fraction(a) * Fraction(b) for a, b in zip(left[i], right[:, j], strict=True))
        assert found[i, j] == pytest.approx(float(exact), rel=2e-13, abs=0)


@pytest.mark.parametrize(
    "ball", [kd.KLBall(0.1), kd.MMDBall(0.05), kd.WassersteinBall(0.1)], ids=repr
)
@pytest.mark.parametrize(("rows", "columns", "delta"), [(30, 300, 1.0), (150, 2, 0.2)])
def test_hubers_loss_needs_no_second_attempt(rows, columns, delta, ball, caplog):
    data = np.random.default_rng(0).normal(size=(rows, columns))
    data[:, -1] += data[:, :-1][:, :5].sum(axis=1)
    with caplog.at_level("DEBUG", "kerneldro"):
        kd.solve(kd.Huber(delta, l2=0.01), data, ball)
    assert ["accepted" in message for message in caplog.messages] == [True]
