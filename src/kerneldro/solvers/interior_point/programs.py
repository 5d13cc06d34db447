"""State each ball's problem for the interior-point method, and read its answer.

`method.py` gives the general form. Each function here pairs a loss's pieces with one ball's block
from `balls.py` or `kernel.py`.
"""

from typing import Any

import numpy as np

from kerneldro.balls.base import Distribution
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.balls.capped import CappedSet
from kerneldro.balls.divergence import DivergenceSet, Tangent
from kerneldro.balls.label_flips import LabelFlips
from kerneldro.balls.mixtures import Mixtures
from kerneldro.balls.mmd_set import Coordinates, Expansion, MMDSet
from kerneldro.balls.whole_space import error_root
from kerneldro.inputs.checks import Array
from kerneldro.losses.base import Slopes
from kerneldro.losses.pieces import LinearPieces
from kerneldro.solvers.interior_point import balls
from kerneldro.solvers.interior_point.kernel import FactorCone, GramCone
from kerneldro.solvers.interior_point.statements import Iterate, Statement, stated
from kerneldro.solvers.problem import Candidate, Problem


def under_distribution(
    problem: Problem, distribution: Distribution | None = None, pieces: Any = None
) -> Statement:
    """State the least expected loss under one distribution.

    That covers ERM, and the whole space.
    """
    objective: Any = problem.objective
    distribution = distribution or problem.ambiguity_set.distribution(
        problem.loss, None, problem.radius
    )
    pieces, weights, used, norms = pieces or objective.form, distribution.weights, None, []
    if distribution.shifts is not None:
        pieces = _shifted(objective, distribution)
    if not weights.all():
        used = np.flatnonzero(weights)
        pieces, weights = pieces.restricted(used), weights[used]
    if distribution.penalty is not None and distribution.radius:
        unit = objective.unit ** (1 / distribution.order)
        norms = [_penalty(problem, distribution.penalty).scaled(distribution.radius / unit)]
    if distribution.order == 2:
        root = error_root(objective, weights) / unit
        norms.append(Slopes(root[None, None, :, :-1], root[None, None, :, -1]))
        pieces = LinearPieces(np.zeros((1, 1, 1, objective.size)), np.zeros((1, 1, 1)))
        weights = np.ones(1)

    def read(found: Iterate) -> Candidate:
        if distribution.order == 2:
            return Candidate(found.x, multipliers=found.multipliers.replaced(shares=None))
        multipliers = (
            found.multipliers if used is None else found.gathered(used, len(distribution.weights))
        )
        return Candidate(found.x, multipliers=multipliers)

    return stated(problem, balls.Weights(weights), read, pieces, norms, distribution.order)


def _penalty(problem: Problem, penalty: Slopes) -> Slopes:
    """Return the penalty in the objective's coordinates."""
    if "penalty" not in problem.memory:
        problem.memory["penalty"] = penalty.preconditioned(problem.objective.preconditioner)
    return problem.memory["penalty"]


def _shifted(objective: Any, distribution: Any) -> LinearPieces:
    """Return the pieces on a box's moved points. Each gains an affine function of x."""
    slopes, signs, owners = objective.loss.piece_slopes(distribution.points)
    both, rays = (
        each.preconditioned(objective.preconditioner).with_offset()
        for each in (slopes, distribution.rays)
    )
    pieces, origin = objective.form.restricted(distribution.rows), np.zeros(objective.size)
    offsets = pieces.values(origin)
    terms = np.arange(offsets.shape[1])[:, None] == owners
    gains = (signs[:, None] * distribution.shifts * terms[:, None]) @ both[:, None]
    gains[:, 0] += rays.sum(axis=0)
    matrix = pieces.layout.dense(pieces.jacobian(origin))
    return LinearPieces(matrix + gains[..., :-1], offsets + gains[..., -1])


def in_roomy_box(problem: Problem) -> Statement:
    """Solve on the whole space. That settles a box whose sides the worst case need not reach."""
    ambiguity_set, radius = problem.ambiguity_set, problem.radius
    assert isinstance(ambiguity_set, BoxTransport)

    def read(found: Iterate) -> Candidate | None:
        shares, duals = found.masses / found.masses.sum(axis=0), found.multipliers
        assert duals.mix is not None
        totals = radius / duals.mix.sum() * duals.mix[:, None, None] * duals.directions
        totals = totals.reshape(len(shares), -1)
        # Mass that stays at a kink gives the certificate slopes to adjust. With none, separable
        # classes are left just touching, and round-off can separate them again.
        flows = ambiguity_set.spread_over_rows(shares, totals)._replace(staying=0.01)
        has_room = ambiguity_set.has_room_for(flows, totals, radius)
        return Candidate(found.x, flows, None, duals) if has_room else None

    distribution = Distribution(
        ambiguity_set.support, ambiguity_set.centre, ambiguity_set.penalty(problem.loss), radius
    )
    return under_distribution(problem, distribution)._replace(read=read)


