"""Add the README and the files that pages link to, and typeset the formulas with no script."""

import html
import re
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
OUTSIDE = re.compile(r"\]\(\.\./([^)]+)\)")
FORMULA = re.compile(r'(?s)<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>')


def on_files(files: Files, config: Any) -> Files:
    readme = re.sub(r"\]\((?!docs/)", "](../", (ROOT / "README.md").read_text("utf-8"))
    pages = {"index.md": re.sub(r'(?<=[("])docs/', "", readme)}
    texts = [pages["index.md"], *(page.content_string for page in files.documentation_pages())]
    for path in set(OUTSIDE.findall("".join(texts))):
        found = [ROOT / path] if (ROOT / path).is_file() else sorted((ROOT / path).iterdir())
        pages[f"files/{path}.txt"] = "\n".join(file.read_text("utf-8") for file in found)
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return OUTSIDE.sub(r"](files/\1.txt)", markdown)


def on_page_content(page_html: str, **_: Any) -> str:
    def typeset(found: re.Match[str]) -> str:
        math = convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")
        # A browser would stretch a norm's first bar to the line's height, and not its second.
        return math.replace("<mo>&#x02016;", '<mo stretchy="false">&#x02016;')

    return FORMULA.sub(typeset, page_html)
