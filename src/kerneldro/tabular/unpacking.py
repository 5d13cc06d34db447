"""A compressed file, a workbook or a Parquet file, as the text of a CSV file."""

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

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
    from openpyxl import load_workbook

    # pandas would read #DIV/0!, and a formula that was never worked out, as empty cells.
    with (
        closing(load_workbook(file, read_only=True, data_only=True)) as values,
        closing(load_workbook(file, read_only=True)) as formulas,
    ):
        sheets = {each.title: _sheet(each, formulas[each.title]) for each in values.worksheets}
    filled = [name for name, text in sheets.items() if text.strip(',"\n')]
    if len(filled) > 1:
        raise ValueError(
            f"it must have one sheet with cells, and has {', '.join(map(repr, filled))}"
        )
    return "".join(sheets[name] for name in filled)


def _sheet(values: Any, formulas: Any) -> str:
    values.reset_dimensions(), formulas.reset_dimensions()  # Some programs state them wrongly.
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for row, written in zip(values.rows, formulas.rows, strict=True):
        for cell, source in zip(row, written, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise ValueError(
                    f"cell {source.coordinate} has a formula with no stored value. Open the "
                    "workbook in a spreadsheet program, and save it again."
                )
        writer.writerow(cell.value for cell in row)
    return text.getvalue()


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
        SyntaxError,  # Broken XML.
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(f"{path} cannot be read as a {file.suffix} file: {error}") from None
    return content
