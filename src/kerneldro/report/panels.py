"""A grid of panels that wraps to the width of the page, under one legend."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.figure import Figure

from kerneldro.report import plotting, style

MOST_PANELS, MOST_COLUMNS = 12, 3
#: In inches at a font size of 9: a panel's usual width, and its least.
USUAL_WIDTH, LEAST_WIDTH = 2.8, 1.6


class Panels:
    """Each panel has a title, and a stack of axes of these `heights` that share their x axis."""

    def __init__(
        self, titles: Sequence[str], heights: list[float], most_columns: int = MOST_COLUMNS
    ) -> None:
        self._is_cut, self.titles = len(titles) > MOST_PANELS, list(titles)[:MOST_PANELS]
        page, count = style.page_width(), max(len(self.titles), 1)
        fitting = most_columns if page is None else int(page / LEAST_WIDTH / style.text_scale())
        rows = math.ceil(count / max(min(fitting, most_columns), 1))
        self._columns = math.ceil(count / rows)
        width = page or max(0.6 + USUAL_WIDTH * self._columns, 5.0)
        shrink = min(max(width / self._columns / USUAL_WIDTH, 0.65), 1.0)
        self.figure = Figure(figsize=(width, 0.3 + rows * (shrink * sum(heights) + 0.7)))
        self._grid, self._heights = self.figure.add_gridspec(rows, self._columns), heights

    def __iter__(self) -> Iterator[tuple[str, Any, bool]]:
        """Yield each panel's title, its axes, and whether it is the first of its row."""
        for place, title in enumerate(self.titles):
            cell = self._grid[divmod(place, self._columns)]
            levels = cell.subgridspec(len(self._heights), 1, height_ratios=self._heights)
            stack = levels.subplots(sharex=True, squeeze=False)[:, 0]
            inches = self.figure.get_figwidth() / self._columns
            stack[0].set_title(plotting.literal(style.wrapped(title, inches - 0.3)))
            yield title, stack, place % self._columns == 0

    def finished(self, keys: list[Any], caption: str) -> Figure:
        style.legend_above(self.figure, keys, [each.get_label() for each in keys])
        cut = " Only the first panels have room; the tables have all." * self._is_cut
        plotting.caption(self.figure, caption + cut)
        return self.figure
