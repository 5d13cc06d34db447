"""Judge a solution from its public fields alone. Nothing here imports kerneldro."""

import decimal

import numpy as np
from scipy.optimize import linprog

from soak import adversaries, exact
from soak.cases import CLASSIFICATION, LINEAR, REGRESSION
from soak.rivals import is_feasible, rivals

EPS = np.finfo(float).eps
#: Relative to the mean size of the losses: a hundredth of the tolerance.
ROUND_OFF = 1e-10
DEPENDENT = {"nearly constant", "collinear", "nearly collinear", "few rows"}


def _last_bits(case, theta, points):
    """How much each row's loss moves when the terms that make it change in their last bits."""
    z, t = np.abs(points), np.abs(theta)
    if case.loss in (*LINEAR, "convex"):
        error = EPS * (z[:, :-1] @ t.reshape(-1, z.shape[1]).max(axis=0)[:-1] + t.max() + z[:, -1])
        if case.loss in ("squared", "convex", "huber"):
            residuals = np.abs(points[:, :-1] @ theta[:-1] + theta[-1] - points[:, -1])
            return error * np.minimum(2 * residuals + 16 * error, case.options.get("delta", np.inf))
        return error
    if case.loss in ("smooth", "quadratic"):
        away = (
            np.abs(points - theta)
            if case.loss == "smooth"
            else z + np.abs(theta - case.options["v"])
        )
        return EPS * (
            (away + EPS * t) * (z * (case.loss == "smooth") + t + np.abs(case.options.get("v", 0)))
        ).sum(axis=1)
    if case.loss == "piecewise":
        return EPS * (
            np.column_stack([z, np.ones(len(z))])
            @ (np.abs(case.options["tensor"]) @ np.append(t, 1)).T
        ).max(axis=1)
    rate = 10 if case.loss == "newsvendor" else 2 * case.options["weight"] / case.options["alpha"]
    return EPS * rate * ((z + t).sum(axis=1) if case.loss == "newsvendor" else z @ t[:-1] + t[-1])


def _distribution_faults(case, solution, gram):
    support, q = solution.support, solution.weights
    if (
        q.min() < 0
        or abs(q.sum() - 1) > 1e-12
        or not np.array_equal(support[: len(case.data)], case.data)
    ):
        yield "the weights are no distribution on the data"
    elif case.ball == "mmd":
        distance = float(adversaries.mmd(gram, q, case))
        if distance > case.radius * (1 + 1e-9) + 2 * EPS:
            yield f"the distribution is at an MMD of {distance!r}"
    elif case.ball in ("support", "space", "box", "order2"):
        low, high = case.options["box"] if case.ball == "box" else (-np.inf, np.inf)
        movable = support[:, :-1] if case.loss in CLASSIFICATION else support
        if (excess := adversaries.transport_excess(case, support, q)) > 0:
            yield f"the transport costs {float(excess):.1e} too much"
        if (movable < low).any() or (movable > high).any():
            yield "the distribution leaves the box"
    else:
        used, name = case.weights > 0, case.ball.replace("erm", "tv")
        distance = adversaries.divergence(
            name, q[used].astype(np.longdouble), adversaries.centre(case)[used]
        )
        if q[~used].any() or distance > case.radius * (1 + 1e-9) + 1e-14:
            yield f"the distribution is at a distance of {float(distance)!r}"


def faults(case, solution, others=(), erm_theta=None, warned=False):
    """Each way in which the solution is false. `others` are decisions to try against it."""
    with decimal.localcontext(exact.CONTEXT):
        return list(_faults(case, solution, others, erm_theta, warned))


