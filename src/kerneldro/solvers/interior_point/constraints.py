"""Linear inequalities, and bounds on norms, as blocks of the interior-point method.

The first are matrix·x ≤ limits. The second make one entry of x at least the largest of some sums of
norms Σ_g ‖v[m, g]‖, with each v affine in x. That entry is the Lipschitz constant that a
Wasserstein ball charges for.
"""

from abc import abstractmethod

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.base import Slopes
from kerneldro.numerics.rows import RowMatrix, row_lengths
from kerneldro.numerics.stacks import weighted_gram
from kerneldro.solvers.interior_point.blocks import Block, Point
from kerneldro.solvers.interior_point.cones import Cone, mirrored


class Inequalities(Block):
    """rows·x ≤ limits."""

    def __init__(self, rows: RowMatrix, limits: Array) -> None:
        self.rows, self.limits, self.size = rows, limits, rows.shape[1]

    def start(self, x: Array, spread: Array, prices: Array) -> tuple[Array, Array, Array]:
        slacks = self.limits - self.rows.times(x[:, : self.size])
        masses = spread[:, None] / slacks.shape[1] / slacks
        return masses, slacks, masses * slacks

    def add_gradient(self, gradient: Array, point: Point) -> None:
        gradient[:, : self.size] += self.rows.total(point.masses[:, self.pairs])

    def add_hessian(self, matrix: Array, point: Point, compliance: Array) -> None:
        self._stiffness = 1 / compliance[:, self.pairs]
        self._slacks = point.slacks[:, self.pairs]
        matrix[:, : self.size, : self.size] += self.rows.gram(self._stiffness)

    def add_right_side(self, right_side: Array, aims: Array) -> None:
        self._change = self._stiffness * (aims[:, self.pairs] - self._slacks)
        right_side[:, : self.size] -= self.rows.total(self._change)

    def fill_step(self, solution: Array, masses: Array) -> None:
        rises = self.rows.times(solution[:, : self.size])
        masses[:, self.pairs] = self._change + self._stiffness * rises


class NormBound(Block):
    """For every m, Σ_g ‖v[m, g]‖₂ ≤ x[place], where v is an affine function of x."""

    def __init__(self, vectors: Slopes, place: int) -> None:
        self.vectors, self.place, self.size = vectors, place, vectors.rows.shape[1]

    def norm(self, x: Array) -> Array:
        return row_lengths(self.vectors.at(x)).sum(axis=2).max(axis=1)

    @abstractmethod
    def multipliers(self, masses: Array) -> tuple[Array, Array]:
        """Return each sum's multiplier, and each norm's dual vector, whose length is at most 1."""

    def _by_sum(self, directions: Array) -> Array:
        """Return the gradient in x of Σ_g directions[m, g]·v[m, g], for each m."""
        count, sums = directions.shape[:2]
        if sums == 1:
            return self.vectors.rows.total(directions.reshape(count, -1))[:, None]
        matrices = self.vectors.rows.array().reshape(count, sums, directions[0, 0].size, self.size)
        return np.vecmat(directions.reshape(count, sums, -1), matrices)


def norm_bound(vectors: Slopes, place: int) -> NormBound:
    return (AbsoluteSums if vectors.offset.shape[2] == 1 else EuclideanNorms)(vectors, place)


