"""Distributionally robust linear models for scikit-learn."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kerneldro.api import solve
from kerneldro.balls.base import Ball
from kerneldro.balls.group import GroupBall
from kerneldro.catalogue import (
    BALLS,
    CLASSIFICATION_LOSSES,
    KERNELS,
    REGRESSION_LOSSES,
    Entry,
    named,
)
from kerneldro.estimators.standardised import Standardised
from kerneldro.inputs.checks import Array, as_distribution, as_points, as_vector, non_negative
from kerneldro.solution import PrecisionWarning


class _LinearDRO(BaseEstimator):
    loss: str
    ball: Any
    radius: float
    l2: float
    kernel: Any
    jitter: float
    solver: str
    tol: float | None
    random_state: Any
    # A model that was pickled without these has their defaults.
    fit_intercept, norm, order, domain = True, 2.0, 1, None
    cost: Any = None
    label_cost: float | None = None

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def set_params(self, **params: Any) -> Self:
        if any(name.startswith("kernel__") for name in params):
            kernel = params.get("kernel", self.kernel) or "gaussian"
            params["kernel"] = (
                named("kernel", kernel, KERNELS).build()
                if isinstance(kernel, str)
                else clone(kernel)
            )
        super().set_params(**params)
        return self

    def _fit(
        self, entry: Entry, X: Array, y: Array, weights: Array, groups: Any, **options: Any
    ) -> Array:
        """Return one row of coefficients and intercept for each score."""
        columns, bounds = X.shape[1] + 1, None
        if not self.fit_intercept:
            free = np.tile(np.append(np.full(columns - 1, np.inf), 0.0), options.get("classes", 1))
            bounds = -free, free
        loss = entry.with_options(l2=self.l2, bounds=bounds, **options)
        rows = np.column_stack([X, y])
        own = self.ball.matched(self._columns) if isinstance(self.ball, Ball) else None
        asked = named("ball", self.ball, BALLS).build() if own is None else own
        numbers = (
            asked.given(lambda: groups).placed(rows).groups
            if isinstance(asked, GroupBall)
            else None
        )
        table = Standardised(rows, weights, loss, bool(self.fit_intercept), numbers)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        radius = non_negative("radius", self.radius)
        if own is not None:
            ball = table.adapted(own.at(radius) if own.radius is None else own)
        else:
            given = {name: getattr(self, name) for name in ("norm", "order", "cost", "label_cost")}
            ball = table.ball(
                self.ball, radius, rng, self.jitter, self.kernel, self.domain, **given
            )
            ball = ball.matched(self._columns)
        self.solution_ = solve(
            loss, table.data, ball, solver=self.solver, sample_weight=table.weights, tol=self.tol
        )
        if table.caveat:
            warnings.warn(table.caveat, PrecisionWarning, stacklevel=3)
            self.solution_ = replace(self.solution_, lower_bound_proved=False)
        self.worst_case_weights_ = table.row_weights(self.solution_)
        self.worst_case_loss_ = table.worst_case_loss(self.solution_)
        return table.original(self.solution_.theta).reshape(-1, columns)

    @property
    def _columns(self) -> list[Any] | None:
        names = getattr(self, "feature_names_in_", None)
        return None if names is None else [*names, "target"]

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, **options: Any
    ) -> tuple[Array, Any, Array]:
        features, targets = validate_data(
            self, X, y, dtype=float, accept_sparse=True, ensure_all_finite=False, **options
        )
        as_distribution("sample_weight", sample_weight, len(targets))
        # Left unnormalised, whole-number weights sum exactly as repeated rows do.
        weights = (
            np.ones(len(targets)) if sample_weight is None else np.asarray(sample_weight, float)
        )
        return as_points("X", features), targets, weights

    def _scores(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        features = validate_data(
            self, X, dtype=float, accept_sparse=True, ensure_all_finite=False, reset=False
        )
        scores = as_points("X", features) @ np.atleast_2d(self.coef_).T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores


class DRORegressor(RegressorMixin, _LinearDRO):
    """Minimise the worst expected loss of a linear model over a ball around the training data.

    All columns are standardised first, so `radius`, `l2`, `delta` and `jitter` have no units.

    Parameters
    ----------
    loss
        "squared", "absolute", "pinball" or "huber".
    quantile, delta
        Those of "pinball" and of "huber".
    ball
        "mmd", "wasserstein", "chi2" (Neyman's), "pearson", "kl", "cvar", "tv" or "group". Or a
        ball, which then has its own radius and options. It sees the standardised rows (x, y), but a
        box, extra support and a function for groups are in the data's units.
    radius
        0 gives the plain fit.
    l2
        Adds (l2/2)‖standardised coefficients‖².
    fit_intercept
        If False, the intercept is 0, and the columns are scaled but not centred.
    kernel
        For "mmd": "gaussian" (the default), "laplace", "matern", or a kernel. A search may set
        `kernel__bandwidth`.
    norm, order, cost
        For "wasserstein", as in `WassersteinBall`. Costs and bandwidths are for each standardised
        feature and then the target, whose name is "target".
    domain
        For "wasserstein": "space", "support", a `Box` in the data's units, or "box", which is the
        data's range widened by `jitter`. The default is "space", but "support" for the squared loss
        of order 1, whose worst case is otherwise infinite. "mmd" takes all but "space", and its
        default is "support".
    jitter
        A finite support gets up to 1,000 copies of rows, with noise of this many standard
        deviations. 0 adds none.
    random_state
        A seed for that noise.
    solver, tol
        As in `kerneldro.solve`.

    Attributes
    ----------
    coef_, intercept_
        In the data's own units.
    worst_case_loss_
        The worst mean loss in the ball, in the data's units, without the penalty.
    worst_case_weights_
        One weight a training row, or None where the ball moves rows.
    solution_
        The certified `Solution`, on the distinct, sorted, standardised rows.

    Raises
    ------
    ValueError
        From `fit`, for bad input, or a loss that the ball does not take.
    SolverError
        From `fit`, if the gap cannot be certified.

    Examples
    --------
    >>> model = DRORegressor(ball="cvar", radius=1).fit([[0], [1], [2], [3]], [0, 2, 4, 6])
    >>> model.coef_.round(6)
    array([2.])
    """

    delta = 1.0

    def __init__(
        self,
        loss: str = "squared",
        *,
        ball: str | Ball = "mmd",
        radius: float = 0.01,
        l2: float = 0.0,
        quantile: float = 0.5,
        delta: float = 1.0,
        fit_intercept: bool = True,
        kernel: Any = None,
        norm: float = 2,
        order: int = 1,
        domain: Any = None,
        cost: Any = None,
        jitter: float = 0.2,
        solver: str = "auto",
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None
    ) -> Self:
        """Fit the model. `groups` has a label for each row, and only a group ball reads it."""
        entry = named("loss", self.loss, REGRESSION_LOSSES)
        features, targets, weights = self._training_data(X, y, sample_weight, y_numeric=True)
        (theta,) = self._fit(
            entry,
            features,
            as_vector("y", targets),
            weights,
            groups,
            quantile=self.quantile,
            delta=self.delta,
        )
        self.coef_, self.intercept_ = theta[:-1], float(theta[-1])
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self._scores(X)


class DROClassifier(ClassifierMixin, _LinearDRO):
    """`DRORegressor` for classes. Extra support keeps the labels of the rows that it copies.

    Parameters
    ----------
    loss
        "logistic", which is "multinomial" for more than two classes, or "hinge", for two.
    l2
        Positive by default, because separable classes have no logistic fit without it.
    class_weight
        None, "balanced", or a mapping from label to weight. It multiplies the rows' weights, and so
        moves the ball's centre.
    ball, radius, fit_intercept, kernel, norm, domain
        As in `DRORegressor`.
    cost, jitter, solver, tol, random_state
        Likewise.
    label_cost
        For "wasserstein", what it costs to change a row's class.

    Attributes
    ----------
    classes_
        The labels, sorted. The others are those of `DRORegressor`.

    Raises
    ------
    ValueError
        From `fit`, for bad input, or a loss that the ball does not take.
    SolverError
        From `fit`, if the gap cannot be certified.

    Examples
    --------
    >>> model = DROClassifier(ball="kl").fit([[0], [1], [4], [5], [8], [9]], list("aabbcc"))
    >>> model.predict([[4.5]]).tolist()
    ['b']
    """

    class_weight = None

    def __init__(
        self,
        loss: str = "logistic",
        *,
        ball: str | Ball = "mmd",
        radius: float = 0.01,
        l2: float = 0.01,
        class_weight: Any = None,
        fit_intercept: bool = True,
        kernel: Any = None,
        norm: float = 2,
        domain: Any = None,
        cost: Any = None,
        label_cost: float | None = None,
        jitter: float = 0.2,
        solver: str = "auto",
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = str(self.loss).lower() != "hinge"
        return tags

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None
    ) -> Self:
        """Fit the model. `groups` has a label for each row, and only a group ball reads it."""
        entry = named("loss", self.loss, CLASSIFICATION_LOSSES)
        features, labels, weights = self._training_data(X, y, sample_weight)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) > 2 and self.loss.lower() == "hinge":
            raise ValueError(
                f"Only binary classification is supported by the hinge loss. y has {len(classes)} "
                "classes; use loss='logistic', or wrap the estimator in OneVsRestClassifier."
            )
        weights = weights * self._class_weights(classes, codes, weights)[codes]
        present = np.unique(codes[weights > 0])
        if len(present) < 2:
            raise ValueError("y needs two classes among the rows of positive weight; got 1 class")
        if len(classes) == 2 and "classes" not in entry.keywords:
            theta = self._fit(entry, features, 2.0 * codes - 1, weights, groups)
        else:
            # A class with no weight has no finite fit, and is never predicted.
            theta = np.zeros((len(classes), features.shape[1] + 1))
            theta[:, -1] = -np.inf
            entry = CLASSIFICATION_LOSSES["multinomial"]
            codes = present.searchsorted(codes).clip(0, len(present) - 1)
            theta[present] = self._fit(
                entry, features, codes, weights, groups, classes=len(present)
            )
            theta = theta[1:] - theta[0] if len(classes) == 2 else theta
        self.classes_, self.coef_, self.intercept_ = classes, theta[:, :-1], theta[:, -1]
        return self

    def _class_weights(self, classes: Any, codes: Array, weights: Array) -> Array:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            return totals.mean() / np.where(totals > 0, totals, 1.0)
        factors = compute_class_weight(self.class_weight, classes=classes, y=classes[codes])
        as_distribution("class_weight", factors, len(classes))
        return np.asarray(factors)

    def decision_function(self, X: ArrayLike) -> Array:
        return self._scores(X)

    def predict(self, X: ArrayLike) -> Any:
        scores = self._scores(X)
        return self.classes_[
            scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
        ]

    @available_if(lambda self: str(self.loss).lower() != "hinge")
    def predict_proba(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        return (
            softmax(scores, axis=1)
            if scores.ndim == 2
            else np.column_stack([expit(-scores), expit(scores)])
        )
