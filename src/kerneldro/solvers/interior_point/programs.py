"""State each ball's problem for the method, solve them in stacks, and read the answers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import Move
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.balls.capped import CappedRegion
from kerneldro.balls.divergence import DivergenceRegion, Tangent
from kerneldro.balls.label_flips import LabelFlips
from kerneldro.balls.mixtures import Mixtures
from kerneldro.balls.mmd_region import Coordinates, Expansion, MMDRegion
from kerneldro.balls.whole_space import error_root
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Slopes
from kerneldro.losses.pieces import LinearPieces, Pieces
from kerneldro.numerics.stacks import in_stacks, shape_of, stack
from kerneldro.progress import report
from kerneldro.solvers.interior_point import balls
from kerneldro.solvers.interior_point.blocks import Block
from kerneldro.solvers.interior_point.constraints import Inequalities, norm_bound
from kerneldro.solvers.interior_point.kernel import FactorCone, GramCone
from kerneldro.solvers.interior_point.losses import losses_block
from kerneldro.solvers.interior_point.method import Found, Program, minimise
from kerneldro.solvers.problem import Candidate, Problem

#: The method aims at this share of the tolerance.
AIM = 0.03


class Iterate(NamedTuple):
    """One problem's part of what the method found."""

    x: Array
    #: The entries after the loss's own coordinates.
    prices: Array
    #: Of the pieces, and then of the ball.
    masses: Array
    own: Array
    multipliers: Multipliers
    error: float

    @property
    def weights(self) -> Array:
        return self.masses[:, 0].sum(axis=0)

    def gathered(self, points: Index, count: int) -> Multipliers:
        """For the problem's own points, if the method saw these of them."""
        masses = np.zeros((*self.masses.shape[:2], count))
        np.add.at(masses, (..., points), self.masses)  # type: ignore[arg-type]
        return self.multipliers.replaced(shares=masses)


class Statement(NamedTuple):
    problem: Problem
    program: Program
    read: Callable[[Iterate], Any]


def stated(
    problem: Problem,
    ball: balls.Weights,
    read: Callable[[Iterate], Candidate],
    pieces: Pieces | None = None,
    norms: Sequence[Slopes] = (),
    power: int = 1,
) -> Statement:
    """`norms` are in units of the objective's, or of its root if their sum is squared."""
    objective: Any = problem.objective
    polyhedron, ridge = objective.frame.polyhedron, objective.ridge
    blocks: list[Block] = (
        [Inequalities(polyhedron.rows, polyhedron.limits)] if len(polyhedron.limits) else []
    )
    bounds = [norm_bound(each, objective.size + place) for place, each in enumerate(norms)]
    program = Program(
        losses_block((pieces or objective.form).with_kinks(), ball),
        blocks + bounds,
        [ridge.hessian, *ridge.at_origin],
        polyhedron.inside,
        unit=float(objective.unit),
        power=power,
        aim=AIM * problem.tol,
        least_size=float(problem.scale(problem.least_value)),
    )
    return Statement(problem, program, read)


def iterates(statements: Sequence[Statement]) -> list[Iterate]:
    found: list[Any] = [None] * len(statements)
    programs = [each.program for each in statements]
    for places in in_stacks(map(shape_of, programs), lambda place: _entries(programs[place])):
        program = stack([programs[place] for place in places])
        with np.errstate(all="ignore"):
            best = minimise(program, partial(_report, statements[places[0]], program))
            for place, iterate in zip(places, _split(program, best), strict=True):
                found[place] = iterate
    return found


def candidates(statements: Sequence[Statement]) -> list[Candidate]:
    return [each.read(found) for each, found in zip(statements, iterates(statements), strict=True)]


def _entries(program: Program) -> int:
    losses: Any = program.blocks[0]
    size, points = len(program.x), len(losses.ball.centre)
    return (points + size) * (size + 10) + points**2 * isinstance(losses.ball, GramCone) // 2


def _report(first: Statement, program: Program, step: int, so_far: Callable[[], Found]) -> None:
    def incumbent() -> tuple[Problem, Candidate]:
        return first.problem, first.read(next(_split(program, so_far())))

    report(f"interior point: step {step}", incumbent)


