"""Distributionally robust linear models for scikit-learn."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kerneldro.catalogue import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, named
from kerneldro.checks import Array, as_distribution, as_points, as_vector, non_negative
from kerneldro.estimators.standardised import Standardised
from kerneldro.kernels import Kernel
from kerneldro.losses.linear_model import LinearLoss
from kerneldro.solvers.api import solve


class _LinearDRO(BaseEstimator):
    def __init__(
        self,
        loss: str,
        ball: str,
        radius: float,
        l2: float,
        kernel: Kernel | None,
        jitter: float,
        solver: str,
        tol: float,
        random_state: Any,
    ) -> None:
        self.loss, self.ball, self.radius, self.l2 = loss, ball, radius, l2
        self.kernel, self.jitter, self.solver, self.tol = kernel, jitter, solver, tol
        self.random_state = random_state

    def _fit(self, loss: LinearLoss, X: Array, y: Array, sample_weight: ArrayLike | None) -> Array:
        as_distribution("sample_weight", sample_weight, len(y))
        # Left unnormalised, whole-number weights sum exactly as repeated rows do.
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        table = Standardised(np.column_stack([X, y]), weights, loss)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        radius = non_negative("radius", self.radius)
        ball = table.ball(self.ball, radius, rng, self.jitter, self.kernel)
        self.solution_ = solve(
            loss, table.data, ball, solver=self.solver, sample_weight=table.weights, tol=self.tol
        )
        self.worst_case_weights_ = table.row_weights(self.solution_)
        return table.original(self.solution_.theta)

    def _training_data(self, X: ArrayLike, y: ArrayLike, **options: Any) -> tuple[Array, Any]:
        features, targets = validate_data(
            self, X, y, dtype=float, ensure_all_finite=False, **options
        )
        return as_points("X", features), targets

    def _scores(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=float, ensure_all_finite=False, reset=False)
        return as_points("X", features) @ self.coef_.ravel() + self.intercept_


class DRORegressor(RegressorMixin, _LinearDRO):
    """Minimise the worst expected loss of a linear model over a ball around the training data.

    Features and target are standardised first, so `radius`, `l2` and `jitter` have no units.

    Parameters
    ----------
    loss : "squared", "absolute" or "pinball" (at `quantile`).
    ball : "mmd", "wasserstein", "chi2" (Neyman's), "pearson" or "kl". Wasserstein moves points
        anywhere, but for the squared loss, where it keeps to the support.
    radius : 0 gives the plain fit.
    l2 : adds (l2/2)‖standardised coefficients‖².
    kernel : for "mmd"; Gaussian with the median bandwidth by default.
    jitter : the support gets up to 1,000 copies of rows, with noise of this many standard
        deviations drawn from `random_state`. 0 adds none.
    solver, tol : as in `kerneldro.solve`.

    Attributes
    ----------
    coef_, intercept_ : in the data's own units.
    solution_ : the certified `Solution`, on the distinct, sorted, standardised rows.
    worst_case_weights_ : one weight a training row, or None where the ball moves rows.
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        ball: str = "mmd",
        radius: float = 0.01,
        l2: float = 0.0,
        quantile: float = 0.5,
        kernel: Kernel | None = None,
        jitter: float = 0.2,
        solver: str = "auto",
        tol: float = 1e-8,
        random_state: Any = None,
    ) -> None:
        super().__init__(loss, ball, radius, l2, kernel, jitter, solver, tol, random_state)
        self.quantile = quantile

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        loss = named("loss", self.loss, REGRESSION_LOSSES).with_options(
            l2=self.l2, quantile=self.quantile
        )
        features, targets = self._training_data(X, y, y_numeric=True)
        theta = self._fit(loss, features, as_vector("y", targets), sample_weight)
        self.coef_, self.intercept_ = theta[:-1], float(theta[-1])
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self._scores(X)


class DROClassifier(ClassifierMixin, _LinearDRO):
    """`DRORegressor` for two classes, with `loss` "logistic" or "hinge".

    `l2` is positive by default, because separable classes have no logistic fit without it. Extra
    support keeps the labels of the rows that it copies.
    """

    def __init__(
        self,
        loss: str = "logistic",
        *,
        ball: str = "mmd",
        radius: float = 0.01,
        l2: float = 0.01,
        kernel: Kernel | None = None,
        jitter: float = 0.2,
        solver: str = "auto",
        tol: float = 1e-8,
        random_state: Any = None,
    ) -> None:
        super().__init__(loss, ball, radius, l2, kernel, jitter, solver, tol, random_state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        loss = named("loss", self.loss, CLASSIFICATION_LOSSES).with_options(l2=self.l2)
        features, labels = self._training_data(X, y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes)} classes; wrap "
                "the estimator in OneVsRestClassifier."
            )
        if np.ptp(codes[as_distribution("sample_weight", sample_weight, len(codes)) > 0]) == 0:
            raise ValueError("y needs two classes among the rows of positive weight; got 1 class")
        theta = self._fit(loss, features, 2.0 * codes - 1, sample_weight)
        self.classes_, self.coef_, self.intercept_ = classes, theta[None, :-1], theta[-1:]
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        return self._scores(X)

    def predict(self, X: ArrayLike) -> Any:
        is_second = self._scores(X) > 0
        return self.classes_[is_second.astype(int)]

    @available_if(lambda self: str(self.loss).lower() == "logistic")
    def predict_proba(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        return np.column_stack([expit(-scores), expit(scores)])
