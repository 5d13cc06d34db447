"""Solve on a few points, add those where the loss rises above the majorant, and repeat.

Each finite solve gives a true lower bound. For its θ and f, the largest excess l − f on the box,
plus the mean of f, plus radius·‖f‖, is an upper bound.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kerneldro.balls.mmd_set import Expansion, Majorant, MMDSet
from kerneldro.inputs.checks import Array
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.progress import report
from kerneldro.numerics.tolerances import RESOLUTION
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.result import tol_advice
from kerneldro.solvers.solving import solve_all
from kerneldro.solvers.timeout import Incumbent
from kerneldro.solvers.whole_box.excess import Domain, Excess
from kerneldro.solvers.whole_box.peaks import peaks
from kerneldro.solvers.whole_box.proof import MOST_COLUMNS, can_prove, prove

#: Of processor time, so that a busy machine gives the same result. Each radius has its own.
MOST_SECONDS = 300.0
MOST_ADDED = 4000
#: Up to this many columns, a proof that is too large is an error. With more, it is an estimate.
PROMISED_COLUMNS = 3
#: Cells times kernels: about a minute and a half, and about 20 seconds.
PROMISED_WORK, OPTIONAL_WORK = 4e8, 6e7
#: A point leaves after this many rounds with no weight. Leaving at once can cycle.
IDLE_ROUNDS = 3


class Exchange:
    """`given` is the ball on the user's own points, which always stay."""

    def __init__(
        self,
        loss: Loss,
        theta: Array | None,
        incumbent: Incumbent,
        given: MMDSet,
        domain: Domain,
        backend: str,
        tol: float,
    ) -> None:
        self.loss, self.theta, self.given, self.domain = loss, theta, given, domain
        self.backend, self.tol, self.incumbent = backend, tol, incumbent

    def solve_rising(self, radii: Sequence[float]) -> Iterator[Solution]:
        if self.given.is_below_resolution(radii[0]):
            raise ValueError(
                f"on a box, an MMD radius must be 0 or above {RESOLUTION:g}; got {radii[0]:g}. The "
                "majorant of a smaller one is lost in round-off."
            )
        self.rng = np.random.default_rng(0)
        has_few_corners = len(self.domain.moving) <= MOST_COLUMNS
        first = [self.domain.sample(self.rng, 20 + 2 * len(self.domain.low))]
        self.added = np.unique(
            np.vstack(first + ([self.domain.corners()] if has_few_corners else [])), axis=0
        )
        return map(self._solution, radii)

    def _solution(self, radius: float) -> Solution:
        deadline, kept = time.thread_time() + MOST_SECONDS, len(self.given.support)
        idle = np.zeros(len(self.added))
        while True:
            problem, finite = self._finite(radius)
            if finite.lower_bound_proved:
                self.incumbent.least = max(self.incumbent.least, finite.lower_bound)
            losses = self.loss.values(finite.theta, problem.ambiguity_set.support)
            scale = max(
                problem.scale(finite.lower_bound, losses),
                problem.floor(np.zeros(problem.objective.size)) / problem.tol,
                1e-300,
            )
            excess, rest = self._excess(problem, finite, losses.max() - 0.1 * self.tol * scale)
            assert finite.weights is not None
            allowed = scale * self.tol
            # The excess at which the gap would be 0.
            base = finite.lower_bound - rest
            points, heights = self._search(excess, finite.weights, allowed, 1)
            # A proof needs part of the tolerance for itself.
            aim = allowed * (0.4 if can_prove(excess) else 0.99)
            if heights[0] <= base + aim and not can_prove(excess):
                points, heights = self._search(excess, finite.weights, allowed, 10)
            gap = heights[0] - base
            report(f"whole box: {len(self.added):,} points added, gap {gap:.1e}")
            if gap <= aim:
                bound, above = self._proof(excess, base, allowed, finite)
                if bound is not None or not len(above):
                    top = (
                        max(heights[0], float(excess(problem.ambiguity_set.support).max()))
                        if bound is None
                        else bound
                    )
                    return replace(
                        finite,
                        value=max(top + rest, finite.lower_bound),
                        solver="exchange",
                        upper_bound_proved=bound is not None,
                        _majorant=Majorant(excess.kernel, excess.centres, excess.alpha, top),
                    )
                points, heights = peaks(excess, above[:1000], 1e-3 * allowed)
                gap = heights[0] - base
            if time.thread_time() > deadline or len(self.added) > MOST_ADDED:
                raise SolverError(
                    f"the MMD ball on this box did not finish at radius {radius:g} within "
                    f"{MOST_SECONDS:g} seconds and {MOST_ADDED:,} added points. The optimal value "
                    f"is at least {finite.lower_bound:.6g}, and by a local search at most "
                    f"{finite.lower_bound + gap:.6g}.{tol_advice(self.tol * gap / allowed)}"
                )
            slack = (base - excess(self.added)) / (allowed / self.tol)
            idle = np.where(finite.weights[kept:] < slack, idle + 1, 0)
            entering = points[heights > base + 0.1 * gap][: 100 + len(self.added) // 2]
            self.added = np.vstack([self.added[idle < IDLE_ROUNDS], entering])
            idle = np.append(idle[idle < IDLE_ROUNDS], np.zeros(len(entering)))

    def _finite(self, radius: float) -> tuple[Problem, Solution]:
        support = np.vstack([self.given.support, self.added])
        ambiguity_set = MMDSet(
            support, np.pad(self.given.centre, (0, len(self.added))), self.given.kernel
        )
        objective = (
            ambiguity_set.bind(self.loss, radius)
            if self.theta is None
            else ambiguity_set.fix(self.loss, self.theta)
        )
        # A generic solver may miss this a hundredfold, and must still leave room for the proof.
        problem = Problem(
            objective, ambiguity_set, radius, max(self.tol / 1000, min(1e-9, self.tol / 10))
        )
        return problem, solve_all([problem], self.backend)[0]

    def _excess(self, problem: Problem, finite: Solution, highest: float) -> tuple[Excess, float]:
        """Return the excess over the solution's f, and the rest of the upper bound."""
        ambiguity_set = problem.ambiguity_set
        assert isinstance(ambiguity_set, MMDSet)
        alpha = finite._majorant.alpha  # type: ignore[union-attr]
        if highest <= finite.lower_bound:
            alpha = 0 * alpha  # The ball reaches the worst point, and f is only the solver's noise.
        values, norm = ambiguity_set.evaluate(Expansion(alpha))
        excess = Excess(
            self.loss, finite.theta, ambiguity_set.kernel, ambiguity_set.support, alpha, self.domain
        )
        return excess, float(ambiguity_set.centre @ values) + finite.radius * norm

    def _search(
        self, excess: Excess, weights: Array, allowed: float, effort: int
    ) -> tuple[Array, Array]:
        """Search for peaks from the weighted points, and from the best of a sample and others."""
        sample = self.domain.sample(self.rng, effort * 300 * len(self.domain.low))
        if effort > 1 and len(self.domain.moving) <= 14:
            sample = np.vstack([sample, self.domain.corners()])
        best = sample[excess(sample).argsort()[-40 * effort :]]
        heavy = (-weights).argsort()[: min(1000, np.count_nonzero(weights > 1e-4 * weights.max()))]
        return peaks(
            excess, np.vstack([excess.centres[heavy], best, sample[: 20 * effort]]), 1e-3 * allowed
        )

    def _proof(
        self, excess: Excess, base: float, allowed: float, finite: Solution
    ) -> tuple[float | None, Array]:
        if not can_prove(excess):
            return None, np.zeros(0)
        if isinstance(self.loss, ConvexLoss | SmoothLoss):
            _check_convexity(self.loss, finite.theta, self.domain)
        promised = len(self.domain.moving) <= PROMISED_COLUMNS
        cells = (PROMISED_WORK if promised else OPTIONAL_WORK) / (100 + len(excess.alpha))
        bound, above = prove(excess, base + 0.99 * allowed, base + 0.5 * allowed, cells)
        if promised and bound is None and not len(above):
            raise SolverError(
                f"proving the bound on this box to tol={self.tol:g} at radius {finite.radius:g} "
                f"takes more than {math.ceil(cells):,} cells. The optimal value is at least "
                f"{finite.lower_bound:.6g}, and by a local search at most "
                f"{finite.lower_bound + allowed:.6g}. A larger tol, radius or bandwidth needs "
                "fewer."
            )
        return bound, above


def _check_convexity(loss: Loss, theta: Array, domain: Domain) -> None:
    """Check `convex_in_z` along some chords, since the proof trusts it."""
    rng = np.random.default_rng(0)
    first, second = domain.sample(rng, 500), domain.sample(rng, 500)
    middle = (first + second) / 2
    a, b, between = np.split(loss.values(theta, np.vstack([first, second, middle])), 3)
    rise = between - (a + b) / 2
    if rise.max() > 1e-6 * np.abs([a, b]).max():
        raise ValueError(
            f"convex_in_z is True, but the loss at {middle[rise.argmax()].tolist()} lies above a "
            "chord"
        )
