"""The coordinates x that solvers work in: θ = origin + basis·x, with no equality left."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from kerneldro.inputs.checks import Array
from kerneldro.numerics.accurate import whitener
from kerneldro.numerics.centring import barrier_centre
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.rows import RowMatrix, product, row_lengths
from kerneldro.numerics.tolerances import EPS, FARTHEST_LIMIT

#: A set with less room than this, in preconditioned units, gets axes that fit it.
THIN = 1e-4
#: An origin that is this far from the wanted one, in the scores' units, is drawn toward it.
FAR = 1e3
LEAST_ROOM = 1e-12


@dataclass(frozen=True)
class Polyhedron:
    """The x with matrix·x ≤ limits. The rows have unit length, and `inside` has room in each."""

    matrix: Array
    limits: Array
    inside: Array

    @cached_property
    def rows(self) -> RowMatrix:
        return RowMatrix(self.matrix)

    @cached_property
    def room(self) -> Array:
        return self.slacks(self.inside)

    def slacks(self, x: Array) -> Array:
        return self.limits - self.rows @ x

    def pulled_inside(self, x: Array, share: float) -> Array:
        """Pull x toward `inside`, until it has `share` of that point's slack in every row."""
        if not len(self.limits):
            return x
        used = 1 - float((self.slacks(x) / self.room).min())
        return x if used <= 1 - share else self.inside + (x - self.inside) * ((1 - share) / used)


