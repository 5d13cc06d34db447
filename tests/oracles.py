"""Independent answers: textbook CVXPY programs that share no code with the library."""

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog
from scipy.spatial.distance import cdist, pdist

import kerneldro as kd

L2, QUANTILE = 0.05, 0.8
LOSSES = ["quadratic", "squared", "absolute", "pinball", "logistic", "hinge"]
BALLS = ["mmd", "space", "support", "neyman", "pearson", "kl"]
PAIRS = [(a, b) for a in LOSSES for b in BALLS if (a, b) != ("squared", "space")]


def make_loss(name, l2=L2, columns=3):
    return {
        "quadratic": lambda: kd.QuadraticLinear(np.full(columns, 0.7)),
        "squared": lambda: kd.SquaredError(l2=l2),
        "absolute": lambda: kd.AbsoluteError(l2=l2),
        "pinball": lambda: kd.Pinball(QUANTILE, l2=l2),
        "logistic": lambda: kd.Logistic(l2=l2),
        "hinge": lambda: kd.Hinge(l2=l2),
    }[name]()


def make_ball(name, radius, extra=None):
    return {
        "mmd": lambda: kd.MMDBall(radius, extra_support=extra),
        "space": lambda: kd.WassersteinBall(radius),
        "support": lambda: kd.WassersteinBall(radius, domain="support", extra_support=extra),
        "neyman": lambda: kd.ChiSquareBall(radius),
        "pearson": lambda: kd.ChiSquareBall(radius, form="pearson"),
        "kl": lambda: kd.KLBall(radius),
    }[name]()


def make_data(loss, rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2)) + 0.4
    y = x @ [1.0, -0.5] + rng.normal(size=rows)
    if loss in ("logistic", "hinge"):
        y = np.sign(y)
        y[:2] = 1, -1
    return np.column_stack([x, y])


def expression(name, theta, z, l2=L2):
    if name == "quadratic":
        return cp.sum_squares(theta - 0.7) / 2 + z @ (theta - 0.7)
    prediction, y = z[:, :-1] @ theta[:-1] + theta[-1], z[:, -1]
    return (
        l2 / 2 * cp.sum_squares(theta[:-1])
        + {
            "squared": cp.square(y - prediction),
            "absolute": cp.abs(y - prediction),
            "pinball": cp.abs(y - prediction) / 2 + (QUANTILE - 0.5) * (y - prediction),
            "logistic": cp.logistic(-cp.multiply(y, prediction)),
            "hinge": cp.pos(1 - cp.multiply(y, prediction)),
        }[name]
    )


def gaussian_gram(support, data):
    return np.exp(-cdist(support, support, "sqeuclidean") / np.median(pdist(data)) ** 2)


def gram_root(gram):
    values, vectors = np.linalg.eigh(gram)
    return vectors * np.sqrt(np.maximum(values, 0))


def _solved(objective, constraints=()):
    program = cp.Problem(objective, list(constraints))
    program.solve(solver="CLARABEL")
    assert program.status in ("optimal", "optimal_inaccurate")
    return program.value


def dro_value(loss, ball, radius, support, p, l2=L2, gram=None):
    """The dual program's optimum. `p` weights the support's first rows."""
    theta, n = cp.Variable(support.shape[1]), len(p)
    losses = expression(loss, theta, support, l2)
    level, price = cp.Variable(), cp.Variable(nonneg=True)
    if ball == "space":
        slope = theta - 0.7 if loss == "quadratic" else theta[:-1]
        if loss in ("absolute", "pinball"):
            slope = cp.hstack([slope, 1]) * (QUANTILE if loss == "pinball" else 1)
        return _solved(cp.Minimize(p @ losses + radius * cp.norm(slope)))
    if ball == "mmd":
        root = gram_root(gaussian_gram(support, support[:n]) if gram is None else gram)
        w = cp.Variable(len(support))
        value = level + p @ root[:n] @ w + radius * cp.norm(w)
        return _solved(cp.Minimize(value), [losses <= level + root @ w])
    s, t = cp.Variable(n), cp.Variable(len(support))
    value, constraints = level + price * radius + p @ s, [losses <= t]
    if ball == "support":
        costs = cdist(support[:n], support)
        constraints += [t - price * costs[i] <= level + s[i] for i in range(n)]
    elif ball == "kl":
        constraints += [t - level + cp.rel_entr(price * np.ones(n), s + price) <= 0]
    elif ball == "pearson":
        terms = [cp.quad_over_lin(cp.pos(t[i] - level + 2 * price), 4 * price) for i in range(n)]
        constraints += [cp.hstack(terms) - price <= s]
    else:
        terms = [cp.geo_mean(cp.hstack([price, price + level - t[i]])) for i in range(n)]
        constraints += [2 * price - 2 * cp.hstack(terms) <= s]
    return _solved(cp.Minimize(value), constraints)


def weighted_minimum(loss, support, q, l2=L2):
    return _solved(cp.Minimize(q @ expression(loss, cp.Variable(support.shape[1]), support, l2)))


def distance(ball, data, p, support, q):
    """How far the distribution (support, q) is from (data, p)."""
    if ball == "mmd":
        change = q - np.pad(p, (0, len(q) - len(p)))
        return np.sqrt(max(change @ gaussian_gram(support, data[p > 0]) @ change, 0))
    if ball in ("space", "support"):
        n, m = len(p), len(q)
        sums = np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))[:-1]])
        tight = {"primal_feasibility_tolerance": 1e-10}
        marginals = np.concatenate([p, q[:-1]])
        return linprog(cdist(data, support).ravel(), A_eq=sums, b_eq=marginals, options=tight).fun
    assert not q[p == 0].any()
    if ball == "kl":
        return q[q > 0] @ np.log(q[q > 0] / p[q > 0])
    p, q = p[p > 0], q[p > 0]
    return np.sum((q - p) ** 2 / (q if ball == "neyman" else p))


def assert_evidence(solution, loss, ball, data, p=None, tol=1e-8):
    """The checks that every solver must pass, made from the solution's public fields alone."""
    p = np.full(len(data), 1 / len(data)) if p is None else p
    erm = kd.solve(loss, data, sample_weight=p)
    size = max(p @ np.abs(loss(erm.theta, data)), abs(solution.value))
    assert 0 <= solution.gap <= tol * size
    if solution.weights is None:
        assert ball == "space"
        return
    q, losses = solution.weights, loss(solution.theta, solution.support)
    np.testing.assert_array_equal(solution.support[: len(data)], data)
    assert q.min() >= 0
    assert abs(q.sum() - 1) < 1e-12
    assert distance(ball, data, p, solution.support, q) <= solution.radius * (1 + 1e-7) + 5e-8
    assert abs(q @ losses - solution.value) <= 3 * tol * size
    if ball == "mmd" and solution.radius:
        assert (solution.majorant(solution.support) >= losses - tol * size).all()
