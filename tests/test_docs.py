"""The manual's examples run, and its links lead somewhere."""

import inspect
import re

import pytest
from running import ROOT

import kerneldro as kd
from kerneldro import arks, nn

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[crf]*/README.md")])


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/library.md",
        "docs/arks.md",
        "docs/decisions.md",
        "docs/extending.md",
        "docs/own_balls.md",
        "docs/own_method.md",
        "docs/studies.md",
        "docs/tutorial.md",
    ],
)
def test_the_examples_run(page):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))
    assert blocks
    exec(compile("\n".join(blocks), page, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


PUBLIC = [getattr(module, name) for module in (kd, kd.bounds, arks, nn) for name in module.__all__]


@pytest.mark.parametrize(
    "thing",
    [*filter(callable, PUBLIC), kd.DRORegressor, kd.DROClassifier],
    ids=lambda t: t.__name__,
)
def test_a_public_docstring_is_complete(thing):
    text = inspect.getdoc(thing)
    assert "Examples\n---" in text
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return
    parameters = {name for name in inspect.signature(thing).parameters if name[0] != "_"}
    described = re.findall(r"\w+", " ".join(re.findall(r"(?m)^([\w, *]+)\n    \S", text)))
    assert parameters <= set(described)
    assert "Returns\n---" in text or inspect.isclass(thing)
    assert "Raises\n---" in text or "Parameters\n---" not in text
    assert "_SupportsArray" not in str(inspect.signature(thing))


def test_the_reference_lists_every_public_name():
    listed = re.findall(
        r"(?m)^::: [\w.]+\.(\w+)$", (ROOT / "docs" / "reference.md").read_text("utf-8")
    )
    assert {*kd.__all__, *arks.__all__, *nn.__all__, "DRORegressor", "DROClassifier"} == set(listed)
