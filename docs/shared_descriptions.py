"""Griffe repeats a description for each parameter that shares it. List them together again."""

from itertools import groupby
from typing import Any

import griffe


class SharedDescriptions(griffe.Extension):
    def on_object(self, *, obj: Any, **_: Any) -> None:
        if not (obj.docstring and (obj.is_function or obj.is_class)):
            return
        for section in obj.docstring.parsed:
            if section.kind.value == "parameters":
                groups = groupby(section.value, lambda each: each.description)
                section.value = [_joined(list(group), text) for text, group in groups]


def _joined(group: list[griffe.DocstringParameter], text: str) -> griffe.DocstringParameter:
    """Several have no one type or default. The signature above them has the defaults."""
    if len(group) == 1:
        return group[0]
    return griffe.DocstringParameter(", ".join(each.name for each in group), description=text)
