"""Test loss against radius, and what the chosen radius gains over ERM."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from kerneldro.report import plotting
from kerneldro.report.plotting import BALL_COLOURS, BALL_NAMES, ERM_LINE, GREY
from kerneldro.report.statistics import Z_95

GAINS = {
    "minus_erm": "Mean loss",
    "worst_tenth_minus_erm": "The worst tenth of rows",
    "worst_group_minus_erm": "The worst group",
}


@plotting.rendered
def against_radius(summary: pd.DataFrame, by_radius: pd.DataFrame, notes: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9.5, 6.0))
    gains = {
        name: title
        for name, title in GAINS.items()
        if name in summary and summary[name].notna().any()
    }
    bands = figure.add_gridspec(2, 1, height_ratios=[3, 2])
    above, below = bands[0].subgridspec(1, 2), bands[1].subgridspec(1, len(gains))
    level, gain = figure.add_subplot(above[0]), figure.add_subplot(above[1])
    chosen = [figure.add_subplot(below[i]) for i in range(len(gains))]
    erm, methods, labels = summary.iloc[0], summary.iloc[1:], []
    for axes in (level, gain):
        plotting.log_x(axes, by_radius["radius"])
        axes.set_xlabel("Radius")
    mean, half = erm["mean_test_loss"], Z_95 * erm["se"]
    level.axhline(mean, label="ERM, with its band", **ERM_LINE)
    level.axhspan(mean - half, mean + half, color="black", alpha=0.05, linewidth=0)
    for place, (method, marker) in enumerate(zip(methods.to_dict("records"), cycle("*os^DvPX"))):
        name, fewer = method["method"], bool(method["train_rows"] < erm["train_rows"])
        labels.append(
            plotting.literal((BALL_NAMES | {"ridge": "Ridge"}).get(name, name))
            + f", {method['train_rows']:,} rows" * fewer
        )
        rows = by_radius[by_radius["method"] == name]
        style: dict[str, Any] = {"color": BALL_COLOURS.get(name, GREY), "marker": marker}
        if len(rows):
            level.plot(rows["radius"], rows["mean_test_loss"], label=labels[-1], **style)
            plotting.curve(gain, rows["radius"], rows["minus_erm"], rows["minus_erm_se"], **style)
        for axes, column in zip(chosen, gains, strict=True):
            axes.errorbar(method[column], -place, xerr=Z_95 * method[f"{column}_se"], **style)
    level.set(title="Test loss", ylabel=f"Mean {erm['loss']} loss")
    level.legend()
    gain.axhline(0, **ERM_LINE)
    gain.set_title("Difference from ERM, on the same rows")
    for axes, title in zip(chosen, gains.values(), strict=True):
        axes.axvline(0, **ERM_LINE)
        axes.set_yticks([-i for i in range(len(labels))], labels if axes is chosen[0] else [])
        axes.set(title=title, xlabel="Difference from ERM", ylim=(0.5 - len(labels), 0.5))
        axes.locator_params(axis="x", nbins=4)
    said = notes[notes["topic"].isin(["source", "target", "rows", "dropped", "fewer rows"])]
    about = " ".join(f"{topic.capitalize()}: {note[:150]}." for topic, note in said.to_numpy())
    plotting.caption(
        figure,
        f"{about} Means of {erm['splits']} splits that train on {erm['train_rows']:,} rows. The "
        "95% bands count the luck of both the training rows and the test rows. Below 0, the "
        "method wins.",
    )
    return figure
