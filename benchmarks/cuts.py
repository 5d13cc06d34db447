"""Lot-sizing against its cone program by hand, and few assets against trying every subset."""

import math
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
from measuring import peak_megabytes, timed, verdict

import kerneldro as kd
from kerneldro.studies.bundled.lot_sizing import LotSizing

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from soak import stated

STUDY, RNG = LotSizing(), np.random.default_rng(0)
DEMANDS, BANDWIDTH = STUDY.sample(RNG, 2000), 25.0


def ours(ball: object, radii: np.ndarray, rows: int) -> list[float]:
    path = kd.solve_path(STUDY.loss(), DEMANDS[:rows], ball, radii, progress=False)
    return [each.value for each in path]


def by_hand(name: str, radii: np.ndarray) -> list[float]:
    stock, radius, rows = cp.Variable(10), cp.Parameter(nonneg=True), DEMANDS[:200]
    (losses, own), found = STUDY.costs(stock, rows), []
    in_bandwidths = rows * stated.BANDWIDTH / BANDWIDTH
    value, rules = stated.worst(name, radius, losses, in_bandwidths, np.full(200, 1 / 200))
    program = cp.Problem(cp.Minimize(value), [*own, *rules, stock >= 0, stock <= 20])
    for radius.value in radii:
        found.append(program.solve(solver="CLARABEL", max_threads=1))
    return found


def at_most_five(theta: cp.Variable) -> list:
    held = cp.Variable(20, boolean=True)
    return [theta[:-1] <= held, cp.sum(held) <= 5]


ours(kd.KLBall(), np.ones(1), 5)
for name, ball, radii in [
    ("cvar", kd.CVaRBall(), np.geomspace(0.03, 10, 8)),
    ("mmd", kd.MMDBall(kernel=kd.GaussianKernel(BANDWIDTH)), np.geomspace(0.003, 0.3, 8)),
]:
    seconds, values = timed(lambda ball=ball, radii=radii: ours(ball, radii, 200), 3)
    peer, theirs = timed(lambda name=name, radii=radii: by_hand(name, radii))
    difference = np.abs(np.divide(values, theirs) - 1).max()
    print(f"Lot-sizing, {name}: {seconds:.2f} s against {peer:.2f} s; within {difference:.0e}")
    verdict("  time ratio", seconds / peer, 1.5, at_most=True)

radii = np.geomspace(0.001, 1, 8)
small, large = (timed(lambda n=n: ours(kd.KLBall(), radii, n))[0] for n in (200, 2000))
print(f"Lot-sizing, KL: {large:.1f} s at 2,000 rows, and {small:.2f} s at 200")
verdict("  time ratio", large / small, 50, at_most=True)
verdict("  peak megabytes", peak_megabytes(), 2000, at_most=True)

shortage = kd.PiecewiseLinear(lambda theta, demands: list((demands - theta).T), 5)
loss, ball, limits = kd.Newsvendor(1, 0), kd.KLBall(0.05), [kd.RiskLimit(shortage, 0, tail=0.1)]
small, large = (
    timed(lambda z=z: kd.solve(loss, z, ball, subject_to=limits, progress=False))[0]
    for z in np.split(np.random.default_rng(0).exponential(1, (11_000, 5)), [1000])
)
print(f"A risk limit, KL: {large:.1f} s at 10,000 rows, and {small:.2f} s at 1,000")
verdict("  time ratio", large / small, 20, at_most=True)

few, ball = kd.MeanCVaR(0.2, 1, constraints=at_most_five), kd.KLBall(0.1)
for table in range(5):
    returns = RNG.normal(0, 0.02, (100, 1)) + RNG.normal(np.linspace(0, 0.01, 20), 0.03, (100, 20))
    seconds = timed(lambda z=returns: kd.solve(few, z, ball, progress=False))[0]
    subsets = [returns[:, RNG.choice(20, 5, replace=False)] for _ in range(50)]
    some = timed(lambda zs=subsets: [kd.solve(kd.MeanCVaR(0.2, 1), z, ball) for z in zs])[0]
    every = some / 50 * math.comb(20, 5)
    print(f"5 of 20 assets, table {table}: {seconds:.2f} s against {every:.0f} s")
    verdict("  speed-up", every / seconds, 10)
