"""Speed at real sizes, against an earlier release: `python benchmarks/at_scale.py ITS_SRC_FOLDER`.

`git worktree add` gives such a folder. Without one, the other rows are still measured.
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
from scipy.stats import zscore
from sklearn.datasets import load_breast_cancer, load_diabetes

import kerneldro as kd

RADII = np.geomspace(0.001, 0.2, 8)
FIGURE_2 = [0.01, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


def sample(n: int, d: int, labelled: bool = False) -> np.ndarray:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d))
    y = x @ rng.normal(size=d) + rng.normal(size=n)
    return np.column_stack([x, np.sign(y) if labelled else y / y.std()])


def real(load: Callable, loss: Any) -> Callable[[], Any]:
    x, y = load(return_X_y=True)
    data = np.column_stack([zscore(x), 2.0 * y - 1 if load is load_breast_cancer else zscore(y)])
    return lambda: [kd.solve_path(loss, data, kd.MMDBall(), RADII) for _ in range(3)]


def estimator(model: Any, labelled: bool) -> Callable[[], Any]:
    data = sample(20_000, 10, labelled)
    return lambda: model(random_state=0).fit(data[:, :-1], data[:, -1])


def figure2(d: int, n: int, trials: int) -> Callable[[], Any]:
    draws, loss = (
        np.random.default_rng(0).uniform(-1, 1, (trials, 2, n, d)),
        kd.QuadraticLinear(np.zeros(d)),
    )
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
    "diabetes": lambda: real(load_diabetes, kd.SquaredError()),
    "cancer": lambda: real(load_breast_cancer, kd.Logistic(l2=0.01)),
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


def compare(source: str | None) -> None:
    from measuring import verdict

    against_release = [
        (["diabetes"], 4), (["cancer"], 4), (["regressor"], 4), (["classifier"], 4),
        (["figure2", 2, 200, 20], 3), (["figure2", 5, 2000, 2], 3), (["figure2", 5, 200, 100], 1),
    ]  # fmt: skip
    for work, target in against_release if source else []:
        # Short runs are noisy, so the two take turns, and each counts its best.
        turns = range(1 if work[0] in ("regressor", "classifier") else 5)
        times = [(measure(*work)[0], measure(*work, source=source)[0]) for _ in turns]
        ours, theirs = np.min(times, axis=0)
        verdict(f"{work}, {ours:.2f} s against {theirs:.2f} s", theirs / ours, target)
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


if sys.argv[1:2] == ["--one"]:
    name, *arguments = json.loads(sys.argv[2])
    run, start = WORK[name](*arguments), time.process_time()
    run()
    print([time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024])
else:
    compare(sys.argv[1] if sys.argv[1:] else None)
