"""Wide problems, against the same problem by hand in Clarabel, or against scikit-learn.

Arguments choose the lines whose names contain them. `--ours` leaves out the peers.
"""

import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import by_hand
import numpy as np
from measuring import timed, verdict
from scipy.optimize import LinearConstraint
from scipy.stats import zscore
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression

import kerneldro as kd


class Line(NamedTuple):
    name: str
    #: Each returns the value.
    ours: Callable[[], float]
    peer: Callable[[], float]
    target: float = 2


def against_clarabel(name: str, loss: Any, data: np.ndarray, ball: Any) -> Line:
    def ours() -> float:
        return kd.solve(loss(), data, ball, progress=False).value

    return Line(f"{name}, {ball or 'ERM'}", ours, partial(by_hand.solve, loss(), data, ball))


def returns(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.normal(0, 0.02, (n, 1)) + rng.normal(np.linspace(0, 0.01, d), 0.03, (n, d))


def decisions(rng: np.random.Generator) -> Iterator[Line]:
    portfolio, data = partial(kd.MeanCVaR, 0.2, 10), returns(rng, 250, 500)
    reweighting = [None, kd.CVaRBall(0.5), kd.KLBall(0.1), kd.MMDBall(0.05)]
    for ball in reweighting + [kd.WassersteinBall(0.01, norm=norm) for norm in (1, 2, np.inf)]:
        yield against_clarabel("portfolio 250 × 500", portfolio, data, ball)
    demands = rng.exponential(1, (100, 200))
    for ball in reweighting:
        yield against_clarabel("newsvendor 100 × 200", partial(kd.Newsvendor, 1, 4), demands, ball)
    rows = rng.normal(size=(2000, 30))
    limited = partial(portfolio, constraints=LinearConstraint(rows, ub=rows.mean(axis=1) + 0.3))
    for ball in (None, kd.KLBall(0.1)):
        yield against_clarabel("2,000 inequalities", limited, returns(rng, 100, 30), ball)
    box = kd.Box(-1, np.inf)
    ball = kd.WassersteinBall(0.01, norm=np.inf, domain=box)
    yield against_clarabel("box 250 × 50", portfolio, returns(rng, 250, 50), ball)
    data, ball = rng.normal(0.0005, 0.02, (40, 150)), kd.WassersteinBall(1e-4, domain=box)
    yield against_clarabel("box 40 × 150", partial(kd.MeanCVaR, 0.05, 1), data, ball)
    data, ball = rng.normal(0.0005, 0.02, (300, 400)), kd.WassersteinBall(1e-3)
    yield against_clarabel("portfolio 300 × 400", partial(kd.MeanCVaR, 0.1, 2), data, ball)


def linear_models(rng: np.random.Generator) -> Iterator[Line]:
    x = rng.normal(size=(100, 1000))
    y = x[:, :10].sum(axis=1) + rng.normal(size=100)
    for kind in (kd.Logistic, kd.Hinge, kd.SquaredError):
        loss, order = partial(kind, l2=0.01), 2 if kind is kd.SquaredError else 1
        data = np.column_stack([x, y if kind is kd.SquaredError else np.sign(y)])
        for ball in (kd.WassersteinBall(0.01, order=order), kd.KLBall(0.1)):
            yield against_clarabel(f"{kind.__name__} 100 × 1,000", loss, data, ball)


def estimators(rng: np.random.Generator) -> Iterator[Line]:
    images, digits = load_digits(return_X_y=True)

    def theirs() -> float:
        # It fits the columns that ours does, to the tolerance that reaches our value.
        x = zscore(images[:, images.std(axis=0) > 0])
        model = LogisticRegression(C=1 / (0.01 * len(x)), tol=1e-6, max_iter=1000).fit(x, digits)
        chances = model.predict_proba(x)[np.arange(len(x)), digits]
        return -np.log(chances).mean() + 0.005 * np.sum(model.coef_**2)

    def ours() -> float:
        return kd.DROClassifier(radius=0).fit(images, digits).solution_.value

    yield Line("digits, ERM", ours, theirs, 1 / 3)
    x = rng.normal(size=(2000, 1000))
    y = x[:, :10].sum(axis=1) + rng.normal(size=2000)
    yield Line(
        "squared error 2,000 × 1,000, ERM",
        lambda: kd.solve(kd.SquaredError(), np.column_stack([x, y]), progress=False).value,
        lambda: np.mean((LinearRegression().fit(x, y).predict(x) - y) ** 2),
        1 / 3,
    )


def lines(*chosen: str) -> Iterator[Line]:
    for group in (decisions, linear_models, estimators):
        for line in group(np.random.default_rng(0)):
            if all(word in line.name for word in chosen):
                yield line


def memory() -> None:
    """What a solve allocates, at some width and at ten times that."""
    rng = np.random.default_rng(0)
    labels = np.sign(rng.normal(size=100))
    for name, loss, table, width in [
        ("newsvendor, 100 rows", kd.Newsvendor(1, 4), lambda d: rng.exponential(1, (100, d)), 20),
        ("portfolio, 250 rows", kd.MeanCVaR(0.2, 10), partial(returns, rng, 250), 50),
        (
            "logistic, 100 rows",
            kd.Logistic(l2=0.01),
            lambda d: np.c_[rng.normal(size=(100, d)), labels],
            1000,
        ),
    ]:
        peaks = []
        for data in (table(width), table(10 * width)):
            tracemalloc.start()
            kd.solve(loss, data, kd.KLBall(0.1), progress=False)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        print(f"{name}, KL: {peaks[0]:.1f} MB at {width:,} columns, {peaks[1]:.1f} MB at ten times")


if __name__ == "__main__":
    next(lines("newsvendor")).peer()  # Neither side pays for imports.
    kd.solve(kd.MeanCVaR(), np.eye(3), kd.KLBall(0.1))
    if not sys.argv[1:]:
        memory()
    for line in lines(*(word for word in sys.argv[1:] if word != "--ours")):
        seconds, value = timed(line.ours, 3)
        if "--ours" in sys.argv:
            print(f"{line.name}: {seconds:.3f} s", flush=True)
            continue
        peer_seconds, peer_value = timed(line.peer, 3)
        print(
            f"{line.name}: {seconds:.3f} s against {peer_seconds:.3f} s; values differ by "
            f"{abs(value / peer_value - 1):.0e} of themselves"
        )
        verdict("  speed-up", peer_seconds / seconds, line.target)
