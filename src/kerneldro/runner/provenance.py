"""Which code and packages a result came from."""

import ast
import hashlib
import platform
from functools import cache
from importlib import metadata
from pathlib import Path

import kerneldro

_SOURCE = Path(kerneldro.__file__).parent.parent
_PACKAGES = [
    "snakemake",
    "numpy",
    "scipy",
    "pandas",
    "matplotlib",
    "joblib",
    "cvxpy",
    "clarabel",
    "mosek",
    "scikit-learn",
    "torch",
]


def _file(module: str) -> Path | None:
    base = _SOURCE.joinpath(*module.split("."))
    return next((p for p in (base.with_suffix(".py"), base / "__init__.py") if p.is_file()), None)


@cache
def _imports(path: Path) -> set[Path]:
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    files = (_file(name) for name in names if name.split(".")[0] == "kerneldro")
    return {file for file in files if file is not None}


@cache
def code_digest(module: str) -> str:
    """Hash a module and all of kerneldro that it imports. Snakemake follows no imports itself."""
    first = _file(module)
    if first is None:
        raise ValueError(f"there is no module {module}")
    found, waiting = set(), {first}
    while waiting:
        found |= waiting
        waiting = {file for path in waiting for file in _imports(path)} - found
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(found))).hexdigest()[:16]


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "kerneldro": kerneldro.__version__}
    for name in _PACKAGES:
        for found in metadata.distributions(name=name):
            versions.setdefault(name, found.version)
    return versions
