"""The coordinates x that solvers work in: θ = origin + basis·x, with no equality left."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import null_space

from kerneldro.checks import Array
from kerneldro.numerics.accurate import whitener
from kerneldro.numerics.centring import barrier_centre
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.tolerances import EPS, FARTHEST_LIMIT

#: A set with less room than this, in a frame's units, gets axes that fit it.
THIN = 1e-4
#: An origin that is this far from the wanted one, in the scores' units, is drawn toward it.
FAR = 1e3
LEAST_ROOM = 1e-12


class Polyhedron(NamedTuple):
    """The x with matrix·x ≤ limits. The rows have unit length, and `inside` has room in each."""

    matrix: Array
    limits: Array
    inside: Array

    def slacks(self, x: Array) -> Array:
        return self.limits - self.matrix @ x

    def pulled_inside(self, x: Array, share: float) -> Array:
        """x if there is no constraint; else a point that has at least `share` of inside's room."""
        if not len(self.limits):
            return x
        used = 1 - float((self.slacks(x) / self.slacks(self.inside)).min())
        return x if used <= 1 - share else self.inside + (x - self.inside) * ((1 - share) / used)


@dataclass(frozen=True)
class Frame:
    origin: Array
    basis: Array
    feasible: FeasibleSet | None = None
    #: An x strictly inside the feasible set; 0 if None.
    inside: Array | None = None
    #: ‖data_root·x‖ is how much x changes the data's typical score.
    data_root: Array | None = None
    #: How much a unit of x changes it, as last fitted.
    unit: float = 1.0
    #: The polyhedron has no limit farther off than this. It grows when a solver has gone that far.
    horizon: float = FARTHEST_LIMIT

    @classmethod
    def around(
        cls,
        origin: Array,
        basis: Array,
        feasible: FeasibleSet | None,
        seen: Array | None = None,
        unit: float = 1.0,
        sizes: Array | None = None,
    ) -> Self:
        """With constraints, `basis` must be square, and a feasible point replaces `origin`.

        `seen` is the data's root for each axis, and `unit` a guess at the scores' size. `sizes`
        are the most that each entry of θ does to a score.
        """
        frame = cls(origin, basis, data_root=None if seen is None else np.diag(seen))
        if feasible is None:
            return frame
        root = np.eye(len(basis)) if frame.data_root is None else frame.data_root
        if seen is not None and len(feasible.equalities):
            change = whitener(np.vstack([root / unit, _over_widths(basis, feasible)]))
            basis, root = basis @ change, root @ change
        both = np.vstack([basis, root])
        for row in feasible.equalities:
            # Eliminating the axis that the equality sees most keeps large entries from cancelling.
            effects = row @ both[: len(basis)]
            pivot = int(np.abs(effects).argmax())
            both = np.delete(
                both - np.outer(both[:, pivot], effects / effects[pivot]), pivot, axis=1
            )
        return cls(
            feasible.inside if sizes is None else _near(origin, sizes / unit, feasible),
            _on_equalities(both[: len(basis)], feasible),
            feasible,
            None,
            both[len(basis) :],
        )

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    def theta(self, x: Array) -> Array:
        theta = self.origin + self.basis @ x
        return theta if self.feasible is None else theta.clip(self.feasible.low, self.feasible.high)

    def feasible_theta(self, x: Array) -> Array:
        """`theta`, less any round-off of the coordinates that breaks a constraint.

        That can be large beside a θ that is far smaller than the origin.
        """
        theta = self.theta(x)
        if self.feasible is None or self.feasible.given.holds(theta):
            return theta
        given, noise = self.feasible.given, 64 * EPS * self.span(x)
        theta = np.where(np.abs(theta) <= noise, 0.0, theta).clip(given.low, given.high)
        slacks, round_off = given.slacks(theta)
        near = (slacks <= round_off) & (slacks >= -round_off - np.abs(given.matrix) @ noise)
        sizes = np.abs(theta) * (given.low < theta) * (theta < given.high)
        change = _correction(sizes, given.matrix[near], slacks[near])[:, 0]
        return (theta + change).clip(given.low, given.high)

    def span(self, x: Array) -> Array:
        """How large each entry of θ can be, within a unit of x."""
        return np.abs(self.origin) + np.abs(self.basis) @ (1 + np.abs(x))

    def free_entries(self, theta: Array) -> Array:
        """The entries of θ whose last bits no constraint minds."""
        if self.feasible is None:
            return np.full(len(theta), True)
        rows, room = self.feasible.matrix, self.feasible.limits - self.feasible.matrix @ theta
        tight = np.vstack(
            [self.feasible.equalities, rows[room <= 1e-9 * (np.abs(rows) @ np.abs(theta))]]
        )
        return np.asarray(~tight.any(axis=0))

    def fitted(self, x: Array, unit: float, penalties: Array) -> Self:
        """Move to x, with axes that change the scores by `unit`, or `penalties`·θ by 1.

        None is longer than the feasible set. The optimum is then about 1 away in each.
        """
        assert self.data_root is not None
        limits = [penalties @ self.basis]
        if self.feasible is not None:
            limits.append(_over_widths(self.basis, self.feasible))
        frame = self.moved(x, whitener(np.vstack([self.data_root / unit, *limits])))
        return replace(frame, unit=unit)._rounded()

    def whitened(self, rows: Array) -> Self:
        """With axes that these rows see as orthonormal. They replace the data from then on."""
        if self.feasible is not None:
            rows = np.vstack([rows, _over_widths(self.basis, self.feasible)])
        frame = self.moved(np.zeros(self.size), whitener(rows))
        return replace(frame, data_root=self.unit * np.eye(self.size))._rounded()

    def given_multipliers(self, multipliers: Array) -> Array:
        """Those of the feasible set's rows, from the polyhedron's. A clipped limit gets none."""
        return self._multiplier_units * multipliers

    @cached_property
    def _multiplier_units(self) -> Array:
        assert self.feasible is not None
        is_true = self.polyhedron.slacks(self.polyhedron.inside) < 0.99 * self.horizon
        return is_true / np.linalg.norm(self.feasible.matrix @ self.basis, axis=1)

    def _rounded(self) -> Self:
        """One-sided bounds can leave a wedge that is thin, though every entry has a wide range."""
        normals, _, inside = self.polyhedron
        slacks = self.polyhedron.slacks(inside)
        if not 0 < slacks.min(initial=math.inf) < THIN:
            return self
        step, change = barrier_centre(normals, slacks, np.eye(self.size), inside)
        return replace(self, inside=inside + step).moved(np.zeros(self.size), change)

    def moved(self, x: Array, change: Array) -> Self:
        """The frame with its origin at x, and basis·change as its basis."""
        root = None if self.data_root is None else self.data_root @ change
        moved = replace(self, origin=self.theta(x), basis=self.basis @ change, data_root=root)
        if self.feasible is None:
            return moved
        inside = np.linalg.solve(change, self.polyhedron.inside - x)
        nearer = min(1.0, max(1 / (float(np.linalg.norm(inside)) or 1.0), 1e-10))
        basis, equalities = _on_equalities(moved.basis, self.feasible), self.feasible.equalities
        excess = equalities @ (moved.origin - self.feasible.inside)
        drift = _correction(np.linalg.norm(basis, axis=1), equalities, excess)
        travelled = np.abs(np.linalg.solve(change, x)).max(initial=1.0)
        return replace(
            moved,
            origin=moved.origin - drift[:, 0],
            basis=basis,
            inside=nearer * inside,
            horizon=FARTHEST_LIMIT * travelled if x.any() else self.horizon,
        )

    @cached_property
    def polyhedron(self) -> Polyhedron:
        inside = np.zeros(self.size) if self.inside is None else self.inside
        if self.feasible is None:
            return Polyhedron(np.zeros((0, self.size)), np.zeros(0), inside)
        matrix = self.feasible.matrix @ self.basis
        limits = self.feasible.limits - self.feasible.matrix @ self.origin
        lengths = np.linalg.norm(matrix, axis=1)
        # The origin's own round-off can be more than the room that `inside` has.
        room = np.minimum(limits - matrix @ inside, self.horizon * lengths) / lengths
        limits = matrix @ inside / lengths + np.where(room > 0, room, LEAST_ROOM)
        return Polyhedron(matrix / lengths[:, None], limits, inside)


