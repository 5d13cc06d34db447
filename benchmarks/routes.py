"""Whether each solver beside the interior-point method is twice as fast as its replacement."""

from unittest.mock import patch

import numpy as np
from at_scale import path, sample, solve
from measuring import timed, verdict

import kerneldro as kd
from kerneldro.solvers import box_program, routes
from kerneldro.solvers.interior_point import screening
from kerneldro.solvers.mmd import pivoting, working_set

rows = sample(1000, 10)
box = kd.WassersteinBall(4.0, norm=1, domain=kd.Box(rows.min(axis=0), rows.max(axis=0)))
for name, suits, work in [
    ("pivoting, breast cancer", pivoting.suits, path("cancer", "Logistic", 0.01)),
    ("pivoting, diabetes", pivoting.suits, path("diabetes", "SquaredError")),
    (
        "working set",
        working_set.suits,
        solve(kd.Newsvendor(1, 4), np.abs(sample(3000, 2)), kd.MMDBall(0.05)),
    ),
    ("HiGHS on a box", box_program.suits, solve(kd.AbsoluteError(), rows, box)),
    (
        "merged rows",
        screening.suits,
        solve(kd.Hinge(), sample(100_000, 5, True), kd.WassersteinBall(0.01)),
    ),
]:
    seconds = timed(work, 3)[0]
    with patch.object(
        routes, "ROUTES", [each for each in routes.ROUTES if each.suits is not suits]
    ):
        without = timed(work, 3)[0]
    verdict(f"{name}, {seconds:.2f} s against {without:.2f} s", without / seconds, 2)
