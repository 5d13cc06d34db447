"""Where the data can lie."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.inputs.checks import Array, as_limits
from kerneldro.inputs.labels import ByName, order
from kerneldro.inputs.printing import PrintsAsCall


class Box(PrintsAsCall, ByName):
    """The points z with low ≤ z ≤ high.

    Parameters
    ----------
    low, high
        A number for all columns, or one for each. A side may be infinite. For a classifier the box
        covers the features, and the labels keep their values.

    Raises
    ------
    ValueError
        If a side is NaN, or `low` is above `high`.

    Examples
    --------
    >>> Box(-1, np.inf)
    Box(low=-1.0, high=np.inf)
    """

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = as_limits("the box's low", low), as_limits("the box's high", high)
        self.note_labels(low=low, high=high)
        if self.low.ndim and self.high.ndim and len(self.low) != len(self.high):
            raise ValueError(f"low has {len(self.low)} entries, but high has {len(self.high)}")
        if len(self._labels) == 2:
            self.high = self.high[order("high", self._labels["high"], self._labels["low"])]
            self.note_labels(high=low)
        if (self.low > self.high).any():
            raise ValueError(f"the box is empty, since low is above high: {self!r}")

    @property
    def is_everything(self) -> bool:
        return bool((self.low == -np.inf).all() and (self.high == np.inf).all())

    def sides(self, points: Array, labelled: bool, name: str = "data") -> tuple[Array, Array]:
        """Check that the points lie inside, and return both sides of each column that moves."""
        columns = points.shape[1] - labelled
        for side in (self.low, self.high):
            if side.ndim and len(side) != columns:
                what = "features, and the labels stay as they are" if labelled else "columns"
                raise ValueError(f"the box has {len(side)} sides, but {name} has {columns} {what}")
        low, high = np.broadcast_to(self.low, columns), np.broadcast_to(self.high, columns)
        outside = np.argwhere((points[:, :columns] < low) | (points[:, :columns] > high))
        if len(outside):
            row, column = outside[0]
            raise ValueError(
                f"{name} lies outside the box in row {row} (counting from 0): column {column} is "
                f"{float(points[row, column])!r}, not in [{low[column]:g}, {high[column]:g}]"
            )
        return low, high
