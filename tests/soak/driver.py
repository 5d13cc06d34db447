"""Build a case with the public interface, solve it, and hand the answer to the checker."""

import logging
import time
import warnings
from contextlib import contextmanager, suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint

import kerneldro as kd
from soak import checker, exact
from soak.cases import LINEAR, draw
from soak.own_losses import own_loss

KERNELS = {"gaussian": kd.GaussianKernel, "laplace": kd.LaplaceKernel, "matern": kd.MaternKernel}


class Outcome(NamedTuple):
    case: str
    #: The solver's name, "refused", or "SolverError".
    status: str
    seconds: float
    faults: list
    message: str = ""
    #: The classes whose candidates were accepted.
    winners: tuple = ()


class AnyMeanCVaR(kd.MeanCVaR):
    """Returns with an offset would be refused as prices, and the solvers must still take them."""

    def check(self, name, points):
        pass


def without_unweighted_rows(case, solution):
    """The problem that a weight of 0 stands for. Any weight that such a row got is then missed."""
    used = case.weights > 0
    if solution.weights is not None:
        kept = np.pad(used, (0, len(solution.weights) - len(used)), constant_values=True)
        solution = replace(solution, support=solution.support[kept], weights=solution.weights[kept])
    coded = tuple(np.flatnonzero(np.isin(np.flatnonzero(used), case.coded)))
    return replace(case, data=case.data[used], weights=case.weights[used], coded=coded), solution


def make_loss(case):
    options, columns, limits = case.options, case.data.shape[1], {}
    if "low" in options:
        limits["bounds"] = options["low"], options["high"]
    rows = [LinearConstraint(options["row"], *options["limits"])] if "row" in options else []
    if "huge" in options:
        rows.append(LinearConstraint(options["loose_row"], -options["huge"], options["huge"]))
    limits["constraints"] = rows or None
    if case.is_own:
        return own_loss(case, limits)
    linear = {"l2": options.get("l2"), **limits}

    def pieces(theta, z):
        return list(
            options["tensor"] @ np.append(theta, 1) @ np.column_stack([z, np.ones(len(z))]).T
        )

    return {
        "squared": lambda: kd.SquaredError(**linear),
        "absolute": lambda: kd.AbsoluteError(**linear),
        "pinball": lambda: kd.Pinball(options["quantile"], **linear),
        "huber": lambda: kd.Huber(options["delta"], **linear),
        "logistic": lambda: kd.Logistic(**linear),
        "hinge": lambda: kd.Hinge(**linear),
        "multinomial": lambda: kd.Multinomial(3, **linear),
        "quadratic": lambda: kd.QuadraticLinear(options["v"]),
        "mean_cvar": lambda: AnyMeanCVaR(options["alpha"], options["weight"], **limits),
        "newsvendor": lambda: kd.Newsvendor(options["holding"], options["backorder"], **limits),
        "piecewise": lambda: kd.PiecewiseLinear(pieces, 3, **limits),
        "smooth": lambda: kd.SmoothLoss(
            lambda t, z: ((z - t) ** 2).sum(axis=1),
            lambda t, z: 2 * (t - z),
            lambda t, z, w: 2 * w.sum() * np.eye(columns),
            columns,
            strong_convexity=2,
            **limits,
        ),
        "convex": lambda: kd.ConvexLoss(
            lambda t, z: (z[:, :-1] @ t[:-1] + t[-1] - z[:, -1]) ** 2, columns
        ),
    }[case.loss]()


def make_ball(case):
    radius, options, norm = case.radius, case.options, case.options.get("norm")
    return {
        "erm": lambda: None,
        "mmd": lambda: kd.MMDBall(
            radius, kernel=KERNELS[options["kernel"]](), extra_support=case.extra
        ),
        "support": lambda: kd.WassersteinBall(
            radius, norm=norm, order=options["order"], domain="support", extra_support=case.extra
        ),
        "space": lambda: kd.WassersteinBall(radius, norm=norm),
        "box": lambda: kd.WassersteinBall(radius, norm=norm, domain=kd.Box(*options["box"])),
        "order2": lambda: kd.WassersteinBall(radius, norm=norm, order=2),
        "neyman": lambda: kd.ChiSquareBall(radius),
        "pearson": lambda: kd.ChiSquareBall(radius, form="pearson"),
        "kl": lambda: kd.KLBall(radius),
        "cvar": lambda: kd.CVaRBall(radius),
        "tv": lambda: kd.TVBall(radius),
    }[case.ball]()


