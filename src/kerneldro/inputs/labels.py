"""Match labelled arguments, such as a Series of costs, to the data's columns by name."""

import copy
from collections import Counter
from collections.abc import Mapping
from itertools import combinations
from numbers import Integral
from typing import Any, Self

import numpy as np

from kerneldro.inputs.checks import Index

Labels = list[Any]


def columns_of(data: Any) -> Labels | None:
    return list(data.columns) if hasattr(data, "columns") else None


def index_of(data: Any) -> Labels | None:
    return data.index.tolist() if hasattr(data, "iloc") else None


def labels_of(value: Any) -> Labels | None:
    """Return the labels along the last axis of a dict, a Series or a DataFrame."""
    return list(value) if isinstance(value, Mapping) else columns_of(value) or index_of(value)


def _counts_by_position(labels: Labels, names: Labels) -> bool:
    """Return whether one side is 0, 1, 2, …, and no integer on the other side says otherwise."""
    return any(
        one == list(range(len(one)))
        and all(name == place for place, name in enumerate(other) if isinstance(name, Integral))
        for one, other in [(labels, names), (names, labels)]
    )


def order(what: str, labels: Labels | None, names: Labels | None) -> Index | slice:
    """Return the place among `labels` of each name.

    If either side has no labels, position counts.
    """
    if labels is None or names is None or labels == names or _counts_by_position(labels, names):
        return slice(None)
    given, wanted = Counter(labels), Counter(names)
    faults = {
        "lacks": [name for name in wanted if name not in given],
        "has the unknown": [name for name in given if name not in wanted],
        "cannot be matched on the repeated": [n for n in wanted if max(given[n], wanted[n]) > 1],
    }
    if found := [f"{fault} {_listed(odd)}" for fault, odd in faults.items() if odd]:
        raise ValueError(
            f"{what} is matched to the data by name, but it {', and '.join(found)}. To count by "
            "position, give a list or an array."
        )
    places = {label: place for place, label in enumerate(labels)}
    return np.array([places[name] for name in names])


def _listed(names: Labels) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more


def in_order(what: str, value: Any, names: Labels | None, last: float | None = None) -> Any:
    """Put a labelled value in the order of `names`. `last` is the last name's value by default."""
    if (labels := labels_of(value)) is None or names is None:
        return value
    array = np.asarray(list(value.values()) if isinstance(value, Mapping) else value)
    if last is None or names[-1] in labels or _counts_by_position(labels, names):
        return array[..., order(what, labels, names)]
    found = array[..., order(what, labels, names[:-1])]
    return np.concatenate([found, np.full((*found.shape[:-1], 1), last)], axis=-1)


def rows_in_order(what: str, rows: Any, columns: Labels | None) -> Any:
    """Put more rows in the order of these columns.

    A Series is one column, so its index is ignored.
    """
    return in_order(what, rows, columns) if hasattr(rows, "columns") else rows


class ByName:
    """An object with arrays that have an entry for each column, and may have come with labels."""

    _labels: Mapping[str, Labels] = {}

    def note_labels(self, **given: Any) -> None:
        """Note the labels of some arguments, by the names of the attributes that hold them."""
        found = {name: labels for name, value in given.items() if (labels := labels_of(value))}
        if found:
            self._labels = {**self._labels, **found}

    def matched(self, columns: Labels | None) -> Self:
        """Return a copy with its labelled arrays in the order of the data's columns."""
        if columns is None:
            pairs = combinations(self._labels.values(), 2)
            if any(one != other and not _counts_by_position(one, other) for one, other in pairs):
                raise ValueError(
                    f"the labels of {' and '.join(self._labels)} differ, and the data has none to "
                    "match them to. Give the data as a DataFrame."
                )
            return self
        twin = copy.copy(self)
        twin._labels = {}
        for name, labels in self._labels.items():
            # A classifier's last column is its label, which has no side and no cost.
            names = columns[:-1] if Counter(labels) == Counter(columns[:-1]) else columns
            setattr(twin, name, getattr(self, name)[..., order(name, labels, names)])
        for name, part in vars(self).items():
            if isinstance(part, ByName):
                setattr(twin, name, part.matched(columns))
        return twin
