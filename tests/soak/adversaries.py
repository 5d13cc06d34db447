"""Distances and worst cases in extended precision. Nothing here imports kerneldro."""

from decimal import Decimal

import clarabel
import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from soak import exact

DUAL = {1: np.inf, 2: 2, np.inf: 1}
Wide = np.longdouble


def centre(case, length=None):
    p = case.weights.astype(Wide) / case.weights.sum()
    return np.pad(p, (0, (length or len(p)) - len(p)))


def lengths(vectors, norm):
    sizes = np.abs(vectors)
    return (
        sizes.max(axis=-1)
        if norm == np.inf
        else (sizes ** int(norm)).sum(axis=-1) ** (1 / Wide(norm))
    )


def _least_over_price(bound, low, high):
    """Minimise a convex function of the price, given as price -> (value, slope)."""
    best = bound(low)[0]
    for _ in range(90):
        price = low + (high - low) / 1e4 if high > 1e4 * low else (low + high) / 2
        value, slope = bound(price)
        best, (low, high) = min(best, value), (low, price) if slope > 0 else (price, high)
    return best


def divergence(name, q, p):
    ratio = q / p
    if name == "cvar":
        return ratio.max() - 1
    if name == "tv":
        return np.abs(q - p).sum() / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        if name == "kl":
            return p @ np.where(ratio > 0, ratio * np.log(ratio) - (ratio - 1), 1)
        return p @ ((ratio - 1) ** 2 / (ratio if name == "neyman" else 1))


def _tilted(name, p, losses, radius):
    """The weights that favour high losses as much as the radius allows."""
    shortfall, low, high, best = losses.max() - losses, Wide(-200), Wide(200), p
    shortfall = shortfall / (shortfall.max() or 1)
    for _ in range(70):
        middle = (low + high) / 2
        t = shortfall / np.exp(middle)
        q = p * (
            np.exp(-t)
            if name == "kl"
            else np.maximum(1 - t, 0)
            if name == "pearson"
            else (1 + t) ** -0.5
        )
        q /= q.sum()
        low, high, best = (
            (low, middle, q) if divergence(name, q, p) <= radius else (middle, high, best)
        )
    return best


def _reweighted(case, losses):
    p, radius = centre(case)[case.weights > 0], Wide(case.radius)
    if case.ball == "erm":
        return p @ losses
    if case.ball not in ("cvar", "tv"):
        return _tilted(case.ball, p, losses, radius) @ losses
    # The dual is piecewise linear in the level, so one of the losses is the best level.
    excess = np.array([np.maximum(losses - level, 0) @ p for level in losses])
    if case.ball == "cvar":
        return (losses + (1 + radius) * excess).min()
    return min(radius, 1) * losses.max() + (max(1 - radius, 0) * losses + excess).min()


def costs(case, support):
    differences = case.data[case.weights > 0, None].astype(Wide) - support
    order = 2 if case.ball == "order2" else case.options.get("order", 1)
    return lengths(differences, case.options["norm"]) ** order, Wide(case.radius) ** order


def _on_support(case, losses):
    (cost, budget), p = costs(case, case.support), centre(case)[case.weights > 0]

    def bound(price):
        gains = losses - price * cost
        return price * budget + p @ gains.max(axis=1), budget - p @ cost[
            np.arange(len(p)), gains.argmax(axis=1)
        ]

    return _least_over_price(
        bound, Wide(0), 2 * np.ptp(losses) / cost[cost > 0].min(initial=np.inf)
    )


def _best_moves(rates, rooms, price, norm):
    """Try the moves among which the best must be. Return the best gain, and its length."""
    finite = np.where(np.isinf(rooms), 0, rooms)
    if norm == 1:
        moves = (finite * (rates > price))[None]
    elif norm == np.inf:
        moves = np.minimum(rooms, np.moveaxis(finite, -1, 0)[..., None])
    else:
        # Columns reach their walls in order. The others move along their rates.
        turns = np.where(rates > 0, rooms / np.where(rates > 0, rates, 1), np.inf)
        stopped = (turns <= np.moveaxis(turns, -1, 0)[..., None]) & np.isfinite(turns)
        left = price**2 - (rates**2 * ~stopped).sum(axis=-1)
        speed = lengths(finite * stopped, 2) / np.sqrt(
            np.maximum(left, price**2 * Wide(1e-18) + Wide(1e-300))
        )
        moves = np.where(stopped, finite, np.minimum(rooms, speed[..., None] * rates))
    distances = lengths(moves, norm)
    # A very long move must not gain by round-off alone.
    gains = (moves * rates).sum(axis=-1) - price * distances * (1 + 8 * np.finfo(Wide).eps)
    best = gains.argmax(axis=0)[None]
    gain, distance = (np.take_along_axis(each, best, 0)[0] for each in (gains, distances))
    return np.maximum(gain, 0), distance * (gain > 0)


def _on_box(case, theta, rows):
    (low, high), norm, p = case.options["box"], case.options["norm"], centre(case)[case.weights > 0]
    pieces, slopes = map(exact.wide, exact.affine_pieces(case, theta, rows))
    slopes, z = slopes[..., : len(low)], rows[:, : len(low)].astype(Wide)
    rates, rooms = np.abs(slopes), np.where(slopes > 0, high - z, z - low)

    def bound(price):
        gains, distances = _best_moves(rates, rooms, price, norm)
        best = (pieces + gains).argmax(axis=0), np.arange(len(p))
        return price * case.radius + p @ (pieces + gains)[best], case.radius - p @ distances[best]

    least, most = (lengths(each, DUAL[norm]).max() for each in (rates * np.isinf(rooms), rates))
    return min(_least_over_price(bound, least, most), bound(most)[0])


