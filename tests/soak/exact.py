"""The cases' losses to 60 digits, from their definitions. Nothing here imports kerneldro."""

import decimal
from decimal import Decimal
from itertools import product

import numpy as np

from soak.cases import CLASSIFICATION, LINEAR, MOST_EXACT_ROWS

CONTEXT = decimal.Context(prec=60, Emin=-9999999, Emax=9999999)
ZERO = Decimal(0)


def exact(values):
    return np.frompyfunc(lambda value: Decimal(float(value)), 1, 1)(np.asarray(values, dtype=float))


def wide(values):
    """Decimals as NumPy's longest floats, to round-off in each."""
    high = np.asarray(values, dtype=float)
    return high.astype(np.longdouble) + np.asarray(values - exact(high), dtype=float)


def _log_sum_exp(values):
    top = max(values)
    return top + sum((value - top).exp() for value in values if value - top > -300).ln()


def _with_ones(points):
    return np.column_stack([points, np.full(len(points), Decimal(1))])


def _scores(case, theta, z):
    predictions = _with_ones(z[:, :-1]) @ theta.reshape(-1, z.shape[1]).T
    if case.loss == "multinomial":
        return predictions
    return (
        -z[:, -1] * predictions[:, 0]
        if case.loss in CLASSIFICATION
        else predictions[:, 0] - z[:, -1]
    )


def penalty(case, theta):
    if case.loss not in LINEAR:
        return ZERO
    slopes = exact(theta).reshape(-1, case.data.shape[1])[:, :-1]
    return Decimal(case.options["l2"]) * np.sum(slopes * slopes) / 2


def affine_pieces(case, theta, points):
    """For a loss that is a maximum of pieces affine in z: their values, and their slopes by row."""
    t, z, options = exact(theta), exact(points), case.options
    if case.loss in ("absolute", "pinball", "hinge"):
        tau = Decimal(options.get("quantile", 0))
        rates = {"absolute": (-1, 1), "pinball": (-tau, 1 - tau), "hinge": (0, 1)}[case.loss]
        is_hinge = case.loss == "hinge"
        slope = np.append(t[:-1], Decimal(int(is_hinge) - 1))
        slopes = np.outer(-z[:, -1] if is_hinge else np.ones(len(z), dtype=int), slope)
        scores = _scores(case, t, z) + is_hinge
        return np.array([r * scores + penalty(case, theta) for r in rates]), np.array(
            [r * slopes for r in rates]
        )
    if case.loss == "quadratic":
        offset = t - exact(options["v"])
        lines = [np.append(offset, offset @ offset / 2)]
    elif case.loss == "mean_cvar":
        weight = Decimal(options["weight"])
        ratio = weight / Decimal(options["alpha"])
        lines = [
            np.append(-t[:-1], weight * t[-1]),
            np.append(-(1 + ratio) * t[:-1], (weight - ratio) * t[-1]),
        ]
    elif case.loss == "newsvendor":
        choices = product(
            *zip(-exact(options["holding"]), exact(options["backorder"]), strict=True)
        )
        lines = [np.append(rates, -np.dot(rates, t)) for rates in map(np.array, choices)]
    else:
        lines = exact(options["tensor"]) @ np.append(t, Decimal(1))
    lines = np.array(lines)
    return lines @ _with_ones(z).T, np.repeat(lines[:, None, :-1], len(z), axis=1)


def losses(case, theta, points):
    t, z = exact(theta), exact(points)
    if case.loss == "smooth":
        return np.sum((z - t) ** 2, axis=1)
    if case.loss in ("squared", "convex"):
        plain = _scores(case, t, z) ** 2
    elif case.loss == "huber":
        delta = Decimal(case.options["delta"])
        plain = [
            r * r / 2 if r <= delta else delta * (r - delta / 2) for r in abs(_scores(case, t, z))
        ]
    elif case.loss == "logistic":
        plain = [_log_sum_exp([ZERO, score]) for score in _scores(case, t, z)]
    elif case.loss == "multinomial":
        plain = [
            _log_sum_exp(row) - row[int(y)]
            for row, y in zip(_scores(case, t, z), points[:, -1], strict=True)
        ]
    else:
        return affine_pieces(case, theta, points)[0].max(axis=0)
    return np.array(plain) + penalty(case, theta)


def steepest_slopes(case, theta, points):
    """Gradients in z, of which the longest is the loss's Lipschitz constant."""
    blocks = exact(theta).reshape(-1, points.shape[1]) if case.loss in LINEAR else None
    if case.loss == "multinomial":
        return np.array(
            [other[:-1] - blocks[int(y), :-1] for other in blocks for y in set(points[:, -1])]
        )
    if case.loss == "logistic":
        return blocks[:, :-1]
    if case.loss in ("huber", "squared"):
        return Decimal(case.options.get("delta", 1)) * np.append(blocks[0, :-1], Decimal(-1))[None]
    return affine_pieces(case, theta, points[:1])[1][:, 0]


def bandwidth(case):
    """The median as a double holds it, since that is the kernel's definition."""
    from scipy.spatial.distance import pdist

    distances = pdist(case.data[case.weights > 0])
    if not distances.any() and not (distances := pdist(case.support)).any():
        return 1.0
    return float(np.median(distances) or np.median(distances[distances > 0]))


def _long_gram(case, support):
    columns = support.T.astype(np.longdouble)
    squares = sum((each[:, None] - each) ** 2 for each in columns) / bandwidth(case) ** 2
    name = case.options["kernel"]
    s = squares if name == "gaussian" else np.sqrt(squares * (3 if name == "matern" else 1))
    return np.exp(-np.minimum(s, 300)) * (1 + s * (name == "matern") * (s < 300))


def gram(case, support):
    if len(case.data) > MOST_EXACT_ROWS:
        return _long_gram(case, support)
    z, matrix = exact(support) / Decimal(bandwidth(case)), np.full((len(support),) * 2, Decimal(1))
    for i, j in zip(*np.triu_indices(len(z), 1), strict=True):
        square = np.sum((z[i] - z[j]) ** 2)
        s = {"gaussian": lambda r: r, "laplace": Decimal.sqrt, "matern": lambda r: (3 * r).sqrt()}[
            case.options["kernel"]
        ](square)
        matrix[i, j] = matrix[j, i] = (
            ZERO if s > 300 else (-s).exp() * (1 + s * (case.options["kernel"] == "matern"))
        )
    return matrix
