"""Prove a lower bound on a weighted loss, by weak duality.

Shares of the pieces, multipliers ν ≥ 0 of the constraints, and dual vectors of a penalty's norms
give a smooth convex function that lies below the objective on the feasible set:

    Σ weights·shares·pieces(x) + νᵀ(Gx − h) + Σ mix·directionsᵀv(x)

Where its gradient vanishes, its value is a lower bound. Any multipliers are valid, so they and x
are moved by small Newton steps until the gradient is round-off.
"""

import math
from typing import Any

import numpy as np

from kerneldro.balls.base import NormPenalty
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.numerics.newton import NormalEquations
from kerneldro.numerics.tolerances import EPS
from kerneldro.solvers.barrier.smoothing import Kinks, flattened
from kerneldro.solvers.multipliers import Multipliers

#: A gradient is round-off below this, relative to the terms that it is the sum of.
ROUND_OFF = 2e-15
#: The curvature given to a kink in each round. Where the minimiser is not unique, steps are long,
#: and a large one would magnify their round-off beyond the gradient that they remove.
CURVATURES = (1e3, 1e2, 10, 1, 1, 1, 1, 1)


def lower_bound(
    objective: Differentiable,
    weights: Array,
    penalty: NormPenalty | None,
    x: Array,
    given: Multipliers,
    floor: float,
) -> float:
    """A value that no feasible x can go below; −∞ if these multipliers lead to no proof.

    A gap of `floor` is round-off.
    """
    polyhedron, best = objective.frame.polyhedron, -math.inf
    shares = np.ones((1, 1, 1)) if given.shares is None else given.shares
    nu = (
        np.zeros(len(polyhedron.limits))
        if given.constraints is None
        else np.maximum(given.constraints, 0)
    )
    norms = None if penalty is None else _NormTangent(penalty, given)
    # The coordinates put the minimiser about this far away.
    distances = 1 + np.abs(x)
    farthest = 1e3 * distances.max()
    for curvature in CURVATURES:
        pieces, jacobian = objective.pieces(x), objective.jacobian(x)
        shares = _on_simplex(np.broadcast_to(shares, pieces.shape))
        distances = np.maximum(distances, 1 + np.abs(x))
        if not distances.max() <= farthest:
            break
        masses, slacks = shares * weights, polyhedron.slacks(x)
        flat = jacobian.reshape(masses.size, len(x))
        value = float(np.vdot(masses, pieces) - nu @ slacks)
        # The constraints were rounded into these coordinates, and a steep one magnifies that.
        value -= ROUND_OFF * float(
            nu @ (np.abs(polyhedron.limits) + np.abs(polyhedron.matrix) @ np.abs(x))
        )
        size = float(np.vdot(masses, np.abs(pieces)))
        gradient = masses.ravel() @ flat + nu @ polyhedron.matrix
        terms = masses.ravel() @ np.abs(flat) + nu @ np.abs(polyhedron.matrix)
        roots = [objective.hessian_root(x, weights)]
        if norms is not None:
            norms.linearise(x)
            value, size = value + norms.value, size + abs(norms.value)
            gradient, terms = gradient + norms.gradient, terms + norms.terms
            roots.append(norms.smooth_root)
        value -= EPS * float(terms @ np.abs(x))
        # x itself is rounded, and curvature turns that into a gradient.
        terms = terms + sum((np.abs(root) @ np.abs(x)) @ np.abs(root) for root in roots)
        is_curved = any(root.any() for root in roots)
        negligible = max(1e-12 * min(size, 100 * objective.unit), 0.1 * floor)
        own_cost: Any = getattr(objective, "cost_of_gradient", None)
        if own_cost is None:
            cost = float(np.maximum(np.abs(gradient) - ROUND_OFF * terms, 0) @ distances)
            best = max(best, value - cost) if cost <= 100 * negligible else best
            if cost <= negligible:
                break

        width = objective.unit / curvature
        kinks = Kinks(shares / (pieces.max(axis=0) - pieces + width), jacobian)
        response = nu / (np.maximum(slacks, 0) + 1e-3 / curvature)
        roots += [kinks.root(weights), np.sqrt(response)[:, None] * polyhedron.matrix]
        if norms is not None:
            roots.append(norms.kink_root(objective.unit ** (1 / norms.power) / curvature))
        damping = 0.1 * negligible / distances**2
        step = -NormalEquations(np.vstack(roots), damping).solve(gradient)
        if own_cost is not None:
            cost = own_cost(gradient, float(-gradient @ step))
            best = (
                max(best, value - cost)
                if cost <= 1e3 * negligible or objective.lower_bound_proved
                else best
            )
            if cost <= negligible:
                break
        if len(shares) > 1:
            shares = shares + kinks.shift(jacobian @ step)
        nu = np.maximum(nu + response * (polyhedron.matrix @ step), 0)
        if norms is not None:
            norms.move(step)
        if is_curved:
            x = polyhedron.pulled_inside(x + step, 0.0)
    return best


def _on_simplex(shares: Array) -> Array:
    clipped = np.maximum(shares, 1e-300)
    return clipped / clipped.sum(axis=0)


class _NormTangent:
    """Σ mix·directionsᵀv(x), with `mix` on the simplex and directions no longer than 1."""

    def __init__(self, penalty: NormPenalty, given: Multipliers) -> None:
        self.slopes, self.power = penalty
        shape = self.slopes.offset.shape
        self.mix = np.ones(shape[0]) if given.mix is None else given.mix
        self.directions = np.zeros(shape) if given.directions is None else given.directions

    def linearise(self, x: Array) -> None:
        self.mix = _on_simplex(self.mix)
        self.directions = self.directions / np.maximum(
            np.linalg.norm(self.directions, axis=2, keepdims=True), 1
        )
        self._vectors = self.slopes.at(x)
        self._heights = np.einsum("mgd,mgd->m", self.directions, self._vectors)
        self._gradients = np.einsum("mgd,mgdp->mp", self.directions, self.slopes.matrix)
        self.value, self.gradient = float(self.mix @ self._heights), self.mix @ self._gradients
        weighted = np.abs(self.mix[:, None, None] * self.directions)
        self.terms = np.tensordot(weighted, np.abs(self.slopes.matrix), 3)
        self._outer_slope, self.smooth_root = 1.0, np.zeros((0, len(x)))
        if self.power == 2:
            self._outer_slope, self.smooth_root = (
                2 * max(self.value, 0),
                math.sqrt(2) * self.gradient[None],
            )
            self.value = max(self.value, 0) ** 2
            self.gradient, self.terms = (
                self._outer_slope * self.gradient,
                self._outer_slope * self.terms,
            )

    def kink_root(self, width: float) -> Array:
        self._kinks = Kinks(
            self.mix / (self._heights.max() - self._heights + width), self._gradients
        )
        # A direction of full length can only turn, and a shorter one can also grow.
        self._room = np.sqrt(np.maximum(1 - np.sum(self.directions**2, axis=2), 0))
        self._response = 1 / (np.linalg.norm(self._vectors, axis=2) + width)
        rows = flattened(self.slopes.matrix, self.directions, self._room)
        rows *= np.sqrt(self.mix[:, None] * self._response)[..., None, None]
        root = np.vstack([rows.reshape(-1, rows.shape[-1]), self._kinks.root()])
        return math.sqrt(self._outer_slope) * root

    def move(self, step: Array) -> None:
        change = flattened((self.slopes.matrix @ step)[..., None], self.directions, self._room**2)
        self.directions = self.directions + self._response[..., None] * change[..., 0]
        if len(self.mix) > 1:
            self.mix = self.mix + self._kinks.shift(self._gradients @ step)
