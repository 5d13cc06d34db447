"""What all linear models share: their coordinates, and the last bits of their coefficients."""

import math
from typing import NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics import accurate
from kerneldro.numerics.rows import LEAST_WIDTH, RowMatrix
from kerneldro.numerics.tolerances import EPS
from kerneldro.numerics.whitening import VERY_FAR, Whitening, aligned, whiten

#: Beyond this, each matrix of a row and a column for each feature takes over 800 MB.
MOST_COLUMNS = 10_000


class Dropped(NamedTuple):
    """Directions of θ that the coordinates take to change nothing, or too little to use."""

    #: One entry of θ for each.
    entries: list[int]
    #: For an answer whose lower bound holds only with those entries fixed.
    warning: str
    #: True if some are known to be more than round-off.
    is_doubtful: bool
    #: True if a penalty, or a ball that moves the rows, should see them anyway.
    is_penalised: bool = False


class Design(NamedTuple):
    #: Directions of (coefficients, intercept), one in each column.
    basis: Array
    #: How much each direction changes a typical prediction, or 1 if it does not matter.
    seen: Array
    dropped: Dropped | None
    is_mixed: bool


def predictions(features: Array, thetas: Array) -> Array:
    """Return the predictions of each column of `thetas`, whose last row has the intercepts."""
    return accurate.affine(features, thetas[:-1], thetas[-1])


def design(
    features: Array,
    *,
    in_full: bool,
    penalties: Array,
    fits_all_rows: bool,
    whitened: bool,
) -> Design:
    """Choose a linear model's coordinates.

    `in_full` keeps the directions that change no prediction. `penalties` times the coefficients is
    the size of any penalty, in the predictions' units.
    """
    rows, columns = features.shape
    if columns >= max(2 * rows, LEAST_WIDTH) and penalties.all() and not (in_full or whitened):
        return _in_row_space(features, float(penalties.min()), fits_all_rows)
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"a linear model takes at most {MOST_COLUMNS:,} features; got {columns:,}. It takes "
            "more with l2 > 0, half as many rows as features, no limits on theta, and no "
            "Wasserstein ball on a box or in another norm than 2."
        )
    held = (penalties > 0) & in_full
    found = whiten(features, np.abs(features), centred=True, always=whitened, held=held)

    def penalised(directions: Array) -> Array:
        return penalties[:, None] * directions[: len(penalties)]

    def with_intercepts(slopes: Array) -> Array:
        return np.vstack([slopes, -found.centre @ slopes])

    intercept = np.append(np.zeros(features.shape[1]), 1.0)
    # Shortening spreads a huge coefficient over columns that are dependent only to round-off.
    seen = (
        found.seen if in_full or (whitened and not penalties.any()) else found.shortest(found.seen)
    )
    basis = np.column_stack([intercept, with_intercepts(seen)])
    rescale = fits_all_rows and (found.is_mixed or not held.any())
    has_far_rows = found.row_weights.min() < (1 if rescale else VERY_FAR)
    if has_far_rows:
        basis = aligned(basis, predictions(features, basis), rescale=rescale)
    null = with_intercepts(found.null[:, : None if in_full else 0])
    doubtful = with_intercepts(found.doubtful if in_full else found.shortest(found.doubtful))
    sizes = np.abs(predictions(features, doubtful)).mean(axis=0)
    # A penalty that forbids the huge coefficient which such a direction needs leaves no doubt.
    is_sure = (np.linalg.norm(penalised(doubtful), axis=0) > 1e4 * sizes).all()
    lost = dropped("column", found)
    if lost and is_sure and (doubtful.size or penalised(found.null).any()):
        lost = lost._replace(is_penalised=True)
    unseen = np.column_stack([null, doubtful]) if is_sure or in_full else null
    seen = np.append(
        np.ones(basis.shape[1]),
        unseen_sizes(penalised(unseen)) if is_sure else np.ones(unseen.shape[1]),
    )
    return Design(np.column_stack([basis, unseen]), seen, lost, found.is_mixed or has_far_rows)


def _in_row_space(features: Array, penalty: float, fits_all_rows: bool) -> Design:
    """Choose coordinates in the span of the centred rows, where a ridge puts the optimum."""
    centre = features.mean(axis=0)
    axes, upper = np.linalg.qr((features - centre).T)
    found = design(
        upper.T,
        in_full=False,
        penalties=np.full(len(upper), penalty),
        fits_all_rows=fits_all_rows,
        whitened=True,
    )
    slopes = axes @ found.basis[:-1]
    return Design(np.vstack([slopes, found.basis[-1] - centre @ slopes]), found.seen, None, True)


def entry_sizes(points: Array) -> Array:
    """Return the most that each coefficient, and the intercept, does to a prediction."""
    return np.append(np.abs(points[:, :-1]).max(axis=0), 1.0)


def unseen_sizes(penalised: Array) -> Array:
    """Return `seen` for directions that the data does not see. Any penalty sets their length."""
    return np.where(penalised.any(axis=0), 1e-8, 1.0)


def dropped(noun: str, found: Whitening) -> Dropped | None:
    if not found.explained:
        return None
    combinations = found.null[:, np.count_nonzero(found.null, axis=0) > 1]
    places = found.doubtful_columns or np.flatnonzero(combinations.any(axis=1)).tolist()
    listed = ", ".join(map(str, places))
    state = (
        f"{noun} {listed} is so nearly constant"
        if len(places) == 1
        else (f"{noun}s {listed} are so nearly collinear or constant")
    )
    warning = (
        f"{state} (counting from 0) that what is left cannot be told from round-off, and was not "
        "used. A huge coefficient on it might do better, so the lower bound is not proved. Remove "
        f"a {noun}, or centre or difference them yourself."
    )
    return Dropped(found.explained, warning, bool(found.doubtful_columns))


def penalty_sizes(ridge: float, reach: Array) -> Array:
    """Return each coefficient's part in a ridge penalty's root, and in the gain from a move."""
    return np.hypot(math.sqrt(ridge), reach)


def penalty_rows(ridge: float, reach: Array) -> RowMatrix:
    """Return `penalty_sizes` as rows for θ."""
    return RowMatrix.of_singles(penalty_sizes(ridge, reach), np.arange(len(reach)), len(reach) + 1)


def prediction_round_off(features: Array, theta: Array) -> Array:
    return 2 * EPS * (np.abs(features) @ np.abs(theta[:-1]) + abs(theta[-1]))
