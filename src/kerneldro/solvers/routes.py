"""Which solver takes which problem. A problem goes down the table until it is certified."""

from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import Centre
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.balls.capped import CappedSet
from kerneldro.balls.divergence import DivergenceSet
from kerneldro.balls.finite_transport import FiniteSupport
from kerneldro.balls.label_flips import LabelFlips
from kerneldro.balls.mixtures import Mixtures
from kerneldro.balls.mmd_set import MMDSet
from kerneldro.balls.mmd_sketch import SketchedSet
from kerneldro.balls.whole_space import Penalised, WholeSpace
from kerneldro.losses.objective import Differentiable, FixedTheta
from kerneldro.losses.quadratic_linear import QuadraticObjective
from kerneldro.solvers import box_program, closed_form
from kerneldro.solvers.interior_point import programs, screening, statements, transport
from kerneldro.solvers.mmd import landmarks, path, pivoting, sparse_path, working_set
from kerneldro.solvers.problem import Candidate, Problem

Propose = Callable[[Sequence[Problem]], Sequence[Candidate | None]]


class Route(NamedTuple):
    #: As in `Solution.solver`.
    solver: str
    objective: type
    ambiguity_set: type | UnionType
    #: The problems of one data set come to it with rising radii.
    propose: Propose
    #: Any condition on the problem's size or shape.
    suits: Callable[[Any], bool] = lambda problem: True

    def takes(self, problem: Problem) -> bool:
        is_its_kind = isinstance(problem.objective, self.objective) and isinstance(
            problem.ambiguity_set, self.ambiguity_set
        )
        return is_its_kind and self.suits(problem)


def _in_turn(solve: Callable[[Problem], Candidate | None]) -> Propose:
    def attempt(problem: Problem) -> Candidate | None:
        try:
            return solve(problem)
        except (ArithmeticError, np.linalg.LinAlgError):
            return None

    return lambda problems: list(map(attempt, problems))


def _stacked(state: Callable[[Problem], statements.Statement]) -> Propose:
    return lambda problems: statements.candidates(list(map(state, problems)))


def _has_one_term(problem: Any) -> bool:
    return bool(problem.objective.form.values(np.zeros(problem.objective.size)).shape[1] == 1)


def _needs_factor(problem: Any) -> bool:
    return (
        problem.ambiguity_set.is_below_resolution(problem.radius / 100)
        and problem.ambiguity_set.factor is not None
    )


ANY, FIGURE_2, INTERIOR = Differentiable, QuadraticObjective, "interior_point"
ROUTES: tuple[Route, ...] = (
    Route("closed_form", FixedTheta, object, _in_turn(closed_form.of_given_theta)),
    Route("erm", FIGURE_2, Centre, _in_turn(closed_form.shortest_mean)),
    Route(
        "closed_form",
        FIGURE_2,
        WholeSpace,
        _in_turn(closed_form.shortest_mean),
        lambda p: p.ambiguity_set.rates is None,
    ),
    Route("path", FIGURE_2, MMDSet, _in_turn(path.propose), lambda p: p.ambiguity_set.is_dense),
    Route("pivoting", FIGURE_2, MMDSet, _in_turn(sparse_path.propose), sparse_path.suits),
    Route("landmarks", ANY, SketchedSet, _in_turn(landmarks.propose)),
    Route("pivoting", ANY, MMDSet, _in_turn(pivoting.propose), pivoting.suits),
    Route("working_set", ANY, MMDSet, _in_turn(working_set.propose), working_set.suits),
    Route(INTERIOR, ANY, Centre | WholeSpace, screening.propose, screening.suits),
    Route(INTERIOR, ANY, Centre | Penalised, _stacked(programs.under_distribution)),
    Route(INTERIOR, ANY, CappedSet, _stacked(programs.capped)),
    Route(INTERIOR, ANY, Mixtures, _stacked(programs.grouped)),
    Route(INTERIOR, ANY, DivergenceSet, _stacked(programs.divergence)),
    Route(INTERIOR, ANY, MMDSet, _stacked(programs.kernel), lambda p: p.ambiguity_set.is_dense),
    Route(INTERIOR, ANY, MMDSet, _stacked(programs.factored_kernel), _needs_factor),
    Route(INTERIOR, ANY, FiniteSupport, transport.propose),
    Route(INTERIOR, ANY, LabelFlips, _stacked(programs.label_flips)),
    Route(INTERIOR, ANY, BoxTransport, _stacked(programs.in_roomy_box), _has_one_term),
    Route("highs", ANY, BoxTransport, _in_turn(box_program.propose), box_program.suits),
)
