"""The suite's map of gains against the shift, and its table of reliability and time."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from kerneldro.report import plotting
from kerneldro.report.numbers import plain
from kerneldro.report.panels import Panels
from kerneldro.report.plotting import BALL_COLOURS, GREY, key, literal
from kerneldro.targets.suite import rival
from kerneldro.targets.suite.problems import PROBLEMS, SHIFTS

#: The last shift is of another kind, so it stands apart.
PLACES = dict(zip(SHIFTS, [0, 1, 2, 3, 4, 5.5], strict=True))
#: In percent. A larger loss is drawn at the edge.
LOWEST = -100


def _styles(cases: pd.DataFrame) -> dict[str, dict[str, Any]]:
    spare, styles = cycle(["#332288", "#999933", "#AA4499", "#44AA99"]), dict[str, dict[str, Any]]()
    for method, label in cases[["method", "label"]].drop_duplicates().to_numpy():
        colour = BALL_COLOURS.get(method)
        is_free = colour is not None and all(each["color"] != colour for each in styles.values())
        styles[label] = {"color": colour if is_free else next(spare), "linewidth": 1.1}
        if method == rival.NAME:
            styles[label] = {"color": "black", "linewidth": 1.6, "linestyle": "--"}
    return styles


def _shares(axes: Any, rows: pd.DataFrame, style: dict[str, Any], offset: float) -> None:
    x, share, error = rows["shift"].map(PLACES), 100 * rows["removed"], 100 * rows["removed_se"]
    is_apart = rows["shift"] == SHIFTS[-1]
    x = x + offset * is_apart
    for part in (is_apart, ~is_apart):
        plotting.curve(axes, x[part], share[part], error[part], **style)
    dots = {"color": style["color"], "linestyle": "none", "markersize": 3}
    is_shown = share >= LOWEST
    for is_significant, face in [(True, style["color"]), (False, "white")]:
        some = is_shown & (rows["is_significant"] == is_significant)
        axes.plot(x[some], share[some], marker="o", markerfacecolor=face, **dots)
    below = x[share < LOWEST]
    axes.plot(below, 0 * below + LOWEST, marker="v", **dots)


@plotting.rendered
def by_shift(cases: pd.DataFrame) -> Figure:
    cases = cases[cases["method"] != "erm"]
    styles = _styles(cases)
    by_title = {
        f"{PROBLEMS[problem].label}, n = {n}": rows
        for (problem, n), rows in cases.groupby(["problem", "n"], sort=False)
    }
    panels = Panels(list(by_title), [1.6], most_columns=4)
    for title, (axes,), is_first in panels:
        axes.axhspan(0, 105, color="#e8f4e8", zorder=0)
        axes.axhspan(LOWEST - 5, 0, color="#fbeaea", zorder=0)
        axes.axhline(0, color=GREY, linewidth=0.8)
        rows = by_title[title]
        for place, (label, style) in enumerate(styles.items()):
            _shares(axes, rows[rows["label"] == label], style, (place + 0.5) / len(styles) - 0.5)
        axes.set(ylim=(LOWEST - 5, 105), xlim=(-0.3, 6.2), ylabel="Removed, %" * is_first)
        axes.set_xticks([0, 2, 4, 5.5], ["easier", "none", "harder", "wider"])
        axes.grid(False)
    trials = cases["trials"][cases["trials"] > 0]
    return panels.finished(
        [key(literal(label), **style) for label, style in styles.items()],
        "The share of ERM's excess risk that each method removes, against the shift from training "
        "to test, with 95% bands. On green a method beats ERM, and on red it loses. A filled dot "
        "is significant at a false discovery rate of 5%, and a triangle lies below the axis. Each "
        "radius is chosen by cross-validation. Regularised is ridge, or shrinkage toward a default "
        f"decision. A case has {trials.min():,} to {trials.max():,} trials.",
    )


def _table(
    axes: Any, cases: pd.DataFrame, column: str, spelt: Callable[[float], str], **colours: Any
) -> None:
    rows, labels = cases["_row"].unique(), cases["label"].unique()
    values = cases.pivot(index="_row", columns="label", values=column).loc[rows, labels]
    image = axes.imshow(values.to_numpy(float), aspect="auto", **colours)
    for (row, place), value in np.ndenumerate(values.to_numpy(float)):
        is_dark = not np.isnan(value) and sum(image.to_rgba(value)[:3]) < 1.3
        look = {
            "ha": "center",
            "va": "center",
            "color": "white" if is_dark else "black",
            "size": "x-small",
        }
        axes.text(place, row, "–" if np.isnan(value) else spelt(value), **look)
    axes.set_xticks(
        range(len(labels)), map(literal, labels), rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(rows)), rows)
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


@plotting.rendered
def reliability(cases: pd.DataFrame) -> Figure:
    cases = cases[~cases["is_shifted"]]
    names = [
        f"{PROBLEMS[problem].label}, n = {n}" for problem, n in cases[["problem", "n"]].to_numpy()
    ]
    cases = cases.assign(_row=names)
    figure = Figure(figsize=(2.0 + 0.65 * cases["label"].nunique(), 1.8 + 0.21 * len(set(names))))
    reliable, seconds = figure.subplots(1, 2, sharey=True)
    _table(
        reliable,
        cases,
        "reliability",
        lambda v: f"{100 * v:.0f}",
        cmap="Greens",
        norm=Normalize(0, 1.4),
    )
    _table(
        seconds,
        cases,
        "median_seconds",
        lambda v: plain(1000 * v, 1),
        cmap="Purples",
        norm=LogNorm(1e-3, 30),
    )
    reliable.set_title("Reliability, %")
    seconds.set_title("Milliseconds for a fit")
    plotting.caption(
        figure,
        "With no shift. Reliability is the share of trials whose value is at least their risk, or "
        "for the service level, whose limit holds. The time includes cross-validation. A dash "
        "marks a method that has no value, or does not apply.",
    )
    return figure
