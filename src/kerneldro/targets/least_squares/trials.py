"""l(θ, ξ) = ‖(A + ξB)θ − b‖², trained on a narrow range of ξ and tested on wider ones."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

import kerneldro as kd
from kerneldro.inputs.checks import Array
from kerneldro.studies.decisions import Decision
from kerneldro.studies.fitting import Comparison, Fitted
from kerneldro.studies.loop import Row, Trials, generator, run_trials
from kerneldro.studies.methods import Robust
from kerneldro.studies.samples import Simulation

NAMES = {"support": "kernel_dro", "box": "kernel_dro_box"}


class UncertainLeastSquares(kd.Study):
    instance = 0
    extra_points = 50

    def loss(self) -> kd.ConvexLoss:
        """Return the loss of Kernel DRO's example, which scales 20 rows and keeps 10."""
        rng = generator(self.instance)
        left, _, right = np.linalg.svd(rng.normal(size=(20, 10)), full_matrices=False)
        a, spread = left * np.logspace(-1, 1, 10) @ right, rng.normal(size=(20, 10))
        a, spread, b = a[:10], spread[:10] / np.linalg.norm(spread, 2), rng.normal(size=20)[:10]

        def losses(theta: Any, points: Array) -> Any:
            xi = points[:, 0]
            residuals = cp.outer(np.ones(len(xi)), a @ theta - b) + cp.outer(xi, spread @ theta)
            return cp.sum(cp.square(residuals), axis=1)

        return kd.ConvexLoss(losses, size=10, convex_in_z=True)

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.uniform(-0.5, 0.5, (n, 1))

    def extra_support(self, rng: np.random.Generator, n: int) -> Array:
        return rng.uniform(-1, 1, (self.extra_points, 1))

    def domain(self) -> kd.Box:
        return kd.Box(-1, 1)


def shifted_losses(loss: kd.ConvexLoss, theta: Any, shifts: list[float]) -> Array:
    """Return the exact mean over ξ ~ (1 + Δ)·U[−½, ½]: two Gauss nodes integrate a quadratic."""
    nodes = (1 + np.array(shifts)) / np.sqrt(12)
    return loss(theta, np.concatenate([-nodes, nodes])).reshape(2, -1).mean(axis=0)


def _samples(instance: int, n: int, extra_points: int, seed: int, trials: int = 1) -> Simulation:
    study = UncertainLeastSquares(instance=instance, extra_points=extra_points)
    return Simulation(study, n, (seed, n), shifts=[], trials=trials)


def _trials(eta: list[float], shifts: list[float], **keys: int) -> Trials:
    samples = _samples(**keys)
    loss: Any = samples.study.loss()
    # The loss is convex in ξ, so its worst case is at an end, and this ball reaches both.
    robust = kd.solve(loss, [-1.0, 1.0], kd.WassersteinBall(2, domain="support"))

    def describe(fitted: Fitted) -> Iterator[Row]:
        rows = fitted.trial.sample.rows
        names = [("erm", 0.0), ("worst_case", np.inf)]
        names += [(NAMES[each["domain"]], each["radius"]) for each in fitted.candidates]
        fits = [*fitted.erm().fits, Decision.of(robust, rows.task), *fitted.fits().fits]
        for (method, radius), fit in zip(names, fits, strict=True):
            decision = fit.on(rows)
            evidence = {"gap": decision.gap, "solver": decision.solver}
            for shift, value in zip(
                shifts, shifted_losses(loss, decision.theta, shifts), strict=True
            ):
                yield {"method": method, "eta": radius, "shift": shift, "loss": value, **evidence}

    method = Robust("mmd", eta, tuned={"domain": list(NAMES)})
    labels = {name: keys[name] for name in ("instance", "n", "seed")}
    return Comparison(samples, method, describe).trials(labels)


def run(*, threads: int, **keys: Any) -> pd.DataFrame:
    return run_trials(partial(_trials, **keys), threads)


def picture(
    *, instance: int, n: int, extra_points: int, eta: list[float], seed: int
) -> pd.DataFrame:
    """Return the first trial's loss, majorant and worst weights, on its support and a grid."""
    sample = _samples(instance, n, extra_points, seed)(0)
    study = UncertainLeastSquares(instance=instance)
    data = sample.rows.points
    extra = sample.focus(np.arange(n))
    loss, grid, tables = study.loss(), np.linspace(-1.15, 1.15, 231), []
    sampled = kd.MMDBall(extra_support=extra)
    for domain, ball in {"support": sampled, "box": kd.MMDBall(domain=study.domain())}.items():
        for solution in kd.solve_path(loss, data, ball, eta):
            assert solution.support is not None
            assert solution.weights is not None
            points = np.concatenate([solution.support[:, 0], grid])
            columns = {
                "eta": solution.radius,
                "domain": domain,
                "kind": ["data"] * n
                + ["extra"] * (len(solution.support) - n)
                + ["grid"] * len(grid),
                "xi": points,
                "loss": loss(solution.theta, points),
                "majorant": solution.majorant(points),
                "weight": np.pad(solution.weights, (0, len(grid))),
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables)
