"""A researcher's problem, as one small class."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.box import Box
from kerneldro.inputs.checks import Array, as_points
from kerneldro.losses.base import Loss
from kerneldro.losses.risk_limits import RiskLimit


class Study(ABC):
    """A loss, and a distribution or a table to take data from. Class attributes are its parameters.

    A subclass gives `loss`, and either `sample` or `data`. The other methods are optional.

    Parameters
    ----------
    parameters
        Values in place of the class's own.

    Raises
    ------
    ValueError
        For a parameter that the class does not have.

    Examples
    --------
    >>> import kerneldro as kd
    >>> class Shop(Study):
    ...     scale = 1.0
    ...
    ...     def loss(self):
    ...         return kd.Newsvendor(holding=1, backorder=4)
    ...
    ...     def sample(self, rng, n):
    ...         return rng.exponential(self.scale, (n, 1))
    >>> Shop(scale=5).sample(np.random.default_rng(0), 3).shape
    (3, 1)
    """

    _carried: Any = None

    def __init__(self, **parameters: Any) -> None:
        check_parameters(type(self), parameters)
        vars(self).update(parameters)

    @abstractmethod
    def loss(self) -> Loss:
        """Return the loss l(θ, z)."""

    def sample(self, rng: np.random.Generator, n: int) -> ArrayLike:
        """Return n rows of training data. Draw all their randomness from `rng`."""
        raise NotImplementedError("a study needs a method sample(rng, n), or data()")

    def data(self) -> Any:
        """Return real rows, in place of `sample`: an array or a DataFrame.

        During a trial, `self.data()` gives only the rows that are being fitted.
        """
        raise NotImplementedError("a study needs a method sample(rng, n), or data()")

    def test_data(self) -> Any:
        """Return fixed rows to test every decision on, with the columns of `data` or `sample`."""
        raise NotImplementedError("this study has no fixed test rows")

    def covariates(self) -> Sequence[Any]:
        """Return the names or positions of the columns that are known before deciding.

        The loss sees the other columns, and a method may return a policy.
        """
        return []

    def groups(self, rows: Any) -> ArrayLike:
        """Return a label for each row, for the group ball or for `split: groups`."""
        raise NotImplementedError("the group ball and `split: groups` need a method groups(rows)")

    def metrics(self, theta: Array, rows: Array) -> dict[str, float]:
        """Return named numbers to report beside the loss, from θ and the test rows.

        With covariates, `theta` has a row for each test row. If the method has a third parameter
        called `predictions`, it gets a linear θ's or a model's; for a model, `theta` is None.
        """
        return {}

    def subject_to(self) -> Sequence[RiskLimit]:
        """Return limits that every decision must meet in its ball.

        The tables say how often they hold.
        """
        return []

    def risk(self, theta: Array) -> float | None:
        """Return the exact true risk of θ. Without it, a large test sample estimates the risk."""
        return None

    def best_risk(self) -> float | None:
        """Return the least true risk. With it, tables and figures show the excess risk."""
        return None

    def test_sample(self, rng: np.random.Generator, n: int) -> ArrayLike:
        """Return n rows of the test distribution, if that differs from `sample`'s."""
        return self.sample(rng, n)

    def extra_support(self, rng: np.random.Generator, n: int) -> ArrayLike | None:
        """Return more points for the balls on a finite support, when the data has n rows."""
        return None

    def domain(self) -> Box | None:
        """Return the box that a ball with `domain: box` ranges over."""
        return None

    def decision(self, theta: Array) -> dict[str, float]:
        """Return the named numbers that describe θ. The default is its first 50 entries."""
        return {f"theta[{place}]": float(entry) for place, entry in enumerate(theta[:50])}

    def carry(self, theta: Array, rows: Array) -> Any:
        """Return what a decision leaves for the next window of `split: forward`.

        In that window, the study's other methods find it in `self.carried`.
        """
        return None

    @property
    def carried(self) -> Any:
        """Return what `carry` gave for this method in the last window, or None at first."""
        return self._carried

    @property
    def _has_state(self) -> bool:
        return overrides(type(self), "carry")

    def _read(self, table: Any) -> Array:
        """Return the table's numbers."""
        return as_points("what data() returns", table)

    def _usable_columns(self, fitted: Array) -> Array | slice:
        return slice(None)

    def _outcomes(self, theta: Any, rows: Array) -> dict[str, Array]:
        """Return what a forward study records for each test row, besides its loss."""
        return {}

    def _drifted(self, theta: Any, rows: Array) -> dict[str, float]:
        """Return a portfolio's weights after a forward study's test rows."""
        return {}


def overrides(kind: type[Study], name: str) -> bool:
    own = getattr(kind, name)
    return callable(own) and own is not getattr(Study, name)


def has_metrics(kind: type[Study]) -> bool:
    return overrides(kind, "metrics") or overrides(kind, "subject_to")


def parameters_of(kind: type[Study]) -> dict[str, Any]:
    """Return the class's parameters with their defaults, in the order of their definition."""
    names = dict.fromkeys(name for base in kind.__mro__[::-1] for name in vars(base))
    values = {name: getattr(kind, name) for name in names if not name.startswith("_")}
    return {
        n: v
        for n, v in values.items()
        if not (callable(v) or (v is None and hasattr(Study, n)))
        and not inspect.isdatadescriptor(v)
        and not inspect.ismethoddescriptor(v)
    }


def check_parameters(kind: type[Study], given: dict[str, Any]) -> None:
    known = parameters_of(kind)
    for name in given:
        if name not in known:
            listed = (
                f"Its parameters are {', '.join(known)}."
                if known
                else "It has none: they are class attributes."
            )
            raise ValueError(f"{kind.__name__} has no parameter {name!r}. {listed}")
