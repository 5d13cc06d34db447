"""Distributionally robust linear models for scikit-learn, which is loaded only on demand."""

import importlib
from typing import Any

__all__ = ["DROClassifier", "DRORegressor"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("kerneldro.estimators.linear"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
