"""Problems that come down to one weighted minimisation, or to none."""

import math
from collections.abc import Iterator

import numpy as np

from kerneldro.balls.base import NO_CHOICE, Centre, Move
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.balls.capped import CappedRegion
from kerneldro.balls.divergence import LEAST_SMOOTHING, DivergenceRegion
from kerneldro.balls.label_flips import LabelFlips
from kerneldro.balls.mixtures import Mixtures
from kerneldro.balls.whole_space import Penalised, WholeSpace
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable, FixedTheta, Polyhedral, ShiftedQuadratic
from kerneldro.solvers.adversary import Adversary, against
from kerneldro.solvers.problem import Candidate, Solver
from kerneldro.solvers.weighted import minimise


class EmpiricalRisk(Solver):
    name = "erm"
    objective: Differentiable
    region: Centre

    def candidates(self, radius: float) -> Iterator[Candidate]:
        yield Candidate(self.problem.erm.x, None, None, multipliers=self.problem.erm.multipliers)


class PerfectFit(Solver):
    """A θ with no loss on any point is optimal in every ball, and its value is exactly 0.

    Nor can weights change the value of a given θ whose losses are all equal.
    """

    name = "erm"

    def suits(self) -> bool:
        losses = self.objective.values(self.problem.erm.x)
        if not self.objective.size and not np.ptp(losses):
            return True
        at_erm = self.region.centre @ losses
        return bool(self.objective.infimum == 0 and at_erm < self.problem.floor)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        yield Candidate(minimise(Adversary(self.objective, self.region.reach())).x, None, None)


class Greedy(Solver):
    """For a fixed θ, fill the worst rows first."""

    name = "sorting"
    objective: FixedTheta
    region: CappedRegion | Mixtures

    def candidates(self, radius: float) -> Iterator[Candidate]:
        losses = self.objective.values(NO_CHOICE)
        yield Candidate(NO_CHOICE, self.region.worst_weights(losses, radius), None)


class Tilting(Solver):
    """For a fixed θ, only a temperature is left to find."""

    name = "tilting"
    objective: FixedTheta
    region: DivergenceRegion

    def candidates(self, radius: float) -> Iterator[Candidate]:
        shortfall, p = (
            self.region.shortfalls(self.objective.values(NO_CHOICE))[0],
            self.region.centre,
        )
        guess = math.sqrt(p @ (shortfall - p @ shortfall) ** 2 / (2 * radius))
        tilt, temperature = self.region.worst_tilt(shortfall, radius, LEAST_SMOOTHING, guess or 1.0)
        yield Candidate(NO_CHOICE, tilt.weights, temperature)


class BestFlips(Solver):
    """For a fixed θ, change the labels that gain more than moving the features would."""

    name = "sorting"
    objective: FixedTheta
    region: LabelFlips

    def candidates(self, radius: float) -> Iterator[Candidate]:
        yield Candidate(NO_CHOICE, self.region.best_shares(self.objective, NO_CHOICE, radius), None)


class Shrinkage(Solver):
    """Figure 2's loss in a Wasserstein ball: the mean moves as near to 0 as the radius allows."""

    name = "lipschitz"
    objective: ShiftedQuadratic
    region: WholeSpace

    def suits(self) -> bool:
        return self.region.rates is None

    def candidates(self, radius: float) -> Iterator[Candidate]:
        mean, norm = self.region.centre @ self.region.support, self.region.norm
        left = _shrunk(mean, radius, norm)
        shift = left - mean
        flows = (shift / radius).reshape({1: (-1, 1, 1), 2: (1, 1, -1), math.inf: (1, -1, 1)}[norm])
        used = np.abs(flows).max(axis=(1, 2)) + 1e-300
        mix = used / used.sum()
        multipliers = Multipliers(mix=mix, directions=flows / mix[:, None, None])
        yield Candidate(
            -left / math.sqrt(self.objective.unit), shift, None, multipliers=multipliers
        )


def _shrunk(vector: Array, radius: float, norm: float) -> Array:
    """The shortest vector within this distance of the given one."""
    if (length := float(np.linalg.norm(vector, norm))) <= radius:
        return 0 * vector
    if norm == 2:
        return vector * (1 - radius / length)
    if norm == math.inf:
        return vector - vector.clip(-radius, radius)
    sizes = np.sort(np.abs(vector))[::-1]
    ceiling = ((sizes.cumsum() - radius) / np.arange(1, len(sizes) + 1)).max()
    return vector.clip(-ceiling, ceiling)


class LipschitzPenalty(Solver):
    name = "lipschitz"
    objective: Differentiable
    region: Penalised

    def candidates(self, radius: float) -> Iterator[Candidate]:
        if self.problem.given is not None:
            yield Candidate(NO_CHOICE, None, None)
            return
        move = self.region.move(self.objective.loss, None, radius)
        found = minimise(against(self.objective, move), tol=self.problem.tol)
        yield Candidate(found.x, None, None, multipliers=found.multipliers)


class RoomyBox(Solver):
    """Solve on the whole space. That settles a box whose sides the worst case need not reach."""

    name = "lipschitz"
    objective: Differentiable
    region: BoxTransport

    def suits(self) -> bool:
        if self.region.norm == 1 and isinstance(self.objective, Polyhedral):
            return False  # The box's own linear program is no larger.
        return self.objective.size > 0 and self.objective.pieces(self.problem.start).shape[1] == 1

    def candidates(self, radius: float) -> Iterator[Candidate]:
        region = self.region
        penalty = region.lipschitz_term(self.objective.loss, radius)
        found = minimise(against(self.objective, Move(region.support, region.centre, penalty)))
        shares, _, mix, directions, *_ = found.multipliers
        if shares is not None and mix is not None and directions is not None:
            totals = (radius * mix[:, None, None] * directions).reshape(len(shares), -1)
            # Mass that stays at a kink gives the certificate slopes to adjust. With none, separable
            # classes are left just touching, and round-off can separate them again.
            flows = region.spread_over_rows(shares, totals)._replace(staying=0.01)
            yield Candidate(found.x, flows, None, multipliers=found.multipliers)
