"""The solvers behind Figure 2, against CVXPY and the problem's known facts."""

import math

import numpy as np
import pytest
from oracles import assert_evidence, dro_value, make_loss
from scipy.optimize import linprog

import kerneldro as kd
from kerneldro.solvers import conic, routes

RADII = [0.01, 0.05, 0.1, 0.2, 0.5, 1.0]


def sample(n, d, seed=0, bound=1.0):
    data, extra = bound * np.random.default_rng(seed).uniform(-1, 1, (2, n, d))
    return data, kd.MMDBall(extra_support=extra)


def risks(data, ball, radii=RADII, **options):
    path = kd.solve_path(kd.QuadraticLinear(np.zeros(data.shape[1])), data, ball, radii, **options)
    return np.array([s.theta @ s.theta / 2 for s in path])


@pytest.mark.parametrize("solver", ["path", "interior_point"])
@pytest.mark.parametrize(("n", "d"), [(3, 8), (10, 5), (20, 3), (60, 5), (25, 30)])
def test_each_tuned_solver_matches_cvxpy(solver, n, d, only):
    only(solver)
    (data, ball), loss = sample(n, d), make_loss("quadratic", columns=d)
    for solution in kd.solve_path(loss, data, ball, RADII):
        expected = dro_value("quadratic", "mmd", solution.radius, solution.support, np.ones(n) / n)
        assert solution.value == pytest.approx(expected, abs=1e-7)
        assert solution.solver == solver
        assert (solution.weights @ solution.support) == pytest.approx(
            0.7 - solution.theta, abs=1e-4
        )


@pytest.mark.parametrize(("n", "d"), [(30, 1), (100, 2), (150, 4)])
def test_pivoting_on_sparse_faces_matches_cvxpy(n, d, only):
    only("pivoting")
    (data, ball), loss = sample(n, d), make_loss("quadratic", columns=d)
    path = kd.solve_path(loss, data, ball, [0.005, 0.02, 0.5])
    for solution in path:
        expected = dro_value("quadratic", "mmd", solution.radius, solution.support, np.ones(n) / n)
        assert solution.value == pytest.approx(expected, abs=1e-7)
    assert path[0].value < 0
    assert (path[-1].theta == loss.v).all()


