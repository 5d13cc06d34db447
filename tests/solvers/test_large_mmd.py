"""Pivoting and landmarks, against solvers that share nothing with them."""

import numpy as np
import pytest

import kerneldro as kd
from kerneldro.balls import mmd, mmd_sketch


def sample(n, d, labelled=False, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d))
    y = (x.sum(axis=1) + rng.standard_t(5, n)) / d**0.5
    return np.column_stack([x, np.sign(y) if labelled else y])


@pytest.mark.parametrize("d", [2, 8])
@pytest.mark.parametrize("loss", [kd.SquaredError(), kd.Logistic(l2=0.01)], ids=repr)
def test_pivoting_matches_clarabel(loss, d):
    solvers = []
    for seed in range(2):
        data = sample(200, d, loss.has_labels, seed)
        data[100:110] = data[:10]
        for ours, theirs in zip(
            kd.solve_path(loss, data, kd.MMDBall(), [0.01, 0.05], tol=1e-8),
            kd.solve_path(loss, data, kd.MMDBall(), [0.01, 0.05], tol=1e-8, solver="clarabel"),
            strict=True,
        ):
            assert ours.value == pytest.approx(theirs.value, rel=2e-6)
            solvers.append(ours.solver)
    # Where K has a low rank, round-off hands about one path in a hundred to the next solver.
    assert solvers.count("pivoting") >= 2


@pytest.mark.parametrize("loss", [kd.SquaredError(), kd.AbsoluteError()], ids=repr)
def test_landmarks_enclose_the_exact_value(loss, monkeypatch):
    data, ball = sample(3000, 5), kd.MMDBall(0.1, kernel=kd.GaussianKernel(3.0))
    data, weights = data[data[:, 0].argsort()], np.arange(3000) % 3
    exact = kd.solve(loss, data, ball, sample_weight=weights)
    monkeypatch.setattr(mmd, "MOST_EXACT_POINTS", 1000)
    monkeypatch.setattr(mmd_sketch, "LANDMARKS", 100)
    with pytest.raises(ValueError, match=r"out of reach.*Use tol=") as refusal:
        kd.solve(loss, data, ball, sample_weight=weights)
    tol = float(str(refusal.value).split("Use tol=")[1].split(",")[0])
    found = kd.solve(loss, data, ball, sample_weight=weights, tol=tol)
    assert found.solver == "landmarks"
    assert found.lower_bound <= exact.lower_bound <= exact.value <= found.value
    change = found.weights - weights / weights.sum()
    assert change @ ball.kernel(data, data) @ change <= 0.1**2


def test_pivoting_goes_on_when_the_highest_point_is_nearly_in_its_faces_span():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 2))
    labels = np.sign(x @ rng.normal(size=2) + rng.normal(size=10_000))
    found = kd.solve(kd.Logistic(l2=0.01), np.c_[x, labels], kd.MMDBall(0.01))
    assert found.solver == "pivoting"