def capped(problem: Problem) -> Statement:
    ambiguity_set = problem.ambiguity_set
    assert isinstance(ambiguity_set, CappedSet)
    ball = balls.Capped(ambiguity_set.centre, *ambiguity_set.caps(problem.radius))
    return stated(
        problem, ball, lambda found: Candidate(found.x, found.weights, None, found.multipliers)
    )


def grouped(problem: Problem) -> Statement:
    """State a mixture's problem, where each member is a group with a copy of its points."""
    ambiguity_set, objective = problem.ambiguity_set, problem.objective
    assert isinstance(ambiguity_set, Mixtures)
    members = ambiguity_set.members
    points = members.indices
    owners = np.repeat(np.arange(members.shape[0]), np.diff(members.indptr))
    of_shares = balls.Capped(ambiguity_set.of_shares.centre, *ambiguity_set.caps(problem.radius))

    def read(found: Iterate) -> Candidate:
        shares = np.bincount(owners, found.weights)
        return Candidate(found.x, shares, None, found.gathered(points, len(ambiguity_set.centre)))

    ball = balls.Grouped(of_shares, owners, members.data)
    return stated(problem, ball, read, objective.form.restricted(points))  # type: ignore[attr-defined]


def divergence(problem: Problem) -> Statement:
    ambiguity_set, radius = problem.ambiguity_set, problem.radius
    assert isinstance(ambiguity_set, DivergenceSet)

    def read(found: Iterate) -> Candidate:
        weights = found.weights
        return Candidate(
            found.x, weights, Tangent(weights, found.own[0] / radius), found.multipliers
        )

    return stated(problem, balls.Divergence(ambiguity_set.centre, ambiguity_set.ball, radius), read)


def _on_every_point(ambiguity_set: MMDSet) -> Array:
    return (ambiguity_set.centre + 1 / len(ambiguity_set.centre)) / 2


def kernel(problem: Problem) -> Statement:
    ambiguity_set, radius = problem.ambiguity_set, problem.radius
    assert isinstance(ambiguity_set, MMDSet)

    def read(found: Iterate) -> Candidate:
        dual: Any = Expansion(found.own[1:] / -(radius**2))
        if ambiguity_set.is_below_resolution(radius / 10) and ambiguity_set.factor is not None:
            # In these coordinates its norm needs no margin for the round-off of K.
            dual = Coordinates(dual.coefficients @ ambiguity_set.factor.rows)
        return Candidate(found.x, found.weights, dual, found.multipliers)

    return stated(
        problem,
        GramCone(_on_every_point(ambiguity_set), ambiguity_set.gram, ambiguity_set.centre, radius),
        read,
    )


def factored_kernel(problem: Problem) -> Statement:
    ambiguity_set, radius = problem.ambiguity_set, problem.radius
    assert isinstance(ambiguity_set, MMDSet)
    assert ambiguity_set.factor is not None

    def read(found: Iterate) -> Candidate:
        return Candidate(
            found.x, found.weights, Coordinates(found.own[1:] / -radius), found.multipliers
        )

    first = _on_every_point(ambiguity_set)
    return stated(
        problem, FactorCone(first, ambiguity_set.factor.rows, ambiguity_set.centre, radius), read
    )


def label_flips(problem: Problem) -> Statement:
    """State label flips as moves with a fee, whose price is at least the Lipschitz constant."""
    ambiguity_set, unit, radius = problem.ambiguity_set, problem.objective.unit, problem.radius
    assert isinstance(ambiguity_set, LabelFlips)
    rows = len(ambiguity_set.p)
    is_flip = np.arange(len(ambiguity_set.support)).reshape(-1, rows) >= rows

    def read(found: Iterate) -> Candidate:
        return Candidate(found.x, found.weights.reshape(is_flip.shape), None, found.multipliers)

    ball = balls.Transport(ambiguity_set.p, is_flip * (ambiguity_set.cost * unit / radius))
    norm = _penalty(problem, ambiguity_set.penalty(problem.loss)).scaled(radius / unit)
    return stated(problem, ball, read, norms=[norm])
