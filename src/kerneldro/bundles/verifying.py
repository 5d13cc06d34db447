"""`kerneldro verify`: check a bundle's sums, its summaries, and a sample of its trials."""

import json
import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pandas as pd

import kerneldro
from kerneldro.assembly.configuration import configured
from kerneldro.bundles import archive, differences, steps
from kerneldro.bundles.archive import BundleError
from kerneldro.experiments.figure2 import plan as figure2_plan
from kerneldro.experiments.own_data import plan as own_data_plan
from kerneldro.experiments.suite import plan as suite_plan
from kerneldro.runner import studies
from kerneldro.runner.planning import Job
from kerneldro.runner.provenance import library_digest
from kerneldro.runner.recipes import Step
from kerneldro.runner.settings import Settings
from kerneldro.runner.tables import read_table
from kerneldro.studies.loading import forgetting_imports
from kerneldro.studies.loop import only_some

Say = Callable[[str], None]

KINDS = {
    steps.READING: "reading",
    steps.FINAL_FIT: "fit",
    **dict.fromkeys(steps.SUMMARIES, "summary"),
    **dict.fromkeys(steps.TEXTS, "text"),
    **dict.fromkeys(steps.TRIALS, "trials"),
}


def verify(path: Path, trials: int | None, say: Say) -> None:
    """`trials` are for each target: None for all, and 0 to run no code. Raises BundleError."""
    if trials != 0:
        say(
            f"This runs the Python code in {path}, with your rights. Stop it now if you do not "
            "trust its sender; --no-run checks all that needs none of it."
        )
    with tempfile.TemporaryDirectory(prefix="kerneldro-") as temporary:
        root = Path(temporary, "bundle").resolve()
        manifest, names = archive.unpack(path, root)
        say(f"The checksums of {len(names) - 1:,} files are right.")
        made = {
            name for own in manifest.targets.values() for s in own for name in s.outputs.values()
        }
        if stray := [name for name in names if name.startswith("results/") and name not in made]:
            raise BundleError(f"no step of the bundle made {stray[0]}")
        check = Check(root, Path(temporary, "again"), manifest.library == library_digest(), say)
        was_quiet, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            with steps.inside(root / manifest.folder):
                for target, own in manifest.targets.items():
                    check.target(target, own, trials)
        finally:
            sys.dont_write_bytecode = was_quiet


