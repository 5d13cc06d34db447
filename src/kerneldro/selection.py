"""Choose a radius from the data alone."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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
        resamples. Class labels are kept in proportion in each.
    random_state : a seed or a NumPy generator.
    options : `solver`, `tol` and `progress`, for `solve_path`.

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
    scores = rule.scores(loss, data, ball, candidates, rng, sample_weight, **options)
    radius = rule.best(candidates, scores)
    if rule.method == "bootstrap" and scores.max() < reliability:
        warnings.warn(
            f"no radius reached a reliability of {reliability:g} (the best was {scores.max():g}), "
            "so the largest was chosen; try larger radii",
            stacklevel=2,
        )
    (solution,) = solve_path(loss, data, ball, [radius], sample_weight=sample_weight, **options)
    return RadiusChoice(radius, solution, candidates, scores)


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
        loss: Loss,
        data: ArrayLike,
        ball: Ball,
        radii: Array,
        rng: np.random.Generator,
        sample_weight: ArrayLike | None = None,
        **options: Any,
    ) -> Array:
        check_loss(loss)
        rows = as_points("data", data)
        loss.check("data", rows)
        weights = as_distribution("sample_weight", sample_weight, len(rows))
        rows, weights = rows[weights > 0], weights[weights > 0]
        if len(rows) < self.least_rows() or not len(radii):
            raise ValueError(
                f"{self.method} needs at least {self.least_rows()} rows of positive weight, and a "
                f"radius; got {len(rows)} and {len(radii)}"
            )
        scores, masses = [], []
        for fitted, held in self._splits(rows[:, -1] * loss.has_labels, rng):
            path = solve_path(
                loss, rows[fitted], ball, radii, sample_weight=weights[fitted], **options
            )
            losses = np.array(
                [np.average(loss.values(s.theta, rows[held]), weights=weights[held]) for s in path]
            )
            is_bootstrap = self.method == "bootstrap"
            scores.append(np.array([s.value for s in path]) >= losses if is_bootstrap else losses)
            masses.append(1.0 if is_bootstrap else weights[held].sum())
        return np.average(scores, axis=0, weights=masses)

    def _splits(self, labels: Array, rng: np.random.Generator) -> Iterator[tuple[Index, Index]]:
        size, classes = len(labels), [np.flatnonzero(labels == each) for each in np.unique(labels)]
        if self.method == "bootstrap":
            if len(classes) == size:
                raise ValueError("the bootstrap needs a class with two rows, to leave one out")
            for _ in range(self.resamples):
                held = drawn = np.zeros(0, dtype=np.intp)
                while not len(held):
                    drawn = np.concatenate(
                        [rng.choice(members, len(members)) for members in classes]
                    )
                    held = np.setdiff1d(np.arange(size), drawn)
                yield drawn, held
            return
        # Rows spread evenly through this order have the classes in their proportions.
        order = np.concatenate([rng.permutation(members) for members in classes])
        if self.method == "cv":
            parts = [order[fold :: self.folds] for fold in range(self.folds)]
        else:
            held_rows = min(max(round(self.holdout * size), 1), size - 1)
            parts = [order[((np.arange(held_rows) + 0.5) * size / held_rows).astype(int)]]
        for part in parts:
            yield np.setdiff1d(order, part), part
