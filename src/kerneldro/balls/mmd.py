"""The ball in maximum mean discrepancy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.base import AmbiguitySet, Ball
from kerneldro.balls.box import Box
from kerneldro.balls.mmd_set import MMDSet
from kerneldro.balls.mmd_sketch import SketchedSet
from kerneldro.inputs.checks import Array, one_of
from kerneldro.kernels import Kernel, fit_kernel
from kerneldro.losses.base import Loss

MOST_POINTS = 2_000_000
#: Up to here Kp is computed, at n² kernel values.
MOST_EXACT_POINTS = 100_000
#: Beyond that, a median bandwidth is that of this many rows.
MEDIAN_ROWS = 10_000


class MMDBall(Ball):
    """The distributions within `radius` of the data in maximum mean discrepancy.

    By default they lie on the support, the data and then `extra_support`: they are the weights q
    with (q − p)ᵀK(q − p) ≤ radius², for the data's weights p and the Gram matrix K. The bounds
    then hold for that support alone.

    Parameters
    ----------
    radius
        At least 0. `solve_path` needs none.
    kernel
        `GaussianKernel("median")` by default, or any function k(x, y) that returns a (len(x),
        len(y)) matrix. A median looks at the data rows of positive weight, or if those are all
        equal, at the whole support.
    extra_support
        More points, of shape (m, d).
    domain
        "support", or a finite `Box`, for every distribution on it. The default `tol` is then 1e-4,
        and `Solution.upper_bound_proved` says whether the value is proved or an estimate.

    Raises
    ------
    ValueError
        For an infinite side, or when it is solved, for data outside the box.

    Examples
    --------
    >>> import kerneldro as kd
    >>> ball = MMDBall(2, domain=kd.Box(-3, 3))
    >>> solution = kd.worst_case(kd.Newsvendor(1, 1), [0.0], [[-1.0], [1.0]], ball)
    >>> round(solution.value, 3), solution.upper_bound_proved
    (3.0, True)

    References
    ----------
    Zhu, Jitkrittum, Diehl and Schölkopf (2021), "Kernel Distributionally Robust Optimization".
    """

    domain: Box | str = "support"

    def __init__(
        self,
        radius: float | None = None,
        *,
        kernel: Kernel | None = None,
        extra_support: ArrayLike | None = None,
        domain: Box | str = "support",
    ) -> None:
        super().__init__(radius, extra_support=extra_support)
        self.kernel = kernel
        if not isinstance(domain, Box):
            domain = one_of("an MMDBall's domain, if not a Box,", domain, ("support",))
        elif not (np.isfinite(domain.low).all() and np.isfinite(domain.high).all()):
            raise ValueError(
                f"MMDBall needs a finite box; got {domain!r}. Moving a little mass any distance "
                "costs little MMD, so an infinite side makes the worst case of an unbounded loss "
                "infinite."
            )
        self.domain = domain

    def check(self, loss: Loss, name: str, points: Array) -> None:
        if isinstance(self.domain, Box):
            self.domain.sides(points, loss.has_labels, name)

    def bind(self, support: Array, centre: Array) -> AmbiguitySet:
        if len(support) > MOST_POINTS:
            raise ValueError(
                f"MMDBall takes at most {MOST_POINTS:,} points, data and extra_support together; "
                f"got {len(support):,}"
            )
        weighted = support[centre > 0]
        if (weighted == weighted[0]).all() and self.domain == "support":
            # Equal rows have no median distance. If all points are equal, any bandwidth will do.
            is_one_point = (support == support[0]).all()
            weighted = (
                np.vstack([support[0], 2 * np.abs(support[0]) + 1]) if is_one_point else support
            )
        if len(support) <= MOST_EXACT_POINTS:
            ambiguity_set = MMDSet(support, centre, fit_kernel(self.kernel, weighted, support))
            ambiguity_set.sampled_box = self.domain if isinstance(self.domain, Box) else None
            return ambiguity_set
        if isinstance(self.domain, Box):
            raise ValueError(
                f"an MMDBall on a box takes at most {MOST_EXACT_POINTS:,} points; got "
                f"{len(support):,}"
            )
        some = weighted[np.random.default_rng(0).permutation(len(weighted))[:MEDIAN_ROWS]]
        return SketchedSet(support, centre, fit_kernel(self.kernel, some, support))
