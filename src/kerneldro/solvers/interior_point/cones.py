"""Second-order cones in an interior-point method, with the scaling of Nesterov and Todd.

A cone's vector has its head first, and lies inside if the head is longer than the tail. For a slack
s and a mass z, the scaling W has W·z = W⁻¹·s. With J = diag(1, −1, …, −1) it is W² = β²·(2wwᵀ − J).
See Vandenberghe, "The CVXOPT linear and quadratic cone program solvers".
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array


class Cone:
    """Vectors lie along the last axis, and numbers keep that axis with a length of 1."""

    #: Where its masses and slacks lie among all, and the change in those slacks.
    pairs: slice
    slack_step: Array
    #: The last step in the slack and in the mass, one above the other.
    _step: Array

    def _dot(self, u: Array, v: Array) -> Array:
        """Return the inner product of the tails."""
        return np.vecdot(u[..., 1:], v[..., 1:], keepdims=True)  # type: ignore[call-overload]

    def _length(self, vectors: Array) -> Array:
        return np.sqrt(np.abs(self._dot(vectors, vectors)))

    def _boost(self, w: Array, vectors: Array, sign: int) -> Array:
        """Return the hyperbolic rotation that takes (1, 0) to w, or its inverse."""
        along, head, top = sign * self._dot(w, vectors), vectors[..., :1], w[..., :1]
        result = vectors + (sign * (head + along / (1 + top))) * w
        result[..., :1] = top * head + along
        return result

    def _scale(self, slacks: Array, masses: Array) -> None:
        """Find w, and the stiffness 1/β²."""
        both, self._masses = _paired(slacks, masses), masses
        lengths = self._length(both)
        self._sizes = np.sqrt((both[..., :1] - lengths) * (both[..., :1] + lengths))
        self._units = both / self._sizes
        slacks, masses = self._units[:, 0], self._units[:, 1]
        cosh = slacks[..., :1] * masses[..., :1] + self._dot(slacks, masses)
        self._w = (slacks + mirrored(masses)) / np.sqrt(2 + 2 * cosh)
        self._stiffness = self._sizes[:, 1] / self._sizes[:, 0]

    def aim(self, products: Any, reach: Any) -> None:
        """Find the change in the masses that gives these products, or 0, if the slacks stay.

        The last step must be the one toward 0, and `reach` its length.
        """
        self._change = -self._masses
        if products is None:
            return
        w = self._w
        root = np.sqrt(self._stiffness)
        reach = reach.reshape(-1, *[1] * (self._w.ndim - 1))
        a, b = self._boost(w, self._step[:, 0], -1), self._boost(w, self._step[:, 1], 1) * -reach
        wanted, scaled = a[..., :1] * b + b[..., :1] * a, self._boost(w, self._masses, 1) / root
        wanted[..., :1] = a[..., :1] * b[..., :1] + self._dot(a, b) + self._heads(products)
        head = scaled[..., :1] * wanted[..., :1] - self._dot(scaled, wanted)
        head /= self._sizes[:, 0] * self._sizes[:, 1]
        quotient = (wanted - head * scaled) / scaled[..., :1]
        quotient[..., :1] = head
        self._change += root * self._boost(w, quotient, -1)

    @abstractmethod
    def _heads(self, values: Array) -> Array:
        """Return each cone's first entry, among the values of all pairs."""

    def _take_step(self, slacks: Array, along: Array) -> Array:
        """Return the masses' step, from the slacks' step Δs and from 2/β² times −wᵀJ·Δs."""
        masses = self._change + mirrored(along * self._w + self._stiffness * slacks)
        self._step = _paired(slacks, masses)
        return masses

    def steepest(self) -> Array:
        """Return 1 over the longest part of the last step that stays inside."""
        seen = self._boost(self._units, self._step / self._sizes, -1)
        return (self._length(seen) - seen[..., :1]).reshape(len(seen), -1).max(axis=1)


def _paired(first: Array, second: Array) -> Array:
    return np.concatenate([first[:, None], second[:, None]], axis=1)


def mirrored(vectors: Array) -> Array:
    """Multiply each vector by J."""
    result = -vectors
    result[..., 0] = vectors[..., 0]
    return result
