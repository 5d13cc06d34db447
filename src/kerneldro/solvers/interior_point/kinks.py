"""How the masses of a term's pieces respond to a step, when their sum is given.

With the stiffness w = y/s of each piece, and the shares ω = w/Σw, a piece that rises by r gains

    Δy = ω·Δq + w·(r − Σω·r).

Arrays have the shape (problems, pieces, terms, points).
"""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.layout import Layout


def over_pieces(operation: np.ufunc, values: Array) -> Array:
    """Reduce over the pieces by hand, since NumPy is slow over so short an axis."""
    if values.shape[1] > 2:
        return operation.reduce(values, axis=1)
    return values[:, 0] if values.shape[1] == 1 else operation(values[:, 0], values[:, 1])


def over_terms(values: Array) -> Array:
    return over_pieces(np.add, values)


class OnePiece:
    """The mass is the weight itself."""

    def __init__(self, layout: Layout, jacobian: Array, leads: Any, compliance: Array) -> None:
        self.layout, self.jacobian, self.leads = layout, jacobian, leads
        self.compliance = compliance

    def add_hessian(self, matrix: Array) -> None:
        """Add the curvature that the kinks cause."""

    def by_point(self) -> tuple[Array, Array]:
        """Return each point's gradient and compliance."""
        return self.layout.by_point(self.jacobian[:, 0]), over_terms(self.compliance[:, 0])

    def mean(self, rises: Array) -> Array:
        """Return each point's rise."""
        return over_terms(rises[:, 0])

    def add_right_side(self, right_side: Array, rises: Array) -> None:
        pass

    def fill_step(self, step: Array, change: Any, masses: Array) -> None:
        """Fill in the masses' step. `change` is that of the weights, or None if they are fixed."""
        masses[:] = change[:, None, None]


class TwoPieces(OnePiece):
    """`leads` is the gradient of the second piece less the first, which is constant."""

    def add_hessian(self, matrix: Array) -> None:
        self.stiffness = 1 / (self.compliance[:, :1] + self.compliance[:, 1:])
        matrix += self.layout.gram(self.stiffness, self.leads)

    def by_point(self) -> tuple[Array, Array]:
        self.shares = self.stiffness * self.compliance[:, ::-1]
        return self._gradients(), over_terms(self.shares[:, 0] * self.compliance[:, 0])

    def _gradients(self) -> Array:
        gradients = self.shares[:, 1, ..., None] * self.leads[:, 0]
        gradients += self.jacobian[:, 0]
        return self.layout.by_point(gradients)

    def mean(self, rises: Array) -> Array:
        return over_terms(over_pieces(np.add, self.shares * rises))

    def add_right_side(self, right_side: Array, rises: Array) -> None:
        self._shift = self.stiffness * (rises[:, 1:] - rises[:, :1])
        right_side -= self.layout.total(self._shift, self.leads)

    def fill_step(self, step: Array, change: Any, masses: Array) -> None:
        np.add(self._shift, self.stiffness * self.layout.times(self.leads, step), out=masses[:, 1:])
        np.negative(masses[:, 1:], out=masses[:, :1])
        if change is not None:
            masses += self.shares * change[:, None, None]


class RoundedPieces(TwoPieces):
    """A rounded kink resists a change in the pieces' shares, with the compliance `rounding`."""

    _now: Array
    _rounding: Array

    def __init__(self, plain: OnePiece, shares: Array, rounding: Array) -> None:
        vars(self).update(vars(plain), _now=shares, _rounding=rounding)

    def add_hessian(self, matrix: Array) -> None:
        self.stiffness = 1 / (self.compliance[:, :1] + self.compliance[:, 1:] + self._rounding)
        matrix += self.layout.gram(self.stiffness, self.leads)

    def by_point(self) -> tuple[Array, Array]:
        compliance = self.compliance
        self.shares = self.stiffness * (compliance[:, ::-1] + self._rounding * self._now)
        bend = self._rounding[:, 0] * over_pieces(np.add, compliance * self._now**2)
        give = self.stiffness[:, 0] * (compliance[:, 0] * compliance[:, 1] + bend)
        return self._gradients(), over_terms(give)


class ManyPieces(OnePiece):
    def add_hessian(self, matrix: Array) -> None:
        self.stiffness = 1 / self.compliance
        self.give = 1 / self.stiffness.sum(axis=1, keepdims=True)
        self.shares = self.stiffness * self.give
        self._stiffest = self.stiffness.argmax(axis=1, keepdims=True)
        self.deviations = self._deviations(self.jacobian)
        matrix += self.layout.gram(self.stiffness, self.deviations)

    def _deviations(self, values: Array) -> Array:
        """Return the deviations from the mean, without cancellation in the dominant piece."""
        values = values - np.take_along_axis(values, self._stiffest[..., None], axis=1)
        return values - (self.shares[..., None] * values).sum(axis=1, keepdims=True)

    def by_point(self) -> tuple[Array, Array]:
        gradients = (self.shares[..., None] * self.jacobian).sum(axis=1)
        return self.layout.by_point(gradients), over_terms(self.give[:, 0])

    def mean(self, rises: Array) -> Array:
        return over_terms((self.shares * rises).sum(axis=1))

    def add_right_side(self, right_side: Array, rises: Array) -> None:
        self._shift = self.stiffness * self._deviations(rises[..., None])[..., 0]
        right_side -= self.layout.total(self._shift, self.deviations)

    def fill_step(self, step: Array, change: Any, masses: Array) -> None:
        masses[:] = self._shift + self.stiffness * self.layout.times(self.deviations, step)
        if change is not None:
            masses += self.shares * change[:, None, None]


KINKS = {1: OnePiece, 2: TwoPieces}
