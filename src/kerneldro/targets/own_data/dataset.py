"""Make one numeric table of the user's files, and say everything that was done to them."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.pipeline.settings import number_label
from kerneldro.tabular.columns import decimal_mark, parse, ungrouped
from kerneldro.tabular.reading import Notes, find_column, folded, read_cells

LOG = logging.getLogger(__name__)

MOST_LEVELS, MOST_FEATURES, MOST_CLASSES = 50, 200, 20
LEAST_TRAINING_ROWS, LEAST_TEST_ROWS, LEAST_IN_CLASS = 12, 2, 5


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
    decimal: str | None,
    group_column: str | None,
    most_train_rows: int,
    **file_options: Any,
) -> dict[str, pd.DataFrame]:
    """Read the user's files into three tables.

    `data` has the columns row, test, y, x0, x1 and so on, `features` names those x, and `notes`
    says all that was done.
    """
    notes: Notes = []
    if path is None or target is None:
        files, target, decimal = _diabetes(notes), "progression", "."
    else:
        paths = [path] if test_path is None else [path, test_path]
        files = [read_cells(each, target, notes, **file_options) for each in paths]

    def column(name: str, setting: str) -> pd.Series:
        found = [find_column(cells, name, setting) for cells in files]
        return pd.concat(found).rename(found[0].name)

    is_class = task == "classification"
    y = column(target, "target")
    test = pd.Series(np.arange(len(y)) >= len(files[0]), y.index, dtype=float)
    if split_column is not None:
        test = _test_rows(column(split_column, "split_column"), test_values)
    reserved = [y.name, test.name]
    as_text = [column(name, "categorical").name for name in categorical]
    names = _default_features(files[0], reserved, notes) if features is None else features
    parsed, given = {}, [column(name, "features") for name in names]
    y = y if is_class else ungrouped(y, notes)
    given = [cells if cells.name in as_text else ungrouped(cells, notes) for cells in given]
    if decimal is None:
        numeric = [y, *(cells for cells in given if cells.name not in as_text)]
        decimal = decimal_mark(numeric, files[0].attrs["separator"], notes)
    y = parse(y, decimal, wanted="labels" if is_class else "numbers")
    for cells in given:
        if cells.name in reserved:
            raise ValueError(f"own_data.features lists {cells.name!r}, the target or split column")
        wanted = "categories" if cells.name in as_text else "either"
        parsed[cells.name] = parse(cells, decimal, wanted=wanted)
        _note_lost_category(cells, parsed[cells.name], notes)
    groups = (
        []
        if group_column is None
        else [parse(column(group_column, "group_column"), decimal, wanted="categories")]
    )

    whole = _complete_rows([y, test, *parsed.values(), *groups], missing, notes)
    y, is_test = y[whole], test[whole].to_numpy() == 1
    _check_sizes(is_test, len(files) > 1 or split_column is not None, notes)
    if (~is_test).sum() > most_train_rows:
        fewer = f"MMD, and Wasserstein on a support, train on at most {most_train_rows:,} rows"
        notes.append(
            ("fewer rows", f"{fewer} (most_train_rows), and are compared with ERM on those")
        )
    encoded = [
        pair for x in parsed.values() for pair in _encoded(x[whole], ~is_test, notes).items()
    ]
    if not 0 < len(encoded) <= MOST_FEATURES:
        raise ValueError(
            f"own_data needs 1 to {MOST_FEATURES} features, counting each category; got "
            f"{len(encoded)}. Choose them with own_data.features."
        )
    notes.append(("target", str(y.name)))
    keys = [f"x{i}" for i in range(len(encoded))]
    named = pd.DataFrame(
        {"column": [*keys, "1"], "feature": [*(name for name, _ in encoded), "(intercept)"]}
    )
    if is_class and y.nunique() > 2:
        classes = pd.DataFrame({"class": [_spelt(label) for label in _levels(y)]})
        named = classes.merge(named, how="cross")
    values = _codes(y, ~is_test, notes) if is_class else y.to_numpy()
    data = {"row": y.index.get_level_values(2), "test": is_test, "y": values}
    if groups:
        data["group"] = _groups(groups[0][whole])
    for topic, note in notes:
        LOG.info(f"{topic}: {note}")
    return {
        "data": pd.DataFrame(data | {k: x for k, (_, x) in zip(keys, encoded, strict=True)}),
        "features": named,
        "notes": pd.DataFrame(notes, columns=["topic", "note"]),
    }


def _diabetes(notes: Notes) -> list[pd.DataFrame]:
    from sklearn.datasets import load_diabetes

    table = load_diabetes(as_frame=True, scaled=False).frame
    table = table.rename(columns={"target": "progression"})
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
    words = words.map(folded, na_action="ignore")
    for value in test_values:
        if folded(value) not in set(words):
            raise ValueError(
                f"column {cells.name!r} never holds {value!r}. Set own_data.test_values to the "
                f"test rows' values, among {', '.join(map(repr, words.dropna().unique()[:10]))}. "
                "Put a value in quotes if YAML may read it as a number, such as '2020_10'."
            )
    return words.isin([folded(value) for value in test_values]).astype(float).where(words.notna())


def _complete_rows(columns: list[pd.Series], missing: str, notes: Notes) -> np.ndarray:
    gaps = np.any([column.isna() for column in columns], axis=0)
    if gaps.any():
        counts = ", ".join(
            f"{c.name}: {c.isna().sum()}"
            for c in {c.name: c for c in columns}.values()
            if c.hasnans
        )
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
    notes.append(("rows", split if has_test else f"{training}, for training and testing in turn"))


def _encoded(column: pd.Series, training: np.ndarray, notes: Notes) -> dict[str, np.ndarray]:
    """Return a numeric column as it is, and a text column as an indicator for each later level."""
    if column.dtype == float:
        _note_idle_column(column, training, notes)
        return {str(column.name): column.to_numpy()}
    levels = _levels(column[training])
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


def _levels(column: pd.Series) -> list[Any]:
    return sorted(set(column.tolist()), key=None if column.dtype == float else folded)


def _spelt(label: Any) -> str:
    return label if isinstance(label, str) else number_label(label)


def _note_lost_category(cells: pd.Series, parsed: pd.Series, notes: Notes) -> None:
    lost = cells[parsed.isna() & (cells != "")]
    if parsed.dtype != float and len(lost):
        others = parsed.dropna()
        if (lost == "NA").any() and len(others) and others.str.fullmatch("[A-Z]{2,5}").all():
            raise ValueError(
                f"column {cells.name!r} has NA among codes such as {others.iloc[0]!r}. If NA is a "
                "category, list the column in own_data.categorical; if not, empty those cells."
            )
        note = f"{cells.name}: {lost.iloc[0]!r} counts as missing. If it is a category"
        notes.append(("check", f"{note}, list the column in own_data.categorical"))


def _note_idle_column(column: pd.Series, training: np.ndarray, notes: Notes) -> None:
    if column[training].nunique() == 1 < column.nunique():
        notes.append(
            (
                "check",
                f"{column.name} is constant in training and varies in the test rows, so it has "
                "no effect",
            )
        )
    elif column[training].diff().gt(0).iloc[1:].all() and column[training].diff().min() == 1:
        notes.append(
            (
                "check",
                f"{column.name} seems to number the rows. If so, leave it out of own_data.features",
            )
        )


def _groups(column: pd.Series) -> np.ndarray:
    if column.nunique() > MOST_LEVELS:
        raise ValueError(
            f"own_data.group_column {column.name!r} has {column.nunique()} groups; the limit is "
            f"{MOST_LEVELS}"
        )
    # With its column's name, no group can be read back as a number or as missing.
    return (f"{column.name} = " + column).to_numpy()


def _codes(labels: pd.Series, training: np.ndarray, notes: Notes) -> np.ndarray:
    """Code two classes as −1 and 1, and more as 0, 1, 2 and so on."""
    classes = _levels(labels)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise ValueError(
            f"classification needs 2 to {MOST_CLASSES} classes; column {labels.name!r} has "
            f"{len(classes)}: {', '.join(map(repr, classes[:6]))}" + ", …" * (len(classes) > 6)
        )
    for label in classes:
        if (found := (labels[training] == label).sum()) < LEAST_IN_CLASS:
            raise ValueError(
                f"class {label!r} needs {LEAST_IN_CLASS} training rows; it has {found}"
            )
    codes = dict(zip(classes, [-1, 1] if len(classes) == 2 else range(len(classes)), strict=True))
    notes.append(("classes", ", ".join(f"{label!r} is {code}" for label, code in codes.items())))
    return labels.map(codes).to_numpy(float)
