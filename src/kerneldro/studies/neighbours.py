"""Decide for each row on the training rows with the nearest covariates.

This is the k-nearest-neighbour method of Bertsimas and Kallus (2020), with any ball around them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from kerneldro.inputs.checks import Index
from kerneldro.studies.decisions import Decision, Fit
from kerneldro.studies.task import Rows


class Neighbours:
    """`ask` takes some of the training rows, and its result gives their `size` decisions."""

    def __init__(
        self,
        training: Rows,
        count: int,
        ask: Callable[[Index], Callable[[], list[Decision]]],
        size: int,
    ) -> None:
        if not training.task.covariates:
            raise ValueError("`neighbours` needs a study with a method covariates()")
        self._count, self._ask, self._size = min(count, len(training)), ask, size
        covariates = training.covariates
        # A constant column tells no rows apart.
        self._scale = np.where(np.ptp(covariates, axis=0) > 0, covariates.std(axis=0), np.inf)
        self._tree = scipy.spatial.KDTree(covariates / self._scale)
        self._solved: dict[bytes, list[Decision]] = {}
        self._last: tuple[Rows | None, list[Decision]] = None, []

    def policies(self) -> list[Fit]:
        return [_Policy(self, place) for place in range(self._size)]

    def decisions(self, rows: Rows) -> list[Decision]:
        """Solve for each row, at each radius.

        Rows that have the same neighbours share one solve.
        """
        if self._last[0] is not rows:
            _, nearest = self._tree.query(rows.covariates / self._scale, self._count)
            nearest = np.sort(nearest.reshape(len(rows), -1), axis=1)
            sets, of_row = np.unique(nearest, axis=0, return_inverse=True)
            new = {s.tobytes(): self._ask(s) for s in sets if s.tobytes() not in self._solved}
            self._solved |= {key: read() for key, read in new.items()}
            by_radius = zip(*(self._solved[each.tobytes()] for each in sets), strict=True)
            self._last = rows, [_by_row(each, of_row) for each in by_radius]
        return self._last[1]


def _by_row(decisions: tuple[Decision, ...], of_row: Index) -> Decision:
    """Return the rows' mean value, with the largest gap and the weakest kind of bound."""
    return Decision(
        np.array([each.theta for each in decisions])[of_row],
        float(np.array([each.value for each in decisions])[of_row].mean()),
        min(each.bound for each in decisions),
        max(each.gap for each in decisions),
        ", ".join(sorted({str(each.solver) for each in decisions})),
    )


class _Policy(NamedTuple):
    neighbours: Neighbours
    place: int

    def on(self, rows: Rows) -> Decision:
        return self.neighbours.decisions(rows)[self.place]
