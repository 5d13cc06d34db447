"""The plain rival of a ball: ridge for a linear model, and otherwise shrinkage toward a default."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.studies.decisions import Decision
from kerneldro.studies.methods import ERM, Candidate, Method, Pending, Robust, Training
from kerneldro.studies.task import Rows

NAME = "regularised"
PENALTIES = [0.001, 0.004, 0.016, 0.06, 0.25, 1.0]
SHARES = [0.1, 0.2, 0.35, 0.5, 0.75, 1.0]


class Regularised(Method):
    """Its "radius" is the added `l2`, or the share of the way from ERM's θ to the `default`."""

    has_erm = True

    def __init__(self, default: Callable[[Array, Array], Array] | None) -> None:
        super().__init__(NAME, [0.0, *(SHARES if default else PENALTIES)])
        self.default, self._erm = default, Robust("erm")
        self.queue, self._losses = self._erm.queue, dict[float, Any]()

    def solves(self, candidates: int) -> int:
        return 1 if self.default else candidates

    def ask(self, training: Training, candidates: Sequence[Candidate]) -> Pending:
        rows, radii = training.rows, [each["radius"] for each in candidates]
        if self.default is None:
            pending = [self._erm.ask(self._penalised(training, each), [ERM]) for each in radii]
            return lambda: [Decision(read()[0].on(rows).theta) for read in pending]
        read, default = self._erm.ask(training, [ERM]), self.default

        def shrunk() -> list[Decision]:
            theta = np.asarray(read()[0].on(rows).theta)
            toward = default(theta, rows.points)
            return [Decision(theta + share * (toward - theta)) for share in radii]

        return shrunk

    def _penalised(self, training: Training, more: float) -> Training:
        task = training.rows.task
        if more not in self._losses:  # Only problems with the very same loss are stacked.
            self._losses[more] = loss = copy.copy(task.loss)
            vars(loss)["l2"] += more
        return training._replace(
            rows=Rows(task._replace(loss=self._losses[more]), training.rows.table)
        )
