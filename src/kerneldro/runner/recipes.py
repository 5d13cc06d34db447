"""What made each result: a job's call, and the checksums of what it read and wrote."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from kerneldro.runner.files import atomic
from kerneldro.runner.provenance import changed_file, checksum, code_digest
from kerneldro.runner.settings import Settings

SUFFIX = ".recipe.json"


class Step(NamedTuple):
    """Its paths are from the folder that holds results/."""

    function: str
    settings: Settings
    is_parallel: bool
    inputs: dict[str, list[str]]
    #: The only output may have no name.
    outputs: dict[str, str]

    @property
    def paths(self) -> list[str]:
        return [
            *(path for listed in self.inputs.values() for path in listed),
            *self.outputs.values(),
        ]


class Recipe(NamedTuple):
    step: Step
    code: str
    #: The digests of the user's files, and the checksums of the inputs and the outputs.
    files: dict[str, str]
    checksums: dict[str, str]


def write(job: Any) -> None:
    """Beside the log of a job that has just ended well."""
    log, call = Path(job.log[0]), job.params.call
    inputs = {
        name: [paths] if isinstance(paths, str) else paths for name, paths in job.input.items()
    }
    outputs = dict(job.output.items()) or {"": job.output[0]}

    def near(path: str) -> str:
        return Path(os.path.relpath(path, log.parent)).as_posix()

    recipe = call | {
        "inputs": {name: list(map(near, paths)) for name, paths in inputs.items()},
        "outputs": {name: near(path) for name, path in outputs.items()},
        "checksums": {near(path): checksum(Path(path)) for path in [*job.input, *job.output]},
    }
    with atomic(log.with_name(log.stem + SUFFIX)) as temporary:
        temporary.write_text(json.dumps(recipe), "utf-8")


def _read(path: Path, outdir: Path) -> Recipe:
    stored = json.loads(path.read_bytes())

    def whole(near: str) -> str:
        return Path(os.path.relpath(path.parent / near, outdir)).as_posix()

    step = Step(
        stored["function"],
        json.loads(stored["settings"]),
        stored["parallel"],
        {name: list(map(whole, paths)) for name, paths in stored["inputs"].items()},
        {name: whole(near) for name, near in stored["outputs"].items()},
    )
    checksums = {whole(near): each for near, each in stored["checksums"].items()}
    return Recipe(step, stored["code"], json.loads(stored["files"]), checksums)


class OutOfDateError(ValueError):
    pass


def behind(outdir: Path, target: str) -> list[Recipe]:
    """The recipes of a target's page and tables, each after those that it rests on.

    Raises OutOfDateError unless every file is as they left it, and their code has not changed.
    """
    results = outdir / "results"
    makers: dict[str, Recipe] = {}
    paths = [
        path
        for logs in (results / target / "logs", results / "logs")
        for path in logs.rglob(f"*{SUFFIX}")
    ]
    for path in sorted(paths, key=os.path.getmtime):
        with suppress(ValueError, KeyError):
            makers |= dict.fromkeys((recipe := _read(path, outdir)).step.outputs.values(), recipe)
    seen: dict[str, str] = {}

    def gathered(name: str) -> Iterator[Recipe]:
        if name in seen:
            return
        if (recipe := makers.get(name)) is None:
            raise OutOfDateError(f"{name} has no record of what made it")
        step = recipe.step
        for output in step.outputs.values():
            seen[output] = checksum(outdir / output) if (outdir / output).is_file() else ""
            if seen[output] != recipe.checksums[output]:
                raise OutOfDateError(
                    f"{output} {'was changed by hand' if seen[output] else 'is missing'}"
                )
        for source in (each for listed in step.inputs.values() for each in listed):
            yield from gathered(source)
            if seen[source] != recipe.checksums[source]:
                raise OutOfDateError(f"{name} is older than {source}")
        if changed := changed_file(recipe.files):
            raise OutOfDateError(f"{changed} has changed, or is not in this folder")
        if code_digest(step.function.rpartition(".")[0]) != recipe.code:
            raise OutOfDateError(f"kerneldro's code for {name} has changed")
        yield recipe

    found = list(gathered(f"results/{target}/overview.html"))
    first_summary = found[-1].step.settings["summaries"][0]
    return [*found[:-1], *gathered(f"results/{target}/{first_summary}.tex"), found[-1]]
