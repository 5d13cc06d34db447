"""l(θ, ξ) = ‖(A + ξB)θ − b‖², trained on a narrow range of ξ and tested on wider ones."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

import kerneldro as kd
from kerneldro.checks import Array
from kerneldro.losses.base import Loss
from kerneldro.studies.loop import Row, Solved, draw, generator, run_study
from kerneldro.studies.methods import Method
from kerneldro.studies.task import Task


class UncertainLeastSquares(kd.Study):
    instance = 0
    extra_points = 50

    def loss(self) -> kd.ConvexLoss:
        """As in Kernel DRO's example: draw and scale 20 rows, then keep the first 10."""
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


def shifted_losses(loss: Loss, theta: Array, shifts: list[float]) -> Array:
    """The exact mean over ξ ~ (1 + Δ)·U[−½, ½]: two Gauss nodes integrate a quadratic."""
    nodes = (1 + np.array(shifts)) / np.sqrt(12)
    return loss(theta, np.concatenate([-nodes, nodes])).reshape(2, -1).mean(axis=0)


def run(
    *,
    instance: int,
    n: int,
    extra_points: int,
    eta: list[float],
    shifts: list[float],
    seed: int,
    trials: int,
    threads: int,
) -> pd.DataFrame:
    study = UncertainLeastSquares(instance=instance, extra_points=extra_points)
    # The loss is convex in ξ, so its worst case is at an end, and this ball reaches both.
    robust = kd.solve(study.loss(), [-1.0, 1.0], kd.WassersteinBall(2, domain="support"))
    boxed = Method("mmd", eta, {"domain": "box"})

    def describe(solved: Solved) -> Iterator[Row]:
        erm, *path = solved.path
        methods = [("erm", 0.0, erm), ("worst_case", np.inf, robust)]
        methods += [("kernel_dro", s.radius, s) for s in path]
        on_box: Any = boxed.decide(study, Task(solved.loss), solved.data, None, eta)
        for method, radius, solution in methods + [("kernel_dro_box", s.radius, s) for s in on_box]:
            evidence = {"gap": solution.gap, "solver": solution.solver}
            for shift, value in zip(
                shifts, shifted_losses(solved.loss, solution.theta, shifts), strict=True
            ):
                yield {"method": method, "eta": radius, "shift": shift, "loss": value, **evidence}

    labels = {"instance": instance, "n": n, "seed": seed}
    return run_study(
        study,
        n,
        Method("mmd", eta),
        describe,
        key=(seed, n),
        labels=labels,
        trials=trials,
        threads=threads,
    )


def picture(
    *, instance: int, n: int, extra_points: int, eta: list[float], seed: int
) -> pd.DataFrame:
    """The first trial's loss, majorant and worst-case weights, on its support and on a grid."""
    study = UncertainLeastSquares(instance=instance, extra_points=extra_points)
    loss, grid, tables = study.loss(), np.linspace(-1.15, 1.15, 231), []
    data, extra = draw(study, n, generator(seed, n, 0))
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
