"""The Lagrange multipliers of the loss's pieces, the constraints and the norms.

The certificate only starts from them, so any values give a true bound.
"""

from dataclasses import dataclass

from kerneldro.inputs.checks import Array
from kerneldro.numerics.stacks import Stackable


@dataclass
class Multipliers(Stackable):
    """None stands for a part that the problem lacks, or that is not known."""

    #: Each piece's share of its term: (pieces, terms, points).
    shares: Array | None = None
    #: One for each row of the feasible set's `matrix`.
    constraints: Array | None = None
    #: The share of each of a penalty's sums of norms, and each norm's dual vector.
    mix: Array | None = None
    directions: Array | None = None
    #: In order 2, the length of the dual vector of the root of the mean squared error.
    error_share: float = 1.0
    #: A linear model's scores before θ was rounded, which are better places for its tangents.
    scores: Array | None = None
