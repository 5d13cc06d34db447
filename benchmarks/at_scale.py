"""Speed at real sizes, against a release: `python benchmarks/at_scale.py ITS_SRC_FOLDER [WORD]`.

`git worktree add` gives such a folder, here for 0c5c73c. Without one, the other rows are still
measured. A word chooses the comparisons that contain it.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from measuring import verdict
from scipy.stats import zscore
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits

import kerneldro as kd

RADII = np.geomspace(0.001, 0.2, 8)
FIGURE_2 = [0.01, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


def sample(n: int, d: int, labelled: bool = False) -> np.ndarray:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d))
    y = x @ rng.normal(size=d) + rng.normal(size=n)
    return np.column_stack([x, np.sign(y) if labelled else y / y.std()])


def table(name: str) -> np.ndarray:
    """Standardised, but for any labels. Pixels have few values, and so many ties."""
    if name == "diabetes":
        return zscore(np.column_stack(load_diabetes(return_X_y=True)))
    if name == "cancer":
        x, y = load_breast_cancer(return_X_y=True)
        return np.column_stack([zscore(x), 2.0 * y - 1])
    x, y = (part[:1000] for part in load_digits(return_X_y=True))
    if name == "pixels":
        return zscore(x[:, 18:23])
    return np.column_stack([zscore(x[:, [20, 28, 36, 42, 43, 44]]), 2.0 * (y % 2) - 1])


def path(name: str, loss: str, l2: float = 0.0) -> Callable[[], Any]:
    data = table(name)
    return lambda: kd.solve_path(getattr(kd, loss)(l2=l2), data, kd.MMDBall(), RADII)


def digits() -> Callable[[], Any]:
    (x, y), model = load_digits(return_X_y=True), kd.DROClassifier(ball="wasserstein")
    return lambda: model.fit(x, y)


def estimator(model: Any, labelled: bool) -> Callable[[], Any]:
    data = sample(20_000, 10, labelled)
    return lambda: model(random_state=0).fit(data[:, :-1], data[:, -1])


def figure2(d: int, n: int, trials: int) -> Callable[[], Any]:
    draws = np.random.default_rng(0).uniform(-1, 1, (trials, 2, n, d))
    loss = kd.QuadraticLinear(np.zeros(d))
    return lambda: [
        kd.solve_path(loss, data, kd.MMDBall(extra_support=extra), FIGURE_2)
        for data, extra in draws
    ]


def solve(loss: Any, data: np.ndarray, ball: Any, **options: Any) -> Callable[[], Any]:
    return lambda: kd.solve(loss, data, ball, **options)


def clarabel() -> Callable[[], Any]:
    import peer

    data = sample(2000, 10)
    return lambda: peer.solve_path(peer.squared_error(data), data, 2000, [0.05])


WORK: dict[str, Callable[..., Callable[[], Any]]] = {
    "path": path,
    "digits": digits,
    "regressor": lambda: estimator(kd.DRORegressor, False),
    "classifier": lambda: estimator(kd.DROClassifier, True),
    "figure2": figure2,
    "features": lambda d: solve(kd.Logistic(l2=0.01), sample(10_000, d, True), kd.MMDBall(0.01)),
    "hinge": lambda n: solve(kd.Hinge(), sample(n, 10, True), kd.WassersteinBall(0.05)),
    "neyman": lambda n: solve(kd.SquaredError(), sample(n, 10), kd.ChiSquareBall(0.05)),
    "million": lambda: solve(kd.SquaredError(), sample(10**6, 10), kd.MMDBall(0.05), tol=5e-3),
    "clarabel": clarabel,
}


def measure(*work: Any, source: str | None = None) -> tuple[float, float]:
    """Processor seconds and peak megabytes, in a new process on one thread."""
    environment = (
        os.environ | {"OPENBLAS_NUM_THREADS": "1"} | ({"PYTHONPATH": source} if source else {})
    )
    command = [sys.executable, __file__, "--one", json.dumps(work)]
    return json.loads(
        subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    )


AGAINST_RELEASE = [
    ["digits"], ["regressor"], ["classifier"], ["hinge", 10**5], ["neyman", 10**5],
    ["path", "diabetes", "AbsoluteError"], ["path", "cancer", "Hinge", 0.01],
    ["path", "pixels", "AbsoluteError"], ["path", "parity", "Hinge", 0.01],
    ["path", "diabetes", "SquaredError"], ["path", "cancer", "Logistic", 0.01],
    ["path", "pixels", "SquaredError"], ["path", "parity", "Logistic", 0.01],
    ["figure2", 2, 200, 20], ["figure2", 5, 2000, 2], ["figure2", 5, 200, 100],
]  # fmt: skip


def against_release(source: str, word: str = "") -> None:
    for work in AGAINST_RELEASE:
        if word in str(work):
            # Short runs are noisy, so the two take turns, and each counts its best.
            times = [(measure(*work)[0], measure(*work, source=source)[0])]
            while len(times) < 5 and np.sum(times) < 3:
                times.append((measure(*work)[0], measure(*work, source=source)[0]))
            ours, theirs = np.min(times, axis=0)
            target = 1 if work[0] == "figure2" else 0.7
            verdict(f"{work}, {ours:.2f} s against {theirs:.2f} s", theirs / ours, target)


def growth() -> None:
    for name, first, second, target in [
        ("features", 5, 2, 1),
        ("hinge", 10**4, 10**5, 15),
        ("neyman", 10**4, 10**5, 15),
    ]:
        before, after = measure(name, first)[0], measure(name, second)[0]
        verdict(
            f"{name} from {first} to {second}, {before:.2f} s to {after:.2f} s",
            after / before,
            target,
            at_most=True,
        )
    (ours, megabytes), theirs = measure("million"), measure("clarabel")[0]
    verdict(
        f"a million rows in {ours:.0f} s, over Clarabel's {theirs:.0f} s",
        ours / theirs,
        5,
        at_most=True,
    )
    verdict("its peak memory in MB", megabytes, 2000, at_most=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        name, *arguments = json.loads(sys.argv[2])
        run, start = WORK[name](*arguments), time.process_time()
        run()
        seconds = time.process_time() - start
        sys.exit(print([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))
    if sys.argv[1:]:
        against_release(*sys.argv[1:])
    if not sys.argv[2:]:
        growth()