class AbsoluteSums(NormBound):
    """Each v is a number. Its pieces v and −v have masses that add up to its sum's multiplier."""

    def _sides(self, values: Array) -> tuple[Array, Array]:
        both = values[:, self.pairs].reshape(len(values), 2, *self.vectors.offset.shape[1:3])
        return both[:, 0], both[:, 1]

    def start(self, x: Array, spread: Array, prices: Array) -> tuple[Array, Array, Array]:
        values = self.vectors.at(x[:, : self.size])[..., 0]
        count, sums, terms = values.shape
        room = x[:, self.place, None, None] - np.abs(values).sum(axis=2, keepdims=True)
        levels = np.abs(values) + room / terms
        slacks = np.stack([levels - values, levels + values], axis=1)
        masses = (
            prices[:, self.place, None, None, None] / sums * slacks[:, ::-1] / (2 * levels[:, None])
        )
        masses, slacks = masses.reshape(count, -1), slacks.reshape(count, -1)
        return masses, slacks, 0 * masses + (masses * slacks).mean(axis=1, keepdims=True)

    def _add(self, gradient: Array, up: Array, down: Array) -> None:
        gradient[:, : self.size] += self.vectors.rows.total((up - down).reshape(len(up), -1))
        gradient[:, self.place] -= (up + down)[:, :, 0].sum(axis=1)

    def add_gradient(self, gradient: Array, point: Point) -> None:
        self._add(gradient, *self._sides(point.masses))

    def add_hessian(self, matrix: Array, point: Point, compliance: Array) -> None:
        (up, down), rows, size = self._sides(compliance), self.vectors.rows, self.size
        self._slacks, self._stiffness = point.slacks, 1 / (up + down)
        self._up, self._down = down * self._stiffness, up * self._stiffness
        self._tilt = self._up - self._down
        self._response = 1 / (up * self._up).sum(axis=2, keepdims=True)
        weights, pulled = 4 * self._stiffness, self._tilt * self._response
        if up.shape[2] == 1:
            weights = weights + self._tilt * pulled
        else:
            matrix[:, :size, :size] += weighted_gram(
                self._by_sum(self._tilt), self._response[..., 0]
            )
        matrix[:, :size, :size] += rows.gram(weights.reshape(len(up), -1))
        border = rows.total(pulled.reshape(len(up), -1))
        matrix[:, :size, self.place] -= border
        matrix[:, self.place, :size] -= border
        matrix[:, self.place, self.place] += self._response.sum(axis=(1, 2))

    def _changes(self, up: Array, down: Array, level: Array | float) -> tuple[Array, Array]:
        """Return the changes in the masses, for these rises in the two pieces and the bound."""
        totals = self._response * (
            (self._up * up + self._down * down).sum(axis=2, keepdims=True) - level
        )
        shifts = self._stiffness * (up - down)
        return self._up * totals + shifts, self._down * totals - shifts

    def add_right_side(self, right_side: Array, aims: Array) -> None:
        self._rises = self._sides(aims - self._slacks)
        up, down = self._changes(*self._rises, 0.0)
        self._add(right_side, -up, -down)

    def fill_step(self, solution: Array, masses: Array) -> None:
        rises = self.vectors.rows.times(solution[:, : self.size]).reshape(self._up.shape)
        level = solution[:, self.place, None, None]
        changes = self._changes(self._rises[0] + rises, self._rises[1] - rises, level)
        masses[:, self.pairs] = np.concatenate(changes, axis=1).reshape(len(rises), -1)

    def multipliers(self, masses: Array) -> tuple[Array, Array]:
        up, down = self._sides(masses)
        return (up + down)[:, :, 0], ((up - down) / (up + down))[..., None]


class EuclideanNorms(NormBound, Cone):
    """Each sum is one Euclidean norm, so its slack (x[place], v) lies in a second-order cone."""

    def _cones(self, values: Array) -> Array:
        return values[:, self.pairs].reshape(len(values), self.vectors.offset.shape[1], -1)

    def start(self, x: Array, spread: Array, prices: Array) -> tuple[Array, Array, Array]:
        slacks = self._joined(x[:, self.place], self.vectors.at(x[:, : self.size]))
        share = prices[:, self.place] / x[:, self.place] / slacks.shape[1]
        masses, products = share[:, None, None] * mirrored(slacks), np.zeros(slacks.shape)
        products[..., 0] = np.vecdot(masses, slacks)
        return masses.reshape(len(x), -1), slacks.reshape(len(x), -1), products.reshape(len(x), -1)

    def _joined(self, heads: Array, tails: Array) -> Array:
        count, cones, _, length = self.vectors.offset.shape
        joined = np.empty((count, cones, 1 + length))
        joined[..., 0], joined[..., 1:] = heads[:, None], tails.reshape(count, cones, length)
        return joined

    def _add(self, gradient: Array, cones: Array) -> None:
        gradient[:, : self.size] += self.vectors.rows.total(cones[..., 1:].reshape(len(cones), -1))
        gradient[:, self.place] += cones[..., 0].sum(axis=1)

    def add_gradient(self, gradient: Array, point: Point) -> None:
        self._add(gradient, -self._cones(point.masses))

    def add_hessian(self, matrix: Array, point: Point, compliance: Array) -> None:
        self._scale(self._cones(point.slacks), self._cones(point.masses))
        size, place, stiffness = self.size, self.place, self._stiffness[..., 0]
        head, tails = self._w[..., 0], self._by_sum(self._w[..., 1:])
        matrix[:, :size, :size] += self.vectors.rows.gram(
            stiffness.repeat(self._w.shape[2] - 1, axis=1)
        )
        matrix[:, :size, :size] += weighted_gram(tails, 2 * stiffness)
        border = np.vecmat(2 * stiffness * head, tails)
        matrix[:, :size, place] -= border
        matrix[:, place, :size] -= border
        matrix[:, place, place] += np.vecdot(stiffness, 2 * head**2 - 1)

    def _heads(self, values: Array) -> Array:
        return self._cones(values)[..., :1]

    def add_right_side(self, right_side: Array, aims: Array) -> None:
        self._add(right_side, self._change)

    def fill_step(self, solution: Array, masses: Array) -> None:
        rises = self._joined(
            solution[:, self.place], self.vectors.rows.times(solution[:, : self.size])
        )
        along = -2 * self._stiffness * np.vecdot(mirrored(self._w), rises)[..., None]
        masses[:, self.pairs] = self._take_step(rises, along).reshape(len(rises), -1)
        self.slack_step = rises.reshape(len(rises), -1)

    def multipliers(self, masses: Array) -> tuple[Array, Array]:
        cones = self._cones(masses)
        return cones[..., 0], -(cones[..., 1:] / cones[..., :1])[:, :, None]
