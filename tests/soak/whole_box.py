"""The MMD cases with few columns again, on a box around their points."""

import decimal
import time
import warnings
from dataclasses import replace

import numpy as np

import kerneldro as kd
from soak import adversaries, exact
from soak.cases import CLASSIFICATION, draw
from soak.checker import EPS
from soak.driver import Outcome, make_loss, without_unweighted_rows


def suits(seed):
    case = draw(seed)
    columns = case.data.shape[1] - (case.loss in CLASSIFICATION)
    return (
        case.ball == "mmd"
        and case.options["kernel"] == "gaussian"
        and columns <= 2
        and case.radius > 1e-5
    )


def run(seed):
    case, start = draw(seed), time.process_time()
    movable = case.support[:, : -1 if case.loss in CLASSIFICATION else None]
    low, high, loss = movable.min(axis=0), movable.max(axis=0), make_loss(case)
    ball = kd.MMDBall(case.radius, extra_support=case.extra, domain=kd.Box(low, high))
    with warnings.catch_warnings(action="ignore"):
        try:
            solution = kd.solve(loss, case.data, ball, sample_weight=case.weights, progress=False)
        except (kd.SolverError, ValueError) as error:
            status = "SolverError" if isinstance(error, kd.SolverError) else "refused"
            unfounded = status == "refused" and "identical" not in str(error)
            seconds = time.process_time() - start
            return Outcome(
                f"{case}, on a box", status, seconds, [str(error)] * unfounded, str(error)
            )
    seconds = time.process_time() - start
    with decimal.localcontext(exact.CONTEXT):
        faults = list(_faults(*without_unweighted_rows(case, solution), low, high))
    return Outcome(f"{case}, on a box", solution.solver, seconds, faults)


def _faults(case, solution, low, high):
    rng = np.random.default_rng(case.seed)
    found = replace(case, extra=solution.support[len(case.data) :])
    distance = float(adversaries.mmd(exact.gram(case, found.support), solution.weights, found))
    if distance > case.radius * (1 + 1e-9) + 2 * EPS:
        yield f"the distribution is at an MMD of {distance!r}"
    points = solution.support[rng.integers(len(solution.support), size=300)]
    shifts = rng.normal(size=(300, len(low))) * 10 ** rng.uniform(-4, 0, (300, 1)) * (high - low)
    points[:, : len(low)] = (points[:, : len(low)] + shifts).clip(low, high)
    losses = exact.wide(exact.losses(case, solution.theta, points))
    if (
        solution.upper_bound_proved
        and (losses > solution.majorant(points) + 1e-12 * np.abs(losses).max()).any()
    ):
        yield "the loss rises above a proved majorant"
    reached = solution.weights @ exact.wide(exact.losses(case, solution.theta, solution.support))
    if reached > solution.value + 1e-12 * np.abs(losses).max():
        yield f"value {solution.value!r} is below theta's worst case, {float(reached)!r}"
