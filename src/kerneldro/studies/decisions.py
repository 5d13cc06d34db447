"""What a method can return: one θ, a fitted model, or a policy that gives each row its own θ."""

import math
import sys
from collections.abc import Callable
from numbers import Real
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np

from kerneldro.inputs.checks import Array, as_points, as_vector
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.decisions import MeanCVaR
from kerneldro.losses.kinked import Hinge
from kerneldro.numerics.tolerances import EPS
from kerneldro.solution import Solution
from kerneldro.studies.loading import Source, error_context
from kerneldro.studies.task import OF_PREDICTIONS, Rows, Task

#: A function's θ may miss a constraint by this share of its sides or of θ, as any solver's does.
LEEWAY = 1e-6
PREDICTING = ("predict", "predict_proba", "decision_function")


class Fit(Protocol):
    """What a method made of its training rows."""

    def on(self, rows: Rows) -> "Decision": ...


class Decision(NamedTuple):
    """One θ for all rows, or a policy's θ for each row, or a model's predictions."""

    theta: Array | None
    value: float = math.nan
    #: What the value is worth: proved, estimate, unchecked or none.
    bound: str = "none"
    gap: float = math.nan
    solver: str | None = None
    predictions: Array | None = None

    @classmethod
    def of(cls, found: Solution, task: Task) -> "Decision":
        value = found.value - task.unscored_penalty(found.theta)
        bound = "proved" if found.upper_bound_proved else "estimate"
        return cls(found.theta, value, bound, found.gap, found.solver)

    def on(self, rows: Rows) -> "Decision":
        return self

    def evidence(self) -> dict[str, Any]:
        certificate = {} if self.solver is None else {"gap": self.gap, "solver": self.solver}
        return {"value": self.value, "bound": self.bound, **certificate}

    def losses(self, rows: Rows) -> Array:
        if self.theta is None:
            loss: Any = rows.task.loss
            return np.asarray(loss.of_predictions(self.predictions, rows.points))
        if self.theta.ndim == 1:
            return rows.losses(self.theta)
        # Each row is a problem of its own, in a stack.
        return rows.task.scored_loss().values(self.theta, rows.points[:, None])[:, 0]

    def predicted(self, rows: Rows) -> Array:
        """Return a model's or a linear θ's predictions: one column, or one for each class."""
        if self.theta is None:
            assert self.predictions is not None
            return self.predictions
        features = np.column_stack([rows.points[:, :-1], np.ones(len(rows))])
        blocks = self.theta.reshape(*self.theta.shape[:-1], -1, features.shape[1])
        found = np.matvec(blocks, features)
        return found[:, 0] if found.shape[1] == 1 else found


class Policy(NamedTuple):
    source: Source
    function: Callable[[Array], Any]
    claim: Decision

    def on(self, rows: Rows) -> Decision:
        loss = rows.task.loss
        with error_context(self.source):
            shape = len(rows), loss.theta_size(rows.points.shape[1])
            theta = _shaped("its policy", _called(self.function, rows.covariates), shape)
            require_feasible(loss, theta, "its policy")
        return self.claim._replace(theta=theta)


class Model(NamedTuple):
    source: Source
    model: Any
    claim: Decision

    def on(self, rows: Rows) -> Decision:
        loss, features = rows.task.loss, rows.points[:, :-1]
        width = loss.theta_size(rows.points.shape[1]) // rows.points.shape[1]
        with error_context(self.source):
            found = _shaped("its model", self._predict(loss, features), (len(rows), width))
        return self.claim._replace(predictions=found[:, 0] if width == 1 else found)

    def _predict(self, loss: Loss, features: Array) -> Any:
        if not any(hasattr(self.model, name) for name in PREDICTING):
            return _called(self.model, features)
        if not loss.has_labels:
            return _called(self.model.predict, features)
        has_chances = hasattr(self.model, "predict_proba")
        if hasattr(self.model, "decision_function") and (
            isinstance(loss, Hinge) or not has_chances
        ):
            return _called(self.model.decision_function, features)
        if not has_chances:
            raise ValueError(
                "for a classification loss, its model needs predict_proba or decision_function. "
                "If `predict` gives scores and not labels, return that function itself."
            )
        return self._log_chances(loss, _called(self.model.predict_proba, features))

    def _log_chances(self, loss: Loss, given: Any) -> Array:
        """Turn chances into scores.

        As in scikit-learn's log loss, 0 counts as the machine's precision.
        """
        labels, chances = np.asarray(loss.labels), as_points("its model's predict_proba", given)
        if chances.shape[1] < len(labels) and hasattr(self.model, "classes_"):
            chances = chances @ np.equal.outer(self.model.classes_, labels)
        chances = _shaped("its model's predict_proba", chances, (len(chances), len(labels)))
        if chances.min() < 0 or not np.allclose(chances.sum(axis=1), 1, atol=1e-4):
            raise ValueError("its model's predict_proba must give chances that sum to 1")
        logs = np.log(np.maximum(chances, EPS))
        return logs[:, 1] - logs[:, 0] if labels[0] < 0 else logs