@dataclass(frozen=True)
class Preconditioner:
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
    #: If False, fitting only scales the axes, so that bounds stay bounds.
    may_mix: bool = True

    @classmethod
    def around(
        cls,
        origin: Array,
        basis: Array,
        feasible: FeasibleSet | None,
        seen: Array | None = None,
        unit: float = 1.0,
        sizes: Array | None = None,
        may_mix: bool = True,
    ) -> Self:
        """Make the first coordinates.

        With constraints, `basis` must be square, and a feasible point replaces `origin`. `seen` is
        the data's root for each axis, and `unit` a guess at the scores' size. `sizes` are the most
        that each entry of θ does to a score.
        """
        preconditioner = cls(
            origin, basis, data_root=None if seen is None else np.diag(seen), may_mix=may_mix
        )
        if feasible is None:
            return preconditioner
        root = np.eye(len(basis)) if preconditioner.data_root is None else preconditioner.data_root
        if seen is not None and len(feasible.equalities):
            change = preconditioner._normalising(root / unit, _over_widths(basis, feasible))
            basis, root = _changed(basis, change), _changed(root, change)
        for row in feasible.equalities:
            # Eliminating the axis that the equality sees most keeps large entries from cancelling.
            effects = row @ basis
            basis, root = (_eliminated(each, effects) for each in (basis, root))
        return replace(
            preconditioner,
            origin=feasible.inside if sizes is None else _near(origin, sizes / unit, feasible),
            basis=_on_equalities(basis, feasible),
            feasible=feasible,
            data_root=root,
        )

    @classmethod
    def scaling(
        cls,
        origin: Array,
        spreads: Array,
        unit: float,
        penalties: RowMatrix,
        feasible: FeasibleSet | None,
    ) -> Self:
        """Do as `fitted` does, but only scale θ's entries, which change the scores by `spreads`."""
        sizes = np.hypot(spreads / unit, penalties.column_lengths())
        basis = np.diag(1 / sizes)
        if feasible is not None:
            basis /= np.hypot(1, row_lengths(_over_widths(basis, feasible)))
            for row in feasible.equalities:
                basis = _eliminated(basis, row @ basis)
            basis = _on_equalities(basis, feasible)
        root = spreads[:, None] * basis
        return cls(origin, basis, feasible, data_root=root, unit=unit, may_mix=False)._rounded()

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @cached_property
    def _axes(self) -> RowMatrix:
        return RowMatrix(self.basis)

    @cached_property
    def axis_sizes(self) -> RowMatrix:
        return self._axes.absolute()

    @cached_property
    def entry_units(self) -> Array:
        """Return how far each entry of θ can go, within a unit of x."""
        return self.axis_sizes @ np.ones(self.size)

    def theta(self, x: Array) -> Array:
        theta = self.origin + self._axes @ x
        return theta if self.feasible is None else theta.clip(self.feasible.low, self.feasible.high)

    def feasible_theta(self, x: Array) -> Array:
        """Return `theta`, less any round-off of the coordinates that breaks a constraint.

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
        """Return how large each entry of θ can be, within a unit of x."""
        return np.abs(self.origin) + self.axis_sizes @ (1 + np.abs(x))

    def free_entries(self, theta: Array) -> Array:
        """Return the entries of θ whose last bits no constraint minds."""
        if self.feasible is None:
            return np.full(len(theta), True)
        rows, room = self.feasible.matrix, self.feasible.limits - self.feasible.matrix @ theta
        tight = np.vstack(
            [self.feasible.equalities, rows[room <= 1e-9 * (np.abs(rows) @ np.abs(theta))]]
        )
        return np.asarray(~tight.any(axis=0))

    def fitted(self, x: Array, unit: float, penalties: RowMatrix) -> Self:
        """Move to x, with axes that change the scores by `unit`, or `penalties`·θ by 1.

        None is longer than the feasible set. The optimum is then about 1 away in each.
        """
        assert self.data_root is not None
        limits = [penalties @ self.basis]
        if self.feasible is not None:
            limits.append(_over_widths(self.basis, self.feasible))
        preconditioner = self.moved(x, self._normalising(self.data_root / unit, *limits))
        return replace(preconditioner, unit=unit)._rounded()

    def whitened(self, rows: Array) -> Self:
        """Return coordinates whose axes these rows see as orthonormal.

        The rows then replace the data.
        """
        if self.feasible is not None:
            rows = np.vstack([rows, _over_widths(self.basis, self.feasible)])
        preconditioner = self.moved(np.zeros(self.size), whitener(rows))
        root = self.unit * np.eye(self.size)
        return replace(preconditioner, data_root=root, may_mix=True)._rounded()

    def given_multipliers(self, multipliers: Array) -> Array:
        """Map the polyhedron's multipliers to those of the feasible set.

        A clipped limit gets none.
        """
        return self._multiplier_units * multipliers

    @cached_property
    def _multiplier_units(self) -> Array:
        assert self.feasible is not None
        is_true = self.polyhedron.room < 0.99 * self.horizon
        return is_true / self._normals[1]

    @cached_property
    def _normals(self) -> tuple[Array, Array]:
        assert self.feasible is not None
        matrix = product(self.feasible.matrix, self.basis)
        return matrix, row_lengths(matrix)

    def _normalising(self, *blocks: Array) -> Array:
        """Return the change of axes that makes the columns orthonormal, or only of length 1."""
        if self.may_mix:
            return whitener(np.vstack(blocks))
        return 1 / np.sqrt(sum(np.einsum("ij,ij->j", block, block) for block in blocks))

    def _rounded(self) -> Self:
        """Make the feasible set round, since one-sided bounds can leave a thin wedge."""
        normals, inside = self.polyhedron.matrix, self.polyhedron.inside
        slacks = self.polyhedron.slacks(inside)
        if not 0 < slacks.min(initial=math.inf) < THIN:
            return self
        step, change = barrier_centre(normals, slacks, np.eye(self.size), inside)
        return replace(self, inside=inside + step).moved(np.zeros(self.size), change)

    def moved(self, x: Array, change: Array) -> Self:
        """Return coordinates with their origin at x and the basis basis·change.

        A vector scales it.
        """
        root = None if self.data_root is None else _changed(self.data_root, change)
        basis = _changed(self.basis, change)
        moved = replace(self, origin=self.theta(x), basis=basis, data_root=root)
        if self.feasible is None:
            return moved
        both = np.column_stack([x, -x if self.inside is None else self.inside - x])
        travel, inside = (
            both / change[:, None] if change.ndim == 1 else np.linalg.solve(change, both)
        ).T
        nearer = min(1.0, max(1 / (float(np.linalg.norm(inside)) or 1.0), 1e-10))
        basis, equalities = _on_equalities(moved.basis, self.feasible), self.feasible.equalities
        excess = equalities @ (moved.origin - self.feasible.inside)
        drift = _correction(row_lengths(basis), equalities, excess)
        travelled = np.abs(travel).max(initial=1.0)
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
        matrix, lengths = self._normals
        limits = self.feasible.limits - self.feasible.matrix @ self.origin
        # The origin's own round-off can be more than the room that `inside` has.
        room = np.minimum(limits - matrix @ inside, self.horizon * lengths) / lengths
        limits = matrix @ inside / lengths + np.where(room > 0, room, LEAST_ROOM)
        return Polyhedron(matrix / lengths[:, None], limits, inside)


def _changed(matrix: Array, change: Array) -> Array:
    return matrix * change if change.ndim == 1 else product(matrix, change)


def _eliminated(axes: Array, effects: Array) -> Array:
    """Return the combinations of the axes that have no effect, without the axis that has most."""
    pivot = int(np.abs(effects).argmax())
    others, rows = np.arange(len(effects)) != pivot, axes[:, pivot] != 0
    rest = axes.compress(others, axis=1)
    rest[rows] -= axes[rows, pivot, None] * (effects[others] / effects[pivot])
    return rest


def _near(target: Array, sizes: Array, feasible: FeasibleSet) -> Array:
    """Return a θ strictly inside the set, with sizes·(θ − target) as small as the set allows.

    The set's own centre knows nothing of the data, and may give scores of 1e12.
    """
    theta, sizes = feasible.inside, np.maximum(sizes, 1e-12 * sizes.max())
    if np.abs(sizes * (theta - target)).max() < FAR:
        return theta
    directions = scipy.linalg.null_space(feasible.equalities / sizes) / sizes[:, None]
    for _ in range(4):
        residual, slacks = sizes * (theta - target), feasible.limits - feasible.matrix @ theta
        if np.abs(residual).max() < FAR or not directions.size:
            break
        normals = feasible.matrix @ directions
        step = barrier_centre(normals, slacks, sizes[:, None] * directions, residual)[0]
        change = directions @ step
        # Axes with huge scores carry their round-off into the entries of an equality.
        drift = _correction(1 / sizes, feasible.equalities, feasible.equalities @ change)
        nearer = theta + change - drift[:, 0]
        room = feasible.limits - feasible.matrix @ nearer
        has_room = (room > 1e-9 * np.abs(feasible.matrix) @ np.abs(nearer)).all()
        if not (has_room and feasible.given.holds(nearer)):
            break
        theta = nearer
    return theta


def _over_widths(basis: Array, feasible: FeasibleSet) -> Array:
    return basis / np.where(feasible.widths > 0, feasible.widths, np.inf)[:, None]


def _on_equalities(basis: Array, feasible: FeasibleSet) -> Array:
    """Restore the equalities in θ's own terms, since its entries may differ vastly in size."""
    basis = basis * (feasible.low < feasible.high)[:, None]
    excess, terms = feasible.equalities @ basis, np.abs(feasible.equalities) @ np.abs(basis)
    # Mending an axis fills its zeros, so one that is right to its last bits stays.
    wrong = np.flatnonzero((np.abs(excess) > 2 * EPS * terms).any(axis=0))
    if len(wrong):
        basis[:, wrong] -= _correction(row_lengths(basis), feasible.equalities, excess[:, wrong])
    return basis


def _correction(sizes: Array, equalities: Array, excess: Array) -> Array:
    """Return changes in θ that account for this excess, in proportion to each entry's size."""
    if not len(equalities):
        return np.zeros((len(sizes), 1))
    lengths = np.linalg.norm(equalities * sizes, axis=1, keepdims=True) + 1e-300
    scaled = excess.reshape(len(equalities), -1) / lengths
    return sizes[:, None] * np.linalg.lstsq(equalities * sizes / lengths, scaled)[0]
