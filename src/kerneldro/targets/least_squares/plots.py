"""Test loss against shift, and one solution's majorant."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from kerneldro.report import plotting
from kerneldro.report.plotting import BLUE, ERM_LINE, GREY, VERMILLION


@plotting.rendered
def against_shift(summary: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6.6, 3.8))
    axes = figure.subplots()
    radii = summary.loc[summary["method"] == "kernel_dro", "eta"].unique()
    colours = dict(zip(radii, plotting.colours(len(radii)), strict=True))
    for (eta, method), rows in summary.groupby(["eta", "method"]):
        if method == "kernel_dro":
            style = {
                "label": f"Kernel DRO, $\\eta$ = {eta:g}",
                "color": colours[eta],
                "marker": "o",
            }
        elif method == "kernel_dro_box":
            style = {
                "label": "… on all of [−1, 1]",
                "color": colours[eta],
                "marker": "x",
                "ms": 7,
                "ls": "",
            }
        elif method == "erm":
            style = {"label": "ERM", "marker": "s", **ERM_LINE}
        else:
            style = {"label": "Worst case on [−1, 1]", "color": GREY, "ls": ":", "marker": "^"}
        plotting.curve(axes, rows["shift"], rows["mean_test_loss"], rows["se"], **style)
    axes.set(xlabel="Shift $\\Delta$", ylabel="Test loss", yscale="log")
    axes.yaxis.set_major_formatter(LogFormatter())
    axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 1)))
    figure.legend(loc="outside right center")
    plotting.caption(
        figure,
        f"Means of {summary['trials'].min():,} training samples from U[−½, ½], with 95% bands. The "
        "test loss is the exact mean over (1 + Δ)·U[−½, ½].",
    )
    return figure


@plotting.rendered
def majorant(picture: pd.DataFrame) -> Figure:
    # Tables from before the box have no column for it.
    groups = picture.assign(on_box=picture.get("domain", "support") == "box").groupby(
        ["eta", "on_box"]
    )
    figure = Figure(figsize=(2 + 2.6 * len(groups), 4.4))
    grid = figure.subplots(2, len(groups), sharex=True, squeeze=False, height_ratios=[2, 1])
    for ((eta, on_box), rows), (curves, weights) in zip(groups, grid.T, strict=True):
        line, support = rows[rows["kind"] == "grid"], rows[rows["kind"] != "grid"]
        data = rows[rows["kind"] == "data"]
        curves.plot(line["xi"], line["loss"], color="black", label="Loss")
        curves.plot(support["xi"], support["loss"], ".", color=GREY, label="Support points")
        # Off the support the majorant is free to swing, and must not set the scale.
        low, high = curves.get_ylim()
        curves.plot(line["xi"], line["majorant"], "--", color=BLUE, label="Majorant $f_0 + f$")
        curves.set(
            title=f"$\\eta$ = {eta:g}, " + ("all of [−1, 1]" if on_box else "sampled points"),
            ylim=(low, max(high, 1.02 * support["majorant"].max())),
        )
        weights.vlines(support["xi"], 0, support["weight"], VERMILLION, lw=2, label="Worst case")
        weights.plot(data["xi"], [1 / len(data)] * len(data), "kx", label="Data")
        weights.set(xlabel="$\\xi$", ylim=(0, 1.1 * max(picture["weight"].max(), 1 / len(data))))
    grid[0, 0].set_ylabel("Loss at the solution")
    grid[1, 0].set_ylabel("Weight")
    handles = [handle for axes in grid[:, 0] for handle in axes.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside right center")
    plotting.caption(
        figure,
        "The first trial. The majorant lies above the loss on the sampled points, or provably on "
        "the whole interval, and touches it where the worst case puts weight.",
    )
    return figure
