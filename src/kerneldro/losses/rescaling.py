"""Rewrite a CVXPY expression so that the arguments of its atoms are of order one.

A conic solver writes t ≥ e² as a cone with the constant 1 in it, which is hopeless if e is near
1e6 or 1e-6. s²·(e/s)² is the same function, and is easy.
"""

import math
from typing import Any

import numpy as np

from kerneldro.checks import Array

#: The atoms with f(s·e) = s·f(e) for s > 0, by the names of their classes.
HOMOGENEOUS = {
    "abs", "maximum", "minimum", "max", "min", "norm1", "norm_inf", "Pnorm", "sum_largest",
    "GeoMean", "geo_mean",
}  # fmt: skip


def affine_parts(node: Any) -> list[Any]:
    """The largest affine expressions that the node is made of."""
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
            self._done[id(node)] = node if untouched else self._atom(node)
        return self._done[id(node)]

    def _atom(self, node: Any) -> Any:
        import cvxpy as cp

        arguments = [self.expression(each) for each in node.args]
        kinds = {kind.__name__ for kind in type(node).__mro__}
        if kinds & HOMOGENEOUS:
            size = self._size(node.args)
            return (
                node.copy(arguments)
                if size == 1
                else size * node.copy([a / size for a in arguments])
            )
        if kinds & {"Power", "power"} and node.p.value is not None:
            degree = float(node.p.value)
        elif kinds & {"quad_over_lin", "QuadForm", "huber", "log"}:
            degree = 2.0
        else:
            return node.copy(arguments)
        size = self._size(node.args[:1])
        if size == 1:
            return node.copy(arguments)
        if "huber" in kinds:
            return size**2 * cp.huber(arguments[0] / size, node.M.value / size)
        scaled = node.copy([arguments[0] / size, *arguments[1:]])
        return scaled + math.log(size) if "log" in kinds else size**degree * scaled

    def _size(self, nodes: list[Any]) -> float:
        """The nodes' mean size, or 1 if that will do or is unknown."""
        sizes = [0.0]
        with np.errstate(all="ignore"):
            for sample in self._samples:
                self._variable.save_value(sample)
                values = [node.value for node in nodes]
                sizes += [float(abs(value).mean()) for value in map(dense, values)]
        size = max(each for each in sizes if math.isfinite(each))
        return 1.0 if not size or 0.1 < size < 10 else size


def dense(value: Any) -> Array:
    if value is None:  # It depends on a variable that only the constraints use.
        return np.zeros(1)
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
