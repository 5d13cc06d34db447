"""Make one numeric table of the user's files, and say everything that was done to them."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.experiments.own_data.columns import parse
from kerneldro.experiments.own_data.reading import find_column, folded, read_cells

LOG = logging.getLogger(__name__)

MOST_LEVELS, MOST_FEATURES = 50, 200
LEAST_TRAINING_ROWS, LEAST_TEST_ROWS, LEAST_IN_CLASS = 12, 2, 5

Notes = list[tuple[str, str]]


def prepare(
    *,
    path: str | None,
    target: str | None,
    task: str | None,
    features: list[str] | None,
    categorical: list[str],
    test_path: str | None,
    split_column: str | None,
    test_values: list[str],
    missing: str,
    decimal: str,
    **file_options: Any,
) -> dict[str, pd.DataFrame]:
    """`data` has the columns row, test, y, x0, x1, …; `features` names the x; `notes` tells all."""
    notes: Notes = []
    if path is None or target is None:
        files, target, decimal = _diabetes(notes), "progression", "."
    else:
        paths = [path] if test_path is None else [path, test_path]
        files = [read_cells(each, target, **file_options) for each in paths]

    def column(name: str, setting: str) -> pd.Series:
        found = [find_column(cells, name, setting) for cells in files]
        return pd.concat(found).rename(found[0].name)

    is_class = task == "classification"
    y = parse(column(target, "target"), decimal, wanted="labels" if is_class else "numbers")
    test = pd.Series(np.arange(len(y)) >= len(files[0]), y.index, dtype=float)
    if split_column is not None:
        test = _test_rows(column(split_column, "split_column"), test_values)
    reserved = [y.name, test.name]
    as_text = [column(name, "categorical").name for name in categorical]
    names = _default_features(files[0], reserved, notes) if features is None else features
    parsed = {}
    for cells in (column(name, "features") for name in names):
        if cells.name in reserved:
            raise ValueError(f"own_data.features lists {cells.name!r}, the target or split column")
        wanted = "categories" if cells.name in as_text else "either"
        parsed[cells.name] = parse(cells, decimal, wanted=wanted)

    whole = _complete_rows([y, test, *parsed.values()], missing, notes)
    y, is_test = y[whole], test[whole].to_numpy() == 1
    _check_sizes(is_test, len(files) > 1 or split_column is not None, notes)
    encoded = [
        pair for x in parsed.values() for pair in _encoded(x[whole], ~is_test, notes).items()
    ]
    if not 0 < len(encoded) <= MOST_FEATURES:
        raise ValueError(
            f"own_data needs 1 to {MOST_FEATURES} features, counting each category; got "
            f"{len(encoded)}. Choose them with own_data.features."
        )
    notes.append(("target", str(y.name)))
    values = _signs(y, ~is_test, notes) if is_class else y.to_numpy()
    data = {"row": y.index.get_level_values(2), "test": is_test, "y": values}
    keys = [f"x{i}" for i in range(len(encoded))]
    for topic, note in notes:
        LOG.info(f"{topic}: {note}")
    return {
        "data": pd.DataFrame(data | {k: x for k, (_, x) in zip(keys, encoded, strict=True)}),
        "features": pd.DataFrame(
            {"column": [*keys, "1"], "feature": [*(name for name, _ in encoded), "(intercept)"]}
        ),
        "notes": pd.DataFrame(notes, columns=["topic", "note"]),
    }


def _diabetes(notes: Notes) -> list[pd.DataFrame]:
    from sklearn.datasets import load_diabetes

    table = load_diabetes(as_frame=True, scaled=False).frame.rename(
        columns={"target": "progression"}
    )
    table.index = pd.MultiIndex.from_tuples(("diabetes", i + 2, i + 1) for i in table.index)
    notes.append(("source", "diabetes data of Efron et al. (2004), tested on ages above 50"))
    older = table["age"] > 50
    return [table[~older].astype(str), table[older].astype(str)]


def _default_features(cells: pd.DataFrame, reserved: list[Any], notes: Notes) -> list[str]:
    names = []
    for place, (name, column) in enumerate(cells.items(), start=1):
        if name in reserved or not (name or column.any()):
            continue
        if name and column.any():
            names.append(str(name))
        else:
            notes.append(
                ("left out", f"column {place}, which {'is empty' if name else 'has no name'}")
            )
    return names


def _test_rows(cells: pd.Series, test_values: list[str]) -> pd.Series:
    words = parse(cells, ".", wanted="categories")
    for value in test_values:
        if folded(value) not in set(words):
            raise ValueError(
                f"column {cells.name!r} never holds {value!r}. Set own_data.test_values to the "
                f"test rows' values, among {', '.join(map(repr, words.dropna().unique()[:10]))}."
            )
    return words.isin([folded(value) for value in test_values]).astype(float).where(words.notna())


def _complete_rows(columns: list[pd.Series], missing: str, notes: Notes) -> np.ndarray:
    gaps = np.any([column.isna() for column in columns], axis=0)
    if gaps.any():
        counts = ", ".join(f"{c.name}: {c.isna().sum()}" for c in columns if c.hasnans)
        path, line, _ = columns[0].index[gaps.argmax()]
        found = f"{gaps.sum()} of {len(gaps)} rows have missing values ({counts})"
        if missing == "refuse" or gaps.mean() > 0.9:
            raise ValueError(
                f"{found}, the first in {path}, line {line}. Fill them in, or leave the columns "
                "out of own_data.features"
                + ", or set own_data.missing to drop."
                * (missing == "refuse")
            )
        notes.append(("dropped", found))
    return ~gaps


def _check_sizes(is_test: np.ndarray, has_test: bool, notes: Notes) -> None:
    training, testing = int((~is_test).sum()), int(is_test.sum())
    if training < LEAST_TRAINING_ROWS or (has_test and testing < LEAST_TEST_ROWS):
        raise ValueError(
            f"own_data needs at least {LEAST_TRAINING_ROWS} complete training rows, and "
            f"{LEAST_TEST_ROWS} test rows if any are set apart; got {training} and {testing}"
        )
    split = f"{training} for training, {testing} for testing"
    notes.append(("rows", split if has_test else f"{training}, split at random"))


def _encoded(column: pd.Series, training: np.ndarray, notes: Notes) -> dict[str, np.ndarray]:
    """A numeric column as it is; a text column as one indicator for each level but the first."""
    if column.dtype == float:
        return {str(column.name): column.to_numpy()}
    levels = sorted(set(column[training]))
    if len(levels) > min(MOST_LEVELS, training.sum() // 2):
        raise ValueError(
            f"column {column.name!r} has {len(levels)} different texts, such as {levels[0]!r}: too "
            f"many for categories (at most {MOST_LEVELS}, and half the rows). If it holds names or "
            "dates, leave it out of own_data.features."
        )
    # The counts show a misspelt category at a glance.
    counts = ", ".join(f"{level!r} ({(column == level).sum()})" for level in levels)
    note = f"{column.name}: {counts}; measured against the first"
    unseen = int((~column.isin(levels)).sum())
    notes.append(
        ("encoded", note + f", as are {unseen} test rows of new categories" * bool(unseen))
    )
    return {f"{column.name} = {level}": (column == level).to_numpy(float) for level in levels[1:]}


def _signs(labels: pd.Series, training: np.ndarray, notes: Notes) -> np.ndarray:
    classes = sorted(set(labels.tolist()))
    if len(classes) != 2:
        raise ValueError(
            f"classification needs exactly two classes; column {labels.name!r} has "
            f"{len(classes)}: {', '.join(map(repr, classes[:6]))}" + ", …" * (len(classes) > 6)
        )
    for label in classes:
        if (found := (labels[training] == label).sum()) < LEAST_IN_CLASS:
            raise ValueError(
                f"class {label!r} needs {LEAST_IN_CLASS} training rows; it has {found}"
            )
    notes.append(("classes", f"{classes[0]!r} is -1, and {classes[1]!r} is +1"))
    return np.where(labels == classes[1], 1.0, -1.0)
