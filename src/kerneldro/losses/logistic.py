"""The logistic loss."""

from typing import Any

import numpy as np
import scipy

from kerneldro.inputs.checks import Array
from kerneldro.losses.linear_model import LinearLoss, ScorePieces


class Logistic(LinearLoss):
    """l = ln(1 + exp(−y·prediction)) + (l2/2)‖coefficients‖², for labels y = ±1.

    Parameters
    ----------
    l2, bounds, constraints
        The penalty's weight, and limits on θ, as in `LinearLoss`.

    Raises
    ------
    ValueError
        For a negative `l2`, or limits of the wrong form; when it is solved, for a label other than
        ±1, or for separable classes with no `l2`, which have no fit.

    Examples
    --------
    >>> Logistic()([0.0, 0.0], [[3.0, 1.0]]).round(4)  # ln 2
    array([0.6931])
    """

    slope_range = (0.0, 1.0)
    margin = 0.0

    def why_unattained(self) -> str:
        if self.l2:
            return "the logistic loss has no minimum here, since the rows have only one class"
        return (
            "the logistic loss has no minimum here: either there is only one class, or the "
            "classes are separable (wholly or in part) and need a penalty such as Logistic(l2=0.01)"
        )

    def pieces(self, scores: Array) -> Array:
        return np.logaddexp(0, scores)[None]

    def slopes(self, scores: Array) -> Array:
        return scipy.special.expit(scores)[None]

    def curvature(self, scores: Array) -> Array:
        return scipy.special.expit(scores) * scipy.special.expit(-scores)

    def conic(self, scores: Any) -> Any:
        import cvxpy as cp

        return cp.logistic(scores)

    def margin_rows(self, points: Array) -> Array:
        """Return each margin's gradient in θ, but for its sign."""
        return np.column_stack([points[:, :-1], np.ones(len(points))])

    def tails(self, form: ScorePieces, x: Array) -> tuple[Array, Array]:
        """Return each margin's gradient in x, and the wrong class's chance."""
        return form.matrix[:, None], scipy.special.expit(form.scores(x))[:, None]
