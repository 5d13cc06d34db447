"""What follows from a bundle's settings, for `bundle` to write and `verify` to compare."""

import platform
import zlib
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from html import escape
from importlib import metadata
from io import StringIO
from pathlib import Path

import yaml
from threadpoolctl import threadpool_limits

import kerneldro
from kerneldro.pipeline.jobs import perform
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.target import PAGE, Step, Target
from kerneldro.report import page
from kerneldro.studies.loading import forgetting_imports
from kerneldro.targets import registry
from kerneldro.targets.configuration import inspected, resolved

ROOT = Path(kerneldro.snakefile()).parent
CONFIG, INDEX = "config.yaml", "index.html"
#: Trained networks and their images are large, and a new run makes them again.
SHARED = (".csv", ".tex", ".txt", ".yaml", ".bib", ".html", ".pdf", ".png")


def planned(name: str, config: Settings, inspections: Settings | None = None) -> Target:
    """Plan a target from its settings. With `inspections`, this runs none of the user's code."""
    settings = resolved(config, ROOT)
    with redirect_stdout(StringIO()):
        found = inspected(settings, name) if inspections is None else inspections[name]
    return registry.target(name, settings, found)


@contextmanager
def leaving_no_files(root: Path) -> Iterator[None]:
    """Delete any file that the user's code writes as it loads, such as a cache or bytecode."""
    before = set(root.rglob("*"))
    yield
    for path in set(root.rglob("*")) - before:
        if path.is_file():
            path.unlink()


def stated(name: str, config: Settings) -> Settings | None:
    """Return the target's part of the settings, if they have such a target."""
    settings = resolved(config, ROOT)
    if name in settings["studies"]:
        return {"studies": {name: settings["studies"][name]}}
    return {name: settings[name]} if name in settings else None


def stored_config(outdir: Path, name: str) -> Settings | None:
    """Read a target's stored settings, or return None if they are not known."""
    found = yaml.safe_load((outdir / "results" / name / CONFIG).read_bytes())
    return found if isinstance(found, dict) else None


def shared_outputs(target: Target) -> list[str]:
    return [
        path for step in target.steps for path in step.outputs.values() if path.endswith(SHARED)
    ]


def merged_config(chosen: list[Target]) -> Settings:
    config: Settings = {}
    for target in chosen:
        for section, keys in target.config.items():
            config[section] = config.get(section, {}) | keys
    return config


def index(chosen: list[Target]) -> str:
    links = [
        f'<li><a href="{each.page.outputs["overview"]}">{escape(each.name)}</a></li>'
        for each in chosen
    ]
    return (
        f"{page.start('Results')}<ul>{''.join(links)}</ul><p>To check them, install kerneldro "
        f"{kerneldro.__version__} and run <code>kerneldro verify</code> on the zip. That runs "
        "the Python files in it, unless you add <code>--no-run</code>.</p>\n"
    )


def environment() -> Settings:
    """Return beside kerneldro's code, what the bytes of a figure depend on."""
    from matplotlib import ft2font

    packages = {
        name: metadata.version(name) for name in ("matplotlib", "pillow", "fonttools", "numpy")
    }
    return packages | {
        "freetype": ft2font.__freetype_version__,
        "zlib": zlib.ZLIB_RUNTIME_VERSION,
        "platform": f"{platform.system()} {platform.machine()}",
    }


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder), threadpool_limits(1):
        yield


def make_again(step: Step, root: Path, into: Path) -> None:
    """Run a step again. A page keeps the package versions of the first run."""
    more: Settings = {}
    if step.rule is PAGE:
        versions = yaml.safe_load((root / step.outputs["versions"]).read_bytes())
        more["versions"] = {name: each for name, each in versions.items() if name != "files"}
    with forgetting_imports(), redirect_stdout(StringIO()):
        perform(step, root, into, **more)
