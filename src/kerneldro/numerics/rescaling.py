"""Rewrite a CVXPY expression so that the arguments of its atoms are of order one.

A conic solver writes t ≥ e² as a cone with the constant 1 in it, which is hopeless if e is near
1e6 or 1e-6. s²·(e/s)² is the same function, and is easy. An atom is rewritten only by a law that
is seen to reproduce its values.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.tolerances import SAME_ATOM

#: The atoms with f(s·e) = s·f(e) for s > 0, by the names of their classes.
HOMOGENEOUS = {
    "abs", "maximum", "minimum", "max", "min", "norm1", "norm_inf", "Pnorm", "sum_largest",
    "GeoMean", "geo_mean",
}  # fmt: skip
#: Writes an atom anew, from its arguments.
Homogeneity = Callable[[list[Any]], Any]


def affine_parts(node: Any) -> list[Any]:
    """Return the largest affine expressions that the node is made of."""
    if node.is_constant():
        return []
    return (
        [node] if node.is_affine() else [part for each in node.args for part in affine_parts(each)]
    )


class Rescaler:
    """Replace `variable` by `substitute`, judging sizes at the values `samples` of the variable."""

    def __init__(self, variable: Any, substitute: Any, samples: list[Array]) -> None:
        self._variable, self._samples = variable, samples
        self._done: dict[int, Any] = {id(variable): substitute}

    def constraint(self, constraint: Any) -> Any:
        arguments = [self.expression(each) for each in constraint.args]
        if type(constraint).__name__ in ("Inequality", "Equality"):
            size = self._size([constraint.expr])
            arguments = [each / size for each in arguments]
        return constraint.copy(arguments)

    def expression(self, node: Any) -> Any:
        if id(node) not in self._done:
            untouched = not node.args or node.is_constant()
            new = node if untouched else self._atom(node)
            # CVXPY's copy of a norm forgets `keepdims`, and would then broadcast another way.
            self._done[id(node)] = new if new.shape == node.shape else new.reshape(node.shape, "C")
        return self._done[id(node)]

    def _atom(self, node: Any) -> Any:
        arguments = [self.expression(each) for each in node.args]
        kinds = {kind.__name__ for kind in type(node).__mro__}
        if homogeneity := _HOMOGENEITIES.get(next(iter(kinds & _HOMOGENEITIES.keys()), "")):
            size = self._size(node.args if homogeneity is _homogeneous else node.args[:1])
            if size != 1 and _reproduces(rewritten := homogeneity(node, size), node, size):
                return rewritten(arguments)
        return node.copy(arguments)

    def _size(self, nodes: list[Any]) -> float:
        """Return the nodes' mean size, or 1 if that will do or is unknown."""
        sizes = [0.0]
        with np.errstate(all="ignore"):
            for sample in self._samples:
                self._variable.save_value(sample)
                values = [node.value for node in nodes]
                sizes += [float(abs(value).mean()) for value in map(dense, values)]
        size = max(each for each in sizes if math.isfinite(each))
        return 1.0 if not size or 0.1 < size < 10 else size


def _homogeneous(node: Any, size: float) -> Homogeneity:
    return lambda arguments: size * node.copy([each / size for each in arguments])


def _power(node: Any, size: float) -> Homogeneity:
    degree = float(node.p.value) if hasattr(node, "p") and node.p.value is not None else 2.0
    return lambda arguments: size**degree * node.copy([arguments[0] / size, *arguments[1:]])


def _logarithm(node: Any, size: float) -> Homogeneity:
    return lambda arguments: node.copy([arguments[0] / size]) + math.log(size)


def _huber(node: Any, size: float) -> Homogeneity:
    return lambda arguments: size**2 * type(node)(arguments[0] / size, node.M.value / size)


_HOMOGENEITIES = (
    dict.fromkeys(HOMOGENEOUS, _homogeneous)
    | dict.fromkeys(("Power", "power", "quad_over_lin", "QuadForm"), _power)
    | {"log": _logarithm, "huber": _huber}
)


def _reproduces(homogeneity: Homogeneity, node: Any, size: float) -> bool:
    """Test that an atom has this homogeneity. A subclass may not: `log1p` derives from `log`."""
    import cvxpy as cp

    for shift in (1.5, 0.0):  # Positive arguments, then ones of both signs.
        probes = [
            each
            if each.is_constant()
            else cp.Constant(size * (shift + np.sin(sum(np.indices(each.shape)) + place + 1.0)))
            for place, each in enumerate(node.args)
        ]
        with np.errstate(all="ignore"):
            given, rewritten = dense(node.copy(probes).value), dense(homogeneity(probes).value)
        if not np.allclose(rewritten, given, rtol=SAME_ATOM, atol=0, equal_nan=True):
            return False
    return True


def dense(value: Any) -> Array:
    if value is None:  # It depends on a variable that only the constraints use.
        return np.zeros(1)
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
