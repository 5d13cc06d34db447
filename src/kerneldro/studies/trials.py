"""One job of a study: each solution's true risk, and the radius that each rule would choose."""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.api import solve
from kerneldro.checks import Array
from kerneldro.losses.base import Loss
from kerneldro.selection import METHODS, Rule
from kerneldro.studies.base import Study
from kerneldro.studies.loading import blaming, load_study
from kerneldro.studies.loop import Method, Row, Solved, draw, drawn, generator, run_study

DECISION = "decision: "


def number(what: str, value: Any) -> float:
    if (
        np.size(value) != 1
        or not isinstance(np.ravel(value)[0], Real)
        or not np.isfinite(value).all()
    ):
        shown = f"shape {np.shape(value)}" if np.size(value) != 1 else repr(value)
        raise ValueError(f"{what} must return one finite number; got {shown}")
    return float(np.ravel(value)[0])


def _test_rows(study: Study, size: int, columns: int) -> Array | None:
    """One sample for every method, size and seed; None if the study has a formula."""
    if type(study).risk is not Study.risk:
        return None
    what = (
        "sample(rng, n)" if type(study).test_sample is Study.test_sample else "test_sample(rng, n)"
    )
    rows = drawn(what, study.test_sample(generator(0, -1), size), size, columns)
    study.loss().check(f"what {what} returns", rows)
    return rows


def _risks(study: Study, loss: Loss, thetas: list[Array], test: Array | None) -> Iterator[Row]:
    """The first θ is ERM's."""
    erm = None
    for theta in thetas:
        if test is None:
            yield {"risk": number("risk(theta)", study.risk(theta.copy()))}
            continue
        losses = loss.values(theta, test)
        erm = losses if erm is None else erm
        yield {
            "risk": number("the loss on the test sample", losses.mean()),
            "test_se": losses.std(ddof=1) / math.sqrt(len(test)),
            "minus_erm_test_se": (losses - erm).std(ddof=1) / math.sqrt(len(test)),
        }


def _describe(
    study: Study,
    name: str,
    rules: list[Rule],
    test: Array | None,
    best: float | None,
    solved: Solved,
) -> Iterator[Row]:
    loss, data, ball, path, rng = solved
    radii, chosen = np.array([solution.radius for solution in path]), {}
    # Each rule has a stream of its own, so asking for another changes none.
    streams = dict(zip(METHODS, rng.spawn(len(METHODS)), strict=True))
    for rule in rules:
        scores = rule.scores(loss, data, ball, radii, streams[rule.method], progress=False)
        chosen[f"chosen_{rule.method}"] = rule.best(radii, scores)
    risks = list(_risks(study, loss, [solution.theta for solution in path], test))
    for solution, risk in zip(path, risks, strict=True):
        yield {
            "method": name,
            "radius": solution.radius,
            **risk,
            "minus_erm": risk["risk"] - risks[0]["risk"],
            **({} if best is None else {"excess_risk": risk["risk"] - best}),
            "value": solution.value,
            "bound": "proved" if solution.upper_bound_proved else "estimate",
            "gap": solution.gap,
            "solver": solution.solver,
            **{column: solution.radius == radius for column, radius in chosen.items()},
            **{
                f"{DECISION}{key}": number("each entry of decision(theta)", entry)
                for key, entry in study.decision(solution.theta).items()
            },
        }


def run(
    *,
    source: str,
    parameters: Row,
    labels: Row,
    n: int,
    ball: str,
    options: Row,
    radii: list[float],
    rules: list[Row],
    test_size: int,
    seed: int,
    trials: int,
    threads: int,
) -> pd.DataFrame:
    """Radius 0 is ERM. `labels` are the parameters as the table shows them."""
    with blaming(source):
        study, method = load_study(source, parameters), Method(ball, radii, options)
        columns = draw(study, n, method, generator(seed, n, 0))[0].shape[1]
        best = None if (known := study.best_risk()) is None else number("best_risk()", known)
        test = _test_rows(study, test_size, columns)
        describe = partial(_describe, study, ball, [Rule(**rule) for rule in rules], test, best)
        shown = {**labels, "n": n, **options, "seed": seed}
        return run_study(
            study, n, method, describe, key=(seed, n), labels=shown, trials=trials, threads=threads
        )


def rehearse(source: str, parameters: Row, sizes: list[int], methods: list[Method]) -> None:
    """Call all that a job would, once and cheaply, to show a mistake before any job starts."""
    with blaming(source):
        study = load_study(source, parameters)
        loss = study.loss()
        if not isinstance(loss, Loss):
            raise ValueError(f"loss() must return a loss such as kd.SquaredError(); got {loss!r}")
        for n in sizes[::-1]:
            data, again = (
                drawn("sample(rng, n)", study.sample(generator(0, n, 0), n), n) for _ in range(2)
            )
            if not np.array_equal(data, again):
                raise ValueError(
                    "sample(rng, n) must draw from `rng` alone, or methods would see different data"
                )
            loss.check("what sample(rng, n) returns", data)
        for method in methods:
            _, ball = draw(study, n, method, generator(0, n, 0))
            ball.check(loss, "what sample(rng, n) returns", data)
            if ball.extra_support is not None:
                loss.check("what extra_support(rng, n) returns", ball.extra_support)
            ball.bind(data, np.full(n, 1 / n), n).bind(loss, method.radii[0])
        erm = solve(loss, data, progress=False)
        best = None if (known := study.best_risk()) is None else number("best_risk()", known)
        solved = Solved(loss, data, ball, [erm], generator(0))
        list(_describe(study, "", [], _test_rows(study, 1000, data.shape[1]), best, solved))
