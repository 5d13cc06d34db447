"""Losses, balls and kernels print as the call that makes them."""

import inspect
from typing import Any

import numpy as np

MOST_ENTRIES = 20


class PrintsAsCall:
    """Needs each constructor argument kept as an attribute of the same name."""

    def __repr__(self) -> str:
        shown = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            text = spelt(getattr(self, f"_given_{name}", getattr(self, name, parameter.default)))
            if text != spelt(parameter.default):
                shown.append(f"{name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"


def spelt(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        if value.size > MOST_ENTRIES:
            return f"<array of shape {value.shape}>"
        return spelt(value.tolist())
    if isinstance(value, list | tuple):
        inner = ", ".join(map(spelt, value))
        return f"[{inner}]" if isinstance(value, list) else f"({inner})"
    if isinstance(value, float) and np.isinf(value):
        return "np.inf" if value > 0 else "-np.inf"
    if hasattr(value, "lb"):  # SciPy's LinearConstraint and Bounds.
        parts = [getattr(value, name) for name in ("A", "lb", "ub") if hasattr(value, name)]
        return f"{type(value).__name__}({', '.join(map(spelt, parts))})"
    return value.__name__ if inspect.isfunction(value) else repr(value)
