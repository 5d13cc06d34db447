"""`kerneldro bundle`: gather the results that are up to date into one zip."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from kerneldro.bundles import archive, contents, verifying
from kerneldro.bundles.archive import BundleError, Manifest
from kerneldro.bundles.contents import ROOT
from kerneldro.bundles.places import Places
from kerneldro.bundles.verifying import Say
from kerneldro.pipeline import records
from kerneldro.pipeline.files import atomic
from kerneldro.pipeline.overview import as_yaml
from kerneldro.pipeline.provenance import library_digest
from kerneldro.pipeline.settings import Settings, load_schema
from kerneldro.pipeline.tables import read_table, write_table
from kerneldro.pipeline.target import Kind, Step, Target


def bundle(names: list[str], config: Settings, output: Path, say: Say) -> None:
    """Write a bundle, or raise BundleError. `config` is what a run would be given now."""
    outdir = Path(config.get("outdir") or load_schema(ROOT)["default"]["outdir"]).expanduser()
    found = sorted(path.parent.name for path in outdir.glob("results/*/config.yaml"))
    if missing := [name for name in names if name not in found] or ["any target"] * (not found):
        there = f" It has {', '.join(found)}." * bool(found)
        raise BundleError(f"{outdir / 'results'} has no finished results of {missing[0]}.{there}")
    if output.exists() and not archive.is_bundle(output):
        raise BundleError(f"{output} exists and is no bundle; give another --output")
    chosen = [_current(outdir, name, config) for name in dict.fromkeys(names or found)]
    files = sorted({file for target in chosen for file in target.files})
    results = [outdir / path for target in chosen for path in contents.shared_outputs(target)]
    archive.refuse_if_large(
        "this bundle", [os.path.getsize(each) for each in [*map(Path, files), *results]]
    )
    _announce(files, chosen, say)
    with tempfile.TemporaryDirectory(prefix="kerneldro-") as temporary:
        stage = Stage(Path(temporary, "bundle").resolve(), outdir, files)
        draft = Path(temporary, "draft.zip")
        try:
            archive.pack(stage.root, stage.fill(chosen), draft)
            _try_a_trial(draft)
        except ValueError as error:
            raise BundleError(f"{error}{_unlisted(outdir, chosen)}") from error
        with atomic(output) as final:
            shutil.copyfile(draft, final)
    say(
        f"Wrote {output} ({_size(output)}), with {', '.join(each.name for each in chosen)}. "
        f"`kerneldro verify {output}` checks it."
    )


def _try_a_trial(draft: Path) -> None:
    """Repeat one trial of each target, from the bundle alone."""
    with verifying.opened(draft, lambda _: None) as check:
        for target in check.targets(may_run=True):
            check.trials(
                target, [each for each in target.computed if each.rule.kind is Kind.TRIALS], 1
            )


def _unlisted(outdir: Path, chosen: list[Target]) -> str:
    stored = (records.read(outdir / step.record) for target in chosen for step in target.computed)
    opened = sorted({name for record in stored if record for name in record["opened"]})
    return (
        f". Your code reads {', '.join(opened)}: list that under `inputs`, and run again."
        * bool(opened)
    )


def _size(path: Path | str) -> str:
    size = os.path.getsize(path)
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size:,} bytes"


def _announce(files: list[str], chosen: list[Target], say: Say) -> None:
    for kind, is_code in [("code", True), ("data", False)]:
        own = [f"  {name} ({_size(name)})" for name in files if name.endswith(".py") == is_code]
        say(
            "\n".join([f"It will share this {kind} of yours:", *own])
            if own
            else f"It shares no {kind} file of yours."
        )
    if by_row := [target.table(name) for target in chosen for name in target.row_tables]:
        say(f"These results show single rows of the data: {', '.join(by_row)}.")


def _current(outdir: Path, name: str, config: Settings) -> Target:
    """Plan the target as its results state it, and raise BundleError unless they are up to date."""
    try:
        if (stored := contents.stored_config(outdir, name)) is None:
            raise ValueError("their settings are not known")
        target, known = contents.planned(name, stored), records.Records(outdir)
        for reason in known.outdated(target.steps).values():
            raise ValueError(reason)
        for step in filter(known.is_missing, target.steps):
            raise ValueError(f"{step.path} or a file that is made with it is missing")
        is_stated = name in config or name in (config.get("studies") or {}) or Path.cwd() == ROOT
        if is_stated or ("studies" in stored and "study_defaults" in config):
            now = contents.stated(name, config)
            if now is not None and (key := _first_change(target.settings, now)):
                raise ValueError(
                    f"they ran with another {key}. If that came from --config, --configfile or "
                    "--preset, give this command the same"
                )
    except ValueError as error:
        raise BundleError(
            f"the results of {name} are out of date: {str(error).rstrip('.')}. Run `kerneldro "
            f"run {name}` first."
        ) from None
    return target


def _first_change(stored: Any, now: Any, place: str = "") -> str | None:
    if not (isinstance(stored, dict) and isinstance(now, dict)):
        return None if stored == now else place
    changes = (
        _first_change(stored.get(k), now.get(k), f"{place}.{k}".lstrip(".")) for k in stored | now
    )
    is_reordered = place.endswith((".balls", ".methods")) and list(stored) != list(now)
    return next(filter(None, changes), f"order of {place}" if is_reordered else None)


class Stage:
    """The bundle as a folder, in which the user's files have places that name no machine."""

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

    def fill(self, chosen: list[Target]) -> Manifest:
        if (self.folder / contents.CONFIG).exists() or (self.root / contents.INDEX).exists():
            raise BundleError(
                "an input is named config.yaml or index.html, as the bundle's own are"
            )
        self._require_no_paths()
        staged = list(map(self._add, chosen))
        (self.folder / contents.CONFIG).write_text(
            as_yaml(contents.merged_config(staged), None), "utf-8"
        )
        (self.root / contents.INDEX).write_text(contents.index(staged), "utf-8")
        self._require_no_paths()
        inspections = {target.name: target.inspection for target in staged}
        return Manifest(library_digest(), self.places.folder, inspections, contents.environment())

    def _add(self, given: Target) -> Target:
        """Plan it again with the files' new places, which the names of its jobs may spell out.

        What was solved is copied, and all that follows from that is made again.
        """
        config = self.places.in_settings(given.config)
        by_path = {step.path: step for step in given.computed}
        by_call = {
            _call(self.places.in_settings(step.job.settings), step): step for step in given.computed
        }
        with contents.inside(self.folder), contents.leaving_no_files(self.root):
            target = contents.planned(given.name, config)
        self._copy(
            self.outdir / given.page.outputs["versions"],
            self.root / target.page.outputs["versions"],
        )
        for step in target.steps:
            if step.rule.kind.is_derived:
                with contents.inside(self.folder):
                    contents.make_again(step, self.root, self.root)
                continue
            source = by_path.get(step.path) or by_call[_call(step.job.settings, step)]
            for name, path in step.outputs.items():
                if path.endswith(contents.SHARED):
                    self._copy(self.outdir / source.outputs[name], self.root / path)
                    self._rename_files_in(self.root / path)
        return target

    def _rename_files_in(self, path: Path) -> None:
        if self.places.renamed:
            table = read_table(path)
            texts = table.select_dtypes(exclude=["number", "bool"])
            renamed = texts.map(
                lambda cell: self.places.in_text(cell) if isinstance(cell, str) else cell
            )
            write_table(table.assign(**renamed), path)

    def _require_no_paths(self) -> None:
        for path in self.root.rglob("*"):
            if path.is_file() and path.suffix not in (".pdf", ".png"):
                self.places.require_none_in(path, path.relative_to(self.root).as_posix())


def _call(settings: Settings, step: Step) -> str:
    return json.dumps([step.job.function, settings], sort_keys=True)
