"""What a solver is given, and what it hands back."""

import copy
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import AmbiguitySet
from kerneldro.certificate.bounds import Claim
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.inputs.checks import Array
from kerneldro.losses.objective import MOST_MISMATCH, FixedTheta, Objective
from kerneldro.numerics.accurate import typical
from kerneldro.numerics.tolerances import MOST_SKEW


class Problem:
    """Minimise over x the largest expected objective in the ambiguity set of this radius."""

    def __init__(
        self, objective: Objective, ambiguity_set: AmbiguitySet, radius: float, tol: float
    ) -> None:
        self.objective, self.ambiguity_set, self.radius = objective, ambiguity_set, radius
        self.tol = tol
        self.loss, self._least_scale = objective.loss, objective.least_scale(ambiguity_set.centre)
        #: The losses of the given θ, if only its worst case is asked for.
        self.given = objective if isinstance(objective, FixedTheta) else None
        #: Solvers take the value to be at least this large, since it may well be 0.
        self.least_value = 1e-6 * objective.unit
        #: What solvers keep for the same problem at other radii.
        self.memory: dict[str, Any] = {}

    def at(self, radius: float) -> "Problem":
        twin = copy.copy(self)
        twin.radius = radius
        return twin

    def in_coordinates(self, objective: Objective) -> "Problem":
        return Problem(objective, self.ambiguity_set, self.radius, self.tol)

    def claim(self, dual: Any) -> Claim:
        return Claim(self.ambiguity_set, self.radius, dual)

    def scale(self, value: float, losses: Array | None = None) -> float:
        """Return what the tolerance is relative to.

        Losses of both signs may cancel in the value.
        """
        size = 0.0
        if losses is not None and self.objective.infimum < 0:
            size = min(
                float(self.ambiguity_set.centre @ np.abs(losses)), MOST_SKEW * typical(losses)
            )
        return max(abs(value), size, self._least_scale)

    def floor(self, x: Array) -> float:
        """Return a gap that is always accepted, as round-off. A wild x must not raise it."""
        is_near = np.abs(x).max(initial=0) < MOST_MISMATCH
        return self.objective.gap_floor(x if is_near else np.zeros(len(x)))


class Candidate(NamedTuple):
    """A solver's claim, which nothing trusts until it is certified."""

    x: Array
    #: In the ambiguity set's own terms. None stands for the centre, and for a dual of zero.
    primal: Any = None
    dual: Any = None
    #: They spare the certificate a search of its own.
    multipliers: Multipliers | None = None
