"""The MMD ball's side of the Newton system.

The slack (ρ, q − centre) and the mass (τ, a) lie in a second-order cone, in the inner product of K
over the squared radius. The epigraph variables are that matrix times −a. The weights may start
outside the ball, with ρ above 1, and the steps then shrink ρ to 1.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.stacks import Cholesky, diagonal
from kerneldro.solvers.interior_point.balls import Start, Weights, rooms_above
from kerneldro.solvers.interior_point.cones import Cone

#: The cone's share of the gap. With less, the iterates would hug its curved boundary.
SHARE_OF_GAP = 0.05


class KernelCone(Weights, Cone, ABC):
    """`first` is the weights to start from, and the masses' tail is the dual function's a."""

    varies = True
    _shrinkage: Array

    @abstractmethod
    def _tail(self, weights: Array) -> tuple[Array, Array]:
        """Return the slack's tail as it is stored, and its squared length."""

    def start(self, losses: Array, x: Array, spread: Array, deviation: Array) -> Start:
        rooms, (tail, square) = rooms_above(losses, spread), self._tail(self.centre)
        slacks = np.column_stack([np.maximum(1, 1.5 * np.sqrt(np.abs(square))), tail])
        masses = np.zeros(slacks.shape)
        masses[:, 0] = SHARE_OF_GAP * np.vecdot(self.centre, rooms) / slacks[:, 0]
        return self.centre, rooms, masses, slacks

    def _heads(self, values: Array) -> Array:
        return values[:, self.pairs.start, None]

    def _columns(self, of_scaling: Array) -> tuple[Array, Array]:
        """Return the columns for α, and for the scaling's term of rank one."""
        columns = np.full((*of_scaling.shape, 2), -1.0)
        columns[..., 1] = -of_scaling
        return columns, np.concatenate([0 * self._stiffness, 0.5 / self._stiffness], axis=1)

    def _own_side(self, drift: Array | float = 0.0) -> Array:
        surplus = self.weights.sum(axis=1, keepdims=True) - 1
        return np.concatenate([surplus, self._w[:, :1] * self._shrinkage + drift], axis=1)


class GramCone(KernelCone):
    """A step takes one Cholesky factor of the size of K, which may be singular.

    K's first rows are the points, and any others only carry `whole_centre`. A vector of the cone is
    its head, its tail, and K times its tail, so that sums of vectors need no product with K.
    """

    def __init__(self, first: Array, gram: Array, whole_centre: Array, radius: float) -> None:
        super().__init__(first)
        self.gram, self.whole_centre, self.scale = gram, whole_centre, np.array([radius**-2])

    def _dot(self, u: Array, v: Array) -> Array:
        middle = 1 + self.gram.shape[1]
        return np.vecdot(u[..., 1:middle], v[..., middle:], keepdims=True)  # type: ignore[call-overload]

    def _vector(self, head: Array, tail: Array) -> Array:
        return np.concatenate([head, tail, self.scale * np.matvec(self.gram, tail)], axis=1)

    def _padded(self, weights: Array) -> Array:
        rest = self.gram.shape[1] - weights.shape[1]
        return np.column_stack([weights, np.zeros((len(weights), rest))]) if rest else weights

    def _image(self, vectors: Array) -> Array:
        return vectors[:, 1 + self.gram.shape[1] :]

    def _tail(self, weights: Array) -> tuple[Array, Array]:
        vector = self._vector(self.scale, self._padded(weights) - self.whole_centre)
        return self._image(vector), self._dot(vector, vector)[:, 0]

    def move_to(self, weights: Array, masses: Array, slacks: Array, x: Array) -> None:
        self._slack = self._vector(slacks[:, :1], self._padded(weights) - self.whole_centre)
        self._mass = self._vector(masses[:, :1], masses[:, 1:])
        slacks[:, 1:] = self._image(self._slack)
        self.weights, self.epigraph = weights, -self._image(self._mass)[:, : weights.shape[1]]
        self._shrinkage = slacks[:, :1] - 1
        self.residual = np.abs(self._shrinkage * masses[:, :1])[:, 0]

    def factorise(self, give: Array, compliance: Array) -> tuple[list[Array], Array]:
        self._scale(self._slack, self._mass)
        count = give.shape[1]
        matrix = self.gram[:, :count, :count] * (self.scale * self._stiffness)[..., None]
        diagonal(matrix)[:] = diagonal(matrix) * (1 + 1e-14) + give
        self._factor = Cholesky(matrix)
        columns, own = self._columns(self._image(self._w)[:, :count])
        return [columns], own

    def _half(self, values: Array) -> Array:
        return self._factor.forward(values)

    def right_sides(self, on_points: Array, rises: Array) -> tuple[Array, Array]:
        pull = self._image(self._change)[:, : on_points.shape[1]]
        return self._half(on_points + pull), self._own_side()

    def step(self, half: Array, solution: Array, masses: Array) -> Array:
        change = self._factor.backward(half)
        slacks = self._vector(-self._shrinkage, self._padded(change))
        masses[:] = self._take_step(slacks, solution[:, -1:])[:, : masses.shape[1]]
        self.slack_step = np.concatenate([slacks[:, :1], self._image(slacks)], axis=1)
        return change


class FactorCone(KernelCone):
    """With K = LLᵀ the cone is Euclidean. That serves a radius which K's round-off hides.

    The weights cannot hold the digits of the tail Lᵀ(q − centre), so it is an unknown of its own.
    """

    def __init__(self, first: Array, factor: Array, centre: Array, radius: float) -> None:
        super().__init__(first)
        # The weights keep their sum, so a common row adds only round-off.
        self.factor, self.true_centre = (factor - centre @ factor) / radius, centre

    def _tail(self, weights: Array) -> tuple[Array, Array]:
        tail = np.vecmat(weights - self.true_centre, self.factor)
        return tail, np.vecdot(tail, tail)

    def move_to(self, weights: Array, masses: Array, slacks: Array, x: Array) -> None:
        self.weights, self.epigraph = weights, -np.matvec(self.factor, masses[:, 1:])
        self._slack, self._mass, self._shrinkage = slacks, masses, slacks[:, :1] - 1
        self._drift = self._tail(weights)[0] - slacks[:, 1:]
        misses = self._shrinkage[:, 0] * masses[:, 0], np.vecdot(self._drift, masses[:, 1:])
        self.residual = np.abs(misses).sum(axis=0)

    def factorise(self, give: Array, compliance: Array) -> tuple[list[Array], Array]:
        self._scale(self._slack, self._mass)
        self._roots = give**-0.5
        columns, own = self._columns(np.matvec(self.factor, self._w[:, 1:]))
        of_tail: Any = np.ones(self._drift.shape) / self._stiffness
        return [-self.factor, columns], np.concatenate([of_tail, own], axis=1)

    def right_sides(self, on_points: Array, rises: Array) -> tuple[Array, Array]:
        own = self._own_side(np.vecdot(self._w[:, 1:], self._drift)[:, None])
        half = self._half(on_points + np.matvec(self.factor, self._change[:, 1:]))
        return half, np.concatenate([self._drift, own], axis=1)

    def step(self, half: Array, solution: Array, masses: Array) -> Array:
        tail = solution[:, -2 - self._drift.shape[1] : -2] / self._stiffness
        self.slack_step = np.concatenate([-self._shrinkage, tail], axis=1)
        masses[:] = self._take_step(self.slack_step, solution[:, -1:])
        return self._half(half)
