"""A primal-dual interior-point method with Mehrotra's corrector, on a stack of problems.

    min over x, max over q in the ball, of  Σ_j q_j Σ_t max_k f_ktj(x) + ½xᵀPx + cᵀx,

subject to linear inequalities and bounds on norms. Each inequality has a multiplier y, called its
mass, and a slack s. The method follows the path on which the products y·s shrink to 0 together.

Each kind of inequality is a `Block`, which eliminates its own unknowns from Newton's equations.
What is left is one positive definite system in x and a few multipliers of the ball. The method is
that of Nocedal and Wright, "Numerical Optimization", chapters 14 and 19.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.stacks import Stackable, diagonal, take
from kerneldro.solvers.interior_point.blocks import Block, Point
from kerneldro.solvers.interior_point.cones import Cone
from kerneldro.solvers.interior_point.constraints import NormBound
from kerneldro.solvers.interior_point.losses import Losses, RoundedLosses

MOST_STEPS = 200
#: A problem is given up after this many steps in which its error does not fall by a tenth.
PATIENCE = 12
#: Once the gap is small enough, this many more steps may balance the gradients.
BALANCING_STEPS = 2
MOST_BACKTRACKS = 40


class Program(Stackable):
    """After the loss's own coordinates, x has one entry for each bound on a norm.

    Those entries cost `unit` times their sum, to this `power`. A problem is solved once its error
    is `aim` times the size of its value, which counts as at least `least_size`.
    """

    def __init__(
        self,
        losses: Losses,
        constraints: list[Block],
        ridge: list[Array | float],
        x: Array,
        *,
        unit: float,
        power: int,
        aim: float,
        least_size: float,
    ) -> None:
        self.blocks, self.ridge, self.x = [losses, *constraints], ridge, x
        self.unit, self.power, self.aim, self.least_size = unit, power, aim, least_size


class Found(NamedTuple):
    """The best iterate of each problem."""

    x: Array
    masses: Array
    #: As a share of the value's size.
    error: Array


def minimise(program: Program, on_step: Callable[[int, Callable[[], Found]], None]) -> Found:
    """Solve a stack of programs.

    `on_step` gets the number of each step, and a function that gives the iterates so far.
    """
    run = _Iterates(program)
    found = Found(*(np.copy(each) for each in run.best))

    def so_far() -> Found:
        for whole, part in zip(found, run.best, strict=True):
            whole[run.places] = part
        return found

    for step in range(MOST_STEPS):
        run.measure()
        on_step(step, so_far)
        left = np.count_nonzero(run.is_active)
        if not left:
            break
        if left <= 0.75 * len(run.places):
            so_far()
            run = take(run, np.flatnonzero(run.is_active))
        run.advance()
    return so_far()


class _Iterates(Stackable):
    def __init__(self, program: Program) -> None:
        self.blocks, self.unit = program.blocks, np.asarray(program.unit)
        self.aim, self.least_size = program.aim, program.least_size
        self._set_quadratic(program)
        self._start(program.x)
        count = len(self.unit)
        self.places, self.is_active = np.arange(count), np.full(count, True)
        self.best = [self.x, self.masses, np.full(count, np.inf)]
        is_linear = not (self.losses.ball.varies or self.losses.pieces.is_curved or self.cones)
        is_linear = is_linear and not isinstance(self.losses, RoundedLosses)
        self._is_linear_program = is_linear & ~self.hessian.any(axis=(1, 2))
        self._least, self._mark = np.full((2, count), np.inf)
        self._idle, self._balancing = np.zeros((2, count), dtype=int)

    @property
    def losses(self) -> Losses:
        return self.blocks[0]  # type: ignore[return-value]

    @property
    def point(self) -> Point:
        return Point(self.x, self.masses, self.slacks)

    def _set_quadratic(self, program: Program) -> None:
        (count, size), (hessian, slope, self.constant) = program.x.shape, program.ridge
        width = size + sum(isinstance(each, NormBound) for each in self.blocks)
        self.size = size
        self.hessian, self.slope = np.zeros((count, width, width)), np.zeros((count, width))
        self.hessian[:, :size, :size], self.slope[:, :size] = hessian, slope
        if program.power == 1:
            self.slope[:, size:] = self.unit[:, None]
        else:
            self.hessian[:, size:, size:] = 2 * self.unit[:, None, None]

    def _start(self, first: Array) -> None:
        """Start near a central path, on which the products keep their first proportions."""
        self.x: Array = np.zeros(self.slope.shape)
        x = self.x
        x[:, : self.size], spread = first, self.losses.spread(first, self.unit)
        for block in self.blocks:
            if isinstance(block, NormBound):
                room = self.losses.ball.least_price * spread / self.unit
                x[:, block.place] = 1.1 * block.norm(first) + room
        prices, parts, top = np.matvec(self.hessian, x) + self.slope, [], 0
        for block in self.blocks:
            parts.append(block.start(x, spread, prices))
            block.pairs = slice(top, top := top + parts[-1][0].shape[1])
        self.masses, self.slacks, products = (np.hstack(each) for each in zip(*parts, strict=True))
        for block in self.blocks[1:]:
            if self.losses.count and not isinstance(block, Cone):
                # A few large products would hold x far from a bound, and take many steps to fall.
                products[:, block.pairs] = np.minimum(products[:, block.pairs], 3 * products[:, :1])
        self.shares = products / products.sum(axis=1, keepdims=True)
        self.count = top
        self.losses.move_to(self.point)

    @property
    def cones(self) -> list[Cone]:
        return [each for each in (*self.blocks, self.losses.ball) if isinstance(each, Cone)]

    def measure(self) -> None:
        """Find the error, keep the best iterate, and decide which problems go on."""
        point, losses = self.point, self.losses
        curve = np.matvec(self.hessian, self.x)
        added = np.vecdot(self.x, curve / 2 + self.slope) + self.constant
        self.gradient = curve + self.slope
        for block in self.blocks:
            block.add_gradient(self.gradient, point)
        self.gap = np.vecdot(self.masses, self.slacks)
        self.imbalance = np.sqrt(np.vecdot(self.gradient, self.gradient))
        self.scale = np.maximum(losses.size(added), self.least_size)
        self.error = error = self.gap + losses.shortfall() + self.imbalance
        is_better, now = (error < self._least) & self.is_active, error / self.scale
        best = [self.x, self.masses, now]
        if not is_better.all():
            best = [np.where(is_better, a.T, b.T).T for a, b in zip(best, self.best, strict=True)]
        self.best, self._least = best, np.fmin(error, self._least)
        has_gained = error < 0.9 * self._mark
        self._mark = np.where(has_gained, error, self._mark)
        self._idle = ~has_gained * (self._idle + 1)
        # The certificate cancels the gradient that is left within the masses' room, which is small.
        is_balanced = self.imbalance * (1 + self.count) ** 0.5 <= self.aim * self.scale
        self._balancing += (is_close := now <= self.aim)
        is_done = is_close & (is_balanced | (self._balancing > BALANCING_STEPS))
        self.is_active = self.is_active & ~is_done & (self._idle < PATIENCE) & (error < np.inf)

    def advance(self) -> None:
        system, losses = _NewtonSystem(self), self.losses
        step = system.direction()
        share: Array | float = 1.0
        if self.count:
            reach = self._longest(step, 1.0)
            target = self._target(step, reach)
            # A predictor that is soon blocked says little of the second-order terms.
            step = system.direction(
                target[:, None] * self.shares, step, np.minimum(5 * reach.min(axis=0), 1)[:, None]
            )
            share = np.clip(1 - target / self.gap, 0.95, 0.9995)
        length = self._longest(step, share)
        if not losses.is_curved:
            self.x, self.masses, self.slacks = self.point.moved(step, length)
            losses.move_to(self.point)
            return
        before, allowed = losses.replaced(), 0.75 * system.curvature_along(step.x)
        noise = self.gap / 2 + 1e-14 * self.scale
        for _ in range(MOST_BACKTRACKS):
            losses.move_to(point := self.point.moved(step, length))
            is_near = losses.departure(before, step, length[0]) <= noise + length[0] * allowed
            if (is_near := is_near | ~self.is_active | np.isnan(length[0] + allowed)).all():
                break
            length = np.where(is_near, length, 0.4 * length)
        self.x, self.masses, self.slacks = point

    def _target(self, predictor: Point, reach: Array) -> Array:
        """Return the gap to aim at, by how far the step toward 0 gets."""
        ahead, losses = self.point.moved(predictor, reach), self.losses
        target = self.gap * np.minimum((np.vecdot(ahead.masses, ahead.slacks) / self.gap) ** 3, 0.3)
        if losses.is_curved:
            # The products must not run ahead of what curvature leaves unsolved.
            unsolved = losses.residual + 0.1 * losses.curvature_along(predictor.x)
            target = np.maximum(target, np.minimum(self.gap / 2, 0.1 * unsolved))
        if losses.ball.is_curved:
            # Weights grow by a factor at a time, and some must grow by that of the number of rows.
            target = np.maximum(target, 0.3 * self.gap * (self.gap > 0.01 * self.scale))
        # Aiming no lower than is needed makes the last step a full one, which leaves no residual.
        return np.maximum(target, np.minimum(self.gap, 0.3 * self.aim * self.scale))

    def _longest(self, step: Point, share: Array | float) -> Array:
        """Return this share of the way to the boundary, and at most 1, as `Point.moved` takes it.

        In a linear program the masses' equations do not involve x, so each side goes its own way.
        """
        rates = step.slacks / self.slacks, step.masses / self.masses
        for cone in self.cones:
            rates[0][:, cone.pairs] = rates[1][:, cone.pairs] = -cone.steepest()[:, None]
        lengths = share / np.maximum([-each.min(axis=1, initial=0.0) for each in rates], share)
        return np.where(self._is_linear_program, lengths, lengths.min(axis=0))


class _NewtonSystem:
    """The optimality conditions, linearised at one point and factorised."""

    def __init__(self, run: _Iterates) -> None:
        self.run, point = run, run.point
        self.compliance = run.slacks / run.masses
        self.matrix = run.hessian.copy()
        # A barrier alone drifts along flat directions, so each step is damped a little.
        own = run.x[:, : run.size]
        damping = np.minimum(1e-4 * run.gap + 1e-8 * run.imbalance, 1e-4 * run.unit)
        diagonal(self.matrix)[:, : run.size] += (damping / (1 + np.vecdot(own, own)))[:, None]
        for block in run.blocks:
            block.add_hessian(self.matrix, point, self.compliance)
        self.factor = run.losses.factorised(self.matrix)

    def curvature_along(self, step: Array) -> Array:
        return np.vecdot(step, np.matvec(self.matrix, step))

    def direction(self, products: Any = None, predictor: Any = None, reach: Any = None) -> Point:
        """Return Newton's step toward these products, or toward 0.

        `predictor` is the step toward 0, and `reach` its length. They give the second-order terms.
        """
        run, width = self.run, self.run.x.shape[1]
        if products is None:
            aims: Array = np.zeros(run.masses.shape)
        else:
            aims = (products - reach * predictor.masses * predictor.slacks) / run.masses
        for cone in run.cones:
            cone.aim(products, reach)
        right_side: Array = np.zeros((len(aims), self.factor.size))
        right_side[:, :width] = -run.gradient
        for block in run.blocks:
            block.add_right_side(right_side, aims)
        solution = run.losses.solve(self.factor, right_side, refined=products is not None)
        masses: Array = np.empty(aims.shape)
        for block in run.blocks:
            block.fill_step(solution, masses)
        slacks = aims - run.slacks - self.compliance * masses
        for cone in run.cones:
            slacks[:, cone.pairs] = cone.slack_step
        return Point(solution[:, :width], masses, slacks)