@pytest.mark.parametrize("bound", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize(
    ("n", "d"), [(2, 1), (2, 100), (5, 5), (40, 1), (40, 2), (90, 3), (30, 100)]
)
def test_the_stated_range_is_certified_without_cvxpy(n, d, bound):
    (data, ball), loss = sample(n, d, 1, bound), kd.QuadraticLinear(np.zeros(d))
    for solution in kd.solve_path(loss, data, ball, [0, 1e-5, 1e-3, 0.1, 1.5, 1e6]):
        assert solution.solver in ("erm", "path", "pivoting", "interior_point")
        assert_evidence(solution, loss, "mmd", data)


@pytest.mark.parametrize("d", [1, 5])
def test_the_largest_sample(d):
    (data, ball), loss = sample(2000, d), kd.QuadraticLinear(np.zeros(d))
    small, large = kd.solve_path(loss, data, ball, [0.0002, 0.5])
    assert_evidence(small, loss, "mmd", data)
    assert small.theta.any()
    assert not large.theta.any()


def test_tiny_data_beside_a_large_v():
    data, ball = sample(50, 5, bound=1e-6)
    offset = kd.solve_path(kd.QuadraticLinear(np.ones(5)), data, ball, [0.01])[0].theta - 1
    assert offset @ offset / 2 == pytest.approx(risks(data, ball, [0.01])[0], rel=1e-6, abs=0)


def test_a_radius_far_below_the_gram_matrixs_round_off():
    data, ball = sample(50, 1)
    (solution,) = kd.solve_path(kd.QuadraticLinear([0.0]), data, ball, [1e-12])
    assert solution.lower_bound_proved
    assert solution.theta == pytest.approx(-data.mean(axis=0), abs=1e-5)


def test_repeated_rows_equal_weights():
    data, _ = sample(15, 4)
    ball, loss = kd.MMDBall(0.05, kernel=kd.GaussianKernel(1.5)), kd.QuadraticLinear(np.ones(4))
    repeated = kd.solve(loss, np.vstack([data, data[:5]]), ball)
    weighted = kd.solve(loss, data, ball, sample_weight=[2] * 5 + [1] * 10)
    assert repeated.theta == pytest.approx(weighted.theta, abs=1e-6)


def test_erm_subtracts_the_mean():
    data, _ = sample(20, 3)
    theta = kd.solve(kd.QuadraticLinear([1, 2, 3]), data).theta
    assert theta == pytest.approx([1, 2, 3] - data.mean(axis=0), abs=1e-15)


@pytest.mark.parametrize("seed", range(5))
def test_risk_never_rises_with_the_radius_and_scales_with_b_squared(seed):
    unit = risks(*sample(20, 5, seed))
    assert (np.diff(unit) <= 0).all()
    assert risks(*sample(20, 5, seed, 100.0)) == pytest.approx(1e4 * unit, rel=1e-8, abs=0)


def test_zeros_are_proved_and_follow_wendel():
    n, d, trials, missed = 4, 3, 300, 0
    for seed in range(trials):
        data, ball = sample(n, d, seed)
        (solution,) = kd.solve_path(kd.QuadraticLinear(np.zeros(d)), data, ball, [2.0])
        sums = np.vstack([np.ones(2 * n), solution.support.T])
        origin_in_hull = linprog(np.zeros(2 * n), A_eq=sums, b_eq=np.eye(d + 1)[0]).success
        assert origin_in_hull == (not solution.theta.any())
        if origin_in_hull:
            assert np.abs(solution.weights @ solution.support).max() < 1e-13
        missed += not origin_in_hull
    chance = 2 ** (1 - 2 * n) * sum(math.comb(2 * n - 1, k) for k in range(d))
    assert abs(missed / trials - chance) < 4 * math.sqrt(chance * (1 - chance) / trials)


def test_zeros_do_not_depend_on_the_route(only):
    cases = [sample(10, 5, seed) for seed in range(25)]
    by_path = np.array([risks(*case) for case in cases])
    only("interior_point")
    by_interior_point = np.array([risks(*case) for case in cases])
    assert 0.2 < (by_path == 0).mean() < 0.8
    np.testing.assert_array_equal(by_path == 0, by_interior_point == 0)
    assert by_interior_point == pytest.approx(by_path, abs=1e-6)


def test_the_working_set_agrees_with_pivoting(only):
    data, ball = sample(400, 8)
    by_path = risks(data + 0.3, ball, [0.1, 1.0])
    only("working_set")
    assert risks(data + 0.3, ball, [0.1, 1.0]) == pytest.approx(by_path, rel=1e-5, abs=0)


def test_the_papers_route_has_a_floor_and_no_zeros():
    data, ball = sample(50, 5)
    by_clarabel, exact = risks(data, ball, solver="Clarabel"), risks(data, ball)
    assert by_clarabel == pytest.approx(exact, abs=1e-6)
    assert exact[-1] == 0 < by_clarabel[-1] < 1e-15


def test_a_path_keeps_the_order_and_repeats_of_its_radii():
    data, ball = sample(20, 5)
    rising = risks(data, ball, [0, 0.01, 0.5])
    assert risks(data, ball, [0.5, 0, 0.01, 0.5]).tolist() == rising[[2, 0, 1, 2]].tolist()


def test_a_wrong_answer_is_handed_on_and_finally_refused(monkeypatch):
    def spoiled(candidates):
        return [each and each._replace(x=each.x + 0.01) for each in candidates]

    def spoil(route):
        return route._replace(propose=lambda problems: spoiled(route.propose(problems)))

    data, ball = sample(12, 3)
    loss = kd.QuadraticLinear(np.zeros(3))
    right = kd.solve_path(loss, data, ball, [0.02])[0]
    heirs = {"path": "pivoting", "pivoting": "interior_point", "interior_point": "clarabel"}
    for solver, heir in heirs.items():
        table = [spoil(each) if each.solver == solver else each for each in routes.ROUTES]
        monkeypatch.setattr(routes, "ROUTES", table)
        solution = kd.solve_path(loss, data, ball, [0.02])[0]
        assert solution.solver == heir
        assert solution.theta == pytest.approx(right.theta, abs=1e-5)
    honest = conic.candidates
    monkeypatch.setattr(conic, "candidates", lambda *given: spoiled(honest(*given)))
    with pytest.raises(kd.SolverError, match=r"radius 0\.02"):
        kd.solve_path(loss, data, ball, [0.02])