def _faults(case, solution, others, erm_theta, warned):
    theta, gram = solution.theta, exact.gram(case, case.support) if case.ball == "mmd" else None
    support, q = solution.support, solution.weights
    if q is None:
        support, q = case.data, case.weights / case.weights.sum()
    else:
        yield from _distribution_faults(case, solution, gram)
    if not is_feasible(case, theta, slack=1e-10):
        yield "theta breaks its constraints"
    losses, last_bits = (
        exact.wide(exact.losses(case, theta, support)),
        _last_bits(case, theta, support),
    )
    in_doubles, is_estimate = (
        case.is_own or case.loss not in LINEAR,
        case.is_own or case.loss == "convex",
    )
    # The user's own function is evaluated in doubles. Linear models have no such excuse.
    noise = (
        8
        * last_bits[(q > 0) | (np.pad(case.weights, (0, len(q) - len(case.weights))) > 0)].max()
        * in_doubles
    )
    slack = (
        ROUND_OFF * max(q @ np.abs(losses), abs(solution.value))
        + noise
        + 1e-2 * _floor(case, theta)
    )
    worst = max(adversaries.worst_case(case, theta, gram, q), q @ losses)
    if worst > solution.value + slack:
        yield f"value {solution.value!r} is below theta's worst case, {float(worst)!r}"

    allowance = 100 if is_estimate or case.ball == "box" else 1
    scale = abs(solution.value)
    if erm_theta is not None:
        scale = max(
            scale,
            adversaries.centre(case) @ np.abs(exact.wide(exact.losses(case, erm_theta, case.data))),
        )
    if (is_estimate or case.loss == "smooth") and erm_theta is not None:
        scale = max(
            scale, 1e-3 * np.median(exact.wide(exact.losses(case, erm_theta, case.support)))
        )
    allowed = allowance * (
        1.001 * case.tol * scale + _floor(case, theta) + 32 * np.median(last_bits[q > 0])
    )
    if solution.gap < 0 or (solution.gap > allowed and not warned):
        yield f"the gap is {solution.gap:.1e}, and {float(allowed):.1e} is allowed"
    if (
        case.ball != "order2"
        and solution.weights is not None
        and q @ losses < solution.value - 3 * max(allowed, solution.gap) - 8 * q @ last_bits
    ):
        yield f"the distribution's loss is only {float(q @ losses)!r}, against {solution.value!r}"

    if not solution.lower_bound_proved and (warned or not is_estimate):
        if not warned:
            yield "the lower bound is not proved, and nothing says why"
        return
    slack += allowed * (not solution.lower_bound_proved)
    for rival in rivals(case, theta, support, q, others, np.random.default_rng(case.seed)):
        # The returned distribution clears most rivals, and spares the search for a worse one.
        reached = q @ exact.wide(exact.losses(case, rival, support))
        # A column that depends on the others to its last bits counts as dependent.
        excuse = slack + (16 if solution.lower_bound_proved else 64) * (
            q @ _last_bits(case, rival, support)
        ) * bool(DEPENDENT & set(case.flaws) or in_doubles)
        if reached < solution.lower_bound - excuse:
            reached = max(reached, adversaries.worst_case(case, rival, gram, q))
        if reached < solution.lower_bound - excuse:
            yield f"lower bound {solution.lower_bound!r} is beaten by {float(reached)!r}"
            return


def _floor(case, theta):
    """The documented floor of the gap, with a margin."""
    rows = case.support if case.ball in ("mmd", "support") else case.data[case.weights > 0]
    if case.loss in CLASSIFICATION:
        return 1e-13
    if case.loss in REGRESSION or case.loss == "convex":
        deviations = np.abs(rows[:, -1] - np.sort(rows[:, -1])[len(rows) // 2])
        residual = 2e-13 * (
            np.median(deviations[deviations > 0]) if deviations.any() else abs(rows[0, -1]) or 1
        )
        return residual * (residual if case.loss in ("squared", "huber") else 1)
    if case.loss in ("quadratic", "smooth"):
        return 2e-14 * (np.median(np.mean(rows**2, axis=1)) or 1)
    entry = np.median(np.abs(rows[rows != 0]) if rows.any() else 1)
    if case.loss == "mean_cvar":
        # A riskless asset leaves no terms at theta. Equal weights then give their size.
        rate = 1 + case.options["weight"] / case.options["alpha"]
        entry = max(entry, rate * np.median(np.abs(rows.mean(axis=1))))
    return 1e3 * np.median(_last_bits(case, theta, rows)) + 1e-13 * entry


def refusal_faults(case, message):
    """A refusal must name something that is so."""
    used = case.data[case.weights > 0]
    if "has no minimum here" in message and _has_falling_margins(
        case, case.support if case.extra is not None else used
    ):
        return []
    return [f"refused: {message}"]


def _has_falling_margins(case, rows):
    from_labels = rows[:, -1] if case.loss == "multinomial" else (rows[:, -1] + 1) / 2
    classes = np.eye(3 if case.loss == "multinomial" else 2)
    if len(set(from_labels)) < len(classes):
        return True
    if case.options["l2"] or case.ball == "space":
        return False
    centred = rows[:, :-1] - np.median(rows[:, :-1], axis=0)
    # Last bits may count or not, and no one scaling shows every direction beside a huge row.
    return any(
        _finds_direction(each, size, from_labels, classes)
        for each in (centred * (np.abs(centred) > 16 * EPS * np.abs(rows[:, :-1])), centred)
        for size in (np.median, np.max)
    )


def _finds_direction(centred, size, from_labels, classes):
    spreads = [size(np.abs(column[column != 0])) if column.any() else 1 for column in centred.T]
    design = np.column_stack([centred / spreads, np.ones(len(centred))])
    left, singular, _ = np.linalg.svd(
        design / np.linalg.norm(design, axis=1, keepdims=True), full_matrices=False
    )
    design = left[:, singular > 1e-13]
    margins = np.array(
        [
            np.kron(other - classes[int(y)], row)
            for row, y in zip(design, from_labels, strict=True)
            for other in classes
        ]
    )
    found = linprog(margins.sum(axis=0), A_ub=margins, b_ub=np.zeros(len(margins)), bounds=(-1, 1))
    return found.status != 0 or found.fun < -1e-9
