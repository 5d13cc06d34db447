"""How a solver asks for the optional parts of a loss or a ball: by the names of their methods."""

from functools import cache
from typing import Any, TypeGuard, TypeVar

Part = TypeVar("Part")


@cache
def methods(part: Any) -> tuple[str, ...]:
    """What an abstract class asks for. Anything with these has that part, subclass or not."""
    return tuple(sorted(part.__abstractmethods__))


def missing(thing: object, names: tuple[str, ...]) -> list[str]:
    # Asking the class, and not the object, computes no property.
    return [name for name in names if not hasattr(type(thing), name)]


def has(thing: object, part: type[Part]) -> TypeGuard[Part]:
    kind: Any = part
    return not missing(thing, methods(kind))
