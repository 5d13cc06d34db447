"""The entry points: check the arguments, build the problem, and solve it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.base import Ball, Centre, Region
from kerneldro.checks import (
    as_distribution,
    as_points,
    as_vector,
    fraction,
    non_negative,
    positive,
)
from kerneldro.losses.base import Loss
from kerneldro.numerics.cvxpy_bridge import require_backend
from kerneldro.numerics.tolerances import TOL, WHOLE_BOX_TOL
from kerneldro.progress import report
from kerneldro.solution import Solution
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
) -> Solution:
    """Solve min over θ, max over Q in `ball`, of E_Q loss(θ, z). With no ball, this is ERM.

    Parameters
    ----------
    loss, ball : such as `SquaredError()` and `MMDBall(0.1)`.
    data : shape (n, d).
    solver : "auto", or a CVXPY solver's name.
    sample_weight : shape (n,). It makes the ball's centre non-uniform.
    tol : the gap is at most this times the size of the value; or, if losses can be negative,
        times their mean size at ERM's solution. A named solver or a `ConvexLoss` may use 100
        times that. The default is 1e-8, or 1e-4 for an MMD ball on a box.
    progress : whether a long solve reports on standard error.
    time_limit : seconds for the whole call. By default there is none.

    Returns
    -------
    Solution

    Raises
    ------
    ValueError : for bad input.
    SolverError : if the gap cannot be certified.
    TimeLimitError : a `SolverError` that holds the bounds so far.

    Examples
    --------
    >>> import kerneldro as kd
    >>> loss, data = kd.QuadraticLinear([1.0]), [[-1.0], [0.5], [2.0]]
    >>> kd.solve(loss, data).theta
    array([0.5])
    >>> kd.solve(loss, data, kd.MMDBall(0.5)).theta
    array([1.])
    """
    return _solve(
        loss, None, data, ball, [_radius(ball)], solver, sample_weight, tol, progress, time_limit
    )[0]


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
) -> list[Solution]:
    """`solve` for each of `radii`, in the order given, sharing the work. Ignores `ball.radius`.

    Parameters
    ----------
    radii : numbers of at least 0, in any order. 0 gives ERM.
    loss, data, ball, solver, sample_weight, tol, progress, time_limit : as in `solve`.

    Returns
    -------
    A list of `Solution`, one for each radius.

    Raises
    ------
    ValueError : for bad input.
    SolverError : if a gap cannot be certified.

    Examples
    --------
    >>> import kerneldro as kd
    >>> path = solve_path(kd.QuadraticLinear([0.0]), [[1.0], [3.0]], kd.TVBall(), [0, 0.25])
    >>> [round(each.value, 3) for each in path]
    [-2.0, -1.125]
    """
    _check_ball(ball)
    checked = [non_negative("each radius in radii", r) for r in as_vector("radii", radii).tolist()]
    return _solve(loss, None, data, ball, checked, solver, sample_weight, tol, progress, time_limit)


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
) -> Solution:
    """Solve max over Q in `ball` of E_Q loss(theta, z), for this `theta`.

    Parameters
    ----------
    theta : the decision. For a linear model: the coefficients, then the intercept.
    loss, data, ball, solver, sample_weight, tol, progress, time_limit : as in `solve`.

    Returns
    -------
    A `Solution` whose `theta` is the given one.

    Raises
    ------
    ValueError : for bad input.
    SolverError : if a gap cannot be certified.

    Examples
    --------
    >>> import kerneldro as kd
    >>> round(worst_case(kd.Newsvendor(1, 4), [1.0], [[0.0], [2.0]], kd.CVaRBall(1)).value, 6)
    4.0
    """
    fixed = as_vector("theta", theta)
    return _solve(
        loss, fixed, data, ball, [_radius(ball)], solver, sample_weight, tol, progress, time_limit
    )[0]


def check_loss(loss: Loss) -> None:
    if not isinstance(loss, Loss):
        raise ValueError(f"loss must be a loss such as SquaredError(); got {loss!r}")


def _check_ball(ball: Ball) -> None:
    if not isinstance(ball, Ball):
        raise ValueError(f"ball must be a ball such as MMDBall(0.1); got {ball!r}")


def _radius(ball: Ball | None) -> float:
    if ball is None:
        return 0.0
    _check_ball(ball)
    if ball.radius is None:
        raise ValueError("ball has no radius: give it one, or call solve_path with radii")
    return ball.radius


def _backend(solver: str) -> str:
    if not isinstance(solver, str):
        raise ValueError(f"solver must be 'auto' or the name of a CVXPY solver; got {solver!r}")
    if solver.lower() != "auto":
        require_backend(solver.lower())
    return solver.lower()


def _solve(
    loss: Loss,
    theta: ArrayLike | None,
    data: ArrayLike,
    ball: Ball | None,
    radii: Sequence[float],
    solver: str,
    sample_weight: ArrayLike | None,
    tol: float | None,
    progress: bool,
    time_limit: float | None,
) -> list[Solution]:
    check_loss(loss)
    backend, tol = _backend(solver), None if tol is None else fraction("tol", tol)
    support = as_points("data", data)
    rows, columns = support.shape
    loss.check("data", support)
    if ball is not None:
        ball.check(loss, "data", support)
    centre = as_distribution("sample_weight", sample_weight, rows)
    if ball is not None and ball.extra_support is not None:
        extra = as_points("extra_support", ball.extra_support, columns)
        loss.check("extra_support", extra)
        ball.check(loss, "extra_support", extra)
        support = np.vstack([support, extra])
        centre = np.concatenate([centre, np.zeros(len(extra))])
    support.flags.writeable = False  # Every solution on the path shares it.

    rising = sorted(set(radii))
    solutions: dict[float, Solution] = {}
    fixed = None if theta is None else as_vector("theta", theta, loss.theta_size(columns))
    so_far = SoFar(loss, fixed, rising[-1] if rising else 0.0)
    limit = None if time_limit is None else positive("time_limit", time_limit)
    with limited(so_far, progress, limit):
        stages: list[tuple[Region, list[float]]] = []
        if 0 in rising:
            stages.append((Centre(support, centre), [rising.pop(0)]))
        if rising and ball is not None:
            stages.append((ball.bind(support, centre, rows), rising))
        for region, stage in stages:
            so_far.region, so_far.radius, so_far.problem = region, stage[0], None
            solved = _solve_in(region, so_far, stage, backend, tol)
            for so_far.radius in stage:
                report(f"radius {so_far.radius:g}")
                solutions[so_far.radius] = found = next(solved)
                so_far.least = found.lower_bound if found.lower_bound_proved else so_far.least
    return [solutions[radius] for radius in radii]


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
