"""How a solver asks for the optional parts of a loss or a ball: by the names of their methods."""

from functools import cache
from typing import Any, TypeGuard, TypeVar

Part = TypeVar("Part")


@cache
def methods(part: Any) -> tuple[str, ...]:
    """What an abstract class asks for. Anything with these has that part, subclass or not."""
    return tuple(sorted(part.__abstractmethods__))


def missing(thing: object, names: tuple[str, ...]) -> list[str]:
    """For an object or its class. Only the class is asked, so no property is computed."""
    kind = thing if isinstance(thing, type) else type(thing)
    return [name for name in names if not hasattr(kind, name)]


def has(thing: object, part: type[Part]) -> TypeGuard[Part]:
    kind: Any = part
    return not missing(thing, methods(kind))