def _split(program: Program, found: Found) -> Iterator[Iterate]:
    blocks: list[Any] = program.blocks
    nothing: Any = [None] * len(found.x)
    (losses, *others), size = blocks, program.x.shape[1]
    masses, own = losses.piece_masses(found.masses), found.masses[:, losses.ball.pairs]
    constraints = mix = directions = nothing
    error_share = [1.0] * len(found.x)
    for block in others:
        if isinstance(block, Inequalities):
            constraints = found.masses[:, block.pairs]
        elif block.place == size:
            mix, directions = block.multipliers(found.masses)
        else:
            error_share = np.linalg.norm(
                block.multipliers(found.masses)[1][:, 0, 0], axis=1
            ).tolist()
    multipliers = map(Multipliers, masses, constraints, mix, directions, error_share)
    x, prices = found.x[:, :size], found.x[:, size:]
    return map(Iterate, x, prices, masses, own, multipliers, found.error.tolist())


def under_move(problem: Problem, move: Move | None = None, pieces: Any = None) -> Statement:
    """The least expected loss under one move. That covers ERM, and the whole space."""
    objective: Any = problem.objective
    move = move or problem.region.move(problem.loss, None, problem.radius)
    pieces, weights, used, norms = pieces or objective.form, move.weights, None, []
    if move.shifts is not None:
        pieces = _shifted(objective, move)
    if not weights.all():
        used = np.flatnonzero(weights)
        pieces, weights = pieces.restricted(used), weights[used]
    if move.penalty is not None and move.radius:
        unit = objective.unit ** (1 / move.order)
        norms = [_penalty(problem, move.penalty).scaled(move.radius / unit)]
    if move.order == 2:
        root = error_root(objective, weights) / unit
        norms.append(Slopes(root[None, None, :, :-1], root[None, None, :, -1]))
        pieces, weights = (
            LinearPieces(np.zeros((1, 1, 1, objective.size)), np.zeros((1, 1, 1))),
            np.ones(1),
        )

    def read(found: Iterate) -> Candidate:
        if move.order == 2:
            return Candidate(found.x, multipliers=found.multipliers.replaced(shares=None))
        multipliers = found.multipliers if used is None else found.gathered(used, len(move.weights))
        return Candidate(found.x, multipliers=multipliers)

    return stated(problem, balls.Weights(weights), read, pieces, norms, move.order)


def _penalty(problem: Problem, penalty: Slopes) -> Slopes:
    """In the objective's coordinates."""
    if "penalty" not in problem.memory:
        problem.memory["penalty"] = penalty.in_frame(problem.objective.frame)
    return problem.memory["penalty"]


def _shifted(objective: Any, move: Any) -> LinearPieces:
    """The pieces on a box's moved points. Each gains an affine function of x."""
    slopes, signs, owners = objective.loss.piece_slopes(move.points)
    both, rays = (each.in_frame(objective.frame).with_offset() for each in (slopes, move.rays))
    pieces, origin = objective.form.restricted(move.rows), np.zeros(objective.size)
    offsets = pieces.values(origin)
    terms = np.arange(offsets.shape[1])[:, None] == owners
    gains = (signs[:, None] * move.shifts * terms[:, None]) @ both[:, None]
    gains[:, 0] += rays.sum(axis=0)
    matrix = pieces.layout.dense(pieces.jacobian(origin))
    return LinearPieces(matrix + gains[..., :-1], offsets + gains[..., -1])


def in_roomy_box(problem: Problem) -> Statement:
    """Solve on the whole space. That settles a box whose sides the worst case need not reach."""
    region, radius = problem.region, problem.radius
    assert isinstance(region, BoxTransport)

    def read(found: Iterate) -> Candidate | None:
        shares, duals = found.masses / found.masses.sum(axis=0), found.multipliers
        assert duals.mix is not None
        totals = radius / duals.mix.sum() * duals.mix[:, None, None] * duals.directions
        # Mass that stays at a kink gives the certificate slopes to adjust. With none, separable
        # classes are left just touching, and round-off can separate them again.
        flows = region.spread_over_rows(shares, totals.reshape(len(shares), -1))
        flows = flows._replace(staying=0.01)
        return (
            Candidate(found.x, flows, None, duals) if region.has_room_for(flows, radius) else None
        )

    move = Move(region.support, region.centre, region.penalty(problem.loss), radius)
    return under_move(problem, move)._replace(read=read)


