"""`kerneldro verify`: plan a bundle's targets from its settings, and make their results again."""

import json
import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import matplotlib.style
import pandas as pd
import yaml

from kerneldro.bundles import archive, contents, differences, format_1
from kerneldro.bundles.archive import BundleError, Manifest
from kerneldro.pipeline.provenance import library_digest
from kerneldro.pipeline.tables import read_table
from kerneldro.pipeline.target import Kind, Step, Target
from kerneldro.report import style
from kerneldro.studies.loop import only_some

Say = Callable[[str], None]


def verify(path: Path, trials: int | None, say: Say) -> None:
    """Check a bundle, or raise BundleError.

    `trials` is how many to repeat for each target: None for all, and 0 to run no code.
    """
    if trials != 0:
        say(
            f"This runs the Python code in {path}, with your rights. Stop it now if you do not "
            "trust its sender; --no-run checks all that needs none of it."
        )
    with opened(path, say) as check:
        targets = check.targets(may_run=trials != 0)
        for target in targets:
            check.solved_results(target, trials)
            check.derived_results(target)
        say(check.verdict())


@contextmanager
def opened(path: Path, say: Say) -> Iterator["Check"]:
    """Unpack a bundle into a temporary folder, and work where its code ran."""
    with tempfile.TemporaryDirectory(prefix="kerneldro-") as temporary:
        root = Path(temporary, "bundle").resolve()
        manifest, names = archive.unpack(path, root)
        say(f"The checksums of {len(names) - 1:,} files are right.")
        was_quiet, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            with contents.inside(root / manifest.folder):
                yield Check(manifest, root, Path(temporary, "again"), say)
        finally:
            sys.dont_write_bytecode = was_quiet


