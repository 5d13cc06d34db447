"""Build a case with the public interface, solve it, and hand the answer to the checker."""

import time
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint

import kerneldro as kd
from soak import checker
from soak.cases import LINEAR, draw
from soak.own_losses import own_loss

KERNELS = {"gaussian": kd.GaussianKernel, "laplace": kd.LaplaceKernel, "matern": kd.MaternKernel}


class Outcome(NamedTuple):
    case: str
    #: The solver's name, "refused", or "SolverError".
    ending: str
    seconds: float
    faults: list
    message: str = ""


def make_loss(case):
    options, columns, limits = case.options, case.data.shape[1], {}
    if "low" in options:
        limits["bounds"] = options["low"], options["high"]
    if "row" in options:
        limits["constraints"] = LinearConstraint(options["row"], *options["limits"])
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
        "mean_cvar": lambda: kd.MeanCVaR(options["alpha"], options["weight"]),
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


def solve(case, **options):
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
    erm, found = None, []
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


def run(seed, codes=False, as_own=False):
    case, start = replace(draw(seed, codes), is_own=as_own), time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            solution = solve(case)
        except (kd.SolverError, ValueError) as error:
            seconds, failed = time.process_time() - start, isinstance(error, kd.SolverError)
            failed |= "round-off hides" in str(error)  # Such a refusal claims no cause.
            faults = [] if failed else checker.refusal_faults(case, str(error))
            return Outcome(
                str(case), "SolverError" if failed else "refused", seconds, faults, str(error)
            )
    seconds = time.process_time() - start
    strays = [
        f"warned: {each.message}" for each in caught if each.category is not kd.PrecisionWarning
    ]
    faults = checker.faults(case, solution, *_other_fits(case, solution), warned=bool(caught))
    return Outcome(
        str(case),
        solution.solver,
        seconds,
        strays + faults,
        "".join(str(w.message) for w in caught),
    )
