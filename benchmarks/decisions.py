"""The mean-CVaR portfolio, against compiled CVXPY, skfolio and our own ConvexLoss.

The second comparison needs `pip install skfolio`, which nothing else here uses.
"""

from importlib.util import find_spec

import cvxpy as cp
import numpy as np
from measuring import timed, verdict

import kerneldro as kd

RNG, STEPS = np.random.default_rng(0), np.arange(1, 11)
RETURNS = RNG.normal(0, 0.02, (300, 1)) + RNG.normal(0.03 * STEPS, 0.025 * STEPS, (300, 10))
PORTFOLIO = kd.MeanCVaR(alpha=0.2, weight=10)


def values(loss: object, ball: object, radii: list[float]) -> list[float]:
    return [solution.value for solution in kd.solve_path(loss, RETURNS, ball, radii)]


def compiled_wasserstein(radii: list[float]) -> list[float]:
    shares, tau, radius = cp.Variable(10, nonneg=True), cp.Variable(), cp.Parameter(nonneg=True)
    losses = cp.maximum(-RETURNS @ shares + 10 * tau, -51 * RETURNS @ shares - 40 * tau)
    value = cp.mean(losses) + 51 * radius * cp.max(shares)
    program, found = cp.Problem(cp.Minimize(value), [cp.sum(shares) == 1]), []
    for radius.value in radii:
        found.append(program.solve(solver="CLARABEL", max_threads=1))
    return found


def report(name: str, ours: tuple, theirs: tuple, target: float) -> None:
    difference = np.abs(np.subtract(ours[1], theirs[1])).max()
    print(
        f"{name}: {1e3 * ours[0]:.1f} ms against {theirs[0]:.3f} s; values within {difference:.0e}"
    )
    verdict("  speed-up", theirs[0] / ours[0], target)


many = [0.0, *(b * 10.0**c for c in (-4, -3, -2, -1) for b in range(1, 10)), 1.0]
ours = timed(lambda: values(PORTFOLIO, kd.WassersteinBall(norm=1), many), 9)
report("Wasserstein, 38 radii", ours, timed(lambda: compiled_wasserstein(many), 5), 5)

twin = kd.ConvexLoss(
    lambda t, z: cp.maximum(-z @ t[:-1] + 10 * t[-1], -51 * z @ t[:-1] - 40 * t[-1]),
    size=11,
    constraints=lambda t: [t[:-1] >= 0, cp.sum(t[:-1]) == 1],
)
few = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2]
for ball in (kd.MMDBall(), kd.KLBall()):
    ours = timed(lambda ball=ball: values(PORTFOLIO, ball, few), 5)
    report(f"{ball}, 8 radii", ours, timed(lambda ball=ball: values(twin, ball, few), 3), 8)

if find_spec("skfolio") is None:
    raise SystemExit("skfolio is not installed, so that comparison was not run")

from skfolio.datasets import load_sp500_dataset  # noqa: E402
from skfolio.optimization import DistributionallyRobustCVaR  # noqa: E402
from skfolio.preprocessing import prices_to_returns  # noqa: E402

days = prices_to_returns(load_sp500_dataset()).to_numpy()[-754:]
for radius in (0.0005, 0.02):
    ball, loss = kd.WassersteinBall(radius, norm=1, domain=kd.Box(-1, np.inf)), kd.MeanCVaR(0.05, 1)
    ours = timed(lambda ball=ball, loss=loss: kd.solve(loss, days, ball).value, 5)
    model = DistributionallyRobustCVaR(wasserstein_ball_radius=radius)
    theirs = timed(lambda model=model: model.fit(days).problem_values_["objective"])
    report(f"20 stocks, 754 days, radius {radius}", ours, theirs, 100)
