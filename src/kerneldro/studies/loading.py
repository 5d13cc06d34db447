"""Load a study or a method from the user's file, and turn any mistake in it into one message."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from kerneldro.limits import ImpossibleLimitError
from kerneldro.solution import SolverError
from kerneldro.studies import opened_files
from kerneldro.studies.base import Study, check_parameters
from kerneldro.studies.bundled import BUNDLED, METHODS

MODULE = "kerneldro_users_study"


def file_and_class(source: str) -> tuple[Path, str]:
    """For `shop.py` or `shop.py:Shop`."""
    path, colon, name = source.rpartition(".py:")
    return (Path(f"{path}.py").expanduser(), name) if colon else (Path(source).expanduser(), "")


class BlamedError(ValueError):
    """It names its place already."""


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Raise ValueError with the cause, and with the last line of the user's that was running."""
    try:
        yield
    except (SolverError, ImpossibleLimitError, BlamedError):
        raise
    except (Exception, SystemExit) as error:
        folder = file_and_class(source)[0].resolve().parent
        cause = error.__cause__ if isinstance(error, ValueError) and error.__cause__ else error
        frames = [
            *traceback.extract_tb(error.__traceback__),
            *traceback.extract_tb(cause.__traceback__),
        ]
        places = [(frame.filename, frame.lineno) for frame in frames]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        own = [
            (path.relative_to(folder), line)
            for name, line in places
            if _is_users(path := Path(name), folder)
        ]
        where = source
        if own and source not in BUNDLED | METHODS:
            file, line = own[-1]
            where = f"{file_and_class(source)[0].parent / file}, line {line}"
        text = error.msg if isinstance(error, SyntaxError) else str(error)
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise BlamedError(f"{where}: {kind}{text}") from error


def _is_users(path: Path, folder: Path) -> bool:
    installed = "site-packages" in path.parts or path.is_relative_to(Path(__file__).parents[1])
    return (
        path.is_relative_to(folder)
        and not installed
        and not path.is_relative_to(Path(traceback.__file__).parent)
    )


@contextmanager
def forgetting_imports() -> Iterator[None]:
    """Two studies may each have a module of the same name beside them."""
    path, before = sys.path[:], set(sys.modules)
    try:
        yield
    finally:
        folders = [Path(each) for each in sys.path if each not in path]
        for name in set(sys.modules) - before:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if file and any(_is_users(Path(file), folder) for folder in folders):
                del sys.modules[name]
        sys.path[:] = path


def _run_file(path: Path) -> ModuleType:
    path, module = path.resolve(), ModuleType(MODULE)
    module.__file__, sys.modules[MODULE] = str(path), module
    opened_files.watch()
    # As for any script, the modules beside it can be imported.
    sys.path.insert(0, str(path.parent))
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def load_callable(source: str) -> Any:
    """For `mine.py:name`, or a bundled method's name."""
    if source in METHODS:
        return METHODS[source]
    path, name = file_and_class(source)
    if not path.is_file():
        raise ValueError(f"there is no file {path} in {Path.cwd()}")
    found = getattr(_run_file(path), name, None)
    if not callable(found):
        raise ValueError(f"it has no function or class {name!r}")
    return found


def anywhere(source: str) -> str:
    """A worker may have been started in another folder."""
    return source if source in BUNDLED | METHODS else str(Path(source).expanduser().absolute())


def load_class(source: str) -> type[Study]:
    if source in BUNDLED:
        return BUNDLED[source].kind
    path, name = file_and_class(source)
    if not path.is_file():
        raise ValueError(
            f"there is no such file in {Path.cwd()}. `study` is a Python file, or one of "
            f"{', '.join(BUNDLED)}."
        )
    module = _run_file(path)
    kinds = {
        key: kind
        for key, kind in vars(module).items()
        if inspect.isclass(kind) and issubclass(kind, Study) and kind is not Study
    }
    if name:
        found = [kind for key, kind in kinds.items() if key == name]
    else:
        own = [kind for kind in kinds.values() if kind.__module__ == MODULE] or list(kinds.values())
        found = [kind for kind in set(own) if not any(kind in other.__mro__[1:] for other in own)]
    if len(found) != 1:
        raise ValueError(
            f"it must define one subclass of kd.Study, or be named with one, as in "
            f"`{path.name}:Name`; it has {', '.join(kinds) or 'none'}"
        )
    return found[0]


def build(kind: type[Study], parameters: dict[str, Any]) -> Study:
    check_parameters(kind, parameters)
    if inspect.signature(kind).parameters:
        return kind(**parameters)
    # The class's own __init__ takes nothing, but may compute from the parameters.
    study = kind.__new__(kind)
    vars(study).update(parameters)
    kind.__init__(study)
    return study


def load_study(source: str, parameters: dict[str, Any]) -> Study:
    study = build(load_class(source), parameters)
    vars(study)["_recipe"] = load_study, (anywhere(source), parameters)
    return study
