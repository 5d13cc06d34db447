"""What `kerneldro init` writes. It never changes what a file already says."""

import re
from pathlib import Path
from string import Template

import yaml

import kerneldro
from kerneldro.pipeline.files import atomic
from kerneldro.targets.configuration import configured
from kerneldro.targets.registry import require_free_names, targets
from kerneldro.targets.study.settings import check_name

CONFIGURATION = Path("config.yaml")
ENTRY = """\
{name}:
  study: {name}.py
  parameters: {{scale: [1, 2]}}    # a list is a grid
  n: [20, 100]
  balls:                         # beside `radius`, a ball's own keywords
    wasserstein: {{radius: [0.003, 0.01, 0.03, 0.1], norm: 1}}
    kl: {{radius: [0.01, 0.1, 1]}}
  choose: [holdout]              # or cv, or bootstrap
  trials: 50
  test_size: 20000
"""


def write_configuration() -> None:
    with CONFIGURATION.open("xb") as file:
        file.write(
            Path(kerneldro.snakefile()).with_name("config").joinpath("config.yaml").read_bytes()
        )


def write_study(name: str) -> None:
    check_name(name, f"{name}.py")
    built_in = targets(configured({}, Path(kerneldro.snakefile()).parent))
    require_free_names({name: f"{name}.py"}, built_in)
    configuration = _with_study(
        CONFIGURATION.read_text("utf-8") if CONFIGURATION.exists() else "", name
    )
    template = Template(
        Path(kerneldro.__file__).with_name("studies").joinpath("template.txt").read_text("utf-8")
    )
    with Path(f"{name}.py").open("x", encoding="utf-8") as file:
        file.write(
            template.substitute(
                name=name,
                title=re.sub(r"[_-]", "", name.title())
                + "Study" * (name.title() in ("None", "True", "False")),
            )
        )
    with atomic(CONFIGURATION) as temporary:
        temporary.write_text(configuration, "utf-8")


def _with_study(text: str, name: str) -> str:
    """Add the entry as text, which keeps the user's comments, and check that it reads as meant."""
    entry, before = ENTRY.format(name=name), yaml.safe_load(text) or {}
    studies = before.get("studies") or {}
    if name in studies:
        raise ValueError(f"{CONFIGURATION} already has a study {name!r}")
    if "studies" not in before:
        text = f"{text.rstrip()}\n\nstudies:\n".lstrip()
    text += "\n" * (not text.endswith("\n"))
    for indent in (2, 4):
        indented = re.sub(r"(?m)^(?=.)", " " * indent, entry)
        after = re.sub(r"(?m)^studies: *(?:\{\}|null)?( *#.*)?\n", rf"studies:\1\n{indented}", text)
        try:
            if yaml.safe_load(after) == before | {"studies": studies | yaml.safe_load(entry)}:
                return after
        except yaml.YAMLError:
            continue
    raise ValueError(
        f"the `studies` section of {CONFIGURATION} is not in block style, so add this "
        f"yourself:\n{entry}"
    )
