"""The bundle's stored format. docs/paper.md describes it."""

import json
import re
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kerneldro.bundles import format_1
from kerneldro.inputs.checksums import checksum
from kerneldro.pipeline.files import atomic
from kerneldro.pipeline.settings import Settings

FORMAT_VERSION = 2
MANIFEST, CHECKSUMS = "manifest.json", "SHA256SUMS"
MOST_BYTES, MOST_FILES = 2_000_000_000, 200_000


class BundleError(ValueError):
    """Its message is all that the user needs."""


class Manifest(NamedTuple):
    #: The `library_digest` of the code that made the bundle.
    library: str
    #: Where the user's code runs. It is below the top if a path of theirs goes up with `..`.
    folder: str
    #: Each target's `inspection`, for a check that runs none of the user's code.
    targets: dict[str, Settings | None]
    #: What else decides the bytes of its figures, such as Matplotlib's version.
    environment: Settings
    #: Of a bundle of format 1: each target's steps.
    steps: dict[str, list[Settings]] | None = None


def names_in(root: Path) -> list[str]:
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


def refuse_if_large(what: str, sizes: list[int]) -> None:
    if sum(sizes) > MOST_BYTES or len(sizes) > MOST_FILES:
        raise BundleError(
            f"{what} is too large: {len(sizes):,} files of {sum(sizes):,} bytes, unpacked. A "
            f"bundle holds at most {MOST_FILES:,} files and {MOST_BYTES:,} bytes."
        )


def pack(root: Path, manifest: Manifest, output: Path) -> None:
    stored = {"format_version": FORMAT_VERSION, **manifest._asdict()}
    del stored["steps"]
    (root / MANIFEST).write_text(json.dumps(stored, indent=1), "utf-8")
    sums = "".join(f"{checksum(root / name)}  {name}\n" for name in names_in(root))
    (root / CHECKSUMS).write_bytes(sums.encode())
    with atomic(output) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name in names_in(root):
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
    """Unpack a bundle into an empty folder, check its checksums, and return its contents.

    The contents are the manifest and the names of the files.
    """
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
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise BundleError(
                f"the bundle has format version {version}, and this kerneldro reads up to "
                f"{FORMAT_VERSION}. Upgrade kerneldro."
            )
        if version == 1:
            manifest = Manifest(**stored | format_1.manifest_fields(stored["targets"]))
        else:
            manifest = Manifest(**stored, steps=None)
        if manifest.targets.keys() and all(map(_is_inside, [manifest.folder, *manifest.targets])):
            return manifest
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError):
        pass
    raise BundleError(f"{MANIFEST} is damaged")
