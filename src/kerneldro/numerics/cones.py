"""The cones of a compiled CVXPY model, as Clarabel lists them."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, Index


class Cones(NamedTuple):
    """Slacks are 0 in the first rows, at least 0 in the next, and then in each kind of cone."""

    zero: int
    nonneg: int
    soc: list[int]
    psd: list[int]
    exp: int
    p3d: list[float]

    @property
    def linear_rows(self) -> int:
        return self.zero + self.nonneg

    @property
    def sizes(self) -> Index:
        """Return the rows of each curved cone."""
        triangles = [side * (side + 1) // 2 for side in self.psd]
        return np.array([*self.soc, *triangles, *[3] * (self.exp + len(self.p3d))], dtype=np.intp)

    @property
    def starts(self) -> Index:
        return self.linear_rows + self.sizes.cumsum() - self.sizes

    @property
    def is_inequality(self) -> Array:
        rows = np.arange(self.linear_rows + self.sizes.sum())
        return (self.zero <= rows) & (rows < self.linear_rows)

    @property
    def are_linear(self) -> bool:
        return not len(self.sizes)

    @property
    def owners(self) -> Index:
        """Return a number for each row, which the rows of one cone share."""
        sizes = np.append(np.ones(self.linear_rows, dtype=np.intp), self.sizes)
        return np.repeat(np.arange(len(sizes)), sizes)

    def for_clarabel(self) -> list[Any]:
        import clarabel

        return [
            clarabel.ZeroConeT(self.zero),
            clarabel.NonnegativeConeT(self.nonneg),
            *map(clarabel.SecondOrderConeT, self.soc),
            *map(clarabel.PSDTriangleConeT, self.psd),
            *[clarabel.ExponentialConeT()] * self.exp,
            *map(clarabel.PowerConeT, self.p3d),
        ]

    def _triples(self, slacks: Any, first: int, count: int) -> list[Any]:
        rows = self.starts[len(self.soc) + len(self.psd) + first :][:count]
        return [slacks[rows + place] for place in range(3)]

    def _matrices(self, slacks: Any) -> list[Any]:
        starts = self.starts[len(self.soc) :]
        return [
            (_unpacking(side) @ slacks[start : start + side * (side + 1) // 2]).reshape(
                (side, side), order="C"
            )
            for start, side in zip(starts, self.psd, strict=False)
        ]

    def _second_order(self) -> list[Index]:
        """Return the second-order cones' rows: an array for each size, with a cone per column."""
        sizes, starts = np.array(self.soc, dtype=np.intp), self.starts[: len(self.soc)]
        return [starts[sizes == size] + np.arange(size)[:, None] for size in np.unique(sizes)]

    def constraints(self, slacks: Any) -> list[Any]:
        """State that this CVXPY vector is in the cones, except for its first `zero` rows."""
        import cvxpy as cp

        found = [slacks[self.zero : self.linear_rows] >= 0] if self.nonneg else []
        for rows in self._second_order():
            tails = cp.reshape(slacks[rows[1:].ravel()], rows[1:].shape, order="C")
            found.append(cp.SOC(slacks[rows[0]], tails))
        found += [matrix >> 0 for matrix in self._matrices(slacks)]
        if self.exp:
            found.append(cp.ExpCone(*self._triples(slacks, 0, self.exp)))
        if self.p3d:
            found.append(
                cp.PowCone3D(*self._triples(slacks, self.exp, len(self.p3d)), np.array(self.p3d))
            )
        return found

    def hold(self, slacks: Array, leeway: float) -> bool:
        """Return whether a step this long toward each cone's inside puts the slacks in it."""
        rooms = [
            leeway - np.abs(slacks[: self.zero]),
            leeway + slacks[self.zero : self.linear_rows],
        ]
        for rows in self._second_order():
            rooms.append(leeway + slacks[rows[0]] - np.linalg.norm(slacks[rows[1:]], axis=0))
        rooms += [leeway + np.linalg.eigvalsh(each)[:1] for each in self._matrices(slacks)]
        with np.errstate(all="ignore"):
            x, y, z = (each + leeway for each in self._triples(slacks, 0, self.exp))
            rooms += [y, y * np.log(z / y) - x + 2 * leeway]
            x, y, z = self._triples(slacks, self.exp, len(self.p3d))
            shares = np.array(self.p3d)
            rooms.append((x + leeway) ** shares * (y + leeway) ** (1 - shares) - np.abs(z))
        return bool((np.concatenate(rooms) >= 0).all())

    def from_dual(self) -> Any:
        """Return the map from the dual cones onto these, which sends equalities to 0."""
        from scipy import sparse

        rows = np.arange(len(self.owners))
        columns, entries = rows.copy(), 1.0 * (rows >= self.zero)
        first, second, third = self._triples(rows, 0, self.exp)
        columns[first], columns[second] = second, first
        entries[first], entries[second], entries[third] = -1.0, -1.0, math.e
        first, second, _ = self._triples(rows, self.exp, len(self.p3d))
        entries[first], entries[second] = 1 / np.array(self.p3d), 1 / (1 - np.array(self.p3d))
        return sparse.csr_array((entries, (rows, columns)))


@cache
def _unpacking(side: int) -> Any:
    """Return the map from a packed triangle, with √2 off the diagonal, to the flat matrix."""
    from scipy import sparse

    rows, columns = np.indices((side, side)).reshape(2, -1)
    later, earlier = np.maximum(rows, columns), np.minimum(rows, columns)
    entries: Array = np.where(rows == columns, 1.0, math.sqrt(0.5))
    return sparse.csr_array((entries, (np.arange(side**2), later * (later + 1) // 2 + earlier)))
