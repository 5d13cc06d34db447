"""Figure 2's loss on one face: the weights in the ball whose mean Zᵀq is shortest.

They have a closed form up to one scalar, the ball's multiplier λ.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from kerneldro.inputs.checks import Array
from kerneldro.solvers.mmd.faces import Face


class Shortest(NamedTuple):
    weights: Array
    multiplier: float
    #: The mean, if the face meets the ball and cannot make it zero.
    mean: Array | None
    #: The weights move against this combination of the columns.
    shift: Array
    in_ball: bool


class MeansOnFace:
    def __init__(self, face: Face, points: Array) -> None:
        self.face, inner = face, points.take(face.rows, 0)
        solved = scipy.linalg.blas.dtrsm(1.0, face.factor, inner, lower=1).T
        mean = face.base.dot(inner) + solved.dot(face.nearest)
        self._points = solved - solved.dot(face.ones)[:, None] * face.ones
        gains, self._axes, failed = scipy.linalg.lapack.dsyev(self._points.dot(self._points.T))
        if failed:
            raise np.linalg.LinAlgError("the face's means are not finite")
        #: Along this many axes the face cannot move the mean at all.
        self.stuck = int(gains.searchsorted(1e-13 * max(gains[-1], 1e-10)))
        self._mean, self._gains = mean.dot(self._axes), gains[self.stuck :]

    def shortest(self, radius: float) -> Shortest:
        room, stuck = radius**2 - self.face.least_square, self.stuck
        shift, mean, multiplier = np.zeros(len(self._mean)), self._mean.copy(), 0.0
        if room > 0:
            multiplier = _ball_multiplier(self._gains.tolist(), mean[stuck:].tolist(), room)
            shift[stuck:] = mean[stuck:] / (self._gains + multiplier)
            mean[stuck:] = multiplier * shift[stuck:]
        shift, mean = self._axes.dot(shift), self._axes.dot(mean)
        weights = self.face.weights(self.face.nearest - shift.dot(self._points))
        is_left = room > 0 and (multiplier or mean.dot(mean) > 1e-26)
        return Shortest(weights, multiplier, mean if is_left else None, shift, room > 0)


def _ball_multiplier(gains: list[float], means: list[float], room: float) -> float:
    """Return the least λ ≥ 0 with Σ gains·means² / (gains + λ)² ≤ room.

    The sum to the power −½ is concave and nearly straight, so Newton's steps rise to the root.
    """
    multiplier = 0.0
    for _ in range(50):
        total = slope = 0.0
        for gain, mean in zip(gains, means, strict=True):
            term = gain * (mean / (gain + multiplier)) ** 2
            total += term
            slope += term / (gain + multiplier)
        if total <= room * (1 + 1e-12):
            break
        multiplier += total / slope * (math.sqrt(total / room) - 1)
    return multiplier
