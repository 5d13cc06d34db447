"""Error under attack, the certificate, perturbed images, and smoothing in one dimension."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kerneldro.experiments.arks.images import CLASSES
from kerneldro.reporting import plotting
from kerneldro.reporting.plotting import BLUE, ERM_LINE, GREEN, GREY, PURPLE, VERMILLION, key
from kerneldro.reporting.statistics import Z_95

LABELS = {
    "arks": "ARKS, $\\sigma$ = {:g}",
    "wrm": "WRM, $\\gamma$ = {:g}",
    "pgd": "PGD training, {:g}",
}
MARKERS = {"arks": "o", "wrm": "^", "pgd": "D"}
ACCESS = {"transferred": "transferred from another ERM model", "white_box": "white-box"}


def _basis(summary: pd.DataFrame) -> str:
    first = summary.iloc[0]
    return (
        f"{first['seeds']} seed(s) on {first['images']:,} {first['split']} images of Fashion-MNIST"
    )


@plotting.rendered
def errors(summary: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.6, 6))
    grid = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, (attack, access) in zip(grid.flat, product(["pgd", "fgsm"], ACCESS), strict=True):
        panel = summary[(summary["attack"] == attack) & (summary["access"] == access)]
        groups = panel.groupby(["method", "setting"], sort=False)
        colours = iter(plotting.colours(len(groups) - 1))
        for (method, setting), rows in groups:
            style = {"label": "ERM", "marker": "s", **ERM_LINE}
            if method != "erm":
                label = LABELS[method].format(setting)
                style = {"label": label, "marker": MARKERS[method], "color": next(colours)}
            plotting.curve(axes, rows["size"], 100 * rows["error"], 100 * rows["se"], **style)
        axes.set(title=f"{attack.upper()}, {ACCESS[access]}", ylim=(0, 102))
        axes.set(xlabel="Attack size ($\\ell_\\infty$)", ylabel="Error (%)")
        axes.label_outer()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    plotting.caption(figure, f"Means of {_basis(summary)}. The 95% bands count seeds and images.")
    return figure


@plotting.rendered
def certificate(summary: pd.DataFrame) -> Figure:
    groups = summary[summary["method"] == "arks"].groupby("setting")
    figure = Figure(figsize=(3 + 4 * len(groups), 4))
    for (sigma, rows), axes in zip(
        groups, figure.subplots(1, len(groups), squeeze=False)[0], strict=True
    ):
        first, widest = rows.iloc[0], max(rows["rho"].max(), 10 * sigma)
        rho = np.append(0, np.geomspace(sigma / 1000, widest, 200))
        with_term = np.log(first["mean_smoothed"] + first["confidence_term"]) + rho / sigma
        axes.plot(rho, with_term, color=BLUE, label=f"Certificate ({first['certificate']})")
        bare = np.log(first["mean_smoothed"]) + rho / sigma
        axes.plot(rho, bare, ":", color=BLUE, label="Without its confidence term")
        ceiling = np.log(first["loss_bound"])
        axes.axhline(
            ceiling, color=GREY, linestyle="-.", linewidth=1, label="Trivial bound: ln $b$"
        )
        for attack, label, colour, marker in [
            ("transport", "Measured: transport attack", VERMILLION, "o"),
            ("pgd", "Measured: PGD", GREEN, "s"),
            ("fgsm", "Measured: FGSM", PURPLE, "^"),
        ]:
            hit = rows[(rows["attack"] == attack) & (rows["access"] == "white_box")]
            bars = Z_95 * hit["log_loss_se"]
            axes.errorbar(
                hit["rho"], hit["mean_log_loss"], bars, color=colour, fmt=marker, label=label
            )
        axes.set_xscale("symlog", linthresh=0.01, linscale=0.5)
        axes.set(
            xlim=(-0.002, 1.2 * widest), ylim=(rows["mean_log_loss"].min() - 0.6, ceiling + 1.5)
        )
        axes.set(xlabel="Mean squared transport cost $\\rho$", ylabel="E ln $l$")
        axes.set_title(LABELS["arks"].format(sigma))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    plotting.caption(
        figure,
        f"An estimate, not a proof: on a network the supremum is found by local ascent. Means of "
        f"{_basis(summary)}; δ = {first['delta']:g}, and the loss is clipped at b = "
        f"{first['loss_bound']:g}. It bounds E ln l, not the error rate. Attacks are white-box.",
    )
    return figure


@plotting.rendered
def images(images: pd.DataFrame) -> Figure:
    groups = images.groupby("view", sort=False)
    figure = Figure(figsize=(8.6, 0.4 + 1.1 * len(groups)))
    grid = figure.subplots(len(groups), len(images) // len(groups))
    for (view, rows), line in zip(groups, grid, strict=True):
        pixels = rows.filter(like="pixel").to_numpy().reshape(-1, 28, 28)
        for axes, picture, row in zip(line, pixels, rows.to_dict("records"), strict=True):
            axes.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            wrong = row["predicted"] != row["label"]
            axes.set(xticks=[], yticks=[], frame_on=False)
            colour = VERMILLION if wrong else "black"
            axes.set_xlabel(CLASSES[row["predicted"]] + " ✗" * wrong, color=colour, labelpad=1)
        line[0].set_ylabel(str(view).replace(", ", ",\n"), rotation=0, ha="right", va="center")
    plotting.caption(
        figure, "The first held-out images, with the ARKS model's answers; ✗ marks a wrong one."
    )
    return figure


@plotting.rendered
def smoothing(smoothing: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6.6, 3.6))
    axes, groups = figure.subplots(), smoothing.groupby("sigma")
    for (sigma, rows), colour in zip(groups, plotting.colours(len(groups)), strict=True):
        axes.plot(rows["x"], rows["supremum"], color=colour, label=f"$\\sigma$ = {sigma:g}")
        axes.plot(rows["x"][::5], rows["ascent"][::5], ".", color=colour, markersize=3.5)
    axes.plot(rows["x"], rows["loss"], color="black", label="Loss $l$")
    axes.set(xlabel="$x$", ylabel="Smoothed loss $f(x)$")
    dots = key("Found by\nlocal ascent", marker=".", linestyle="none")
    figure.legend(handles=[*axes.get_legend_handles_labels()[0], dots], loc="outside right center")
    plotting.caption(
        figure,
        "Lines are the supremum of l(z)·exp(−(z − x)²/σ) over a fine grid. Where a dot falls below "
        "its line, the ascent stopped at a local maximum.",
    )
    return figure
