"""Each job stores a record of what made its outputs, which decides whether they are current."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

from kerneldro.inputs.checksums import checksum
from kerneldro.pipeline.files import atomic, damaged
from kerneldro.pipeline.planning import Job
from kerneldro.pipeline.provenance import file_of
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.target import Step

FIELDS = {
    "function",
    "settings",
    "code",
    "files",
    "inputs",
    "checksums",
    "opened",
    "probe",
    "versions",
}


def write(step: Step, outdir: Path, made_by: Settings) -> None:
    paths = [*step.sources, *step.outputs.values()]
    checksums = {path: checksum(outdir / path) for path in paths}
    with atomic(outdir / step.record) as temporary:
        record = made_by | {"inputs": step.inputs, "checksums": checksums}
        temporary.write_text(json.dumps(record), "utf-8")


def read(path: Path) -> Settings | None:
    """Read a record, or return None if it is missing or damaged. Its job is then out of date."""
    with suppress(OSError, ValueError, TypeError):
        if set(record := dict(json.loads(path.read_bytes()))) >= FIELDS:
            return record
    return None


def _checksum_if_readable(path: Path) -> str | None:
    with suppress(OSError):
        return checksum(path)
    return None


class Records:
    """Compares the records under `outdir` with the steps that are asked for now."""

    def __init__(self, outdir: Path) -> None:
        self.outdir = outdir
        # Many jobs share one file of the user's, which may be large.
        self._checksum = cache(_checksum_if_readable)
        self._read = cache(read)
        self._probes: dict[str, str] = {}

    def _probed(self, probe: Job) -> str:
        if (key := json.dumps(probe.settings)) not in self._probes:
            self._probes[key] = probe.run()
        return self._probes[key]

    def is_missing(self, step: Step) -> bool:
        return not all((self.outdir / path).is_file() for path in step.outputs.values())

    def other_settings(self, step: Step) -> str | None:
        """Return why its outputs may not match its settings, or the user's code and data."""
        record, job = self._read(self.outdir / step.record), step.job
        if record is None:
            return f"{step.path} has no record of what made it"
        files, stored = job.files or {}, record["files"]
        listed = (name for name in files | stored if files.get(name) != stored.get(name))
        opened = (
            name for name, was in record["opened"].items() if self._checksum(Path(name)) != was
        )
        if changed := next(chain(listed, opened), None):
            return f"{file_of(changed)} has changed, or is not in this folder"
        if json.dumps([job.function, job.settings]) != json.dumps(
            [record["function"], record["settings"]]
        ):
            return f"{step.path} was made with other settings"
        if job.probe and self._probed(job.probe) != record["probe"]:
            return f"the data behind {step.path} has changed"
        return None

    def _other_sources(self, step: Step) -> str | None:
        """Say whether the step's code or inputs have changed.

        An edited output raises ValueError.
        """
        record = self._read(self.outdir / step.record)
        assert record is not None
        if record["code"] != step.job.call()["code"]:
            return f"kerneldro's code for {step.path} has changed"
        if record["inputs"] != step.inputs:
            return f"{step.path} was made from other tables"
        for path in step.sources:
            if self._checksum(self.outdir / path) not in (None, record["checksums"].get(path)):
                return f"{step.path} is older than {path}"
        for path in [] if self.is_missing(step) else step.outputs.values():
            if self._checksum(self.outdir / path) != record["checksums"].get(path):
                raise damaged(self.outdir / path)
        return None

    def outdated(self, steps: Iterable[Step]) -> dict[str, str]:
        """Return the reason for each output that is not current.

        A step comes after those that it reads. A missing output is no reason by itself: made again,
        it would be the same.
        """
        reasons: dict[str, str] = {}
        for step in steps:
            inherited = next(filter(None, map(reasons.get, step.sources)), None)
            if reason := inherited or self.other_settings(step) or self._other_sources(step):
                reasons |= dict.fromkeys(step.outputs.values(), reason)
        return reasons
