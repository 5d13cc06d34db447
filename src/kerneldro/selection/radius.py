"""Choose a radius from the data alone."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.base import Ball
from kerneldro.inputs.checks import (
    Array,
    Index,
    as_vector,
    fraction,
    non_negative,
    numbered_as,
    positive,
)
from kerneldro.losses.base import Loss
from kerneldro.losses.risk_limits import RiskLimit
from kerneldro.numerics.progress import OutOfTimeError, timing
from kerneldro.selection.methods import SelectionMethod, require_rowwise
from kerneldro.selection.splitting import Split
from kerneldro.solution import Solution, TimeLimitError
from kerneldro.solvers.batches import Queue, RadiusPath, can_wait, solve_alone
from kerneldro.solvers.request import Request, checked_ball
from kerneldro.solvers.timeout import Incumbent


@dataclass(frozen=True, eq=False)
class RadiusChoice:
    """What `choose_radius` found.

    Attributes
    ----------
    radius
        The chosen radius.
    solution
        The `Solution` at that radius, on all the data.
    radii, scores
        The candidates as given, and each one's mean loss on the rows left out; or for the
        bootstrap, the share of resamples in which its value was at least that loss. A radius at
        which a limit cannot be met has an infinite loss, or a share of 0.

    Examples
    --------
    >>> import kerneldro as kd
    >>> choice = choose_radius(kd.SquaredError(), range(10), kd.KLBall(), [0, 1], random_state=0)
    >>> choice.scores.shape, choice.solution.radius == choice.radius
    ((2,), True)
    """

    radius: float
    solution: Solution
    radii: Array
    scores: Array


def choose_radius(
    loss: Loss,
    data: ArrayLike,
    ball: Ball,
    radii: ArrayLike,
    method: str = "cv",
    *,
    folds: int = 5,
    holdout: float = 0.2,
    reliability: float = 0.9,
    resamples: int = 50,
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
    splits: Any = None,
    subject_to: Sequence[RiskLimit] = (),
    solver: str = "auto",
    tol: float | None = None,
    progress: bool = True,
    time_limit: float | None = None,
) -> RadiusChoice:
    """Pick one of `radii` by how its decisions fare on rows that they were not fitted to.

    Parameters
    ----------
    loss, data, ball, radii, sample_weight
        As in `solve_path`. A radius of 0 lets ERM compete.
    method
        "cv" and "holdout" take the radius with the least loss on the rows left out, and of equals
        the smallest. "bootstrap" takes the smallest radius whose value is at least that loss in
        enough of the resamples; if none is, the largest, with a warning.
    reliability
        The share that is enough.
    folds, holdout, resamples
        The number of folds, the share of rows held out, and the number of resamples. Class labels
        are kept in proportion in each, and a class's only row is always fitted.
    random_state
        A seed or a NumPy generator.
    splits
        A scikit-learn splitter such as `TimeSeriesSplit()`, or pairs of row numbers (fitted, left
        out), in place of the method's own.
    subject_to
        As in `solve`. A radius competes only if its decisions meet the limits on all the rows left
        out together, or for the bootstrap, on each resample's. If none does, the nearest is chosen,
        with a warning.
    solver, tol, progress, time_limit
        As in `solve`. The time limit is for all the solves together.

    Returns
    -------
    RadiusChoice

    Raises
    ------
    ValueError
        For bad input, such as fewer rows than folds.
    SolverError
        If a solve cannot be certified.

    Examples
    --------
    >>> import kerneldro as kd
    >>> demands = np.random.default_rng(0).exponential(size=(40, 1))
    >>> loss, ball = kd.Newsvendor(holding=1, backorder=4), kd.WassersteinBall()
    >>> choose_radius(loss, demands, ball, [0, 0.03, 0.3, 3], "bootstrap", random_state=0).radius
    3.0
    """
    candidates, rng = as_vector("radii", radii), np.random.default_rng(random_state)
    selection = SelectionMethod(method, folds, holdout, reliability, resamples)
    request = Request.of(loss, data, checked_ball(ball), sample_weight, subject_to)
    rows, weights, used, queue = request.rows, request.weights, request.used, Queue()
    tol = None if tol is None else fraction("tol", tol)
    limit = None if time_limit is None else positive("time_limit", time_limit)
    if splits is None:
        own = selection.splits(rows[used, -1] * loss.has_labels, rng)
        pairs: Iterable[Split] = ((used[a], used[b]) for a, b in own)
    else:
        pairs = _given(splits, rows, weights)
    if not len(candidates):
        raise ValueError("radii needs a radius")
    non_negative("each radius in radii", candidates.min())

    def path(radii: Array, fitted: Index) -> RadiusPath:
        assert request.ball is not None
        with numbered_as(fitted):
            own = request.ball.on_rows(fitted), weights[fitted], request.limits
            fold = Request.of(request.loss, rows[fitted], *own)
        return RadiusPath(fold, radii.tolist(), solver, tol, with_distribution=False)

    def alone(radii: Array, fitted: Index) -> list[Solution]:
        own = path(radii, fitted)
        with numbered_as(fitted):
            return solve_alone(own, Incumbent())

    def ask(places: Index, fitted: Index) -> Callable[[], list[Solution]]:
        if can_wait(loss, request.limits):
            return queue.add(partial(path, candidates[places], fitted))
        return partial(alone, candidates[places], fitted)

    def evaluate(fits: Sequence[Solution], fitted: Index, held: Index) -> list[tuple[float, Any]]:
        require_rowwise(request.loss, request.limits, fits[0].theta, rows[fitted])
        functions = [request.loss.on(rows[held])]
        functions += [partial(each.losses, points=rows[held]) for each in measures]
        with numbered_as(held):
            return [(fit.value, [each(fit.theta) for each in functions]) for fit in fits]

    measures = [each.measure(rows.shape[1]) for each in request.limits]
    try:
        with timing(progress, limit):
            scores = selection.scores(ask, evaluate, candidates, measures, weights, pairs)()
            radius = float(candidates[selection.best(candidates, scores)])
            (solution,) = solve_alone(RadiusPath(request, [radius], solver, tol), Incumbent())
    except OutOfTimeError:
        # The bounds of a solve on some of the rows say nothing of the whole problem.
        message = f"time_limit={time_limit:g} seconds ran out while choosing the radius"
        raise TimeLimitError(message) from None
    if selection.method == "bootstrap" and scores.main.max() < reliability:
        warnings.warn(
            f"no radius reached a reliability of {reliability:g} (the best was "
            f"{scores.main.max():g}), so the largest was chosen; try larger radii",
            stacklevel=2,
        )
    if scores.excess.min() > 0:
        warnings.warn(
            "no radius met the limits on the rows left out, so the nearest was chosen; try larger "
            "radii",
            stacklevel=2,
        )
    return RadiusChoice(radius, solution, candidates, scores.main)


def _given(splits: Any, rows: Array, weights: Array) -> list[Split]:
    """Check the user's own splits, and drop the rows of no weight."""
    numbers = np.arange(len(rows))
    try:
        pairs = (
            splits.split(rows[:, :-1], rows[:, -1]) if hasattr(splits, "get_n_splits") else splits
        )
        found = [(numbers[np.asarray(a)], numbers[np.asarray(b)]) for a, b in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            "splits must be a scikit-learn splitter, or pairs of row numbers, as from "
            f"GroupKFold().split(data, groups=groups): {error}"
        ) from None
    found = [(a[weights[a] > 0], b[weights[b] > 0]) for a, b in found]
    if not found or not all(len(a) and len(b) for a, b in found):
        raise ValueError("splits needs a split, each with rows of positive weight on both sides")
    return found
