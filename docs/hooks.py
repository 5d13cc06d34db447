"""Add the README, the reference, and the files that pages link to, to the manual's site."""

import inspect
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

import kerneldro as kd
from kerneldro import arks

ROOT = Path(__file__).parents[1]
METHODS = {
    "Solution": ["majorant"],
    "Study": [name for name in vars(kd.Study) if name[0] != "_"],
    "Certificate": ["bound"],
    "LipschitzCertificate": ["error_bound"],
}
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
    core = [name for name in kd.__all__ if name != "bounds"] + ["DRORegressor", "DROClassifier"]
    parts = ["# Reference", "The examples take their own name, `np`, `torch` and `nn` as imported."]
    for module, names in [(kd, core), (kd.bounds, kd.bounds.__all__), (arks, arks.__all__)]:
        parts += [f"## {module.__name__}", _text(module).partition(">>>")[0]]
        parts += [_entry(name, getattr(module, name)) for name in sorted(names, key=str.lower)]
    return "\n\n".join(parts)


def _entry(name: str, thing: Any) -> str:
    is_error = isinstance(thing, type) and issubclass(thing, Exception)
    call = "" if is_error else f"`{_call(name, thing)}`\n\n"
    before, *rest = re.split(r"(?m)^(?=Examples\n-)", _text(thing))
    methods = [
        f"- `{_call(method.__name__, method)}`: {' '.join(_text(method).split())}\n"
        for method in (getattr(thing, each) for each in METHODS.get(name, []))
    ]
    text = before + ("Methods\n-\n" + "".join(methods) + "\n") * bool(methods) + "".join(rest)
    text = re.sub(r"(?m)^(\w+)\n-+$", r"**\1**\n", text)
    text = re.sub(r"(?m)^([\w, *]+) : ", r"- `\1`: ", text)
    text = re.sub(r"(?ms)^>>> .*?(?=\n\n|\Z)", r"```\n\g<0>\n```", text)
    return f"### {name}\n\n{call}{text}"


def _text(thing: Any) -> str:
    return inspect.getdoc(thing) or ""


def _call(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    shown = [each for each in parameters if each.name != "self" and each.name[0] != "_"]
    return name + str(inspect.Signature([each.replace(annotation=each.empty) for each in shown]))
