"""A primal-dual interior-point method for fixed weights, with Mehrotra's corrector.

The pieces of a term differ by affine functions, so every constraint is linear or a cone, and the
iterates stay feasible. Only the balance of the gradients is left to converge.
"""

import math
from typing import NamedTuple

import numpy as np

from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable, Polyhedral
from kerneldro.numerics.newton import NormalEquations
from kerneldro.numerics.rows import Root, joined
from kerneldro.progress import report
from kerneldro.solvers.barrier.norm_cones import Change, PenaltyCones, cone_count
from kerneldro.solvers.barrier.smoothing import Kinks, soft_maximum, with_norms
from kerneldro.solvers.penalty import Penalty

MOST_STEPS = 60
#: It gives up after this many steps with no gain.
PATIENCE = 5
#: The most imbalance, as Newton's decrement, in units of one constraint's share of the gap.
BALANCED = 0.1


class Direction(NamedTuple):
    x: Array
    #: Of the pieces, and then of the constraints.
    masses: Array
    slacks: Array
    cones: list[Change]


class Reached(NamedTuple):
    x: Array
    multipliers: Multipliers
    #: About how far the value is from the least, and the losses' size.
    error: float
    size: float


class FixedWeights:
    """Minimise Σ weights·objective + penalty. All the weights are positive."""

    def __init__(
        self, objective: Differentiable, weights: Array, penalty: Penalty | None, x: Array
    ) -> None:
        self.objective, self.weights, self.penalty, self.x = objective, weights, penalty, x
        self.layout, self.limits = objective.layout, objective.frame.polyhedron
        self.is_curved = not isinstance(objective, Polyhedral)
        self.pieces, room = objective.pieces(x), self.limits.slacks(x)
        self.kinked = self.pieces.size if len(self.pieces) > 1 else 0
        others = self.kinked + len(room)
        norms = 0 if penalty is None else cone_count(penalty)
        mu = max(self._size(), 0.1 * objective.unit) / max(others + norms, 1)
        by_row = mu / np.maximum(weights, 1e-30)
        shares = soft_maximum(self.pieces, by_row)[1]
        self.masses = np.append((weights * shares).ravel()[: self.kinked], mu / room)
        self.slacks = np.append((by_row / shares).ravel()[: self.kinked], room)
        self.cones = None if penalty is None else PenaltyCones(penalty, x, mu, others)
        self.norms = [] if self.cones is None else self.cones.norms
        self.count = others + (0 if self.cones is None else self.cones.count)

    def minimum(self, relative_gap: float) -> Reached | None:
        """The first iterate that seems within the gap, or else the best."""
        best, since_least, least = None, 0, math.inf
        for step in range(MOST_STEPS):
            gap, size = self._complementarity(), self._size()
            report(
                f"interior point: step {step}, gap {gap:.1e}", lambda: self.objective.theta(self.x)
            )
            if not self._factorise(gap):
                break
            imbalance = float(self.gradient.dot(self.equations.solve(self.gradient)))
            is_small = gap <= max(relative_gap * size, 1e-2 * self.objective.least_gap)
            # Only then can the multipliers be balanced within their room, so that the gap is true.
            if imbalance <= BALANCED * gap / self.count and (best is None or gap < best.error):
                best = Reached(self.x, self._multipliers(), gap, size)
                if is_small:
                    break
            least, since_least = (gap, 0) if gap < 0.9 * least else (least, since_least + 1)
            if since_least > PATIENCE or not self._advance(gap, imbalance, is_small):
                break
        return best

    def _size(self) -> float:
        added = 0.0 if self.penalty is None else self.penalty.at(self.x)
        return float(self.weights.dot(np.abs(self.pieces.max(axis=0).sum(axis=0)))) + added

    def _complementarity(self, direction: Direction | None = None, length: float = 0.0) -> float:
        masses, slacks, cones = self._moved(direction, length)
        return float(masses.dot(slacks)) + sum(each.complementarity() for each in cones)

    def _moved(
        self, direction: Direction | None, length: float
    ) -> tuple[Array, Array, list[Change]]:
        cones = [each.point for each in self.norms]
        if direction is None:
            return self.masses, self.slacks, cones
        cones = [a.moved(b, length) for a, b in zip(cones, direction.cones, strict=True)]
        return (
            self.masses + length * direction.masses,
            self.slacks + length * direction.slacks,
            cones,
        )

    def _on_pieces(self, values: Array) -> Array:
        return values[: self.kinked].reshape(self.pieces.shape)

    def _multipliers(self) -> Multipliers:
        masses = self._on_pieces(self.masses) if self.kinked else np.ones(self.pieces.shape)
        constraints = self.masses[self.kinked :] if len(self.limits.limits) else None
        found = Multipliers(masses / masses.sum(axis=0), constraints)
        return (
            with_norms(found, [each.multipliers() for each in self.norms]) if self.norms else found
        )

    def _factorise(self, gap: float) -> bool:
        objective, layout, x = self.objective, self.layout, self.x
        self.response = self.masses / self.slacks
        self.curvature = objective.hessian_root(x, self.weights)
        roots = [self.curvature]
        if self.kinked or self.pieces.shape[1] > 1:
            self.jacobian = objective.jacobian(x)
            masses = self._on_pieces(self.masses) if self.kinked else self.weights + 0 * self.pieces
            self.loss_gradient = layout.total(masses, self.jacobian)
        else:
            self.loss_gradient = objective.gradient(x, self.weights)
        self.gradient = self.loss_gradient.copy()
        if self.kinked:
            self.kinks = Kinks(self._on_pieces(self.response), self.jacobian)
            roots.append(layout.root(self.kinks.root(), len(self.weights)))
        if len(self.limits.limits):
            self.gradient += self.limits.rows.total(self.masses[self.kinked :])
            roots.append(self.limits.rows.root(self.response[self.kinked :]))
        if self.cones is not None:
            self.gradient += self.cones.gradient()
            roots += self.cones.linearised()
        rows, diagonal = joined(len(x), *roots)
        # A barrier alone drifts along flat directions, so each step is damped a little.
        damping = 1e-4 * min(gap, objective.unit) / max(1.0, x.dot(x))
        self.equations = NormalEquations(Root(rows, diagonal + damping))
        return self.equations.is_finite and 0 < gap < math.inf

    def _direction(self, mu: float, predictor: Direction | None = None) -> Direction:
        """The step toward products of μ, corrected by the predictor's second-order terms."""
        kinked, rows = self.kinked, self.limits.rows
        products = mu - self.masses * self.slacks
        if predictor is not None:
            products -= predictor.masses * predictor.slacks
        targets, gradient = products / self.masses, self.gradient
        if kinked:
            shifts = self.kinks.shift(self._on_pieces(targets))
            gradient = gradient + self.layout.total(shifts, self.jacobian)
        if len(rows):
            gradient = gradient + rows.total(self.response[kinked:] * targets[kinked:])
        if self.cones is not None:
            gradient = gradient + self.cones.aim(mu, predictor.cones if predictor else None)
        step, masses = -self.equations.solve(gradient), np.empty(len(products))
        if kinked:
            rises = self.layout.times(self.jacobian, step) + self._on_pieces(targets)
            masses[:kinked] = self.kinks.shift(rises).ravel()
        masses[kinked:] = self.response[kinked:] * (rows @ step + targets[kinked:])
        slacks = targets - masses / self.response
        return Direction(step, masses, slacks, self.cones.changes(step) if self.cones else [])

    def _longest_step(self, direction: Direction) -> float:
        rates = direction.masses / self.masses, direction.slacks / self.slacks
        steepest = -min(each.min(initial=0.0) for each in rates)
        for each, change in zip(self.norms, direction.cones, strict=True):
            steepest = max(steepest, each.steepest(change))
        return 1 / max(steepest, 0.5)

    def _advance(self, gap: float, imbalance: float, is_small: bool) -> bool:
        predictor = self._direction(0.0)
        reach = min(1.0, self._longest_step(predictor))
        shrink = max(self._complementarity(predictor, reach) / gap, 0.0) ** 3
        # The gap must not run ahead of what a curved loss leaves unbalanced.
        target = max(shrink * gap, min(0.5 * gap, 0.01 * imbalance) * self.is_curved)
        target = gap if is_small else target
        corrects = reach > 0.1 and not is_small
        direction = self._direction(target / self.count, predictor if corrects else None)
        length = min(1.0, 0.99 * self._longest_step(direction))
        while length > 1e-8:
            x = self.x + length * direction.x
            pieces = self.objective.pieces(x)
            if not self.is_curved or self._is_trusted(pieces, length * direction.x, gap):
                self.masses, self.slacks, cones = self._moved(direction, length)
                self.x, self.pieces = x, pieces
                for each, point in zip(self.norms, cones, strict=True):
                    each.point = point
                return True
            length /= 2
        return False

    def _is_trusted(self, pieces: Array, step: Array, gap: float) -> bool:
        """Whether the losses rose little more than their quadratic model says."""
        masses = self._on_pieces(self.masses) if self.kinked else self.weights
        stray = float((masses * (pieces - self.pieces)).sum() - self.loss_gradient.dot(step))
        return stray <= 0.75 * self.curvature.form(step) + gap / 2 + 1e-14 * self._size()
