"""The bundle's stored format. docs/paper.md describes it."""

import json
import re
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kerneldro.runner.files import atomic
from kerneldro.runner.provenance import checksum
from kerneldro.runner.recipes import Step

FORMAT_VERSION = 1
MANIFEST, CHECKSUMS = "manifest.json", "SHA256SUMS"
MOST_BYTES, MOST_FILES = 2_000_000_000, 200_000


class BundleError(ValueError):
    """Its message is all that the user needs."""


class Manifest(NamedTuple):
    #: The `library_digest` of the code that made the bundle.
    library: str
    #: Where the user's code runs. It is below the top if a path of theirs goes up with `..`.
    folder: str
    #: For each target, its steps in an order in which they can run.
    targets: dict[str, list[Step]]


def _names(root: Path) -> list[str]:
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


def refuse_if_large(what: str, sizes: list[int]) -> None:
    if sum(sizes) > MOST_BYTES or len(sizes) > MOST_FILES:
        raise BundleError(
            f"{what} is too large: {len(sizes):,} files of {sum(sizes):,} bytes, unpacked. A "
            f"bundle holds at most {MOST_FILES:,} files and {MOST_BYTES:,} bytes."
        )


def pack(root: Path, manifest: Manifest, output: Path) -> None:
    steps = {name: [step._asdict() for step in each] for name, each in manifest.targets.items()}
    stored = {"format_version": FORMAT_VERSION, **manifest._asdict(), "targets": steps}
    (root / MANIFEST).write_text(json.dumps(stored, indent=1), "utf-8")
    sums = "".join(f"{checksum(root / name)}  {name}\n" for name in _names(root))
    (root / CHECKSUMS).write_bytes(sums.encode())
    with atomic(output) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name in _names(root):
            # With no date in it, the same results give the same bytes.
            entry = zipfile.ZipInfo(name)
            entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
            with (root / name).open("rb") as source, archive.open(entry, "w") as stored_file:
                shutil.copyfileobj(source, stored_file)


def is_bundle(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {MANIFEST, CHECKSUMS} <= set(archive.namelist())


def _is_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return not (path.is_absolute() or ".." in path.parts or re.search(r"[\\:\n\0]", name))


def unpack(path: Path, root: Path) -> tuple[Manifest, list[str]]:
    """Into an empty folder. Returns the names too, once each has its checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [each for each in archive.infolist() if not each.is_dir()]
            # No entry unpacks to more than it declares.
            refuse_if_large(str(path), [each.file_size for each in entries])
            names = [each.filename for each in entries]
            if odd := [name for name in names if not _is_inside(name)]:
                raise BundleError(f"{path} has a file with a path that leaves it: {odd[0]!r}")
            if len(set(names)) < len(names):
                raise BundleError(f"{path} has two files of one name")
            archive.extractall(root)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise BundleError(f"{path} is damaged, or is no zip file: {error}") from None
    if not {MANIFEST, CHECKSUMS} <= set(names):
        raise BundleError(f"{path} is no kerneldro bundle: it lacks {MANIFEST} or {CHECKSUMS}")
    manifest = _manifest(root / MANIFEST)
    lines = (root / CHECKSUMS).read_text("utf-8", "replace").splitlines()
    sums = {line[66:]: line[:64] for line in lines}
    for name in sorted({*names, *sums} - {CHECKSUMS}):
        if name not in names or name not in sums:
            raise BundleError(f"{name} {'has no checksum' if name in names else 'is missing'}")
        if checksum(root / name) != sums[name]:
            raise BundleError(f"{name} does not have its checksum: it was changed or damaged")
    return manifest, names


def _manifest(path: Path) -> Manifest:
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("format_version")) == FORMAT_VERSION:
            steps = {
                name: [Step(**each) for each in own] for name, own in stored["targets"].items()
            }
            manifest = Manifest(**stored | {"targets": steps})
            paths = [
                manifest.folder,
                *(name for own in steps.values() for s in own for name in s.paths),
            ]
            if steps and all(steps.values()) and all(map(_is_inside, paths)):
                return manifest
        elif version > FORMAT_VERSION:
            raise BundleError(
                f"the bundle has format version {version}, and this kerneldro reads up to "
                f"{FORMAT_VERSION}. Upgrade kerneldro."
            )
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError):
        pass
    raise BundleError(f"{MANIFEST} is damaged")