def _near(target: Array, sizes: Array, feasible: FeasibleSet) -> Array:
    """A θ strictly inside the set, with sizes·(θ − target) as small as the set allows.

    The set's own centre knows nothing of the data, and may give scores of 1e12.
    """
    theta, sizes = feasible.inside, np.maximum(sizes, 1e-12 * sizes.max())
    directions = null_space(feasible.equalities / sizes) / sizes[:, None]
    for _ in range(4):
        residual, slacks = sizes * (theta - target), feasible.limits - feasible.matrix @ theta
        if np.abs(residual).max() < FAR or not directions.size:
            break
        normals = feasible.matrix @ directions
        step = barrier_centre(normals, slacks, sizes[:, None] * directions, residual)[0]
        nearer = theta + directions @ step
        room = feasible.limits - feasible.matrix @ nearer
        has_room = (room > 1e-9 * np.abs(feasible.matrix) @ np.abs(nearer)).all()
        if not (has_room and feasible.given.holds(nearer)):
            break
        theta = nearer
    return theta


def _over_widths(basis: Array, feasible: FeasibleSet) -> Array:
    return basis / np.where(feasible.widths > 0, feasible.widths, np.inf)[:, None]


def _on_equalities(basis: Array, feasible: FeasibleSet) -> Array:
    """θ's entries may differ vastly in size, so restore the equalities in θ's own terms."""
    basis = basis * (feasible.low < feasible.high)[:, None]
    sizes, equalities = np.linalg.norm(basis, axis=1), feasible.equalities
    return basis - _correction(sizes, equalities, equalities @ basis)


def _correction(sizes: Array, equalities: Array, excess: Array) -> Array:
    """The changes in θ that account for this excess, each entry in proportion to its size."""
    if not len(equalities):
        return np.zeros((len(sizes), 1))
    lengths = np.linalg.norm(equalities * sizes, axis=1, keepdims=True) + 1e-300
    scaled = excess.reshape(len(equalities), -1) / lengths
    return sizes[:, None] * np.linalg.lstsq(equalities * sizes / lengths, scaled)[0]
