"""Other decisions, to beat a lower bound with. Nothing here imports kerneldro."""

import numpy as np

from soak.cases import CLASSIFICATION, REGRESSION


def is_feasible(case, theta, slack=0.0):
    options = case.options
    low, high = options.get("low", -np.inf), options.get("high", np.inf)
    rows = [(options["row"], *options["limits"])] if "row" in options else []
    if case.loss == "newsvendor":
        low = 0
    if case.loss == "mean_cvar":
        low, rows = (
            np.append(np.zeros(len(theta) - 1), -np.inf),
            [(np.arange(len(theta)) < len(theta) - 1, 1, 1)],
        )
    if "huge" in options:
        rows.append((options["loose_row"], -options["huge"], options["huge"]))
    for row, least, most in rows:
        noise = (slack + 1e-15) * (np.abs(row) @ np.abs(theta))
        if row @ theta + noise < least or row @ theta - noise > most:
            return False
    return bool(np.isfinite(theta).all() and (low <= theta).all() and (theta <= high).all())


def _reweighted_fit(case, rows, weights, columns):
    """Minimise a linear model's loss by repeated least squares, on some of the features."""
    middle = np.median(rows[:, columns], axis=0)
    spread = np.sqrt(weights @ (rows[:, columns] - middle) ** 2) + 1e-300
    design, y = (
        np.column_stack([(rows[:, columns] - middle) / spread, np.ones(len(rows))]),
        rows[:, -1],
    )
    ridge = np.diag(np.append(np.sqrt(case.options.get("l2", 0)) / spread, 0))
    fit, tau = np.zeros(design.shape[1]), case.options.get("quantile", 0.5)
    for _ in range(2 if case.loss in ("squared", "convex") else 40):
        prediction = design @ fit
        if case.loss == "logistic":
            wrong = 1 / (1 + np.exp(np.clip(y * prediction, -30, 300)))
            curvature, slope = wrong * (1 - wrong) + 1e-12, -y * wrong
        elif case.loss == "hinge":
            curvature = 0.5 / np.maximum(np.abs(1 - y * prediction), 1e-10)
            slope = -y * (0.5 + curvature * (1 - y * prediction))
        else:
            size = np.maximum(
                np.abs(prediction - y), case.options.get("delta", 1e-12 * np.abs(y).max() + 1e-300)
            )
            curvature = {
                "huber": case.options.get("delta", 1) / size,
                "absolute": 1 / size,
                "pinball": 0.5 / size,
            }.get(case.loss, 2 + 0 * y)
            slope = curvature * (prediction - y) + (0.5 - tau)
        root = np.sqrt(weights * curvature)
        matrix = np.vstack([root[:, None] * design, ridge])
        if not np.isfinite(matrix).all():
            break
        sizes = np.linalg.norm(matrix, axis=0) + 1e-300
        fit = (
            fit
            - np.linalg.lstsq(
                matrix / sizes, np.append(root * slope / curvature, ridge @ fit), rcond=1e-14
            )[0]
            / sizes
        )
    theta = np.zeros(rows.shape[1])
    theta[columns], theta[-1] = fit[:-1] / spread, fit[-1] - middle @ (fit[:-1] / spread)
    return theta


def rivals(case, theta, support, weights, others, rng):
    """Fits of the same data, less a column or a row; `others`; and steps from theta toward them."""
    found = list(others)
    with np.errstate(all="ignore"):
        if case.loss in (*REGRESSION, *CLASSIFICATION[:2], "convex"):
            features = np.arange(support.shape[1] - 1)
            without_row = weights * (
                np.arange(len(weights)) != np.abs(support).sum(axis=1).argmax()
            )
            for q, columns in [
                (weights, features),
                (without_row, features),
                (weights, np.delete(features, rng.integers(len(features)))),
            ]:
                try:
                    found.append(_reweighted_fit(case, support, q, columns))
                except np.linalg.LinAlgError:
                    continue
        elif case.loss in ("quadratic", "smooth"):
            found.append(
                case.options["v"] - weights @ support
                if case.loss == "quadratic"
                else weights @ support
            )
        elif case.loss == "mean_cvar":
            found.append(np.append(np.eye(len(theta) - 1)[rng.integers(len(theta) - 1)], theta[-1]))
        found += [theta + 1e-3 * (other - theta) for other in found]
        found += [theta * (1 + size * rng.normal(size=len(theta))) for size in (1e-2, 1e-5)]
        found += [2 * theta, 0 * theta]
        clipped = [
            np.clip(each, case.options.get("low", -np.inf), case.options.get("high", np.inf))
            for each in found
        ]
        return [each for each in clipped if np.abs(each).max() < 1e100 and is_feasible(case, each)]
