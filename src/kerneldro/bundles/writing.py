"""`kerneldro bundle`: gather the results that are up to date into one zip."""

import os
import shutil
import tempfile
from html import escape
from pathlib import Path
from typing import Any

import kerneldro
from kerneldro.assembly.configuration import configured
from kerneldro.assembly.targets import targets as described
from kerneldro.bundles import archive, steps
from kerneldro.bundles.archive import BundleError, Manifest
from kerneldro.bundles.places import Places
from kerneldro.bundles.verifying import Say, verify
from kerneldro.reporting import page
from kerneldro.runner import recipes
from kerneldro.runner.files import atomic
from kerneldro.runner.overview import as_yaml
from kerneldro.runner.provenance import library_digest
from kerneldro.runner.recipes import OutOfDateError, Step
from kerneldro.runner.settings import Settings, load_schema
from kerneldro.runner.tables import read_table, write_table

#: Trained networks and their images are large, and a new run makes them again.
SHARED = (".csv", ".tex", ".txt", ".yaml", ".bib", ".html", ".pdf", ".png")
ROOT = Path(kerneldro.snakefile()).parent


def bundle(names: list[str], config: Settings, output: Path, say: Say) -> None:
    """`config` is what a run would be given now. Raises BundleError."""
    outdir = Path(config.get("outdir") or load_schema(ROOT)["default"]["outdir"]).expanduser()
    found = sorted(path.parent.name for path in outdir.glob("results/*/config.yaml"))
    if missing := [name for name in names if name not in found] or ["any target"] * (not found):
        there = f" It has {', '.join(found)}." * bool(found)
        raise BundleError(f"{outdir / 'results'} has no finished results of {missing[0]}.{there}")
    if output.exists() and not archive.is_bundle(output):
        raise BundleError(f"{output} exists and is no bundle; give another --output")
    chosen = {name: _current_steps(outdir, name, config) for name in names or found}
    files = sorted({file for own in chosen.values() for file in own[-1].settings["files"]})
    results = [
        outdir / p
        for own in chosen.values()
        for s in own
        for p in s.outputs.values()
        if p.endswith(SHARED)
    ]
    archive.refuse_if_large("this bundle", [os.path.getsize(each) for each in [*files, *results]])
    _announce(files, chosen, say)
    with tempfile.TemporaryDirectory(prefix="kerneldro-") as temporary:
        stage, draft = (
            Stage(Path(temporary, "bundle").resolve(), outdir, files),
            Path(temporary, "draft.zip"),
        )
        targets = {name: stage.add(own) for name, own in chosen.items()}
        stage.finish(targets)
        archive.pack(stage.root, Manifest(library_digest(), stage.places.folder, targets), draft)
        try:
            verify(draft, 1, lambda _: None)
        except BundleError as error:
            raise BundleError(
                f"the bundle would not verify in another folder, since {error}. If your code reads "
                "a file, list it under `inputs`, and run again."
            ) from error
        with atomic(output) as final:
            shutil.copyfile(draft, final)
    say(
        f"Wrote {output} ({_size(output)}), with {', '.join(chosen)}. `kerneldro verify {output}` "
        "checks it."
    )


def _size(path: Path | str) -> str:
    size = os.path.getsize(path)
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size:,} bytes"


def _announce(files: list[str], chosen: dict[str, list[Step]], say: Say) -> None:
    for kind, is_code in [("code", True), ("data", False)]:
        own = [f"  {name} ({_size(name)})" for name in files if name.endswith(".py") == is_code]
        say(
            "\n".join([f"It will share this {kind} of yours:", *own])
            if own
            else f"It shares no {kind} file of yours."
        )
    outputs = [path for own in chosen.values() for step in own for path in step.outputs.values()]
    if by_row := [
        path
        for path in outputs
        if Path(path).name in ("data.csv", "outcomes.csv", "worst_rows.csv")
    ]:
        say(f"These results show single rows of the data: {', '.join(by_row)}.")


def _current_steps(outdir: Path, name: str, config: Settings) -> list[Step]:
    try:
        own = [each.step for each in recipes.behind(outdir, name)]
        stored = own[-1].settings["settings"]
        is_stated = name in config or name in (config.get("studies") or {}) or Path.cwd() == ROOT
        if is_stated or ("studies" in stored and "study_defaults" in config):
            now = described(configured(config, ROOT)).get(name)
            if now is not None and (key := _first_change(stored, now.settings)):
                raise OutOfDateError(
                    f"they ran with another {key}. If that came from --config, --configfile or "
                    "--preset, give this command the same"
                )
    except OutOfDateError as error:
        raise BundleError(
            f"the results of {name} are out of date: {error}. Run `kerneldro run {name}` first."
        ) from None
    return own


