"""The entry points: check the arguments, build the problem, and solve it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from kerneldro.balls.base import Ball
from kerneldro.inputs.checks import Array, as_vector, fraction, non_negative, positive
from kerneldro.inputs.labels import columns_of
from kerneldro.losses.base import Loss
from kerneldro.losses.risk_limits import RiskLimit
from kerneldro.numerics.progress import OutOfTimeError, timing
from kerneldro.solution import Solution, SolverError, TimeLimitError
from kerneldro.solvers import given_losses
from kerneldro.solvers.batches import Queue, RadiusPath, solve_alone
from kerneldro.solvers.request import Request, checked_ball
from kerneldro.solvers.timeout import Incumbent, limited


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
        their mean size on the data. A named solver, a `ConvexLoss` or a risk limit may use
        100 times that. The default is 1e-8; or 1e-4 with integer variables, or MMD on a box.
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
    """Solve at each of `radii`, in the order given, and share the work.

    `ball.radius` is ignored.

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
    return _solve(request, None, _radii(radii), solver, tol, progress, time_limit)


def solve_many(
    loss: Loss,
    datasets: Iterable[ArrayLike],
    ball: Ball,
    radii: ArrayLike,
    *,
    solver: str = "auto",
    sample_weight: Iterable[ArrayLike | None] | None = None,
    tol: float | None = None,
    progress: bool = True,
    time_limit: float | None = None,
    subject_to: Sequence[RiskLimit] = (),
) -> list[list[Solution]]:
    """Give each data set's `solve_path`, with the same numbers.

    Small ones are far faster together.

    Parameters
    ----------
    datasets
        A sequence of tables, which may differ in their number of rows; or an array of shape
        (data sets, rows, columns).
    sample_weight
        One vector of weights, or None, for each data set.
    loss, ball, radii, solver, tol, progress, time_limit, subject_to
        As in `solve_path`.

    Returns
    -------
    list[list[Solution]]
        For each data set, a `Solution` for each radius.

    Raises
    ------
    ValueError
        For bad input. The message names the first data set that fails.
    SolverError
        If a gap cannot be certified. The message names the data set too.

    Examples
    --------
    >>> import kerneldro as kd
    >>> demands = [[1.0, 2.0, 6.0], [3.0, 5.0]]
    >>> paths = solve_many(kd.Newsvendor(1, 1), demands, kd.CVaRBall(), [0, 2])
    >>> [[float(each.theta[0].round(6)) for each in path] for path in paths]
    [[2.0, 3.5], [3.0, 4.0]]
    """
    tables = _listed("datasets", datasets, "a sequence of tables, or an array with three axes")
    weights: list[Any] = [None] * len(tables)
    if sample_weight is not None:
        weights = _listed("sample_weight", sample_weight, "a vector of weights for each data set")
    if len(weights) != len(tables):
        raise ValueError(f"sample_weight has {len(weights)} entries, for {len(tables)} data sets")
    ball, seconds = checked_ball(ball), _seconds(time_limit)
    options = _radii(radii), solver, _tol(tol)
    matched: dict[tuple[Any, ...], Loss] = {}

    def path(table: ArrayLike, weights: ArrayLike | None) -> RadiusPath:
        request = Request.of(loss, table, ball, weights, subject_to)
        # Only problems that have the very same loss are certified together.
        shared = matched.setdefault(tuple(columns_of(table) or ()), request.loss)
        return RadiusPath(request._replace(loss=shared), *options)

    queue, found = Queue(), list[list[Solution]]()
    asked = [queue.add(partial(path, *each)) for each in zip(tables, weights, strict=True)]
    try:
        with timing(progress, seconds):
            for read in asked:
                found.append(read())
    except (ValueError, SolverError) as error:
        kind = SolverError if isinstance(error, SolverError) else ValueError
        raise kind(f"data set {len(found)} (counting from 0): {error}") from error
    except OutOfTimeError:
        done = f"{len(found):,} of {len(tables):,} data sets"
        raise TimeLimitError(f"time_limit={time_limit:g} seconds ran out after {done}") from None
    return found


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
        portfolio weights alone will do, and get their best τ.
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


def _radii(radii: ArrayLike) -> list[float]:
    return [non_negative("each radius in radii", r) for r in as_vector("radii", radii).tolist()]


def _tol(tol: float | None) -> float | None:
    return None if tol is None else fraction("tol", tol)


def _seconds(time_limit: float | None) -> float | None:
    return None if time_limit is None else positive("time_limit", time_limit)


def _listed(name: str, given: Any, wanted: str) -> list[Any]:
    """Return the items as a list.

    One table is refused, since it would pass for a sequence of rows.
    """
    is_one_table = hasattr(given, "columns") or (
        name == "datasets" and getattr(given, "ndim", 3) != 3 and given.dtype.kind != "O"
    )
    if is_one_table or not isinstance(given, Iterable) or isinstance(given, str | Mapping):
        shape = f" of shape {given.shape}" if hasattr(given, "shape") else ""
        raise ValueError(f"{name} must be {wanted}; got {type(given).__name__}{shape}")
    return list(given)


def _solve(
    request: Request,
    theta: Array | None,
    radii: Sequence[float],
    solver: str,
    tol: float | None,
    progress: bool,
    time_limit: float | None,
) -> list[Solution]:
    with limited(incumbent := Incumbent(), progress, _seconds(time_limit)):
        return solve_alone(RadiusPath(request, radii, solver, _tol(tol), theta), incumbent)
