"""Which code and packages a result came from."""

import ast
import hashlib
import json
import platform
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import kerneldro
from kerneldro.inputs.checksums import checksum
from kerneldro.pipeline.files import atomic

_SOURCE = Path(kerneldro.__file__).parent.parent
PARSED = Path(".snakemake", "kerneldro", "parsed.json")
_newly_parsed: list[str] = []
_PACKAGES = [
    "snakemake",
    "numpy",
    "scipy",
    "pandas",
    "matplotlib",
    "joblib",
    "cvxpy",
    "clarabel",
    "highspy",
    "mosek",
    "scikit-learn",
    "torch",
]


def _file(root: Path, module: str) -> Path | None:
    base = root.joinpath(*module.split("."))
    return next((p for p in (Path(f"{base}.py"), base / "__init__.py") if p.is_file()), None)


@cache
def _parsed_files() -> dict[str, tuple[str, list[str]]]:
    """Load the files that were parsed before, by digest, since parsing takes most of a second."""
    with suppress(OSError, ValueError):
        return dict(json.loads(PARSED.read_bytes()))
    return {}


def _remember_parsed_files() -> None:
    if _newly_parsed and PARSED.parent.is_dir():
        with suppress(OSError), atomic(PARSED) as temporary:
            temporary.write_text(json.dumps(_parsed_files()), encoding="utf-8")
        _newly_parsed.clear()


@cache
def _read(path: Path) -> tuple[str, list[str]]:
    """Return a digest of the code, and the modules that it imports, dotted if relative."""
    source = path.read_bytes()
    key = hashlib.sha256(platform.python_version().encode() + source).hexdigest()[:16]
    if key not in _parsed_files():
        try:
            _parsed_files()[key] = _parse(source)
        except SyntaxError:  # Whatever imports it will say so.
            return key, []
        _newly_parsed.append(key)
    return _parsed_files()[key]


def _parse(source: bytes) -> tuple[str, list[str]]:
    tree, names = ast.parse(source), []
    waiting: list[ast.AST] = [tree]
    for node in waiting:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            names += [
                module,
                *(f"{module}{'.' * bool(node.module)}{alias.name}" for alias in node.names),
            ]
        elif statements := vars(node).get("body"):
            # A bare string is a docstring, or does as little.
            statements[:] = [
                each
                for each in statements
                if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
            ]
        # No expression holds a statement.
        waiting += [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()[:16], names


def _closure(first: Path, root: Path, with_packages: bool) -> list[Path]:
    """Return a file and all under `root` that it imports. Snakemake follows no imports itself."""
    found, waiting = set(), {first}
    while waiting:
        found |= waiting
        waiting = {file for path in waiting for file in _imports(path, root, with_packages)} - found
    return sorted(found)


@cache
def _imports(path: Path, root: Path, with_packages: bool) -> set[Path]:
    files = set()
    for name in _read(path)[1]:
        parts = name.lstrip(".").split(".")
        dots = len(name) - len(name.lstrip("."))
        if with_packages or parts[0] == "kerneldro":
            base = path.parents[min(dots, len(path.parents)) - 1] if dots else root
            files |= {
                _file(base, ".".join(parts[:end]))
                for end in range(1 if with_packages else len(parts), len(parts) + 1)
            }
    return {file for file in files if file is not None}


@cache
def code_digest(module: str) -> str:
    """Return a digest of a module and all of ours that it imports.

    Comments and docstrings do not count.
    """
    first = _file(_SOURCE, module)
    if first is None:
        raise ValueError(f"there is no module {module}")
    digests = "".join(_read(path)[0] for path in _closure(first, _SOURCE, with_packages=False))
    _remember_parsed_files()
    return hashlib.sha256(digests.encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    return checksum(path)[:16]


def library_digest() -> str:
    """Return a digest of all our code, to the letter.

    Unlike `code_digest`, it suits every Python.
    """
    paths = sorted(Path(kerneldro.__file__).parent.rglob("*.py"))
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


def file_of(name: str) -> str:
    """Return a source without the name that may follow `file.py:`."""
    file, colon, _ = name.rpartition(".py:")
    return f"{file}.py" if colon else name


def _digest(name: str) -> str | None:
    """Return a digest of a file, or for `file.py:name`, of the part that this name needs."""
    file, colon, root = name.rpartition(".py:")
    path = Path(f"{file}.py" if colon else name)
    if not path.is_file():
        return None
    if path.suffix != ".py":
        return file_digest(path)
    if not colon:
        return _read(path.resolve())[0]
    return _parse(ast.unparse(_needed(ast.parse(path.read_bytes()), root)).encode())[0]


def _needed(module: ast.Module, root: str) -> ast.Module:
    """Remove the functions and classes that neither `root` nor the rest of the file reaches."""
    # A decorator may register its function somewhere.
    unused = {
        each: each.name
        for each in module.body
        if isinstance(each, ast.FunctionDef | ast.ClassDef) and not each.decorator_list
    }
    names, waiting = {root}, [each for each in module.body if each not in unused]
    while True:
        nodes = (node for each in waiting for node in ast.walk(each))
        names |= {node.id for node in nodes if isinstance(node, ast.Name)}
        if names & {"globals", "eval", "exec"}:
            return module
        waiting = [each for each, name in unused.items() if name in names]
        if not waiting:
            return ast.Module([each for each in module.body if each not in unused], [])
        unused = {each: name for each, name in unused.items() if name not in names}


def users_files(code: Path | None, name: str, inputs: Sequence[Path] = ()) -> dict[str, str | None]:
    """Return digests of the code that `name` needs, of the modules beside it, and of inputs."""
    files = [str(path) for path in inputs]
    if missing := [path for path in inputs if not path.is_file()]:
        raise ValueError(f"there is no file {missing[0]} in {Path.cwd()}")
    if code is not None:
        folder = code.resolve().parent
        files += [
            f"{code}:{name}"
            if path == code.resolve()
            else str(code.parent / path.relative_to(folder))
            for path in _closure(code.resolve(), folder, with_packages=True)
            if path.is_relative_to(folder)
        ]
    return {file: _digest(file) for file in files}


def check_unchanged(files: dict[str, str]) -> None:
    for name, digest in files.items():
        with suppress(SyntaxError):
            if _digest(name) == digest:
                continue
        raise ValueError(
            f"{name} changed after this job was planned. Run again, to use it as it is now."
        )


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "kerneldro": kerneldro.__version__}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
