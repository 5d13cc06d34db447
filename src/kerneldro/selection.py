"""Choose a radius from the data alone."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kerneldro import splitting
from kerneldro.balls.base import Ball
from kerneldro.batches import Path, Queue, can_wait, solve_alone
from kerneldro.checks import (
    Array,
    Index,
    as_vector,
    count,
    fraction,
    non_negative,
    numbered_as,
    one_of,
    positive,
)
from kerneldro.limits import ImpossibleLimitError, RiskLimit, RiskMeasure
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.tolerances import SAME_ROW
from kerneldro.progress import OutOfTimeError, timing
from kerneldro.request import Request, checked_ball
from kerneldro.solution import Solution, TimeLimitError
from kerneldro.solvers.timeout import SoFar
from kerneldro.splitting import Split

METHODS = ("cv", "holdout", "bootstrap")

#: Takes some candidates' places and the rows to fit. Its result gives a fit for each of them.
Ask = Callable[[Index, Index], Callable[[], Sequence[Any]]]
#: Takes fits, their rows and the rows left out. For each fit it gives the value, and a list of its
#: losses and of each limit's on the rows left out.
Evaluate = Callable[[Sequence[Any], Index, Index], Iterable[tuple[float, Any]]]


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
    rule = Rule(method, folds, holdout, reliability, resamples)
    request = Request.of(loss, data, checked_ball(ball), sample_weight, subject_to)
    rows, weights, used, queue = request.rows, request.weights, request.used, Queue()
    tol = None if tol is None else fraction("tol", tol)
    limit = None if time_limit is None else positive("time_limit", time_limit)
    if splits is None:
        own = rule.splits(rows[used, -1] * loss.has_labels, rng)
        pairs: Iterable[Split] = ((used[a], used[b]) for a, b in own)
    else:
        pairs = _given(splits, rows, weights)
    if not len(candidates):
        raise ValueError("radii needs a radius")
    non_negative("each radius in radii", candidates.min())

    def path(radii: Array, fitted: Index) -> Path:
        assert request.ball is not None
        with numbered_as(fitted):
            own = request.ball.on_rows(fitted), weights[fitted], request.limits
            return Path(Request.of(request.loss, rows[fitted], *own), radii.tolist(), solver, tol)

    def alone(radii: Array, fitted: Index) -> list[Solution]:
        own = path(radii, fitted)
        with numbered_as(fitted):
            return solve_alone(own, SoFar())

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
            scores = rule.scores(ask, evaluate, candidates, measures, weights, pairs)()
            radius = float(candidates[rule.best(candidates, scores)])
            (solution,) = solve_alone(Path(request, [radius], solver, tol), SoFar())
    except OutOfTimeError:
        # The bounds of a solve on some of the rows say nothing of the whole problem.
        message = f"time_limit={time_limit:g} seconds ran out while choosing the radius"
        raise TimeLimitError(message) from None
    if rule.method == "bootstrap" and scores.main.max() < reliability:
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
    """Without the rows of no weight."""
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


class Scores(NamedTuple):
    """For each radius: the rule's own score, and by how much a limit is broken, or 0."""

    main: Array
    excess: Array


class _Test(NamedTuple):
    """Each radius's value, and its losses and each limit's on the rows left out."""

    values: Array
    losses: Array
    weights: Array

    def means(self) -> Array:
        return np.average(self.losses[0], axis=1, weights=self.weights)

    def excess(self, limits: Sequence[RiskMeasure]) -> Array:
        excess = np.zeros(len(self.values))
        for limit, by_radius in zip(limits, self.losses[1:], strict=True):
            excess = np.maximum(excess, [limit.excess(each, self.weights) for each in by_radius])
        return excess


def _possible_path(
    ask: Ask, first: Callable[[], Sequence[Any]], radii: Array, is_possible: Array, fitted: Index
) -> Sequence[Any]:
    """Strikes out the radii that are too large for a limit, unless that leaves none."""
    try:
        return first() if is_possible.all() else ask(is_possible.nonzero()[0], fitted)()
    except ImpossibleLimitError as error:
        is_possible &= radii < error.radius
        if not is_possible.any():
            raise
        return ask(is_possible.nonzero()[0], fitted)()