def capped(problem: Problem) -> Statement:
    region = problem.region
    assert isinstance(region, CappedRegion)
    ball = balls.Capped(region.centre, *region.caps(problem.radius))
    return stated(
        problem, ball, lambda found: Candidate(found.x, found.weights, None, found.multipliers)
    )


def grouped(problem: Problem) -> Statement:
    """Each member of the mixture is a group, with its own copy of its points."""
    region, objective = problem.region, problem.objective
    assert isinstance(region, Mixtures)
    members = region.members
    points, owners = (
        members.indices,
        np.repeat(np.arange(members.shape[0]), np.diff(members.indptr)),
    )
    of_shares = balls.Capped(region.of_shares.centre, *region.caps(problem.radius))

    def read(found: Iterate) -> Candidate:
        shares = np.bincount(owners, found.weights)
        return Candidate(found.x, shares, None, found.gathered(points, len(region.centre)))

    ball = balls.Grouped(of_shares, balls.Segments(owners), members.data)
    return stated(problem, ball, read, objective.form.restricted(points))  # type: ignore[attr-defined]


def divergence(problem: Problem) -> Statement:
    region, radius = problem.region, problem.radius
    assert isinstance(region, DivergenceRegion)

    def read(found: Iterate) -> Candidate:
        weights = found.weights
        return Candidate(
            found.x, weights, Tangent(weights, found.own[0] / radius), found.multipliers
        )

    return stated(problem, balls.Divergence(region.centre, region.ball, radius), read)


def _on_every_point(region: MMDRegion) -> Array:
    return (region.centre + 1 / len(region.centre)) / 2


def kernel(problem: Problem) -> Statement:
    region, radius = problem.region, problem.radius
    assert isinstance(region, MMDRegion)

    def read(found: Iterate) -> Candidate:
        dual: Any = Expansion(found.own[1:] / -(radius**2))
        if region.is_below_resolution(radius / 10) and region.factor is not None:
            # In these coordinates its norm needs no margin for the round-off of K.
            dual = Coordinates(dual.coefficients @ region.factor.rows)
        return Candidate(found.x, found.weights, dual, found.multipliers)

    return stated(
        problem, GramCone(_on_every_point(region), region.gram, region.centre, radius), read
    )


def factored_kernel(problem: Problem) -> Statement:
    region, radius = problem.region, problem.radius
    assert isinstance(region, MMDRegion)
    assert region.factor is not None

    def read(found: Iterate) -> Candidate:
        return Candidate(
            found.x, found.weights, Coordinates(found.own[1:] / -radius), found.multipliers
        )

    first = _on_every_point(region)
    return stated(problem, FactorCone(first, region.factor.rows, region.centre, radius), read)


def label_flips(problem: Problem) -> Statement:
    """A change of label is a move with a fee, and its price is at least the Lipschitz constant."""
    region, objective, radius = problem.region, problem.objective, problem.radius
    assert isinstance(region, LabelFlips)
    places = np.arange(len(region.support)).reshape(-1, len(region.p))
    points, labels = places.T.ravel(), len(places)
    fees = (points >= len(region.p)) * (region.cost * objective.unit / radius)

    def read(found: Iterate) -> Candidate:
        return Candidate(
            found.x, found.weights.reshape(-1, labels).T, None, found.gathered(points, len(points))
        )

    ball = balls.Transport(region.p, balls.Segments(points % len(region.p)), fees)
    norm = _penalty(problem, region.penalty(problem.loss)).scaled(radius / objective.unit)
    return stated(problem, ball, read, objective.form.restricted(points), [norm])  # type: ignore[attr-defined]
