"""The manual's examples run, and its links lead somewhere."""

import inspect
import re

import pytest
import yaml
from running import ROOT

import kerneldro as kd
from kerneldro import arks, nn

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[crf]*/README.md")])
EXAMPLE = re.compile(r"(?s)```python\n(.*?)```(?:\n\n```text\n(.*?)```)?")


def text_of(name):
    return (ROOT / "docs" / f"{name}.md").read_text("utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_an_example_prints_what_the_page_shows(page, capsys):
    names = {}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(code, page.name, "exec"), names)
        assert capsys.readouterr().out.split() == shown.split()


def test_every_setting_is_in_the_reference():
    defaults = yaml.safe_load((ROOT / "config" / "config.yaml").read_text("utf-8"))
    sections = dict(re.findall(r"(?s)\n## (.*?)\n(.*?)(?=\n## |$)", text_of("settings")))
    sections["study_defaults"] = sections["A study"]
    for name, keys in defaults.items():
        if isinstance(keys, dict) and keys:
            assert set(keys) <= set(re.findall(r"`(\w+)`", sections[name]))
        else:
            assert f"| `{name}` |" in text_of("settings")


def test_every_method_of_a_study_is_in_the_reference():
    methods = {name for name, each in vars(kd.Study).items() if callable(each) and name[0] != "_"}
    assert methods == set(re.findall(r"(?m)^\| `(\w+)\(", text_of("hooks")))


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
