"""A Wasserstein ball in which labels can change, as one weighted minimum in x and λ.

A λ below the Lipschitz constant L gains nothing, so λ·radius with λ ≥ L is radius·max(L, |λ|).
"""

from collections.abc import Iterator
from typing import Self

import numpy as np

from kerneldro.balls.base import NormPenalty
from kerneldro.balls.label_flips import LabelFlips
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Differentiable, Slopes
from kerneldro.numerics.frame import Frame, Polyhedron
from kerneldro.numerics.rows import Root, joined
from kerneldro.solvers.adversary import Adversary
from kerneldro.solvers.penalty import Penalty
from kerneldro.solvers.problem import Candidate, Solver
from kerneldro.solvers.weighted import minimise


class WithFlips(Differentiable):
    """A row's pieces are those of each label, and the last variable is λκ over the unit."""

    def __init__(self, base: Differentiable, labels: int) -> None:
        self.base, self.labels, self.loss, self.unit = base, labels, base.loss, base.unit
        self.frame, own = (
            Frame(np.zeros(base.size + 1), np.eye(base.size + 1)),
            base.frame.polyhedron,
        )
        padded = np.pad(own.matrix, ((0, 0), (0, 1))), own.limits, np.append(own.inside, 0.0)
        vars(self.frame)["polyhedron"] = Polyhedron(*padded)
        self._fees = -self.unit * (np.arange(labels) > 0)[:, None]

    def theta(self, x: Array) -> Array:
        return self.base.theta(x[:-1])

    def gap_floor(self, x: Array) -> float:
        return self.base.gap_floor(x[:-1])

    def pieces(self, x: Array) -> Array:
        own = self.base.pieces(x[:-1])
        by_label = own.reshape(len(own), self.labels, -1) + self._fees * x[-1]
        return by_label.reshape(len(own) * self.labels, 1, -1)

    def jacobian(self, x: Array) -> Array:
        own = self.base.jacobian(x[:-1])
        by_label = own.reshape(len(own), self.labels, -1, self.base.size)
        fees = np.broadcast_to(self._fees[..., None], (*by_label.shape[:3], 1))
        return np.concatenate([by_label, fees], axis=3).reshape(
            len(own) * self.labels, 1, -1, self.size
        )

    def hessian_root(self, x: Array, weights: Array) -> Root:
        """The built-in losses bend alike for every label."""
        return joined(
            self.size, self.base.hessian_root(x[:-1], np.tile(weights, self.labels) / self.labels)
        )

    def restricted(self, rows: Index) -> Self:
        count = self.base.pieces(np.zeros(self.base.size)).shape[2] // self.labels
        every = (rows + count * np.arange(self.labels)[:, None]).ravel()
        return type(self)(self.base.restricted(every), self.labels)


class FlipsMinimum(Solver):
    name = "lipschitz"
    objective: Differentiable
    region: LabelFlips

    def candidates(self, radius: float) -> Iterator[Candidate]:
        region, objective = self.region, self.objective
        lifted = WithFlips(objective, len(region.support) // len(region.p))
        slopes = region.lipschitz_term(objective.loss, radius).slopes.in_frame(objective.frame)
        matrix = np.pad(slopes.matrix, ((0, 1), (0, 0), (0, 0), (0, 1)))
        matrix[-1, 0, 0, -1] = objective.unit * radius / region.cost
        norms = NormPenalty(Slopes(matrix, np.pad(slopes.offset, ((0, 1), (0, 0), (0, 0)))))
        found = minimise(Adversary(lifted, region.p, Penalty((norms,))), tol=self.problem.tol)
        shares, _, mix, directions, *_ = found.multipliers
        if shares is not None and mix is not None and directions is not None:
            by_label = shares.reshape(-1, lifted.labels, len(region.p)) + 1e-300
            own = found.multipliers._replace(
                shares=(by_label / by_label.sum(axis=0)).reshape(len(by_label), 1, -1),
                mix=mix[:-1] / mix[:-1].sum(),
                directions=directions[:-1],
            )
            yield Candidate(found.x[:-1], by_label.sum(axis=0), None, multipliers=own)
