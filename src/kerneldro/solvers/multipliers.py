"""What a solver found on the dual side."""

from typing import NamedTuple

from kerneldro.checks import Array


class Multipliers(NamedTuple):
    """None stands for a part that the problem lacks, or that is not known."""

    shares: Array | None = None
    constraints: Array | None = None
    mix: Array | None = None
    directions: Array | None = None
