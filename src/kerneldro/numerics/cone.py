"""The second-order cone in the inner product of a Gram matrix K.

A vector (t, a) with t² ≥ aᵀKa is stored flat as [t, a, Ka]. Sums and multiples then need no
product with K, and K is never factored, so it may be singular.
"""

import math

import numpy as np

from kerneldro.checks import Array


def vector(head: float, body: Array, image: Array) -> Array:
    return np.concatenate([[head], body, image])


def body(v: Array) -> Array:
    return v[1 : len(v) // 2 + 1]


def image(v: Array) -> Array:
    return v[len(v) // 2 + 1 :]


def tail_product(u: Array, v: Array) -> float:
    return float(body(u) @ image(v))


def inner(u: Array, v: Array) -> float:
    return float(u[0] * v[0]) + tail_product(u, v)


def determinant(v: Array) -> float:
    return float(v[0] ** 2) - tail_product(v, v)


def product(u: Array, v: Array) -> Array:
    """The Jordan product."""
    result = u[0] * v + v[0] * u
    result[0] = inner(u, v)
    return result


def longest_step(v: Array, direction: Array) -> float:
    """The largest t for which v + t·direction is still in the cone."""
    a, c = determinant(direction), determinant(v)
    b = float(v[0] * direction[0]) - tail_product(v, direction)
    # The roots of c + 2bt + at², in the variable 1/t, where a may vanish.
    inverse = (math.sqrt(max(b * b - a * c, 0.0)) - b) / c
    return 1 / inverse if inverse > 0 else math.inf


class Scaling:
    """The Nesterov-Todd map W of a pair inside the cone: W·dual = W⁻¹·primal = `point`."""

    def __init__(self, primal: Array, dual: Array) -> None:
        primal_norm, dual_norm = math.sqrt(determinant(primal)), math.sqrt(determinant(dual))
        mirrored = -dual
        mirrored[0] = dual[0]
        cosh = max(inner(primal, dual) / (primal_norm * dual_norm), 1.0)
        self.w = (primal / primal_norm + mirrored / dual_norm) / math.sqrt(2 + 2 * cosh)
        self.beta = math.sqrt(primal_norm / dual_norm)
        self.point = self.apply(dual)
        self._point_determinant = primal_norm * dual_norm

    def _boost(self, v: Array, sign: float) -> Array:
        along = sign * tail_product(self.w, v)
        result = v + sign * (v[0] + along / (1 + self.w[0])) * self.w
        result[0] = self.w[0] * v[0] + along
        return result

    def apply(self, v: Array) -> Array:
        return self._boost(v, 1.0) * self.beta

    def undo(self, v: Array) -> Array:
        return self._boost(v, -1.0) / self.beta

    def divide(self, v: Array) -> Array:
        """Solve `point` ∘ u = v for u."""
        head = (self.point[0] * v[0] - tail_product(self.point, v)) / self._point_determinant
        result = (v - head * self.point) / self.point[0]
        result[0] = head
        return result