def _first_change(stored: Any, now: Any, place: str = "") -> str | None:
    if not (isinstance(stored, dict) and isinstance(now, dict)):
        return None if stored == now else place
    changes = (
        _first_change(stored.get(k), now.get(k), f"{place}.{k}".lstrip(".")) for k in stored | now
    )
    return next(filter(None, changes), None)


class Stage:
    """The bundle as a folder."""

    def __init__(self, root: Path, outdir: Path, files: list[str]) -> None:
        self.root, self.outdir, self.places = root, outdir, Places(files)
        self.folder = root / self.places.folder
        self.folder.mkdir(parents=True)
        for name, place in self.places.of_files.items():
            self._copy(Path(name), Path(os.path.normpath(self.folder / place)))

    def _copy(self, source: Path, place: Path) -> None:
        if place.exists() and place.read_bytes() != source.read_bytes():
            raise BundleError(f"two files would both be {place.relative_to(self.root)}; rename one")
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, place)

    def add(self, own: list[Step]) -> list[Step]:
        """Copy the outputs. What follows from a table that held a path is made again."""
        moved: dict[str, str] = {}
        changed: set[str] = set()
        clean = [step._replace(settings=self.places.in_settings(step.settings)) for step in own]
        for place, (before, step) in enumerate(zip(own, clean, strict=True)):
            if (
                step.settings.get("parameters") != before.settings.get("parameters")
                and step.is_parallel
            ):
                # A job's name spells out its parameters.
                path = step.paths[-1]
                moved[path] = f"{path.partition('/jobs/')[0]}/jobs/{place}.csv"
            clean[place] = step = step._replace(
                inputs={
                    name: [moved.get(p, p) for p in paths] for name, paths in step.inputs.items()
                },
                outputs={name: moved.get(path, path) for name, path in step.outputs.items()},
            )
            for name, path in step.outputs.items():
                if path.endswith(SHARED):
                    self._copy(self.outdir / before.outputs[name], self.root / path)
            is_derived = step.function in steps.SUMMARIES | steps.TEXTS or steps.is_figure(step)
            if step.function == steps.RECORD or (is_derived and changed & set(step.paths)):
                self._make_again(
                    step._replace(settings=before.settings) if steps.is_figure(step) else step
                )
                changed |= set(step.outputs.values())
            elif not is_derived:
                changed |= set(filter(self._renamed_in, step.outputs.values()))
        return clean

    def _make_again(self, step: Step) -> None:
        # A style sheet is only in the user's own folder.
        with steps.inside(Path.cwd() if steps.is_figure(step) else self.folder):
            steps.perform(step, self.root, self.root)

    def _renamed_in(self, name: str) -> bool:
        path, places = self.root / name, self.places
        if not (places.renamed and name.endswith(".csv")):
            return False
        table = read_table(path)
        texts = table.select_dtypes(exclude=["number", "bool"])
        renamed = texts.map(lambda cell: places.in_text(cell) if isinstance(cell, str) else cell)
        if is_changed := not renamed.astype(object).equals(texts.astype(object)):
            write_table(table.assign(**renamed), path)
        return is_changed

    def finish(self, targets: dict[str, list[Step]]) -> None:
        config: Settings = {}
        for own in targets.values():
            for section, keys in own[-1].settings["settings"].items():
                config[section] = config.get(section, {}) | keys
        if (self.folder / "config.yaml").exists() or (self.root / "index.html").exists():
            raise BundleError(
                "an input is named config.yaml or index.html, as the bundle's own are"
            )
        (self.folder / "config.yaml").write_text(as_yaml(config, None), "utf-8")
        links = [
            f'<li><a href="results/{name}/overview.html">{escape(name)}</a></li>'
            for name in targets
        ]
        (self.root / "index.html").write_text(
            f"{page.start('Results')}<ul>{''.join(links)}</ul><p>To check them, install kerneldro "
            f"{kerneldro.__version__} and run <code>kerneldro verify</code> on the zip. That runs "
            "the Python files in it, unless you add <code>--no-run</code>.</p>\n",
            "utf-8",
        )
        for path in self.root.rglob("*"):
            if path.is_file() and path.suffix not in (".pdf", ".png"):
                self.places.require_none_in(path, path.relative_to(self.root).as_posix())
