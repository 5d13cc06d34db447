"""The bounds must hold for any candidate, however poor, and in any coordinates, however wrong."""

import graphlib
import logging
import re
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from oracles import PAIRS, distance, make_ball, make_data, make_loss
from scipy.optimize import LinearConstraint

import kerneldro as kd
from kerneldro.balls.finite_transport import Plan
from kerneldro.balls.mmd_set import Expansion
from kerneldro.certificate import bounds
from kerneldro.certificate.dual_feasibility import independent_columns
from kerneldro.certificate.linearisation import Linearisation
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.rescaling import Rescaler
from kerneldro.numerics.tolerances import DEPENDENT_ANGLE, DOUBTFUL_ANGLE
from kerneldro.solvers.certifying import DualityCertificate, certify
from kerneldro.solvers.problem import Candidate, Problem

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(30, 3))
TARGET = FEATURES @ [1.0, -1.0, 2.0] + 2 * RNG.normal(size=30)
REGRESSION, LABELLED = np.c_[FEATURES, TARGET], np.c_[FEATURES, np.sign(TARGET)]
LIMITS = {"bounds": (-0.5, 1.5), "constraints": LinearConstraint([[1, 1, 1, 0]], 1, 1)}
PROBLEMS = {
    "squared": (kd.SquaredError(), REGRESSION),
    "limited": (kd.AbsoluteError(l2=0.01, **LIMITS), REGRESSION),
    "huber": (kd.Huber(), REGRESSION),
    "logistic": (kd.Logistic(), LABELLED),
    "hinge": (kd.Hinge(l2=0.01), LABELLED),
    "multinomial": (kd.Multinomial(3), np.c_[FEATURES, np.digitize(TARGET, [-1, 1])]),
    "portfolio": (kd.MeanCVaR(), 0.1 * FEATURES),
    "newsvendor": (
        kd.Newsvendor(1, 4, constraints=LinearConstraint([1, 1, 1], ub=9)),
        FEATURES + 4,
    ),
}
BALLS = {
    "erm": None,
    "kl": kd.KLBall(0.05),
    "mmd": kd.MMDBall(0.05),
    "space": kd.WassersteinBall(0.02),
    "order2": kd.WassersteinBall(0.02, order=2),
    "box": kd.WassersteinBall(0.02, norm=1, domain=kd.Box(-10, 10)),
}
TAKES = {
    "space": set(PROBLEMS) - {"squared"},
    "order2": {"squared"},
    "box": {"limited", "hinge", "portfolio", "newsvendor"},
}
EVERY_PAIR = pytest.mark.parametrize(
    ("name", "ball_name"),
    [(name, ball) for ball in BALLS for name in PROBLEMS if name in TAKES.get(ball, PROBLEMS)],
)


