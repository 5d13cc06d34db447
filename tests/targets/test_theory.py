"""The theory studies and uncertain least squares, against independent answers."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracles import gram_root
from running import run_jobs, settings
from scipy.optimize import minimize

import kerneldro as kd
from kerneldro.targets.least_squares import summary as least_squares_summary
from kerneldro.targets.least_squares import target as least_squares_target
from kerneldro.targets.least_squares import trials as least_squares
from kerneldro.targets.theory import balls, cube, plots, summary, target
from kerneldro.targets.theory.kernel_class import KernelClass
from kerneldro.targets.theory.uniform_box import UniformBox

LAW = UniformBox(2, 0.9)


def study(name, **given):
    jobs = [job for key, job in target.jobs(settings("theory", **given)).items() if key[0] == name]
    return summary.summarise(run_jobs(jobs), name)["summary"]


def test_the_exact_mmd_matches_quadrature():
    nodes, weights = np.polynomial.legendre.leggauss(30)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    weights, sample = np.outer(weights, weights).ravel() / 4, LAW.sample(0, 7, 0)
    points, signed = np.vstack([sample, grid]), np.concatenate([np.full(7, 1 / 7), -weights])
    assert LAW.distance(sample) ** 2 == pytest.approx(signed @ LAW.kernel(points, points) @ signed)
    values = LAW.kernel(sample, grid)
    assert LAW.variance(sample) == pytest.approx(values**2 @ weights - (values @ weights) ** 2)


@pytest.mark.parametrize("radius", [0.01, 0.5])
def test_equation_13_matches_cvxpy(radius):
    problem = KernelClass(LAW, 25, 0.1)
    errors, theta = problem.errors(LAW.sample(0, 20, 0)), cp.Variable(25)
    points = np.vstack([problem.anchors, problem.centres])
    root = gram_root(LAW.kernel(points, points))
    assert np.linalg.norm(problem.g @ root[:10]) == pytest.approx(0.1)
    norm = cp.norm(cp.hstack([problem.g, theta]) @ root)
    objective = cp.sum_squares(theta) / 2 + errors @ theta + radius * norm
    cp.Problem(cp.Minimize(objective)).solve(
        solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11
    )
    found = problem.solve(errors, radius)["excess_risk"]
    assert found == pytest.approx(theta.value @ theta.value / 2, rel=1e-3)


def test_a_wrong_solution_of_equation_13_is_refused(monkeypatch):
    problem = KernelClass(LAW, 25, 0.1)
    errors = problem.errors(LAW.sample(0, 20, 0))
    theta, price = problem.minimiser(errors, 0.1)
    monkeypatch.setattr(problem, "minimiser", lambda *_: (1.05 * theta, price))
    with pytest.raises(kd.SolverError, match="gap"):
        problem.solve(errors, 0.1)


def test_the_thesis():
    table = study("thesis", trials=150, thesis_m=[10, 600]).set_index(["method", "m"])
    erm, dro = table.loc["erm"], table.loc["mmd_dro"]
    assert (abs(erm["mean_excess_risk"] - erm["erm_expected"]) < 4 * erm["se"]).all()
    assert (erm["mean_excess_risk"] > erm["bound"]).tolist() == [False, True]
    assert dro["share_above_bound"].tolist() == [0, 0]
    assert dro["bound"].tolist() == pytest.approx([0.0975] * 2, abs=1e-4)


def test_coverage_and_theorem_3_1():
    coverage = study("coverage", trials=200, coverage_n=30)
    assert (coverage["coverage"] >= 1 - coverage["delta"]).all()
    assert coverage["needed_eta"].between(coverage["needed_low"], coverage["needed_high"]).all()
    terms = study("terms", trials=30)
    right = terms["first_term"] + terms["second_term"].fillna(0)
    assert (terms["share_above_epsilon"] <= right).all()
    assert terms["share_above_epsilon"].max() > 0.5
    assert right[terms["eta"] == terms["theorem_eta"]].tolist() == [0]
    assert terms["second_term"].iloc[-1] == terms["first_term"].iloc[0] == 1


def test_off_centre_a_wide_ball_costs_the_whole_mean():
    table = study("off_centre", trials=5, off_centre_mu=[0, 0.3], off_centre_eta=1)
    assert table.query("eta == 1")["mean_excess_risk"].tolist() == pytest.approx([0, 0.225])


def test_the_cubes_wasserstein_distance():
    moved = cube.distribution() + 0.05 * (np.eye(8)[7] - np.eye(8)[0])
    assert cube.distance("wasserstein", moved, cube.distribution()) == pytest.approx(
        0.05 * np.sqrt(12)
    )
    assert cube.distribution(0.2) @ cube.CORNERS == pytest.approx([0.5] * 3)


def test_the_chi_square_closed_form_is_the_solvers_limit():
    centre, radius = cube.sample(0, 10**6, 0), 1e-5
    solved, mean = cube.solve("chi2", centre, [radius])[0].theta, centre @ cube.CORNERS
    assert balls.chi_square_theta(centre, radius) + mean == pytest.approx(solved + mean, rel=0.02)


@pytest.mark.filterwarnings("error")
def test_the_bounds_hold_and_unmet_conditions_are_marked():
    table = study("balls", trials=10, balls_n=[1, 1000], chi2_n=1e14, delta=0.2)
    dro = table.query("method == 'dro'")
    assert dro.query("ball == 'chi2'")["condition_met"].tolist() == [False, False, True]
    assert not dro.query("condition_met")["share_above_bound"].any()
    assert plots.balls(style=settings("style"), balls=table)["png"]
    shifted = study("shift", trials=10, shift=[-1, -0.3, 0.5], delta=0.2)
    assert not shifted.query("method == 'dro'")["share_above_bound"].any()
    assert shifted.query("method == 'erm' and shift == -0.3")["share_above_bound"].all()
    assert plots.shift(style=settings("style"), shift=shifted)["png"]


def test_only_on_the_box_does_a_ball_that_holds_the_truth_bound_the_risk():
    table = study("whole_box", trials=12, whole_box_d=2, whole_box_n=4, whole_box_extra=0)
    failures = table.groupby("extra_points")["covered_yet_below_risk"].sum()
    assert failures[np.inf] == 0 < failures[0]
    assert set(table["bound"]) == {"proved"}
    assert table.query("rule == 'theorem'")["coverage"].min() == 1
    assert plots.whole_box(style=settings("style"), whole_box=table)["png"]


def test_the_least_squares_test_loss_is_exact():
    loss, theta = least_squares.UncertainLeastSquares().loss(), np.linspace(-1, 1, 10)
    midpoints = 3 * (np.arange(2000) + 0.5) / 2000 - 1.5
    exact = least_squares.shifted_losses(loss, theta, [2.0])
    assert exact == pytest.approx([loss(theta, midpoints).mean()], rel=1e-6)


def test_least_squares_erm_and_the_order_under_shift():
    chosen = settings("least_squares", trials=4, eta=0.1, shift=[0, 4])
    picture, trials = (
        run_jobs([least_squares_target.picture(chosen)]),
        run_jobs([least_squares_target.job(chosen, 0)]),
    )
    table = least_squares_summary.summarise(trials, pd.DataFrame())["summary"]
    losses = table.pivot(index="method", columns="shift", values="mean_test_loss")
    assert losses[4]["worst_case"] < losses[4]["kernel_dro"] < losses[4]["erm"]
    assert losses[4]["kernel_dro_box"] == pytest.approx(losses[4]["kernel_dro"], rel=0.1)
    inside = picture.query("domain == 'box' and abs(xi) <= 1")
    assert (inside["majorant"] >= inside["loss"]).all()
    assert losses[0].idxmax() == "worst_case"
    support = picture.query("kind != 'grid' and domain == 'support'")
    room = support["majorant"] - support["loss"]
    assert room.min() > -1e-8
    assert room @ support["weight"] < 1e-4
    study = least_squares.UncertainLeastSquares()
    loss, data = study.loss(), study.sample(np.random.default_rng(0), 10)
    erm = minimize(lambda theta: loss(theta, data).mean(), np.zeros(10))
    assert kd.solve(loss, data).value == pytest.approx(erm.fun, rel=1e-5)
