"""Draw the two panels from the summary, with one column for each dimension."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kerneldro.report import plotting
from kerneldro.report.plotting import ERM_LINE, RiskAxes, key, trials_with_bands
from kerneldro.report.statistics import wilson_interval
from kerneldro.targets.figure2.best_radius import at_best_radius

ERM: dict[str, Any] = {"marker": "s", "linestyle": "none"}
CLOSED_FORM: dict[str, Any] = {"linewidth": 0.9}
FIXED: dict[str, Any] = {"marker": "^", "linestyle": "--", "markerfacecolor": "white"}
BEST: dict[str, Any] = {"marker": "o"}


def _panels(summary: pd.DataFrame, heights: list[float]) -> tuple[Figure, Iterator[Any]]:
    """Return a figure, and for each d: (d, its rows, its stack of axes)."""
    dimensions = sorted(set(summary["d"]))
    columns = len(dimensions) if len(dimensions) <= 3 else math.ceil(math.sqrt(len(dimensions)))
    rows = math.ceil(len(dimensions) / columns)
    figure = Figure(figsize=(2.4 + 4.1 * columns, 0.6 + rows * (sum(heights) + 0.6)))
    grid = figure.add_gridspec(rows, columns)
    stacks = [
        grid[i].subgridspec(len(heights), 1, height_ratios=heights, hspace=0).subplots(sharex=True)
        for i in range(len(dimensions))
    ]
    return figure, (
        (d, summary[summary["d"] == d], s) for d, s in zip(dimensions, stacks, strict=True)
    )


@plotting.rendered
def against_n(summary: pd.DataFrame) -> Figure:
    bounds = sorted(set(summary["B"]))
    colours = dict(zip(bounds, plotting.colours(len(bounds)), strict=True))
    small = min((eta for eta in summary["eta"] if eta > 0), default=0.0)
    figure, panels = _panels(summary, [3.0, 0.2 + 0.1 * min(len(bounds), 8)])
    for d, rows, (main, strip) in panels:
        axes = RiskAxes(main, strip)
        plotting.log_x(strip, rows["n"])
        sizes = np.array(strip.get_xlim())
        for bound in reversed(bounds):
            cell, colour = rows[rows["B"] == bound], colours[bound]
            dro = cell[cell["method"] == "mmd_dro"]
            main.plot(sizes, d * bound**2 / (6 * sizes), color=colour, **CLOSED_FORM)
            axes.risks(cell[cell["method"] == "erm"], "n", color=colour, **ERM)
            axes.risks(dro[dro["eta"] == small], "n", color=colour, **FIXED)
            axes.risks(at_best_radius(cell), "n", color=colour, **BEST)
        axes.finish()
        main.set(title=f"$d$ = {d}", ylabel="Excess risk")
        strip.set_xlabel("Sample size $n$")
    keys = [key(f"$B$ = {b:g}", color=colours[b], linewidth=5) for b in reversed(bounds)]
    keys += [
        key("ERM", **ERM),
        key("ERM, exact: $dB^2/(6n)$", **CLOSED_FORM),
        key(f"MMD-DRO, $\\eta$ = {small:g}", **FIXED),
        key("MMD-DRO, best $\\eta$", **BEST),
    ]
    figure.legend(handles=keys, loc="outside right center")
    plotting.caption(
        figure,
        f"Means of {trials_with_bands(summary)}. The best η is picked on true risk, as in the "
        "paper, which a learner cannot do. A point on the strip is exactly 0 in every trial.",
    )
    return figure


def _nearest(values: pd.Series, wanted: float) -> float:
    return float(min(sorted(set(values)), key=lambda value: abs(math.log(value / wanted))))


@plotting.rendered
def against_radius(summary: pd.DataFrame) -> Figure:
    """Draw panel (b), at the paper's B = 1 and n = 50 or the nearest in the grid.

    Other n are faint.
    """
    bound, focus = _nearest(summary["B"], 1), _nearest(summary["n"], 50)
    sizes = sorted(set(summary["n"]))
    styles = {
        n: {"color": colour, "linewidth": 0.8, "marker": ".", "markersize": 3}
        for n, colour in zip(sizes, plotting.ramp(len(sizes)), strict=True)
    }
    styles[focus] = {"color": plotting.VERMILLION, "linewidth": 2, "marker": "o", "zorder": 3}
    heights = [2.3, 0.15 + 0.07 * min(len(sizes), 8), 1.1]
    figure, panels = _panels(summary[summary["B"] == bound], heights)
    for d, rows, (main, strip, shares) in panels:
        axes, dro = RiskAxes(main, strip), rows[rows["method"] == "mmd_dro"]
        plotting.log_x(shares, dro["eta"])
        erm = rows[(rows["method"] == "erm") & (rows["n"] == focus)].iloc[0]
        axes.level(erm, **ERM_LINE)
        for n, style in styles.items():
            line = dro[dro["n"] == n]
            se = line["se"] if n == focus else np.full(len(line), np.nan)
            axes.curve(line["eta"], line["mean_excess_risk"], se, **style)
            shares.plot(line["eta"], 100 * line["share_zero"], **style)
            if n == focus:
                low, high = wilson_interval(line["share_zero"], line["trials"])
                plotting.band(shares, line["eta"], 100 * low, 100 * high, style["color"])
        axes.finish()
        main.set(title=f"$B$ = {bound:g}, $d$ = {d}", ylabel="Excess risk")
        shares.set(xlabel="Radius $\\eta$", ylabel="Trials at\nexactly 0 (%)", ylim=(-6, 106))
    keys = [key(f"ERM, $n$ = {focus:g}", **ERM_LINE)]
    keys += [key(f"MMD-DRO, $n$ = {n:g}", **style) for n, style in styles.items()]
    figure.legend(handles=keys, loc="outside right center")
    plotting.caption(
        figure,
        f"Means of {trials_with_bands(summary)} for n = {focus:g}. A trial is exactly 0 only where "
        "a zero-mean distribution in the ball proves it.",
    )
    return figure
