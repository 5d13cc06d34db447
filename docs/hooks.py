"""Add the README, the reference, and the files that pages link to, to the manual's site."""

import inspect
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

import kerneldro as kd
from kerneldro import arks

ROOT = Path(__file__).parents[1]
OUTSIDE = re.compile(r"\]\(\.\./([^)]+)\)")


def on_files(files: Files, config: Any) -> Files:
    readme = re.sub(r"\]\((?!docs/)", "](../", (ROOT / "README.md").read_text("utf-8"))
    pages = {"index.md": re.sub(r'(?<=[("])docs/', "", readme), "reference.md": _reference()}
    texts = [pages["index.md"], *(page.content_string for page in files.documentation_pages())]
    for path in set(OUTSIDE.findall("".join(texts))):
        found = [ROOT / path] if (ROOT / path).is_file() else sorted((ROOT / path).iterdir())
        pages[f"files/{path}.txt"] = "\n".join(file.read_text("utf-8") for file in found)
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return OUTSIDE.sub(r"](files/\1.txt)", markdown)


def _reference() -> str:
    bounds = [
        name
        for name, function in inspect.getmembers(kd.bounds, inspect.isfunction)
        if function.__module__ == kd.bounds.__name__ and name[0] != "_"
    ]
    core = [name for name in kd.__all__ if name != "bounds"] + ["DRORegressor", "DROClassifier"]
    parts = ["# Reference"]
    for module, names in [(kd, core), (kd.bounds, bounds), (arks, arks.__all__)]:
        parts.append(f"## {module.__name__}")
        parts += [_entry(name, getattr(module, name)) for name in sorted(names, key=str.lower)]
    return "\n\n".join(parts)


def _entry(name: str, thing: Any) -> str:
    is_error = isinstance(thing, type) and issubclass(thing, Exception)
    parameters = [] if is_error else inspect.signature(thing).parameters.values()
    call = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    text = re.sub(r"(?m)^(\w+)\n-+$", r"**\1**\n", inspect.getdoc(thing) or "")
    text = re.sub(r"(?m)^([\w, ]+) : ", r"- `\1`: ", text)
    text = re.sub(r"(?ms)^>>> .*?(?=\n\n|\Z)", r"```\n\g<0>\n```", text)
    return f"### {name}\n\n`{name}{call}`\n\n{text}"
