"""Awkward input gets the right value, and bad input gets its cause."""

import subprocess
import sys

import numpy as np
import pytest
from oracles import BALLS, assert_evidence, dro_value, make_ball, make_data, make_loss

import kerneldro as kd

DATA, LABELLED = make_data("squared", 10), make_data("hinge", 10)
SEPARABLE = np.array([[-2.0, -1], [-1, -1], [1, 1], [2, 1]])
PARTLY_SEPARABLE = np.array([[0.0, -1], [0, 1], [0, 1], [1, 1]])


def spoiled(value, row=7):
    data = DATA.copy()
    data[row, 1] = value
    return data


def fit(data=DATA, ball=None, loss=None, **options):
    return kd.solve(loss or kd.SquaredError(), data, ball, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(spoiled(np.nan)), "data has NaN in row 7"),
        (lambda: fit(spoiled(np.inf)), "data has inf in row 7"),
        (lambda: fit(spoiled(1e200)), "row 7"),
        (lambda: fit([["a", "b"]]), "data must be an array of real numbers"),
        (lambda: fit([[1, 2], [3]]), "data must be an array of real numbers"),
        (lambda: fit(DATA * 1j), "complex"),
        (lambda: fit(np.zeros((0, 3))), "not empty"),
        (
            lambda: kd.MMDBall(0.1, extra_support=spoiled(np.nan, 2)),
            "extra_support has NaN in row 2",
        ),
        (lambda: fit(ball=kd.MMDBall(0.1, extra_support=DATA[:, :2])), "extra_support must have 3"),
        (lambda: kd.MMDBall(np.nan), "radius must be"),
        (lambda: kd.KLBall(-1), "radius must be"),
        (lambda: kd.WassersteinBall("0.1"), "radius must be"),
        (lambda: kd.solve_path(kd.SquaredError(), DATA, kd.KLBall(), [1, -1]), "radii"),
        (lambda: kd.solve_path(kd.SquaredError(), DATA, kd.KLBall(), [1, np.nan]), "radii has NaN"),
        (lambda: fit(ball=kd.MMDBall()), "no radius"),
        (lambda: fit(ball=0.1), "ball must be"),
        (lambda: fit(loss="squared"), "loss must be"),
        (lambda: fit(sample_weight=[1] * 9), r"sample_weight must have shape \(10,\)"),
        (lambda: fit(sample_weight=[1] * 9 + [-1]), "sample_weight.*row 9"),
        (lambda: fit(sample_weight=[0] * 10), "zero in every row"),
        (lambda: fit(solver="fastest"), "solver must be 'auto' or one of"),
        (lambda: fit(solver="osqp"), "cannot solve cone programs"),
        (lambda: fit(tol=0), "tol must be"),
        (lambda: fit(loss=kd.QuadraticLinear([1, 2])), "3 columns, but v has 2"),
        (lambda: fit(np.maximum(LABELLED, 0), loss=kd.Hinge()), "labels -1 or 1.*row 1 has 0"),
        (
            lambda: fit(LABELLED, kd.MMDBall(0.1, extra_support=DATA), kd.Hinge()),
            "extra_support.*labels",
        ),
        (
            lambda: kd.worst_case(kd.SquaredError(), [1], DATA, kd.KLBall(1)),
            "theta must have shape",
        ),
        (lambda: kd.Pinball(1.0), "quantile"),
        (lambda: kd.Logistic(l2=-1), "l2"),
        (lambda: kd.GaussianKernel(0), "bandwidth"),
        (lambda: kd.GaussianKernel("mean"), "bandwidth"),
        (lambda: kd.MaternKernel(nu=2), "nu"),
        (lambda: kd.ChiSquareBall(1, form="other"), "form must be one of"),
        (lambda: kd.WassersteinBall(1, extra_support=DATA), "needs domain='support'"),
        (lambda: fit(ball=kd.MMDBall(0.1, kernel="rbf")), "kernel must be"),
        (lambda: fit(ball=kd.MMDBall(0.1, kernel=lambda x, y: -x @ y.T)), "positive semidefinite"),
        (lambda: fit(ball=kd.WassersteinBall(0.1)), "infinite"),
        (lambda: fit(SEPARABLE, loss=kd.Logistic()), "separable"),
        (lambda: fit(PARTLY_SEPARABLE, loss=kd.Logistic()), "separable"),
        (lambda: fit(SEPARABLE, kd.MMDBall(0.1), kd.Logistic()), "separable"),
        (lambda: fit(SEPARABLE, kd.KLBall(0.1), kd.Logistic(), solver="clarabel"), "separable"),
        (lambda: fit(SEPARABLE[2:], loss=kd.Logistic(l2=1)), "one class"),
        (lambda: fit(np.zeros((2_000_001, 2)), kd.MMDBall(0.1)), "at most 2,000,000 points"),
        (
            lambda: fit(np.zeros((101_000, 2)), make_ball("support", 1)),
            "at most 10,100,000,000 pairs",
        ),
        (lambda: fit(make_data("", 5001), kd.MMDBall(0.1), solver="clarabel"), "at most 5,000"),
        (lambda: fit(ball=kd.KLBall(0.1)).majorant(DATA), "MMDBall"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("loss_name", ["quadratic", "squared", "absolute"])
@pytest.mark.parametrize("radius", [0.001, 0.1])
@pytest.mark.parametrize(
    "data",
    [
        np.linspace(0, 1, 100)[:, None],
        np.repeat(make_data("squared", 8), 5, axis=0),
        np.repeat([[1.0], [0.0]], [5, 20], axis=0),
    ],
    ids=["line", "repeats", "binary"],
)
def test_a_singular_gram_matrix(data, radius, loss_name):
    loss, kernel = make_loss(loss_name, columns=data.shape[1]), kd.GaussianKernel().fitted(data)
    solution = kd.solve(loss, data, kd.MMDBall(radius))
    assert solution.gap <= 1e-8
    if data.shape[1] == 1 and loss_name != "quadratic":
        data = np.column_stack([np.zeros(len(data)), data])  # CVXPY has no empty slices.
    p = np.full(len(data), 1 / len(data))
    expected = dro_value(loss_name, "mmd", radius, data, p, gram=kernel(data, data))
    assert solution.value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("ball_name", BALLS)
def test_constant_and_collinear_columns(ball_name):
    data = make_data("absolute", 25)
    padded = np.column_stack([np.full(25, 0.1), data[:, 0], data])
    solution = kd.solve(kd.AbsoluteError(), padded, make_ball(ball_name, 0.05))
    assert solution.theta[0] == 0
    assert solution.theta[1] == pytest.approx(solution.theta[2])
    assert_evidence(solution, kd.AbsoluteError(), ball_name, padded)


def test_a_ball_can_give_separable_classes_a_fit():
    flipped = SEPARABLE * [1, -1]
    for ball in (kd.WassersteinBall(0.1), kd.MMDBall(0.1, extra_support=flipped)):
        assert 0 < kd.solve(kd.Logistic(), SEPARABLE, ball).theta[0] < 10
    assert kd.solve(kd.Hinge(), SEPARABLE, kd.MMDBall(0.1)).value < 1e-14


def test_the_callers_arrays_are_neither_changed_nor_shared():
    data = DATA.copy()
    solution = fit(data, kd.MMDBall(0.1))
    data[:] = 0
    np.testing.assert_array_equal(solution.support, DATA)


def test_importing_and_solving_load_nothing_heavy():
    script = (
        "import sys, kerneldro as kd\n"
        "kd.solve(kd.QuadraticLinear([0]), [[1], [2]], kd.MMDBall(0.1))\n"
        "print({'cvxpy', 'torch', 'sklearn', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("name", ["squared", "absolute", "logistic", "hinge"])
def test_extra_support_does_not_change_erm_on_collinear_data(name):
    data = make_data(name, 40)[:, [0, 0, 1, 2]]
    extra = data + np.random.default_rng(1).normal(size=data.shape) * [0.2, 0.2, 0.2, 0]
    loss = make_loss(name, l2=0)
    erm = kd.solve(loss, data, kd.MMDBall(0, extra_support=extra))
    assert erm.theta[0] == pytest.approx(erm.theta[1])
    assert erm.theta == pytest.approx(kd.solve(loss, data).theta)
    assert erm.weights.tolist() == [1 / 40] * 40 + [0] * 40


@pytest.mark.parametrize("radius", [0.003, 0.1])
def test_a_perfect_fit_with_imperfect_extra_support(radius):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(40, 1)) * [1, 2]
    extra, loss = data + 0.2 * rng.normal(size=data.shape), kd.SquaredError()
    solution = kd.solve(loss, data, make_ball("support", radius, extra))
    assert solution.solver == "interior_point"
    assert_evidence(solution, loss, "support", data)


def test_an_mmd_ball_on_equal_rows_is_that_point():
    solution = kd.solve(kd.Newsvendor(1, 4), np.full((10, 1), 3.0), kd.MMDBall(0.5))
    assert (solution.theta[0], solution.value) == pytest.approx((3, 0), abs=1e-9)
