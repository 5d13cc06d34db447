"""Newton's method in θ for χ² and KL balls, in time and memory linear in the number of rows.

The inner maximum is a tilt in closed form. A barrier −μ·ln(multiplier) keeps it smooth where the
largest losses tie, as they do at a large radius.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from kerneldro.balls.divergence import DivergenceRegion
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.parts import methods
from kerneldro.progress import report
from kerneldro.solvers import newton
from kerneldro.solvers.problem import Candidate, Problem, Solver
from kerneldro.solvers.soft_losses import SoftLosses

#: Maps a step in x to the weights after it, to first order.
Forecast = Callable[[Array], Array]


class DivergenceNewton(Solver):
    name = "newton"
    loss_needs = methods(Differentiable)
    ball_needs = ("worst_tilt",)
    region: DivergenceRegion

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.objective = self.objective.restricted(self.region.rows)
        self.temperature = problem.scale

    def candidates(self, radius: float) -> Iterator[Candidate]:
        problem, x = self.problem, self.problem.erm.x
        value = self.region.upper_bound(problem.objective, x, None, radius)
        first, last = problem.scale_at(value), 1e-14 * problem.scale
        for found in newton.follow(
            lambda at, mu: self._local(at, mu, radius), x, first, last, len(x)
        ):
            report(f"Newton: smoothing {found.mu / problem.scale:.0e}")
            if found.mu <= 0.1 * problem.tol * problem.scale or found.mu <= 10 * last:
                # At a small μ the weights at x are round-off amplified; the forecast cancels it.
                yield Candidate(found.x, self.region.on_support(found.extra(found.step)), None)

    def _local(self, x: Array, mu: float, radius: float) -> newton.Local[Forecast]:
        losses = SoftLosses(self.objective, x, mu)
        largest = float(losses.values.max())
        shortfall = largest - losses.values
        if not shortfall.max() < 1e30 * self.problem.scale:
            return newton.OUTSIDE
        tilt, temperature = self.region.worst_tilt(shortfall, radius, mu, self.temperature)
        weights, multiplier = tilt.weights, tilt.multiplier
        unused = radius - tilt.divergence
        barrier = tilt.barrier - mu * math.log(multiplier / self.problem.scale)

        def expand() -> tuple[Array, Array, Forecast]:
            self.temperature = temperature
            # The two multipliers absorb any shift of the losses and, but for μ, any stretch.
            scale, share = np.sqrt(tilt.response), tilt.response / tilt.response.sum()
            stretch = np.append(
                scale * (tilt.multiplier_derivative - share @ tilt.multiplier_derivative),
                math.sqrt(mu + tilt.barrier_curvature),
            )
            stretch /= np.linalg.norm(stretch)
            rows = scale[:, None] * (losses.jacobian - share @ losses.jacobian)
            rows = np.vstack([rows, np.zeros(len(x))])
            rows -= np.outer(stretch, stretch @ rows)
            root = np.vstack([rows, losses.root(weights)])
            return (
                weights @ losses.jacobian,
                root,
                lambda step: weights + scale * (rows[:-1] @ step),
            )

        value = largest - weights @ shortfall + multiplier * unused + barrier
        return newton.Local(float(value), expand)
