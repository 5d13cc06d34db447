"""Load a study or a method from the user's file, and turn any mistake in it into one message."""

import copy
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from kerneldro.losses.risk_limits import ImpossibleLimitError
from kerneldro.solution import SolverError
from kerneldro.studies import opened_files
from kerneldro.studies.base import Study, check_parameters, parameters_of
from kerneldro.studies.bundled.registry import BUNDLED, METHODS

MODULE = "kerneldro_users_study"
#: `file.py:name` or a bundled name; or from Python, the function, class or study itself.
Source = str | Callable[..., Any] | Study


def file_and_class(source: str) -> tuple[Path, str]:
    """Split a source such as `shop.py` or `shop.py:Shop` into its path and its name."""
    path, colon, name = source.rpartition(".py:")
    return (Path(f"{path}.py").expanduser(), name) if colon else (Path(source).expanduser(), "")


class LocatedError(ValueError):
    """It names its place already."""


def name_of(source: Source) -> str:
    return source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__)


@contextmanager
def error_context(source: Source) -> Iterator[None]:
    """Raise ValueError with the cause, and with the last line of the user's that was running."""
    try:
        yield
    except (SolverError, ImpossibleLimitError, LocatedError):
        raise
    except (Exception, SystemExit) as error:
        # From Python, the traceback shows the line.
        is_file = isinstance(source, str) and source not in BUNDLED | METHODS
        where = (_last_line(str(source), error) if is_file else None) or name_of(source)
        text = error.msg if isinstance(error, SyntaxError) else str(error)
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise LocatedError(f"{where}: {kind}{text}") from error


def _last_line(source: str, error: BaseException) -> str | None:
    given = file_and_class(source)[0]
    folder = given.resolve().parent
    cause = error.__cause__ if isinstance(error, ValueError) and error.__cause__ else error
    frames = (f for each in (error, cause) for f in traceback.extract_tb(each.__traceback__))
    places = [(frame.filename, frame.lineno) for frame in frames]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    for name, line in reversed(places):
        if _is_users(Path(name), folder):
            return f"{given.parent / Path(name).relative_to(folder)}, line {line}"
    return None


def _is_users(path: Path, folder: Path) -> bool:
    installed = "site-packages" in path.parts or path.is_relative_to(Path(__file__).parents[1])
    return (
        path.is_relative_to(folder)
        and not installed
        and not path.is_relative_to(Path(traceback.__file__).parent)
    )


@contextmanager
def forgetting_imports() -> Iterator[None]:
    """Forget the user's modules afterwards.

    Two studies may each have one of the same name.
    """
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


def load_callable(source: Source) -> Any:
    if not isinstance(source, str):
        return source
    if source in METHODS:
        return METHODS[source]
    path, name = file_and_class(source)
    if not path.is_file():
        raise ValueError(f"there is no file {path} in {Path.cwd()}")
    found = getattr(_run_file(path), name, None)
    if not callable(found):
        raise ValueError(f"it has no function or class {name!r}")
    return found


def load_class(source: Source) -> type[Study]:
    if not isinstance(source, str):
        return source if isinstance(source, type) else type(source)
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


def own_parameters(source: Source) -> dict[str, Any]:
    """Return the parameters that were set on a study that came from Python."""
    if not isinstance(source, Study):
        return {}
    return {key: value for key, value in vars(source).items() if key in parameters_of(type(source))}


def load_study(source: Source, parameters: dict[str, Any]) -> Study:
    """Make a study. It is always a new one, since trials change it."""
    if isinstance(source, Study) and not parameters:
        return copy.copy(source)
    return build(load_class(source), own_parameters(source) | parameters)