def _called(function: Callable[[Any], Any], inputs: Array) -> Any:
    """Call a model. A PyTorch module gets a tensor, and a tensor comes back as an array."""
    torch = sys.modules.get("torch")
    if torch and isinstance(function, torch.nn.Module):
        like = next(function.parameters(), torch.zeros(0))
        with torch.no_grad():
            return function.eval()(torch.tensor(inputs).to(like)).cpu().numpy()
    found = function(inputs.copy())
    return found.detach().cpu().numpy() if torch and torch.is_tensor(found) else found


def _shaped(what: str, given: Any, shape: tuple[int, int]) -> Array:
    found = np.shape(given)
    if found != shape and (found != shape[:1] or shape[1] > 1):
        wanted = shape[:1] if shape[1] == 1 else shape
        raise ValueError(f"for {shape[0]:,} rows, {what} must return shape {wanted}; got {found}")
    return as_points(f"what {what} returns", given)


def as_fit(source: Source, returned: Any, rows: Rows) -> Fit:
    """Check what the user's function made of these rows."""
    task = rows.task
    if isinstance(returned, dict):
        returned = SimpleNamespace(**returned)
    names = (name for name in ("theta", "model", "policy") if hasattr(returned, name))
    is_fitted = _is_fitted(returned)
    decided = returned if is_fitted else getattr(returned, next(names, ""), returned)
    value = None if is_fitted else getattr(returned, "value", None)
    if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
        raise ValueError(f"the value that it returns must be a finite number; got {value!r}")
    claim = Decision(None) if value is None else Decision(None, float(value), "unchecked")
    if not _is_fitted(decided):
        theta = _checked_theta(decided, rows)
        return claim._replace(theta=theta, value=claim.value - task.unscored_penalty(theta))
    if task.covariates:
        return Policy(source, getattr(decided, "predict", decided), claim)
    if not isinstance(task.loss, OF_PREDICTIONS) or task.limits:
        raise ValueError(
            "it returns a model, which needs a loss of a prediction, such as kd.SquaredError(), "
            "and no risk limit. For a policy, give the study a method covariates()."
        )
    return Model(source, decided, claim)


def _is_fitted(returned: Any) -> bool:
    return callable(returned) or any(hasattr(returned, name) for name in PREDICTING)


def _checked_theta(given: Any, rows: Rows) -> Array:
    loss, what = rows.task.loss, "the theta that it returns"
    if given is None or isinstance(given, SimpleNamespace):
        raise ValueError(f"it must return theta, a model or a policy; got {given!r}")
    theta = as_vector(what, loss.by_entry("theta", given, rows.task.columns))
    size = loss.theta_size(rows.points.shape[1])
    if isinstance(loss, MeanCVaR) and len(theta) == size - 1:
        theta = loss.with_best_tau(theta, rows.points)
    require_feasible(loss, as_vector(what, theta, size)[None], what)
    return theta


def require_feasible(loss: Loss, thetas: Array, what: str) -> None:
    """Refuse a θ that breaks the constraints.

    It would seem to beat methods that keep them.
    """
    length, sizes = thetas.shape[1], np.abs(thetas).max(axis=1, keepdims=True)
    whole = thetas[:, loss.integer_entries(length)]
    misses = (np.abs(whole - whole.round()) > LEEWAY * np.maximum(sizes, 1)).any(axis=1)
    if not isinstance(loss, ConvexLoss) and (feasible := loss.feasible(length)) is not None:
        slacks, _ = feasible.given.slacks(thetas)
        misses |= (-slacks > LEEWAY * sizes * (feasible.given.sizes @ np.ones(length))).any(axis=1)
    if callable(loss.constraints):
        import cvxpy as cp

        variable = cp.Variable(length)
        stated = loss.stated_constraints(variable)
        for each in (one for one in stated if [v.id for v in one.variables()] == [variable.id]):
            for place, variable.value in enumerate(thetas):
                smaller_side = min(np.abs(side.value).max() for side in each.args)
                allowed = LEEWAY * max(*sizes[place], smaller_side)
                misses[place] |= np.max(each.violation()) > allowed
    if misses.any():
        shown = np.array2string(thetas[misses.argmax()], precision=4, threshold=8)
        raise ValueError(f"{what} breaks the problem's constraints, with theta = {shown}")
