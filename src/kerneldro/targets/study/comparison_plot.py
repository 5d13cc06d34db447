"""The paper's figure: every method's paired difference from ERM."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kerneldro.report import comparison as compared
from kerneldro.report import plotting, style
from kerneldro.report.labels import how_chosen, risk_name
from kerneldro.report.numbers import percent
from kerneldro.report.plotting import ERM_LINE, key, literal
from kerneldro.targets.study.plots import basis

MOST_ROWS = 8


def selection_styles(selections: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give each selection method its marker. Hindsight's is hollow, since no learner has it."""
    usable = (selection for selection in selections if selection != "hindsight")
    return {"hindsight": {"color": plotting.PURPLE, "marker": "o", "markerfacecolor": "white"}} | {
        selection: {"color": colour, "marker": marker}
        for selection, colour, marker in zip(usable, plotting.PALETTE, "o^D", strict=False)
    }


@plotting.rendered
def comparison(summary: pd.DataFrame, chosen: pd.DataFrame) -> Figure:
    every = compared.of_study(summary, chosen)
    table, has_limits = every.query("method != 'erm'"), "test_broken" in every
    settings, selections = table["setting"].unique()[:MOST_ROWS], table["choose"].unique()
    blocks = [table[table["setting"] == each] for each in settings]
    heights = [rows["label"].nunique() * (0.14 + 0.07 * len(selections)) + 0.1 for rows in blocks]
    width = style.page_width() or 5.6
    squeeze = 1.0 if width > 4 else 0.65
    figure = Figure(figsize=(width, 0.9 + squeeze * sum(heights) + 0.5 * len(blocks)))
    styles = selection_styles(selections)
    panels = figure.subplots(len(blocks), squeeze=False, height_ratios=heights)[:, 0]
    first: dict[str, Any] = {}
    for axes, rows in zip(panels, blocks, strict=True):
        labels = list(rows["label"].unique())
        for place, selection in enumerate(selections):
            own = rows[rows["choose"] == selection]
            y = own["label"].map(labels.index) + 0.7 * ((place + 0.5) / len(selections) - 0.5)
            axes.errorbar(
                own["minus_erm"],
                y,
                xerr=np.nan_to_num(own["margin"]),
                linestyle="none",
                **styles[selection],
            )
            if has_limits:
                for height, share in zip(y, own["test_broken"], strict=True):
                    beside = axes.get_yaxis_transform()
                    words = {"color": styles[selection]["color"], "va": "center", "size": "small"}
                    axes.text(1.01, height, f"{percent(share)} broken", transform=beside, **words)
        axes.axvline(0, linewidth=1, **ERM_LINE)
        axes.set_yticks(
            range(len(labels)), [literal(style.wrapped(each, 0.55 * width)) for each in labels]
        )
        axes.set_ylim(len(labels) - 0.5, -0.5)
        setting = rows["setting"].iloc[0]
        axes.set_title(literal(style.wrapped(setting, 0.6 * width)), loc="left")
        if has_limits:
            share = every["test_broken"][every["setting"] == setting].iloc[0]
            axes.set_title(f"ERM: {percent(share)} broken", loc="right")
        axes.grid(False, axis="y")
        axes.locator_params(axis="x", nbins=5 if width > 4 else 3)
        if (shared := first.setdefault(rows["problem"].iloc[0], axes)) is not axes:
            axes.sharex(shared)
            axes.autoscale(axis="x")
    panels[-1].set_xlabel("Difference from ERM")
    names = [how_chosen(selection).removeprefix("the ").capitalize() for selection in selections]
    style.legend_above(figure, [key("", **styles[selection]) for selection in selections], names)
    cut = " Only the first settings have room; the table has all." * (
        table["setting"].nunique() > MOST_ROWS
    )
    reading = (
        "A limit's safety costs risk, so each says in what share of trials it broke one. Hindsight "
        "picks among the radii that break it least."
        if has_limits
        else "Left of the line, the method wins. Hindsight picks by this very measure, so "
        "its interval is widened for the values that it tried."
    )
    plotting.caption(
        figure,
        f"Each method's {risk_name(summary)} minus ERM's on the same samples, with 95% intervals. "
        f"{reading} {basis(summary)}{cut}",
    )
    return figure