def _solve_copies(case):
    """Many copies of each row are the same problem, which the checker can afford."""
    kernel = kd.GaussianKernel(exact.bandwidth(case))
    data, weights = np.tile(case.data, (case.copies, 1)), np.tile(case.weights, case.copies)
    found = kd.solve(
        make_loss(case),
        data,
        kd.MMDBall(case.radius, kernel=kernel),
        sample_weight=weights,
        tol=case.tol,
        progress=False,
    )
    return replace(found, support=case.data, weights=found.weights.reshape(case.copies, -1).sum(0))


def solve(case, **options):
    if case.copies > 1:
        return _solve_copies(case)
    return kd.solve(
        make_loss(case),
        case.data,
        make_ball(case),
        sample_weight=case.weights,
        progress=False,
        **options,
    )


def _other_fits(case, solution):
    """ERM's theta, and ERM's under the worst-case weights on the data less a column or a row."""
    erm, found, case = None, [], replace(case, copies=1)
    if case.is_own:
        own, case = case, replace(case, is_own=False)
        with warnings.catch_warnings(action="ignore"), suppress(ValueError, kd.SolverError):
            found.append(solve(case).theta)
            erm = solve(replace(own, ball="erm", extra=None)).theta
    plain = replace(case, ball="erm", extra=None)
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, kd.SolverError):
        if case.loss not in LINEAR:
            erm = solve(plain).theta
            found.append(erm)
        if solution.weights is not None:
            plain = replace(plain, data=solution.support, weights=solution.weights.copy())
        if case.loss in LINEAR and case.seed % 2:
            plain.data = plain.data * (
                np.arange(plain.data.shape[1]) != case.seed % (plain.data.shape[1] - 1)
            )
        elif case.loss != "convex":
            plain.weights = plain.weights * (np.arange(len(plain.weights)) > 0)
        found.append(solve(plain).theta)
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, kd.SolverError):
        if case.coded and case.loss != "convex":
            weights = case.weights * ~np.isin(np.arange(len(case.data)), case.coded)
            found.append(solve(replace(case, weights=weights, extra=None)).theta)
    return found, erm


@contextmanager
def _winners(task, names):
    """Add the last solver that the log shows as accepted."""
    logger, handler = logging.getLogger("kerneldro"), BufferingHandler(10_000)
    level = logger.level
    logger.addHandler(handler), logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler), logger.setLevel(level)
    notes = [record.args for record in handler.buffer]
    names += [note[2] for note in notes if task in note and "accepted" in note][-1:]


def _worst_case_faults(case, solution, winners):
    """`worst_case` of the solution's theta has the same value, within both gaps."""
    with warnings.catch_warnings(action="ignore"), _winners("worst case", winners):
        worst = kd.worst_case(
            make_loss(case), solution.theta, case.data, make_ball(case), sample_weight=case.weights
        )
        if worst.lower_bound > solution.value + 1e-9 * abs(solution.value) + solution.gap:
            return [f"value {solution.value!r} is below worst_case's {worst.lower_bound!r}"]
    return []


def run(seed, codes=False, as_own=False, varied=False):
    case, start = replace(draw(seed, codes, varied), is_own=as_own), time.process_time()
    winners = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            with _winners("solve", winners):
                solution = solve(case)
        except (kd.SolverError, ValueError) as error:
            seconds, failed = time.process_time() - start, isinstance(error, kd.SolverError)
            has_cause = case.coded or {"huge row", "nearly collinear"} & set(case.flaws)
            if has_cause and "no lower bound can be trusted" in str(error):
                return Outcome(str(case), "refused", seconds, [], str(error))
            failed |= "round-off hides" in str(error)  # Such a refusal claims no cause.
            faults = [] if failed else checker.refusal_faults(case, str(error))
            return Outcome(
                str(case), "SolverError" if failed else "refused", seconds, faults, str(error)
            )
    seconds = time.process_time() - start
    strays = [
        f"warned: {each.message}" for each in caught if each.category is not kd.PrecisionWarning
    ]
    if case.ball in ("mmd", "support"):
        case, solution = without_unweighted_rows(case, solution)
    faults = checker.faults(case, solution, *_other_fits(case, solution), warned=bool(caught))
    if varied and case.ball != "erm" and case.copies == 1 and seed % 13 == 0:
        try:
            faults += _worst_case_faults(case, solution, winners)
        except kd.SolverError as error:
            return Outcome(str(case), "SolverError", seconds, faults, f"worst_case {error}")
    return Outcome(
        str(case),
        solution.solver,
        seconds,
        strays + faults,
        "".join(str(w.message) for w in caught),
        tuple(winners),
    )
