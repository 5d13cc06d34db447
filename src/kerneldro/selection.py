"""Choose a radius from the data alone."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro import splitting
from kerneldro.api import check_loss, solve_path
from kerneldro.balls.base import Ball
from kerneldro.checks import (
    Array,
    Index,
    as_distribution,
    as_points,
    as_vector,
    count,
    fraction,
    one_of,
)
from kerneldro.losses.base import Loss
from kerneldro.solution import Solution
from kerneldro.splitting import Split

METHODS = ("cv", "holdout", "bootstrap")


@dataclass(frozen=True, eq=False)
class RadiusChoice:
    """What `choose_radius` found.

    Attributes
    ----------
    radius : the chosen radius.
    solution : the `Solution` at that radius, on all the data.
    radii, scores : the candidates as given, and each one's mean loss on the rows left out; or for
        the bootstrap, the share of resamples in which its value was at least that loss.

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
    **options: Any,
) -> RadiusChoice:
    """Pick one of `radii` by how its decisions fare on rows that they were not fitted to.

    Parameters
    ----------
    loss, data, ball, radii, sample_weight : as in `solve_path`. Include 0 to let ERM compete.
    method : "cv" and "holdout" take the radius with the least loss on the rows left out, and of
        equals the smallest. "bootstrap" takes the smallest radius whose value is at least that loss
        in enough of the resamples; if none is, the largest, with a warning.
    reliability : the share that is enough.
    folds, holdout, resamples : the number of folds, the share of rows held out, and the number of
        resamples. Class labels are kept in proportion in each, and a class's only row is always
        fitted.
    random_state : a seed or a NumPy generator.
    splits : a scikit-learn splitter such as `TimeSeriesSplit()`, or pairs of row numbers (fitted,
        left out), in place of the method's own.
    options : `solver`, `tol`, `time_limit` and `progress`, for `solve_path`.

    Returns
    -------
    RadiusChoice

    Raises
    ------
    ValueError : for bad input, such as fewer rows than folds.
    SolverError : if a solve cannot be certified.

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
    check_loss(loss)
    rows = as_points("data", data)
    loss.check("data", rows)
    weights = as_distribution("sample_weight", sample_weight, len(rows))
    used = np.flatnonzero(weights)
    if splits is None:
        own = rule.splits(rows[used, -1] * loss.has_labels, rng)
        pairs: Iterable[Split] = ((used[a], used[b]) for a, b in own)
    else:
        pairs = _given(splits, rows, weights)
    if not len(candidates):
        raise ValueError("radii needs a radius")

    def decide(fitted: Index) -> list[Solution]:
        return solve_path(
            loss, rows[fitted], ball, candidates, sample_weight=weights[fitted], **options
        )

    scores = rule.scores(decide, loss, rows, weights, pairs)
    radius = rule.best(candidates, scores)
    if rule.method == "bootstrap" and scores.max() < reliability:
        warnings.warn(
            f"no radius reached a reliability of {reliability:g} (the best was {scores.max():g}), "
            "so the largest was chosen; try larger radii",
            stacklevel=2,
        )
    (solution,) = solve_path(loss, data, ball, [radius], sample_weight=sample_weight, **options)
    return RadiusChoice(radius, solution, candidates, scores)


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


@dataclass
class Rule:
    method: str
    folds: int
    holdout: float
    reliability: float
    resamples: int

    def __post_init__(self) -> None:
        self.method = one_of("method", self.method, METHODS)
        count("folds", self.folds, least=2), count("resamples", self.resamples)
        fraction("holdout", self.holdout), fraction("reliability", self.reliability)

    def least_rows(self) -> int:
        return self.folds if self.method == "cv" else 2

    def best(self, radii: Array, scores: Array) -> float:
        if self.method == "bootstrap":
            return float(radii[scores >= self.reliability].min(initial=radii.max()))
        # Radii with the same decision differ by the solver's tolerance only.
        return float(radii[scores <= scores.min() + 1e-9 * abs(scores.min())].min())

    def scores(
        self,
        decide: Callable[[Index], Sequence[Any]],
        loss: Loss,
        rows: Array,
        weights: Array,
        splits: Iterable[Split],
    ) -> Array:
        """`decide` fits some of the rows, and gives a `theta` and a `value` for each radius."""
        scores, masses, is_bootstrap = [], [], self.method == "bootstrap"
        for fitted, held in splits:
            path = decide(fitted)
            losses = np.array(
                [np.average(loss.values(s.theta, rows[held]), weights=weights[held]) for s in path]
            )
            scores.append(np.array([s.value for s in path]) >= losses if is_bootstrap else losses)
            masses.append(1.0 if is_bootstrap else weights[held].sum())
        return np.average(scores, axis=0, weights=masses)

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