def mmd(gram, weights, case):
    if gram.dtype == Wide:
        change = weights / weights.astype(Wide).sum() - centre(case, len(weights))
        return np.sqrt(max(change @ gram @ change, 0))
    change = exact.exact(weights)
    p = exact.exact(np.pad(case.weights, (0, len(weights) - len(case.weights))))
    change = change / change.sum() - p / p.sum()
    return max(change @ gram @ change, Decimal(0)).sqrt()


def _in_mmd_ball(case, gram, losses):
    """A mean loss that a distribution in the ball really has: Clarabel's, drawn in if need be."""
    left, columns = gram.copy(), []
    while (pivot := max(left.diagonal())) > Decimal("1e-36"):
        columns.append(left[left.diagonal().argmax()] / pivot.sqrt())
        left = left - np.outer(columns[-1], columns[-1])
    features, p, size = np.array(columns, dtype=float), centre(case, len(gram)), len(gram)
    gains = np.asarray((losses - p @ losses) / (np.ptp(losses) or 1), dtype=float)
    step = min(1.0, case.radius**0.5)
    rows = np.vstack([np.ones(size), -np.eye(size), np.zeros(size), -features * step / case.radius])
    limits = np.concatenate([[0], p.astype(float) / step, [1], np.zeros(len(features))])
    cones = [
        clarabel.ZeroConeT(1),
        clarabel.NonnegativeConeT(size),
        clarabel.SecondOrderConeT(1 + len(features)),
    ]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = (
        False,
        *[1e-11] * 3,
    )
    found = clarabel.DefaultSolver(
        sparse.csc_matrix((size, size)), -gains, sparse.csc_matrix(rows), limits, cones, settings
    ).solve()
    q = np.maximum(p.astype(float) + step * np.nan_to_num(found.x), 0)
    share = min(Decimal(case.radius) / (mmd(gram, q, case) or Decimal(1)), 1)
    return p @ losses + Wide(str(share)) * (q.astype(Wide) / q.astype(Wide).sum() - p) @ losses


def _climbed(case, gram, losses, q):
    """The best mean loss of some weights in the ball near q, for a matrix too large to factor."""
    p, q, best = centre(case, len(gram)), q / q.astype(Wide).sum(), -np.inf
    witness = gram @ (q - p)
    # At the worst case the losses are affine in the witness where q > 0, and lower elsewhere.
    deviations, gains = witness - q @ witness, losses - q @ losses
    gains = gains - deviations * (q @ (gains * deviations)) / (q @ deviations**2 or 1)
    toward_best = (np.arange(len(q)) == gains.argmax()) - q
    tilts = [each / (np.abs(each[q > 0]).max() or 1) for each in (gains, losses - q @ losses)]
    for direction in (toward_best, *(q * (each - q @ each) / 2 for each in tilts)):
        image = gram @ direction
        for step in np.geomspace(1e-6, 1, 13):
            change = q - p + step * direction
            distance = np.sqrt(max(change @ (witness + step * image), 0))
            best = max(best, p @ losses + change @ losses / max(distance / case.radius, 1))
    return best


def worst_case(case, theta, gram=None, start=None):
    """The worst case of theta. For MMD it is only a value that the worst case reaches."""
    rows, p = case.data[case.weights > 0], centre(case)[case.weights > 0]
    if case.ball == "box":
        return _on_box(case, theta, rows)
    if case.ball in ("mmd", "support"):
        losses = exact.wide(exact.losses(case, theta, case.support))
        if case.ball == "mmd" and gram.dtype == Wide:
            return _climbed(case, gram, losses, start)
        return _in_mmd_ball(case, gram, losses) if case.ball == "mmd" else _on_support(case, losses)
    losses = exact.losses(case, theta, rows)
    if case.ball not in ("space", "order2"):
        return _reweighted(case, exact.wide(losses))
    rise = (
        case.radius
        * lengths(
            exact.wide(exact.steepest_slopes(case, theta, rows)), DUAL[case.options["norm"]]
        ).max()
    )
    if case.ball == "space":
        return p @ exact.wide(losses) + rise
    penalty = exact.penalty(case, theta)
    return (np.sqrt(p @ np.abs(exact.wide(losses - penalty))) + rise) ** 2 + Wide(str(penalty))


def transport_excess(case, support, weights):
    """How far the cost of reaching this distribution surely lies above the budget.

    Potentials come from a linear program in doubles. Any potentials give a true lower bound.
    """
    used, p = weights > 0, centre(case)[case.weights > 0]
    (cost, budget), q = costs(case, support[used]), weights[used].astype(Wide)
    unit = np.median(cost[cost > 0]) if cost.any() else 1
    sums = sparse.vstack(
        [
            sparse.kron(sparse.eye(len(p)), np.ones(len(q))),
            sparse.kron(np.ones(len(p)), sparse.eye(len(q))),
        ]
    )
    capped = np.minimum(cost / unit, 1e12).astype(float).ravel()
    found = linprog(capped, A_eq=sums, b_eq=np.concatenate([p, q]).astype(float))
    potentials = np.zeros(len(p)) if found.status else unit * found.eqlin.marginals[: len(p)]
    others = (cost - potentials[:, None]).min(axis=0)
    noise = 1e-15 * (p @ np.abs(potentials) + q @ np.abs(others) + unit)
    return p @ potentials + q @ others - noise - budget * (1 + 1e-9)
