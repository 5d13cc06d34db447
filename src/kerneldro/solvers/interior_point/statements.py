"""Hand problems to the interior-point method in stacks of one shape, and split up its answer."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kerneldro.certificate.multipliers import Multipliers
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.base import Slopes
from kerneldro.losses.pieces import Pieces
from kerneldro.numerics.progress import report
from kerneldro.numerics.rows import row_lengths
from kerneldro.numerics.stacks import in_stacks, shape_of, stack
from kerneldro.solvers.interior_point import balls
from kerneldro.solvers.interior_point.blocks import Block
from kerneldro.solvers.interior_point.constraints import Inequalities, norm_bound
from kerneldro.solvers.interior_point.kernel import GramCone
from kerneldro.solvers.interior_point.losses import losses_block
from kerneldro.solvers.interior_point.method import Found, Program, minimise
from kerneldro.solvers.problem import Candidate, Problem

#: The method aims at this share of the tolerance.
AIM = 0.03
#: How far a warm start is pulled inside the constraints, since the method must start off them.
WARM_MARGIN = 0.2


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
        """Return the multipliers for the problem's own points, if the method saw these of them."""
        masses = np.zeros((*self.masses.shape[:2], count))
        np.add.at(masses, (..., points), self.masses)  # type: ignore[arg-type]
        return self.multipliers.replaced(shares=masses)


class Statement(NamedTuple):
    problem: Problem
    program: Program
    read: Callable[[Iterate], Any]

    def start_near(self, x: Array) -> None:
        polyhedron = self.problem.objective.preconditioner.polyhedron
        self.program.x = polyhedron.pulled_inside(x, WARM_MARGIN)


def stated(
    problem: Problem,
    ball: balls.Weights,
    read: Callable[[Iterate], Candidate],
    pieces: Pieces | None = None,
    norms: Sequence[Slopes] = (),
    power: int = 1,
) -> Statement:
    """State a problem for the method.

    `norms` are in units of the objective's, or of its root if their sum is squared.
    """
    objective: Any = problem.objective
    polyhedron, ridge = objective.preconditioner.polyhedron, objective.ridge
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


#: A solver that runs the method several times. It yields each statement, and is sent the answer.
Rounds = Generator[Statement, Iterate, Candidate | None]


def in_step(solvers: dict[Problem, Rounds]) -> dict[Problem, Candidate | None]:
    """Run these solvers side by side, so that the statements of each round are stacked."""
    found: dict[Problem, Candidate | None] = {}
    answers: dict[Problem, Any] = dict.fromkeys(solvers)
    while answers:
        asked = {}
        for problem, answer in answers.items():
            try:
                asked[problem] = solvers[problem].send(answer)
            except StopIteration as end:
                found[problem] = end.value
        answers = dict(zip(asked, iterates([*asked.values()]), strict=True))
    return found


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
            error_share = row_lengths(block.multipliers(found.masses)[1][:, 0, 0]).tolist()
    multipliers = map(Multipliers, masses, constraints, mix, directions, error_share)
    x, prices = found.x[:, :size], found.x[:, size:]
    return map(Iterate, x, prices, masses, own, multipliers, found.error.tolist())
