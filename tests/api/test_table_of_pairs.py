"""The manual's table of losses and balls is what the code does."""

import re

import cvxpy as cp
import numpy as np
import pytest
from running import ROOT

import kerneldro as kd
from kerneldro.losses.base import Loss

SECTION = (ROOT / "docs" / "balls.md").read_text("utf-8").partition("## Which pairs solve")[2]
ROWS = [
    line.strip("| ").split(" | ")
    for line in SECTION.split("\n## ")[0].splitlines()
    if line.startswith("| `")
]
CELLS = {name: cells for names, *cells in ROWS for name in re.findall(r"`(\w+)`", names)}
COLUMNS = [
    [
        kd.KLBall(0.1),
        kd.ChiSquareBall(0.1),
        kd.CVaRBall(0.1),
        kd.TVBall(0.1),
        kd.GroupBall(0.1, np.arange(20) % 3),
    ],
    [kd.ConvexBall(lambda q, p, rows, radius: [cp.norm(q - p) <= radius], 0.1)],
    [kd.MMDBall(0.1)],
    [kd.WassersteinBall(0.1, domain="support", order=order) for order in (1, 2)],
    [kd.WassersteinBall(0.1, norm=norm) for norm in (1, 2, np.inf)],
    [kd.WassersteinBall(0.5, norm=1, domain=kd.Box(-1, 1))],
    [kd.WassersteinBall(0.1, order=2)],
]
ARGUMENTS = {
    "PiecewiseLinear": (lambda t, z: [z[:, 0] - t[0], t[0] - z[:, 1]], 1),
    "SmoothLoss": (
        lambda t, z: (t[0] - z[:, 0]) ** 2,
        lambda t, z: 2 * (t - z[:, :1]),
        lambda t, z, w: 2 * w.sum() * np.eye(1),
        1,
    ),
    "ConvexLoss": (lambda t, z: cp.abs(z[:, 0] - t[0]), 1),
    "Pinball": (0.8,),
    "Multinomial": (2,),
    "QuadraticLinear": ([0, 0, 0],),
}


def test_it_lists_every_loss():
    public = {name: getattr(kd, name) for name in kd.__all__}
    losses = {
        name for name, kind in public.items() if isinstance(kind, type) and issubclass(kind, Loss)
    }
    assert set(CELLS) == losses - {"LinearLoss"}


@pytest.mark.parametrize("name", CELLS)
def test_each_cell(name):
    loss = getattr(kd, name)(*ARGUMENTS.get(name, ()))
    data = np.random.default_rng(0).uniform(-0.5, 1, (20, 3))
    if loss.has_labels:
        data[:, -1] = np.resize([0, 1] if name == "Multinomial" else [-1, 1], 20)
    for cell, balls in zip(CELLS[name], COLUMNS, strict=True):
        for ball in balls:
            if cell == "no":
                with pytest.raises(ValueError, match=r"order=[12]|no domain|domain='support'"):
                    kd.solve(loss, data, ball)
            else:
                assert (kd.solve(loss, data, ball).solver == "clarabel") == (cell == "CVXPY")