@pytest.mark.parametrize(("loss_name", "ball_name"), PAIRS)
def test_random_candidates_bracket_the_optimum(loss_name, ball_name):
    rng, n = np.random.default_rng(0), 15
    data, loss, ball = make_data(loss_name, n), make_loss(loss_name), make_ball(ball_name, 0.1)
    p, best = np.full(n, 1 / n), kd.solve(loss, data, ball)
    ambiguity_set = ball.bind(data, p)
    problem = Problem(ambiguity_set.bind(loss, 0.1), ambiguity_set, 0.1, 1e-8)
    for _ in range(4):
        primal, dual = rng.normal(1, 0.8, n), Expansion(rng.normal(size=n))
        if ball_name == "support":
            primal = Plan(np.arange(2 * n) // 2, rng.integers(n, size=2 * n), rng.random(2 * n))
            dual = rng.normal()
        if ball_name == "space":
            primal = rng.normal(size=3)
        (found,) = certify([problem], [Candidate(rng.normal(size=3), primal, dual)], "random")
        assert found.lower.value <= best.value + 1e-12
        assert found.upper.value > best.value + 1e-3
        assert distance(ball_name, data, p, data, found.lower.distribution.weights) <= 0.1 + 1e-9


def test_nan_is_never_certified():
    data, p = make_data("quadratic", 5), np.full(5, 0.2)
    problem = Problem(make_loss("quadratic").bind(data), kd.MMDBall().bind(data, p), 0.1, 1e-8)
    assert certify([problem], [Candidate(np.full(3, np.nan), p)], "NaN")[0].gap == np.inf


@pytest.mark.parametrize("name", PROBLEMS)
def test_any_theta_and_multipliers_give_a_true_lower_bound(name):
    (loss, data), rng = PROBLEMS[name], np.random.default_rng(1)
    ball = BALLS["order2" if name == "squared" else "space"]
    best, ambiguity_set = kd.solve(loss, data, ball), ball.bind(data, np.full(30, 1 / 30))
    distribution, feasible = (
        ambiguity_set.distribution(loss, None, ball.radius),
        loss.feasible(len(best.theta)),
    )
    shape, found = loss.bind(data).pieces(np.zeros(loss.bind(data).size)).shape, []
    for noise in np.geomspace(1e-6, 1, 30):
        theta = best.theta + noise * rng.normal(size=len(best.theta))
        nu = None if feasible is None else rng.normal(size=len(feasible.limits))
        multipliers = Multipliers(rng.uniform(-0.1, 1, shape), nu)
        found.append(Linearisation(theta, multipliers, distribution, np.array(abs(best.value))))
    with np.errstate(all="ignore"):
        found = bounds.lower_bounds(loss, found, [DEPENDENT_ANGLE] * len(found))
    assert loss.infimum < max(found) <= best.value + 1e-12 * abs(best.value)


def with_a_lost_axis(frame):
    """The solvers cannot move along one direction, and nothing tells them so."""
    return replace(frame, basis=frame.basis * np.append(np.ones(frame.size - 1), 1e-40))


def with_short_axes(frame):
    return replace(frame, basis=frame.basis * np.resize([1e-15, 1], frame.size))


def with_a_wrong_origin(frame):
    return replace(frame, origin=frame.origin + 0.3)


@cache
def undamaged(name, ball_name):
    return kd.solve(*PROBLEMS[name], BALLS[ball_name])


@EVERY_PAIR
@pytest.mark.parametrize("damage", [with_a_lost_axis, with_short_axes, with_a_wrong_origin])
def test_broken_coordinates_never_give_a_wrong_answer(name, ball_name, damage, monkeypatch):
    (loss, data), ball = PROBLEMS[name], BALLS[ball_name]
    best, fitted = undamaged(name, ball_name), Preconditioner.fitted
    monkeypatch.setattr(Preconditioner, "fitted", lambda *args: damage(fitted(*args)))
    monkeypatch.setattr("kerneldro.solvers.preconditioning.MOST_REFITS", 0)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            found = kd.solve(loss, data, ball)
    except kd.SolverError:
        return
    assert found.value == pytest.approx(best.value, rel=2e-6)
    assert found.lower_bound <= best.value + 1e-12


@EVERY_PAIR
@pytest.mark.parametrize("stretch", [np.nan, np.inf, 1e308])
def test_a_refit_that_overflows_ends_in_a_solver_error(name, ball_name, stretch, monkeypatch):
    def overflowed(objective, x, distribution):
        refits.append(x)
        return objective.preconditioned(objective.preconditioner.moved(x, stretch * np.eye(len(x))))

    refits = []
    monkeypatch.setattr("kerneldro.solvers.preconditioning.refitted", overflowed)
    monkeypatch.setattr(DualityCertificate, "ends_search", lambda *args: False)
    with pytest.raises(kd.SolverError, match="could not certify"):
        kd.solve(*PROBLEMS[name], BALLS[ball_name])
    assert refits


@pytest.mark.parametrize("name", PROBLEMS)
def test_an_objective_of_other_rows_is_caught(name, monkeypatch):
    (loss, data), bind = PROBLEMS[name], type(PROBLEMS[name][0]).bind
    stretch = np.append(1.2, np.ones(data.shape[1] - 1))
    monkeypatch.setattr(type(loss), "bind", lambda self, z, how: bind(self, z * stretch, how))
    with pytest.raises(kd.SolverError):
        kd.solve(loss, data, BALLS["kl"])


@pytest.mark.parametrize("own", [False, True])
def test_a_constraint_that_the_solvers_lose_is_caught(own, monkeypatch):
    loss = kd.SquaredError(constraints=LinearConstraint([[1, 0, 1, 0]], ub=1))
    if own:
        loss = kd.ConvexLoss(
            lambda t, z: (z[:, :3] @ t - z[:, 3]) ** 2, 3, lambda t: [t[0] + t[2] <= 1]
        )
    polyhedron = Preconditioner.polyhedron.func
    wider = property(lambda self: replace(found := polyhedron(self), limits=found.limits + 0.2))
    monkeypatch.setattr(Preconditioner, "polyhedron", wider)
    with pytest.raises(kd.SolverError):
        kd.solve(loss, REGRESSION, BALLS["kl"])


def test_independent_columns_are_only_centred_and_scaled():
    loss = kd.SquaredError(bounds=([0, 0, 0, -np.inf], np.inf))
    frame = loss.bind(REGRESSION * [1e-3, 1, 1e4, 1] + 5).preconditioner
    assert np.count_nonzero(frame.basis[:-1], axis=1).tolist() == [1, 1, 1]
    assert np.count_nonzero(frame.polyhedron.matrix, axis=1).tolist() == [1, 1, 1]


def test_each_attempt_is_logged(caplog, monkeypatch):
    monkeypatch.setattr("kerneldro.solvers.interior_point.statements.AIM", 1e4)
    with caplog.at_level(logging.DEBUG, logger="kerneldro"):
        kd.solve(kd.AbsoluteError(), REGRESSION, kd.CVaRBall(1))
    assert caplog.messages[0].startswith("solve at radius 1, interior_point: not certified")
    assert "clarabel" in caplog.messages[-1]
    assert "accepted" in caplog.messages[-1]


def test_imports_point_one_way():
    package, graph = Path(kd.__file__).parent, {}
    for path in package.rglob("*.py"):
        name = path.relative_to(package).parts[0].removesuffix(".py")
        used = set(re.findall(r"from kerneldro\.(\w+)", path.read_text()))
        graph[name] = graph.get(name, set()) | used - {name}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("certificate") < order.index("solvers")


@pytest.mark.parametrize(
    "limit",
    [
        lambda t: cp.norm(t) <= 1,
        lambda t: cp.SOC(cp.Constant(1), t),
        lambda t: cp.diag(1 - t) >> 0,
    ],
)
def test_a_curved_constraint_that_the_solver_loses_is_caught(limit, monkeypatch):
    loss = kd.ConvexLoss(lambda t, z: (z[:, :3] @ t - z[:, 3]) ** 2, 3, lambda t: [limit(t)])
    assert kd.solve(loss, REGRESSION).theta.max() <= 1 + 1e-7
    monkeypatch.setattr(Rescaler, "constraint", lambda self, each: cp.Constant(0) <= 1)
    with pytest.raises(kd.SolverError):
        kd.solve(loss, REGRESSION)


@pytest.mark.parametrize("code", [1.0, 1e6, 1e12, 1e30])
@pytest.mark.parametrize(("difference", "rank"), [(0, 3), (1e-12, 4)])
def test_huge_values_do_not_hide_a_small_difference_between_columns(code, difference, rank):
    x, ones = FEATURES[:, 0], np.ones(30)
    rows = np.c_[x, x, ones, np.where(np.arange(30) < 10, code, FEATURES[:, 1])]
    rows[0, 1] += difference
    assert len(independent_columns(rows, DEPENDENT_ANGLE)[0]) == rank


@pytest.mark.parametrize("n", [300, 3_000, 30_000])
@pytest.mark.parametrize("kind", ["constant", "shares", "one-hot"])
def test_dependent_columns_stay_dependent_on_many_rows(kind, n):
    rng = np.random.default_rng(0)
    x, one_hot = rng.normal(size=(n, 2)), np.eye(3)[rng.integers(3, size=n)]
    added = {
        "constant": np.full(n, 0.3),
        "shares": rng.dirichlet(np.ones(4), n).sum(axis=1),
        "one-hot": one_hot,
    }[kind]
    rows = np.c_[x, added, np.ones(n)]
    assert len(independent_columns(rows, DOUBTFUL_ANGLE)[0]) == rows.shape[1] - 1
    data = np.c_[x, added, x[:, 0] + rng.normal(size=n)]
    assert kd.solve(kd.SquaredError(), data).lower_bound_proved


@pytest.mark.parametrize("rows", [10, 400])
@pytest.mark.parametrize(
    "ball",
    [
        *(kind(0.1) for kind in (kd.MMDBall, kd.KLBall, kd.ChiSquareBall, kd.CVaRBall, kd.TVBall)),
        kd.WassersteinBall(0.1, domain="support"),
    ],
    ids=repr,
)
def test_equal_losses_are_their_own_worst_case(ball, rows):
    data, v = np.random.default_rng(0).uniform(-1, 1, (rows, 1)), np.array([0.3])
    assert kd.worst_case(kd.QuadraticLinear(v), v, data, ball).value == 0
    level = kd.worst_case(kd.AbsoluteError(), [0, 1], np.c_[data, np.full(rows, 3)], ball)
    assert level.value == pytest.approx(2, rel=1e-12)
