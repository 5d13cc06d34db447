"""Griffe gives parameters that share a description the first one's type. Give each its own."""

from typing import Any

import griffe


class OwnTypes(griffe.Extension):
    def on_object(self, *, obj: Any, **_: Any) -> None:
        if not (obj.docstring and (obj.is_function or obj.is_class)):
            return
        stated = {each.name: each for each in obj.parameters}
        for section in obj.docstring.parsed:
            for each in section.value if section.kind.value == "parameters" else ():
                own = stated.get(each.name)
                each.annotation, each.value = (own.annotation, own.default) if own else (None, None)
