"""Polyhedral losses in polyhedral balls: one linear program, restarted along the radii."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from kerneldro.balls.box_transport import BoxTransport, Flows
from kerneldro.balls.capped import CappedRegion
from kerneldro.balls.group import GroupRegion
from kerneldro.balls.whole_space import WholeSpace, grouped
from kerneldro.checks import Array
from kerneldro.losses.base import Polyhedral, Slopes
from kerneldro.solvers.linear.pieces_program import Extension, PiecesProgram, suits_simplex
from kerneldro.solvers.problem import Candidate, Solver


def _in_units(slopes: Slopes, unit: float) -> tuple[Array, float]:
    """The slopes over a distance that makes the largest equal `unit`, and that distance."""
    both = slopes.with_offset()
    length = unit / (float(np.abs(both).max()) or unit)
    return length * both.reshape(-1, both.shape[-1]), length


class CappedSimplex(Solver):
    name = "highs"
    objective: Polyhedral
    region: CappedRegion

    def suits(self) -> bool:
        return self.objective.size > 0 and suits_simplex(self.objective, 1_000, 6_000)

    def _members(self) -> Any:
        """Each row is a distribution on the data, whose mass has a cap."""
        from scipy import sparse

        return sparse.eye_array(len(self.region.centre))

    @cached_property
    def _program(self) -> PiecesProgram:
        """Its variables are each member's kept mass, then each member's free mass."""
        from scipy import sparse

        count, points = (members := self._members()).shape
        sums = np.array([np.repeat([0.0, 1.0], count), np.ones(2 * count)])
        limits = np.array([-np.inf, points]), np.array([0.0, points])
        weights = sparse.hstack([members.T] * 2, format="csr")
        ball = Extension(
            np.zeros((2 * count, self.objective.size + 1)), sums, None, limits, weights
        )
        return PiecesProgram(self.objective, self.region.centre, ball)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        (caps, free), points = self.region.caps(radius), len(self.region.centre)
        self._program.program.limit_columns(points * np.append(caps, np.full(len(caps), free)))
        self._program.program.limit_row(0, points * free)
        found = self._program.solve()
        if found is not None:
            yield Candidate(
                found.x, found.own.reshape(2, -1).sum(axis=0), None, multipliers=found.multipliers
            )


class GroupSimplex(CappedSimplex):
    region: GroupRegion  # type: ignore[assignment]

    def _members(self) -> Any:
        return self.region.members


class WholeSpaceSimplex(Solver):
    name = "highs"
    objective: Polyhedral
    region: WholeSpace

    def suits(self) -> bool:
        region = self.region
        return (
            region.norm != 2
            and self.objective.size > 0
            and suits_simplex(self.objective, 20_000, 200_000)
        )

    @cached_property
    def _program(self) -> PiecesProgram:
        """Its variables are the flows along each slope, both ways, then each norm's budget."""
        from scipy import sparse

        slopes = grouped(self.region.slopes(self.objective), self.region.dual_norm)
        self._shape = norms, groups, _ = slopes.offset.shape
        gains, self._length = _in_units(slopes, self.objective.unit)
        gains = np.vstack([gains, -gains])
        if groups == 1:
            rows = np.ones((1, len(gains)))
        else:
            flows, budgets = (
                sparse.eye_array(norms * groups),
                sparse.kron(sparse.eye_array(norms), np.ones((groups, 1))),
            )
            rows = sparse.block_array([[None, None, np.ones((1, norms))], [flows, flows, -budgets]])
            gains = np.vstack([gains, np.zeros((norms, gains.shape[1]))])
        return PiecesProgram(self.objective, self.region.centre, Extension(gains, rows))

    def candidates(self, radius: float) -> Iterator[Candidate]:
        self._program.program.limit_row(0, len(self.region.centre) * radius / self._length)
        found = self._program.solve()
        if found is None:
            return
        forth, back = found.own[: 2 * math.prod(self._shape)].reshape(2, *self._shape)
        flows = (forth - back) * (self._length / radius)
        used = np.abs(flows).max(axis=(1, 2)) + 1e-300
        mix = used / used.sum()
        multipliers = found.multipliers._replace(mix=mix, directions=flows / mix[:, None, None])
        yield Candidate(found.x, None, None, multipliers=multipliers)


class BoxSimplex(Solver):
    name = "highs"
    objective: Polyhedral
    region: BoxTransport

    def suits(self) -> bool:
        region = self.region
        return bool(region.norm == 1 or (region.norm == math.inf and region.support.size <= 20_000))

    @cached_property
    def _program(self) -> PiecesProgram:
        """Its variables are the flows up, then down, of each piece in each column.

        In the 1-norm all rows pay alike, so one flow serves them all. In the ∞-norm each row has
        its own, and then the length of its move.
        """
        from scipy import sparse

        region, (pieces, terms, points) = self.region, self.objective.affine_pieces()[1].shape
        groups, columns = 1 if region.norm == 1 else points, region.support.shape[1]
        gains, self._length = _in_units(region.slopes(self.objective), self.objective.unit)
        self._shape = pieces, groups, columns
        gains = np.repeat(gains.reshape(pieces, 1, columns, -1), groups, axis=1).reshape(
            -1, gains.shape[1]
        )
        flows = len(gains)
        piece, row, column = np.indices((pieces, points, columns)).reshape(3, -1)
        flow = np.ravel_multi_index((piece, row % groups, column), self._shape)
        mass = np.ravel_multi_index((piece, region.owners[column], row), (pieces, terms, points))
        rooms = (
            np.concatenate([room[row, column] for room in (region.up, region.down)]) / self._length
        )
        flow, mass = np.append(flow, flows + flow), np.tile(mass, 2)
        limited = np.bincount(flow, np.isinf(rooms)) == 0
        kept = limited[flow]
        capacity = sparse.csr_array(
            (-rooms[kept], (flow[kept], mass[kept])), (2 * flows, pieces * terms * points)
        )
        capacity, own = capacity[limited], sparse.eye_array(2 * flows, format="csr")[limited]
        gains = np.vstack([gains, -gains])
        if region.norm == 1:
            rows = sparse.vstack([sparse.csr_array(np.ones((1, 2 * flows))), own])
        else:
            both, moves = sparse.hstack([sparse.eye_array(flows)] * 2), pieces * points
            lengths = sparse.kron(sparse.eye_array(moves), np.ones((columns, 1)))
            rows = sparse.block_array([[None, np.ones((1, moves))], [own, None], [both, -lengths]])
            gains = np.vstack([gains, np.zeros((moves, gains.shape[1]))])
        heights = 1, rows.shape[0] - 1 - capacity.shape[0]
        before, after = (sparse.csr_array((height, capacity.shape[1])) for height in heights)
        on_masses = sparse.vstack([before, capacity, after], format="csc")
        return PiecesProgram(self.objective, region.centre, Extension(gains, rows, on_masses))

    def candidates(self, radius: float) -> Iterator[Candidate]:
        self._program.program.limit_row(0, len(self.region.centre) * radius / self._length)
        found = self._program.solve()
        if found is None or found.multipliers.shares is None:
            return
        up, down = found.own[: 2 * math.prod(self._shape)].reshape(2, *self._shape)
        shares, flows = found.multipliers.shares, (up - down) * self._length
        moves = (
            self.region.spread_over_rows(shares, flows[:, 0])
            if self.region.norm == 1
            else Flows(shares, flows)
        )
        yield Candidate(
            found.x, moves, found.duals[0] / self._length, multipliers=found.multipliers
        )