def require_rowwise(loss: Loss, limits: Sequence[RiskLimit], theta: Array, rows: Array) -> None:
    """On other rows, a loss that reads a row's position would give scores that mean nothing."""
    for each in (RiskMeasure(loss), *(limit.measure(rows.shape[1]) for limit in limits)):
        if isinstance(each.loss, ConvexLoss | SmoothLoss):
            given, rolled = each.losses(theta, rows), each.losses(theta, np.roll(rows, 1, axis=0))
            if np.abs(np.roll(given, 1) - rolled).max() > SAME_ROW * np.abs(given).mean():
                raise ValueError(
                    "the loss of a row depends on its position, so it cannot be scored on other "
                    "rows. For a variable of each row's own, make it inside a ConvexLoss's fn."
                )


@dataclass
class Rule:
    method: str
    folds: int
    holdout: float = 0.2
    reliability: float = 0.9
    resamples: int = 50

    def __post_init__(self) -> None:
        self.method = one_of("method", self.method, METHODS)
        count("folds", self.folds, least=2), count("resamples", self.resamples)
        fraction("holdout", self.holdout), fraction("reliability", self.reliability)

    def least_rows(self) -> int:
        return self.folds if self.method == "cv" else 2

    def best(self, radii: Array, scores: Scores) -> int:
        """The place of the choice. Of equals it takes the smallest radius, and then the first."""
        main, excess = scores
        rising, is_allowed = radii.argsort(kind="stable"), excess <= excess.min()
        if self.method == "bootstrap":
            enough = rising[main[rising] >= self.reliability]
            return int(enough[0] if len(enough) else rising[is_allowed[rising]][-1])
        # Radii with the same decision differ by the solver's tolerance only.
        least = main[is_allowed].min()
        return int(rising[(is_allowed & (main <= least + 1e-9 * abs(least)))[rising]][0])

    def scores(
        self,
        ask: Ask,
        evaluate: Evaluate,
        radii: Array,
        limits: Sequence[RiskMeasure],
        weights: Array,
        splits: Iterable[Split],
        criterion: Callable[[Array, Index], float] | None = None,
    ) -> Callable[[], Scores]:
        """All the fits are asked for now, so that they are stacked. The result reads them.

        `radii` has each candidate's. A `criterion` of the losses and their rows replaces the mean.
        """
        asked = [(ask(np.arange(len(radii)), fitted), fitted, held) for fitted, held in splits]

        def read() -> Scores:
            is_possible, tests = np.full(len(radii), True), list[_Test]()
            for first, fitted, held in asked:
                fits = _possible_path(ask, first, radii, is_possible, fitted)
                values = np.full(len(radii), np.nan)
                losses = np.full((len(radii), 1 + len(limits), len(held)), np.nan)
                values[is_possible], losses[is_possible] = zip(
                    *evaluate(fits, fitted, held), strict=True
                )
                tests.append(_Test(values, losses.swapaxes(0, 1), weights[held]))
            if self.method == "bootstrap":
                holds = [(t.values >= t.means()) & (t.excess(limits) <= 0) for t in tests]
                return Scores(
                    np.mean(holds, axis=0) * is_possible, np.where(is_possible, 0, np.inf)
                )
            losses = np.concatenate([each.losses for each in tests], axis=2)
            rows = np.concatenate([held for _, _, held in asked])
            pooled = _Test(tests[0].values, losses, weights[rows])
            main: Any = (
                [criterion(each, rows) for each in losses[0]] if criterion else pooled.means()
            )
            return Scores(*np.where(is_possible, [main, pooled.excess(limits)], np.inf))

        return read

    def splits(self, labels: Array, rng: np.random.Generator) -> Iterable[Split]:
        if len(labels) < self.least_rows():
            raise ValueError(
                f"{self.method} needs at least {self.least_rows()} rows of positive weight; got "
                f"{len(labels)}"
            )
        if self.method == "bootstrap":
            return (splitting.resample(labels, rng) for _ in range(self.resamples))
        if self.method == "cv":
            return splitting.folds(labels, self.folds, rng)
        return [splitting.holdout(labels, self.holdout, rng)]

    def forward_splits(self, size: int, rng: np.random.Generator) -> Iterable[Split]:
        """Every row that is left out comes after all that are fitted."""
        if self.method == "cv":
            return splitting.forward_folds(size, self.folds)
        earlier, later = splitting.forward_holdout(size, self.holdout)
        if self.method == "holdout":
            return [(earlier, later)]
        return ((rng.choice(earlier, len(earlier)), later) for _ in range(self.resamples))

    def group_splits(self, groups: Array, rng: np.random.Generator) -> Iterator[Split]:
        """Whole groups are left out."""
        if self.method == "cv":
            yield from splitting.group_folds(groups, self.folds, rng)
            return
        for _ in range(self.resamples if self.method == "bootstrap" else 1):
            yield next(splitting.group_folds(groups, max(round(1 / self.holdout), 2), rng))
