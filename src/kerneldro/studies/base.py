"""A researcher's problem, as one small class."""

import inspect
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.checks import Array
from kerneldro.domains import Box
from kerneldro.losses.base import Loss


class Study(ABC):
    """A loss and a law to draw data from. Class attributes are its parameters.

    A subclass gives `loss` and `sample`. The other methods are optional.

    Parameters
    ----------
    parameters : values in place of the class's own.

    Raises
    ------
    ValueError : for a parameter that the class does not have.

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

    #: How another process can make this study again, if its class cannot be imported.
    _recipe: Any = None

    def __init__(self, **parameters: Any) -> None:
        check_parameters(type(self), parameters)
        vars(self).update(parameters)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._recipe or super().__reduce_ex__(protocol)

    @abstractmethod
    def loss(self) -> Loss:
        """The loss l(θ, z)."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, n: int) -> ArrayLike:
        """n rows of training data, with all its randomness drawn from `rng`."""

    def risk(self, theta: Array) -> float | None:
        """The exact true risk of θ. Without it, a large test sample estimates the risk."""
        return None

    def best_risk(self) -> float | None:
        """The least true risk. With it, tables and figures show the excess risk."""
        return None

    def test_sample(self, rng: np.random.Generator, n: int) -> ArrayLike:
        """n rows from the law that the risk is measured on; by default, the training law."""
        return self.sample(rng, n)

    def extra_support(self, rng: np.random.Generator, n: int) -> ArrayLike | None:
        """More points for the balls on a finite support, when the data has n rows."""
        return None

    def domain(self) -> Box | None:
        """The box that a ball with `domain: box` ranges over."""
        return None

    def decision(self, theta: Array) -> dict[str, float]:
        """The named numbers that tables and figures show of θ; by default, its first 50 entries."""
        return {f"theta[{place}]": float(entry) for place, entry in enumerate(theta[:50])}


def parameters_of(kind: type[Study]) -> dict[str, Any]:
    """The class's parameters with their defaults, in the order of their definition."""
    names = dict.fromkeys(name for base in kind.__mro__[::-1] for name in vars(base))
    values = {name: getattr(kind, name) for name in names if not name.startswith("_")}
    return {
        n: v
        for n, v in values.items()
        if not callable(v) and not inspect.isdatadescriptor(v) and not inspect.ismethoddescriptor(v)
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