class Check:
    def __init__(self, root: Path, scratch: Path, is_same_library: bool, say: Say) -> None:
        self.root, self.scratch, self.is_same_library, self.say = (
            root,
            scratch,
            is_same_library,
            say,
        )

    def target(self, name: str, own: list[Step], trials: int | None) -> None:
        left, tables = ["the figures, which have only their checksums"], 0
        by_kind = defaultdict(list)
        for step in own:
            by_kind[_kind(name, step)].append(step)
        if [step.function for step in own[-1:]] != [steps.RECORD]:
            raise BundleError(f"{archive.MANIFEST} is damaged: {name} has no page")
        for step in by_kind["summary"]:
            self._perform(step)
            for path in step.outputs.values():
                # A verdict on a paper's claim is words, like a headline.
                if Path(path).name == "claims.csv" and (reworded := self._in_other_words(path)):
                    left += reworded
                else:
                    self._compare(path, is_solved=False)
                    tables += 1
        for step in by_kind["text"]:
            left += self._reworded(step)
        self.say(f"{name}: {tables} tables follow from the trials.")
        if by_kind["unrepeated"]:
            left.append(
                f"the {len(by_kind['unrepeated']):,} jobs of its trials, which only a new run "
                "repeats"
            )
        if trials == 0:
            left += ["any trial, since --no-run was given"] * bool(by_kind["trials"])
        elif by_kind["trials"]:
            self._check_plan(name, own[-1], by_kind["trials"])
            for step in by_kind["reading"] + by_kind["fit"] * (trials is None):
                self._repeat(step, is_solved=step.function == steps.FINAL_FIT)
            left += ["the final fit, which --trials all does"] * bool(by_kind["fit"] and trials)
            self._sample(name, by_kind["trials"], trials)
        self.say(f"{name}: not repeated: {'; '.join(left)}.")

    def _perform(self, step: Step) -> None:
        try:
            with forgetting_imports(), redirect_stdout(StringIO()):
                steps.perform(step, self.root, self.scratch)
        except Exception as error:  # A bundle may hold anything.
            cause = str(error).replace(f"{self.root}/", "").split(". Delete it")[0]
            raise BundleError(f"{step.paths[-1]} cannot be made again: {cause}") from error

    def _repeat(self, step: Step, is_solved: bool) -> None:
        self._perform(step)
        for name in step.outputs.values():
            self._compare(name, is_solved)

    def _compare(self, name: str, is_solved: bool, some_trials: bool = False) -> None:
        stored, again = self._table(name), read_table(self.scratch / name)
        if some_trials:
            stored = stored[stored["trial"].isin(again["trial"])]
        if found := differences.in_tables(stored, again, is_solved):
            source = "running it again" if is_solved else "the tables that it is made from"
            raise BundleError(f"{name} does not follow from {source}: {found}")

    def _table(self, name: str) -> pd.DataFrame:
        try:
            return read_table(self.root / name)
        except (OSError, ValueError):
            raise BundleError(f"{name} is missing, damaged or of a later format") from None

    def _reworded(self, step: Step) -> list[str]:
        for name in step.settings.get("files", []):
            if not Path(name).resolve().is_relative_to(self.root):
                raise BundleError(f"{archive.MANIFEST} names a file outside the bundle: {name!r}")
        self._perform(step)
        return [note for name in step.outputs.values() for note in self._in_other_words(name)]

    def _in_other_words(self, name: str) -> list[str]:
        """What another release words in another way. The same release must give the same text."""
        if not (found := differences.in_texts(self.root / name, self.scratch / name)):
            return []
        if self.is_same_library:
            raise BundleError(f"{name} does not follow from the tables and the code: {found}")
        return [f"{Path(name).name}, which differs, perhaps as this is another release"]

    def _check_plan(self, target: str, record: Step, jobs: list[Step]) -> None:
        """No job of the stated settings is left out, and none has other settings."""
        if not self.is_same_library:
            return
        try:
            planned = _planned(target, record.settings["kind"], record.settings["settings"])
        except ValueError as error:
            raise BundleError(f"the settings of {target} cannot be run: {error}") from error
        stated, stored = (
            sorted(json.dumps(each.settings, sort_keys=True) for each in own)
            for own in (planned, jobs)
        )
        if stated != stored:
            raise BundleError(f"the jobs of {target} are not those that its settings ask for")

    def _sample(self, target: str, jobs: list[Step], count: int | None) -> None:
        stored = [sorted(set(self._table(job.paths[-1])["trial"])) for job in jobs]
        every = [(place, trial) for place, trials in enumerate(stored) for trial in trials]
        picked = (
            every if count is None else random.SystemRandom().sample(every, min(count, len(every)))
        )
        for place in sorted({place for place, _ in picked}):
            name = jobs[place].paths[-1]

            def pick(total: int, place: int = place) -> list[int]:
                if stored[place] != list(range(total)):
                    raise ValueError(f"it does not have each of its {total:,} trials")
                return sorted(trial for own, trial in picked if own == place)

            with only_some(pick):
                self._perform(jobs[place])
            self._compare(name, is_solved=True, some_trials=True)
        repeated = f"{len(picked):,} of {len(every):,} trials ran again"
        self.say(f"{target}: {repeated}, and each gave the same numbers.")


def _kind(target: str, step: Step) -> str:
    if step.function in KINDS or steps.is_figure(step):
        return KINDS.get(step.function, "figure")
    if target in steps.UNREPEATED and step.function.startswith(f"kerneldro.experiments.{target}."):
        return "unrepeated"
    raise BundleError(f"{step.paths[-1]} comes from an unknown step, {step.function!r}")


def _planned(target: str, kind: str, config: Settings) -> Iterable[Job]:
    settings = configured(config, Path(kerneldro.snakefile()).parent)
    if kind == "study":
        study, inspected = settings["studies"][target], settings["inspected"][target]
        return studies.jobs(target, study, inspected).values()
    if kind == "suite":
        return suite_plan.jobs(settings["suite"], settings["suite_variants"]).values()
    if kind == "own_data":
        return own_data_plan.jobs(settings["own_data"]).values()
    return figure2_plan.jobs(settings["figure2"]).values()
