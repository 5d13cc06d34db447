"""What a ball that moves the rows adds to the expected loss, in a solver's coordinates."""

from typing import NamedTuple

import numpy as np

from kerneldro.balls.base import NormPenalty
from kerneldro.checks import Array


class Penalty(NamedTuple):
    """The sum of the norms, to this power."""

    norms: tuple[NormPenalty, ...]
    power: int = 1

    def at(self, x: Array) -> float:
        return sum(each.at(x) for each in self.norms) ** self.power

    @property
    def matrix(self) -> Array:
        return np.vstack([each.slopes.rows.array() for each in self.norms])
