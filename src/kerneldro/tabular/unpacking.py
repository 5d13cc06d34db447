"""A compressed file, a workbook or a Parquet file, as the text of a CSV file."""

import gzip
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import pandas as pd

#: A workbook's XML is about this many times as long as the same cells in CSV.
XML_FACTOR = 10


class TooLargeError(ValueError):
    pass


def _gzipped(file: Path, most: int) -> bytes:
    with gzip.open(file) as packed:
        return packed.read(most + 1)


def _zipped(file: Path, most: int) -> bytes:
    with zipfile.ZipFile(file) as archive:
        # macOS adds hidden files of its own.
        names = [n for n in archive.namelist() if not (n.endswith("/") or Path(n).name[0] == ".")]
        if len(names) != 1:
            raise ValueError(f"it must hold one file, and holds {', '.join(names) or 'none'}")
        with archive.open(names[0]) as packed:
            return packed.read(most + 1)


def _workbook(file: Path, most: int) -> str:
    with zipfile.ZipFile(file) as archive:
        if sum(each.file_size for each in archive.infolist()) > XML_FACTOR * most:
            raise TooLargeError
    sheets = pd.read_excel(
        file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
    )
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    if len(filled) > 1:
        raise ValueError(
            f"it must have one sheet with cells, and has {', '.join(map(repr, filled))}"
        )
    return "".join(
        sheet.to_csv(header=False, index=False, lineterminator="\n") for sheet in filled.values()
    )


def _parquet(file: Path, most: int) -> str:
    from pyarrow import parquet

    about = parquet.read_metadata(file)
    if about.num_rows * about.num_columns > most:
        raise TooLargeError
    table = pd.read_parquet(file)
    has_labels = table.index.name is not None or not pd.api.types.is_integer_dtype(table.index)
    return table.to_csv(index=has_labels, lineterminator="\n")


#: By suffix. Bytes are in the user's encoding, and text is separated by commas.
READERS: dict[str, tuple[Callable[[Path, int], bytes | str], str]] = {
    ".gz": (_gzipped, ""),
    ".zip": (_zipped, ""),
    ".xlsx": (_workbook, "openpyxl"),
    ".parquet": (_parquet, "pyarrow"),
}


def unpacked(path: str, file: Path, most: int) -> bytes | str:
    reader, package = READERS.get(file.suffix.lower(), (lambda file, _: file.read_bytes(), ""))
    try:
        if file.stat().st_size > most or len(content := reader(file, most)) > most:
            raise TooLargeError
    except TooLargeError:
        once = " once it is unpacked" * (file.stat().st_size <= most)
        raise ValueError(f"{path} is larger than the limit of {most // 10**6} MB{once}") from None
    except ImportError:
        raise ValueError(f"reading {path} needs {package}: pip install {package}") from None
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(f"{path} cannot be read as a {file.suffix} file: {error}") from None
    return content
