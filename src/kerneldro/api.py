"""The entry points: check the arguments, build the problem, and solve it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from kerneldro import given_losses
from kerneldro.balls.base import Ball, Region
from kerneldro.checks import (
    Array,
    as_vector,
    fraction,
    non_negative,
    numbered_as,
    positive,
)
from kerneldro.limits import RiskLimit
from kerneldro.losses.base import Loss
from kerneldro.numerics.cvxpy_bridge import require_backend
from kerneldro.numerics.tolerances import NO_LIMIT, TOL, WHOLE_BOX_TOL
from kerneldro.progress import report
from kerneldro.request import Request, checked_ball
from kerneldro.solution import Solution
from kerneldro.solvers.cuts.decision import solve_by_cuts
from kerneldro.solvers.cuts.risks import Risk
from kerneldro.solvers.dispatch import solve_rising
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.timeout import SoFar, limited
from kerneldro.solvers.whole_box.excess import Domain
from kerneldro.solvers.whole_box.exchange import Exchange


def solve(
    loss: Loss,
    data: ArrayLike,
    ball: Ball | None = None,
    *,
    solver: str = "auto",
    sample_weight: ArrayLike | None = None,
    tol: float | None = None,
    progress: bool = True,
    time_limit: float | None = None,
    subject_to: Sequence[RiskLimit] = (),
) -> Solution:
    """Solve min over θ, max over Q in `ball`, of E_Q loss(θ, z). With no ball, this is ERM.

    Parameters
    ----------
    loss, ball
        Such as `SquaredError()` and `MMDBall(0.1)`.
    data
        Shape (n, d). With a DataFrame, every labelled argument is matched to it by name.
    solver
        "auto", or a CVXPY solver's name.
    sample_weight
        Shape (n,). It makes the ball's centre non-uniform. A weight of 0 drops its row.
    tol
        The gap is at most this times the size of the value; or, if losses can be negative, times
        their mean size at ERM's solution. A named solver, a `ConvexLoss` or a risk limit may use
        100 times that. The default is 1e-8; or 1e-4 with whole numbers, or MMD on a box.
    progress
        Whether a long solve reports on standard error.
    time_limit
        Seconds for the whole call. By default there is none.
    subject_to
        A list of `RiskLimit`, which θ must meet in the same ball.

    Returns
    -------
    Solution

    Raises
    ------
    ValueError
        For bad input, or if no θ meets the constraints and the limits.
    SolverError
        If the gap cannot be certified.
    TimeLimitError
        A `SolverError` that holds the bounds so far.

    Examples
    --------
    >>> import kerneldro as kd
    >>> loss, data = kd.QuadraticLinear([1.0]), [[-1.0], [0.5], [2.0]]
    >>> kd.solve(loss, data).theta
    array([0.5])
    >>> kd.solve(loss, data, kd.MMDBall(0.5)).theta
    array([1.])
    """
    request = Request.of(loss, data, ball, sample_weight, subject_to)
    return _solve(request, None, [_radius(ball)], solver, tol, progress, time_limit)[0]


def solve_path(
    loss: Loss,
    data: ArrayLike,
    ball: Ball,
    radii: ArrayLike,
    *,
    solver: str = "auto",
    sample_weight: ArrayLike | None = None,
    tol: float | None = None,
    progress: bool = True,
    time_limit: float | None = None,
    subject_to: Sequence[RiskLimit] = (),
) -> list[Solution]:
    """`solve` for each of `radii`, in the order given, sharing the work. Ignores `ball.radius`.

    Parameters
    ----------
    radii
        Numbers of at least 0, in any order. 0 gives ERM.
    loss, data, ball, solver, sample_weight, tol, progress, time_limit, subject_to
        As in `solve`.

    Returns
    -------
    list[Solution]
        A list of `Solution`, one for each radius.

    Raises
    ------
    ValueError
        For bad input.
    SolverError
        If a gap cannot be certified.

    Examples
    --------
    >>> import kerneldro as kd
    >>> path = solve_path(kd.QuadraticLinear([0.0]), [[1.0], [3.0]], kd.TVBall(), [0, 0.25])
    >>> [round(each.value, 3) for each in path]
    [-2.0, -1.125]
    """
    request = Request.of(loss, data, checked_ball(ball), sample_weight, subject_to)
    checked = [non_negative("each radius in radii", r) for r in as_vector("radii", radii).tolist()]
    return _solve(request, None, checked, solver, tol, progress, time_limit)


def worst_case(
    loss: Loss,
    theta: ArrayLike,
    data: ArrayLike,
    ball: Ball,
    *,
    solver: str = "auto",
    sample_weight: ArrayLike | None = None,
    tol: float | None = None,
    progress: bool = True,
    time_limit: float | None = None,
    subject_to: Sequence[RiskLimit] = (),
) -> Solution:
    """Solve max over Q in `ball` of E_Q loss(theta, z), for this `theta`.

    Parameters
    ----------
    theta
        The decision. For a linear model: the coefficients, then the intercept. For `MeanCVaR` the
        shares alone will do, and get their best τ.
    subject_to
        Limits whose worst cases to report in `limits`, whether or not θ meets them.
    loss, data, ball, solver, sample_weight, tol, progress, time_limit
        As in `solve`.

    Returns
    -------
    Solution
        A `Solution` whose `theta` is the given one.

    Raises
    ------
    ValueError
        For bad input.
    SolverError
        If a gap cannot be certified.

    Examples
    --------
    >>> import kerneldro as kd
    >>> round(worst_case(kd.Newsvendor(1, 4), [1.0], [[0.0], [2.0]], kd.CVaRBall(1)).value, 6)
    4.0
    """
    request = Request.of(loss, data, ball, sample_weight, subject_to)
    fixed = as_vector("theta", request.loss.by_entry("theta", theta, request.columns))
    return _solve(request, fixed, [_radius(ball)], solver, tol, progress, time_limit)[0]


def worst_weights(
    losses: ArrayLike,
    ball: Ball,
    points: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    tol: float | None = None,
) -> Solution:
    """Find the weights in `ball` that make the mean of these losses largest.

    Parameters
    ----------
    losses
        One for each row of `points`, and then one for each of the ball's `extra_support`.
        A Series is matched by its index to labelled `points`, `sample_weight` and groups.
    ball
        Any on a finite support.
    points
        Shape (n, d). MMD and Wasserstein need them, as does a function that reads rows.
    sample_weight, tol
        As in `solve`.

    Returns
    -------
    Solution
        A `Solution` with `value` and `weights`. Its `theta` is empty.

    Raises
    ------
    ValueError
        For a loss that is not finite, or a ball that moves the rows.

    Examples
    --------
    >>> import kerneldro as kd
    >>> worst_weights([1.0, 4.0, 2.0, 3.0], kd.CVaRBall(1)).weights
    array([0. , 0.5, 0. , 0.5])
    """
    return given_losses.solve(losses, checked_ball(ball), _radius(ball), points, sample_weight, tol)


def _radius(ball: Ball | None) -> float:
    if ball is None:
        return 0.0
    if ball.radius is None:
        raise ValueError("ball has no radius: give it one, or call solve_path with radii")
    return ball.radius


def _backend(solver: str, by_cuts: bool) -> str:
    if not isinstance(solver, str):
        raise ValueError(f"solver must be 'auto' or the name of a CVXPY solver; got {solver!r}")
    if solver.lower() not in ("auto", "highs" if by_cuts else "auto"):
        require_backend(solver.lower())
    return solver.lower()


def _solve(
    request: Request,
    theta: Array | None,
    radii: Sequence[float],
    solver: str,
    tol: float | None,
    progress: bool,
    time_limit: float | None,
) -> list[Solution]:
    loss, fixed, back = request.loss.restated(theta, request.rows)
    # An infinite limit is only reported.
    limits = [each for each in request.limits if theta is None and each.limit < NO_LIMIT]
    by_cuts = fixed is None and (bool(limits) or loss.needs_cuts(request.rows))
    backend, tol = _backend(solver, by_cuts), None if tol is None else fraction("tol", tol)
    rising, solutions = sorted(set(radii)), {}
    so_far = SoFar(loss, fixed, rising[-1] if rising else 0.0, back=back)
    seconds = None if time_limit is None else positive("time_limit", time_limit)
    with limited(so_far, progress, seconds), numbered_as(request.used):
        for region, stage in _stages(request, rising):
            so_far.region, so_far.radius, so_far.problem = region, stage[0], None
            if region.is_estimated:
                so_far.least = -math.inf  # A smaller radius need not bound the user's own set.
            if by_cuts:
                solved = solve_by_cuts(so_far, region, limits, stage, backend, tol)
            else:
                solved = _solve_in(region, so_far, stage, backend, tol)
            for so_far.radius in stage:
                report(f"radius {so_far.radius:g}")
                found = next(solved)
                so_far.least = found.lower_bound if found.lower_bound_proved else so_far.least
                solutions[so_far.radius] = _as_asked(
                    request.on_all_rows(found), request, region, back
                )
    return [solutions[radius] for radius in radii]


def _stages(request: Request, rising: list[float]) -> Iterator[tuple[Region, list[float]]]:
    """Each region, and the radii that it serves."""
    stages = [[radius] for radius in rising]
    if request.ball is not None and request.ball.is_nested:
        stages = [[each for each in rising if not each], [each for each in rising if each]]
    return ((request.region(stage[0]), stage) for stage in stages if stage)


def _as_asked(
    found: Solution, request: Request, region: Region, back: Callable[[Array], Array]
) -> Solution:
    """With the user's own θ, its names, and the worst case of each limit."""
    theta, columns = back(found.theta), request.columns
    if theta is found.theta and columns is None and not request.limits:
        return found
    reached, known = [], iter(found.limits)
    for limit in request.limits:
        if found.limits and limit.limit < NO_LIMIT:
            reached.append(next(known))
        else:
            risk = Risk(limit.measure(request.rows.shape[1]), region)
            reached.append(risk.worst(theta, found.radius).value)
    names = None if columns is None else request.loss.theta_names(columns)
    return replace(found, theta=theta, limits=tuple(reached), _columns=columns, _names=names)


def _solve_in(
    region: Any,
    so_far: SoFar,
    radii: list[float],
    backend: str,
    tol: float | None,
) -> Iterator[Solution]:
    loss, theta = so_far.loss, so_far.theta
    if region.sampled_box is not None:
        low, high = region.sampled_box.sides(region.support, loss.has_labels)
        domain, tol = Domain(low, high, loss.labels), tol or WHOLE_BOX_TOL
        return Exchange(so_far, region, domain, backend, tol).solve_rising(radii)
    region.aim_for(tol or TOL, radii[0])
    objective = region.bind(loss, radii[0]) if theta is None else region.fix(loss, theta)
    so_far.problem = Problem(objective, region, tol or TOL, radii[0])
    return solve_rising(so_far.problem, radii, backend)
