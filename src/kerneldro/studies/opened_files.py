"""Note the files that the user's code opens in a job, and in that job's workers."""

import json
import os
import site
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from kerneldro.inputs.checksums import checksum

#: Names the file that each process adds its notes to.
NOTES = "KERNELDRO_OPENED_FILES"
SYSTEM = ["/dev", "/etc", "/proc", "/run", "/sys", "/usr", "/System", "/Library"]


@contextmanager
def noting(known: Iterable[str]) -> Iterator[dict[str, str]]:
    """Yield a dict, which afterwards has the digest of each unknown file that was only read."""
    opened: dict[str, str] = {}
    with tempfile.NamedTemporaryFile("w+", encoding="utf-8", suffix=NOTES) as notes:
        os.environ[NOTES] = notes.name
        try:
            yield opened
        finally:
            del os.environ[NOTES]
        noted = [json.loads(line) for line in notes]
    ignored = {*map(os.path.relpath, known), *(name for name, found in noted if found is None)}
    opened |= {name: found for name, found in reversed(noted) if name not in ignored}


@cache
def watch() -> None:
    """Call it before the user's code runs. It does nothing outside `noting`."""
    if NOTES in os.environ:
        sys.addaudithook(_Watcher(os.environ[NOTES]))


class _Watcher:
    def __init__(self, notes: str) -> None:
        self._notes, self._folder = notes, os.getcwd()
        self._seen: set[tuple[Any, bool]] = set()
        self._busy = threading.local()
        installed = [
            sys.prefix,
            sys.base_prefix,
            site.getusersitepackages(),
            str(Path(__file__).parents[1]),
        ]
        self._foreign = [
            Path(each) for each in [*installed, *SYSTEM] if not Path.cwd().is_relative_to(each)
        ]

    def __call__(self, event: str, arguments: tuple) -> None:
        if event not in ("open", "sqlite3.connect") or vars(self._busy) or NOTES not in os.environ:
            return
        is_written = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_CREAT))
        if (
            isinstance(arguments[0], str | bytes | Path)
            and (arguments[0], is_written) not in self._seen
        ):
            self._seen.add((arguments[0], is_written))
            self._busy.now = True  # The note opens files too.
            try:
                with suppress(OSError, ValueError):
                    self._note(Path(os.path.abspath(os.fsdecode(arguments[0]))), is_written)
            finally:
                del self._busy.now

    def _note(self, path: Path, is_written: bool) -> None:
        if path.suffix == ".pyc":
            path, is_written = Path(source_from_cache(str(path))), False
        if "site-packages" in path.parts or any(map(path.is_relative_to, self._foreign)):
            return
        # The digest is taken now, since the file may be edited before the job ends.
        if is_written or path.is_file():
            note = os.path.relpath(path, self._folder), None if is_written else checksum(path)
            with open(self._notes, "a", encoding="utf-8") as notes:
                notes.write(json.dumps(note) + "\n")