class Check:
    def __init__(self, manifest: Manifest, root: Path, scratch: Path, say: Say) -> None:
        self.manifest, self.root, self.scratch, self.say = manifest, root, scratch, say
        self.is_same_release = manifest.library == library_digest()
        #: What was not checked; and the files that differ in a way that other software may explain.
        self.unchecked: list[str] = []
        self.differing: list[str] = []
        #: The steps that this release does in another way, with why.
        self._superseded: dict[str, str] = {}
        #: The files that it cannot make at all.
        self._set_aside: list[str] = []

    def verdict(self) -> str:
        left = f" Not checked: {'; '.join(dict.fromkeys(self.unchecked))}." * bool(self.unchecked)
        if not self.differing:
            return f"Verified.{left}"
        differing = ", ".join(dict.fromkeys(self.differing))
        return (
            "Checked in part: the numbers that were checked agree, but these files differ, as they "
            f"may under another release or other packages: {differing}.{left}"
        )

    @contextmanager
    def _failing_as(self, what: str) -> Iterator[None]:
        try:
            yield
        except BundleError:
            raise
        except Exception as error:  # A bundle may hold anything.
            cause = str(error).replace(f"{self.root}/", "").split(". Delete it")[0]
            raise BundleError(f"{what}: {cause}") from error

    def targets(self, may_run: bool) -> list[Target]:
        """Plan the targets from their settings. The bundle must hold their files and no others."""
        manifest, found, top = self.manifest, [], Path(contents.CONFIG)
        with self._failing_as("the bundle's settings cannot be read"):
            if manifest.steps is not None:
                format_1.add_settings(manifest.steps, self.root, top)
                self._set_aside = format_1.suite_files(manifest.steps)
            stated = yaml.safe_load(top.read_bytes())
        if self._set_aside:
            self.unchecked.append(f"of suite, {format_1.OTHER_SUITE}")
            self.differing.append("results/suite/")
        for name in (
            each for each in manifest.targets if not (self._set_aside and each == "suite")
        ):
            with self._failing_as(f"the settings of {name} cannot be run"):
                config = contents.stored_config(self.root, name) or {}
                with contents.leaving_no_files(self.root):
                    target = contents.planned(name, config, None if may_run else manifest.targets)
                self._check_inspection(target)
                if manifest.steps is not None:
                    target, superseded = format_1.upgrade(target, manifest.steps[name], self.root)
                    self._superseded |= superseded
                found.append(target)
        self._check_files(found)
        merged = contents.merged_config(found)
        if stated != (stated | merged if self._set_aside else merged):
            raise BundleError(f"{top} does not have the settings of the results")
        if not self._set_aside:
            (self.scratch / contents.INDEX).parent.mkdir(parents=True)
            (self.scratch / contents.INDEX).write_text(contents.index(found), "utf-8")
            self._compare_text(contents.INDEX)
        return found

    def _check_inspection(self, target: Target) -> None:
        """Check that the manifest gives the plan of the user's code, as `--no-run` assumes."""
        told = contents.planned(target.name, target.config, self.manifest.targets)
        plans = (
            json.dumps([(step.path, step.job.settings) for step in each.computed], sort_keys=True)
            for each in (told, target)
        )
        if len(set(plans)) > 1:
            raise BundleError(
                f"the jobs of {target.name} in {archive.MANIFEST} are not those that its "
                "settings ask for"
            )

    def _check_files(self, targets: list[Target]) -> None:
        wanted = {archive.MANIFEST, archive.CHECKSUMS, contents.INDEX}
        wanted.update(path for target in targets for path in contents.shared_outputs(target))
        for name in [contents.CONFIG, *(name for target in targets for name in target.files)]:
            if not (file := Path(os.path.abspath(name))).is_relative_to(self.root):
                raise BundleError(f"the settings name a file outside the bundle: {name!r}")
            wanted.add(file.relative_to(self.root).as_posix())
        held = set(archive.names_in(self.root))
        if missing := sorted(wanted - held):
            raise BundleError(f"{missing[0]} is missing, and the settings ask for it")
        if stray := sorted(held - wanted - set(self._set_aside)):
            raise BundleError(f"no step of the bundle made {stray[0]}")

    def _make_again(self, step: Step) -> None:
        with self._failing_as(f"{step.path} cannot be made again"):
            contents.make_again(step, self.root, self.scratch)

    def _is_superseded(self, target: Target, step: Step) -> bool:
        if why := self._superseded.get(step.path):
            self.unchecked.append(f"of {target.name}, {why}")
            self.differing.append(f"{target.folder}/")
        return bool(why)

    def derived_results(self, target: Target) -> None:
        """Make the summaries again from the trials, and then the figures and texts from those."""
        can_draw = self._can_draw(target)
        for step in target.steps:
            kind = step.rule.kind
            if not kind.is_derived or self._is_superseded(target, step):
                continue
            if kind is Kind.FIGURE and not can_draw:
                continue
            self._make_again(step)
            for name in step.outputs.values():
                if name.endswith((".pdf", ".png")):
                    self._compare_figure(name)
                # A verdict on a paper's claim is words, like a headline.
                elif name.endswith(".csv") and Path(name).stem != "claims":
                    self._compare_table(name, is_solved=False)
                else:
                    self._compare_text(name)
        drawn = ", its figures" * can_draw
        self.say(
            f"{target.name}: its summaries{drawn} and its texts were made again from its trials."
        )

    def _can_draw(self, target: Target) -> bool:
        sheet, has_sheet = target.style["matplotlib"], bool(target.style_files)
        with suppress(ValueError):
            # Matplotlib would look for any other name outside the bundle.
            if has_sheet or sheet in (None, "default", *matplotlib.style.available):
                style.check(target.style)
                return True
        self.unchecked.append(f"the figures of {target.name}, for want of their font or style")
        return False

    def solved_results(self, target: Target, count: int | None) -> None:
        steps = [
            step
            for step in target.computed
            if not (step.rule.kind.is_derived or self._is_superseded(target, step))
        ]
        if not target.is_repeatable:
            self.unchecked.append(f"the jobs of {target.name}, which only a new run repeats")
            return
        for step in steps:
            if step.rule.kind is Kind.DATA or (step.rule.kind is Kind.FIT and count != 0):
                self._make_again(step)
                for name in step.outputs.values():
                    self._compare_table(name, is_solved=step.rule.kind is Kind.FIT)
        self.trials(target, [step for step in steps if step.rule.kind is Kind.TRIALS], count)

    def trials(self, target: Target, jobs: list[Step], count: int | None) -> None:
        """Run `count` of them again, picked at random."""
        stored = {job.path: self._trials_in(job) for job in jobs}
        every = [(path, trial) for path, trials in stored.items() for trial in trials]
        picked = (
            every if count is None else random.SystemRandom().sample(every, min(count, len(every)))
        )
        if count == 0:
            self.unchecked.append("any trial or fit, or the code, since --no-run was given")
            return
        by_job: dict[str, list[int]] = {}
        for path, trial in sorted(picked):
            by_job.setdefault(path, []).append(trial)
        for job in (job for job in jobs if job.path in by_job):

            def pick(total: int, path: str = job.path) -> list[int]:
                if stored[path] != list(range(total)):
                    raise ValueError(f"it does not have each of its {total:,} trials")
                return by_job[path]

            with only_some(pick):
                self._make_again(job)
            self._compare_table(job.path, is_solved=True, some_trials=True)
        if picked:
            repeated = f"{len(picked):,} of {len(every):,} trials ran again"
            self.say(f"{target.name}: {repeated}, and each gave the same numbers.")
        if left := len(every) - len(picked):
            self.unchecked.append(f"the other {left:,} trials of {target.name}")

    def _trials_in(self, job: Step) -> list[int]:
        found, wanted = sorted(set(self._table(job.path).get("trial", []))), job.job.trials
        if not found or (wanted is not None and found != list(range(wanted))):
            raise BundleError(f"{job.path} does not have the trials that its settings ask for")
        return found

    def _table(self, name: str) -> pd.DataFrame:
        try:
            return read_table(self.root / name)
        except (OSError, ValueError):
            raise BundleError(f"{name} is damaged, or of a later format") from None

    def _compare_table(self, name: str, is_solved: bool, some_trials: bool = False) -> None:
        stored, again = self._table(name), read_table(self.scratch / name)
        if self.manifest.steps is not None:
            again = again.drop(columns=list(filter(format_1.LATER_COLUMNS.fullmatch, again)))
        if some_trials:
            stored = stored[stored["trial"].isin(again["trial"])]
        if is_solved and any(map(differences.TIMES.fullmatch, stored)):
            self.unchecked.append("the measured times")
        if is_solved and "solver" in stored and "solver" in again:
            # Another release or processor may give a solve to another method.
            if differences.in_tables(stored[["solver"]], again[["solver"]], is_solved):
                self.differing.append(f"the solvers' names in {name}")
            stored, again = stored.drop(columns="solver"), again.drop(columns="solver")
        if found := differences.in_tables(stored, again, is_solved):
            source = "running it again" if is_solved else "the tables that it is made from"
            raise BundleError(f"{name} does not follow from {source}: {found}")

    def _compare_text(self, name: str) -> None:
        """Compare a text with the same made again.

        Another release may have other words, but not other numbers.
        """
        stored, again = self.root / name, self.scratch / name
        if found := differences.in_texts(stored, again):
            has_numbers = not name.endswith((".html", ".bib"))  # A page embeds its figures.
            if self.is_same_release or (
                has_numbers and differences.has_other_numbers(stored, again)
            ):
                raise BundleError(f"{name} does not follow from the tables and the code: {found}")
            self.differing.append(name)

    def _compare_figure(self, name: str) -> None:
        if (self.root / name).read_bytes() != (self.scratch / name).read_bytes():
            if self.is_same_release and self.manifest.environment == contents.environment():
                raise BundleError(f"{name} is not the figure that its tables give")
            self.differing.append(str(Path(name).with_suffix("")))
