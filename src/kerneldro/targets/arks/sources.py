"""Find and check Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; Zalando SE, MIT licence)."""

import gzip
import hashlib
import logging
import zlib
from pathlib import Path
from urllib.request import urlopen

LOG = logging.getLogger(__name__)

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
OFFICIAL_URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"
#: The MD5 of each unpacked file. Debian packs the same bytes into other archives.
CHECKSUMS = {
    "train-images-idx3-ubyte": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
    "train-labels-idx1-ubyte": "9018921c3c673c538a1fc5bad174d6f9",
    "t10k-images-idx3-ubyte": "8181f5470baa50b63fa0f6fddb340f0a",
    "t10k-labels-idx1-ubyte": "15d484375f8d13e6eb1aabb0c3f46965",
}
#: The training file's last images are for validation, unless training asks for them.
VALIDATION_START = 55_000
ADVICE = (
    "Install Debian's dataset-fashion-mnist, or set arks.data to a folder with the four IDX files "
    "from github.com/zalandoresearch/fashion-mnist."
)


def gather(folder: str | None) -> dict[str, bytes]:
    """Return the four files from `folder`, from Debian's package, or from a download."""
    installed = DEBIAN_FOLDER if DEBIAN_FOLDER.is_dir() else None
    source = installed if folder is None else Path(folder).expanduser()
    return {name: _checked(name, source) for name in CHECKSUMS}


def _checked(name: str, folder: Path | None) -> bytes:
    origin: Path | str = f"{OFFICIAL_URL}/{name}.gz"
    try:
        if folder is None:
            LOG.info(f"downloading {origin}")
            with urlopen(str(origin), timeout=60) as response:
                content = gzip.decompress(response.read())
        elif (origin := folder / name).is_file():
            content = origin.read_bytes()
        else:
            origin = folder / f"{name}.gz"
            content = gzip.decompress(origin.read_bytes())
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"could not read {origin} ({error}). {ADVICE}") from error
    if not is_genuine(name, content):
        raise ValueError(f"{origin} is not Fashion-MNIST's file: its checksum differs. {ADVICE}")
    return content


def is_genuine(name: str, content: bytes) -> bool:
    return hashlib.md5(content, usedforsecurity=False).hexdigest() == CHECKSUMS[name]
