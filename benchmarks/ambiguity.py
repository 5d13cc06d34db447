"""`robust_mean` beside a training step; group DRO and a `ConvexBall` against Clarabel."""

import cvxpy as cp
import numpy as np
import torch
from measuring import timed, verdict

import kerneldro as kd
from kerneldro.nn import robust_mean
from kerneldro.targets.arks import networks

RNG = np.random.default_rng(0)


def batches() -> None:
    networks.use_device("cpu")
    torch.manual_seed(0)
    model = networks.build("small")
    optimiser = torch.optim.Adam(model.parameters(), amsgrad=True)
    images, labels = torch.rand(256, 1, 28, 28), torch.randint(10, (256,))

    def step() -> None:
        optimiser.zero_grad()
        networks.cross_entropy(model(images), labels).mean().backward()
        optimiser.step()

    plain = timed(step, 41)[0]
    print(f"A training step: {1e3 * plain:.1f} ms")
    losses = torch.tensor(RNG.exponential(size=256), dtype=torch.float32, requires_grad=True)
    for name, ball, points, target in [
        ("CVaR", kd.CVaRBall(1), None, 0.1),
        ("KL", kd.KLBall(0.1), None, 0.1),
        ("χ²", kd.ChiSquareBall(0.1), None, 0.1),
        ("MMD on 784 pixels", kd.MMDBall(0.05), images, 1),
        ("MMD on 128 features", kd.MMDBall(0.05), model[:-1](images), 1),
    ]:
        seconds = timed(lambda b=ball, z=points: robust_mean(losses, b, z).backward(), 41)[0]
        verdict(f"  {name}, {1e3 * seconds:.2f} ms, adds", seconds / plain, target, at_most=True)


def groups() -> None:
    owners, x = RNG.integers(10, size=20_000), RNG.normal(size=(20_000, 20))
    slopes = (RNG.normal(size=20) + 0.5 * RNG.normal(size=(10, 20))) / 3
    y = np.sign((x * slopes[owners]).sum(axis=1) + RNG.logistic(size=20_000))
    ball, rows = kd.GroupBall(1, owners), np.column_stack([x, y])
    ours, found = timed(lambda: kd.solve(kd.Logistic(), rows, ball), 3)

    def by_hand() -> float:
        theta = cp.Variable(21)
        margins = cp.multiply(y, x @ theta[:-1] + theta[-1])
        means = [cp.mean(cp.logistic(-margins[owners == each])) for each in range(10)]
        return cp.Problem(cp.Minimize(cp.maximum(*means))).solve(solver="CLARABEL", max_threads=1)

    peer, value = timed(by_hand)
    print(f"Group DRO: {ours:.2f} s against {peer:.1f} s; within {abs(found.value - value):.0e}")
    verdict("  speed-up", peer / ours, 10)


def moments(q: cp.Variable, p: np.ndarray, rows: np.ndarray, radius: float) -> list:
    centred = rows - p @ rows
    white = centred @ np.linalg.inv(np.linalg.cholesky(centred.T @ (p[:, None] * centred))).T
    second = (np.einsum("ni,nj->ijn", white, white).reshape(-1, len(p)) @ q).reshape((10, 10), "C")
    return [cp.norm(white.T @ q) <= radius, second << (1 + radius) * np.eye(rows.shape[1])]


def moment_set() -> None:
    returns = RNG.normal(0, 0.02, (200, 1)) + RNG.normal(np.linspace(0, 0.01, 10), 0.03, (200, 10))
    centred = returns - returns.mean(axis=0)
    white = centred @ np.linalg.inv(np.linalg.cholesky(centred.T @ centred / 200)).T

    def by_hand(radii: list[float]) -> list[float]:
        x, tau, radius = cp.Variable(10, nonneg=True), cp.Variable(), cp.Parameter(nonneg=True)
        slope, curve = cp.Variable(10), cp.Variable((10, 10), PSD=True)
        losses = -returns @ x + tau + cp.pos(-returns @ x - tau) / 0.2
        heights = white @ slope + cp.sum(cp.multiply(white @ curve, white), axis=1)
        value = cp.max(losses - heights) + radius * cp.norm(slope) + (1 + radius) * cp.trace(curve)
        program, found = cp.Problem(cp.Minimize(value), [cp.sum(x) == 1]), []
        for radius.value in radii:
            found.append(program.solve(solver="CLARABEL", max_threads=1))
        return found

    loss, ball = kd.MeanCVaR(0.2, 1), kd.ConvexBall(moments)
    for radii in ([0.1], np.geomspace(0.01, 1, 8).tolist()):
        ours, path = timed(lambda r=radii: kd.solve_path(loss, returns, ball, r), 3)
        peer, values = timed(lambda r=radii: by_hand(r), 3)
        difference = np.abs(np.subtract([each.value for each in path], values)).max()
        print(f"{len(radii)} radii: {ours:.2f} s against {peer:.2f} s; within {difference:.0e}")
        verdict("  time ratio", ours / peer, 2, at_most=True)


batches()
groups()
moment_set()
