"""What the interior-point method asks of each kind of inequality.

An inequality has a slack s and a multiplier y, called its mass. A block holds many such pairs, and
eliminates their steps from Newton's equations, as `method.py` describes.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from kerneldro.inputs.checks import Array
from kerneldro.numerics.stacks import Stackable


class Point(NamedTuple):
    """An iterate or a step, with one row for each problem."""

    x: Array
    masses: Array
    slacks: Array

    def moved(self, step: "Point", lengths: Array) -> "Point":
        """Take a step. `lengths` has one row for x and the slacks, and one for the masses."""
        primal, dual = lengths[..., None]
        return Point(
            self.x + primal * step.x,
            self.masses + dual * step.masses,
            self.slacks + primal * step.slacks,
        )


class Block(Stackable, ABC):
    """Some inequalities. It is built for one problem, and its methods are called on a stack.

    The linearised product of a mass y and its slack s is s + Δs = aim − compliance·Δy, where the
    compliance is s/y, and the aim is the wanted product over y.
    """

    #: Where its masses and slacks lie among all.
    pairs: slice

    @abstractmethod
    def start(self, x: Array, spread: Array, prices: Array) -> tuple[Array, Array, Array]:
        """Return its first masses and slacks, and the products that count as central.

        Those should sum to about `spread`. `prices` is the gradient of the quadratic part.
        """

    @abstractmethod
    def add_gradient(self, gradient: Array, point: Point) -> None:
        """Add its part of the Lagrangian's gradient in x."""

    @abstractmethod
    def add_hessian(self, matrix: Array, point: Point, compliance: Array) -> None:
        """Add what is left in x once its own unknowns are eliminated."""

    @abstractmethod
    def add_right_side(self, right_side: Array, aims: Array) -> None:
        """Subtract the change in the gradient that the aims would cause if x stayed."""

    @abstractmethod
    def fill_step(self, solution: Array, masses: Array) -> None:
        """Write the change in its masses, given the solution for the last right side."""
