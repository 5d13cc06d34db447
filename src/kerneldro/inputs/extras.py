"""Say what to install when an optional dependency is missing."""

from importlib.util import find_spec


def require_torch() -> None:
    if find_spec("torch") is None:
        raise ImportError(
            "ARKS needs PyTorch, as kerneldro.nn does. It is the extra `arks`: run `pip install "
            "torch`, or `make arks` in a clone"
        )
