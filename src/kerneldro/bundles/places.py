"""Give the user's files places in a bundle that say nothing of their machine."""

import os
from pathlib import Path
from typing import Any

from kerneldro.bundles.archive import BundleError
from kerneldro.pipeline.provenance import file_of


class Places:
    """A relative path stays as it is, so the user's code finds its files."""

    def __init__(self, files: list[str]) -> None:
        climbs = [Path(os.path.normpath(name)).parts.count("..") for name in files]
        self.folder = "/".join(["work"] * max(climbs, default=0))
        self._code_folders = sorted({Path(name).parent for name in files if name.endswith(".py")})
        self._outside: dict[Path, str] = {}
        #: The texts to replace, wherever they stand.
        self.renamed: dict[str, str] = {}
        self.of_files = {name: self.of(name) for name in files}

    def of(self, name: str) -> str:
        path = Path(os.path.expanduser(name))
        if not path.is_absolute():
            return name
        if (real := path.parent.resolve() / path.name).is_relative_to(Path.cwd()):
            place = real.relative_to(Path.cwd())
        else:
            # A study's modules and data keep their places beside it.
            top = next(
                (each for each in self._code_folders if path.is_relative_to(each)), path.parent
            )
            folder = self._outside.setdefault(top, f"outside/{len(self._outside) + 1}")
            place = folder / path.relative_to(top)
        self.renamed[name] = place.as_posix()
        return self.renamed[name]

    def in_settings(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.in_settings(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.in_settings(each) for each in value]
        if not isinstance(value, str):
            return value
        file = file_of(value)
        is_path = len(Path(file).parts) > 1 and os.path.exists(os.path.expanduser(file))
        return self.of(file) + value.removeprefix(file) if is_path else value

    def in_text(self, text: str) -> str:
        for name in sorted(self.renamed, key=len, reverse=True):
            text = text.replace(name, self.renamed[name])
        return text

    def require_none_in(self, path: Path, name: str) -> None:
        """Raise BundleError if the file holds a path of this machine, as the user's code may."""
        folders = {Path.cwd(), Path.home(), *self._outside} - {Path(Path.cwd().anchor)}
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if found := [each for each in folders if _has_path(line, each)]:
                    raise BundleError(
                        f"{name}, line {number} has a path of this machine, in {found[0]}. A "
                        "referee could not use it: make it relative to the folder that you run "
                        "in, and run again."
                    )


def _has_path(line: bytes, folder: Path) -> bool:
    """Return whether a path in the line starts with the folder. So /root is not in data/root/."""
    before, found, _ = line.partition(os.fsencode(f"{folder}{os.sep}"))
    return bool(found) and not (before[-1:].isalnum() or before.endswith(b"."))
