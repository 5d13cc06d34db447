"""Error under attack, the certificate, perturbed images, and smoothing in one dimension."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kerneldro.report import plotting
from kerneldro.report.plotting import BLUE, ERM_LINE, GREEN, GREY, PURPLE, VERMILLION, key
from kerneldro.report.statistics import Z_95
from kerneldro.targets.arks.images import CLASSES

LABELS = {
    "arks": "ARKS, $\\sigma$ = {:g}",
    "wrm": "WRM, $\\gamma$ = {:g}",
    "pgd": "PGD training, {:g}",
    "lipschitz": "Lipschitz ARKS, $\\sigma$ = {:g}",
}
MARKERS = {"arks": "o", "wrm": "^", "pgd": "D", "lipschitz": "v"}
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


MEASURED: dict[str, dict[str, Any]] = {
    "transport": {"label": "Measured: transport attack", "color": VERMILLION, "marker": "o"},
    "pgd_l2": {"label": "Measured: PGD in $\\ell_2$", "color": GREEN, "marker": "s"},
    "foolbox_l2": {"label": "Measured: Foolbox's PGD", "color": PURPLE, "marker": "x", "ms": 8},
}


@plotting.rendered
def certificate(summary: pd.DataFrame) -> Figure:
    groups = summary[summary["certificate"].notna()].groupby(["method", "setting"], sort=False)
    figure = Figure(figsize=(11.5, 0.6 + 2.9 * len(groups)))
    grid = figure.subplots(len(groups), 3, squeeze=False, sharex="col", sharey="col")
    for ((method, sigma), rows), (log_loss, by_size, by_cost) in zip(groups, grid, strict=True):
        first = rows.iloc[0]
        _log_loss(log_loss, rows)
        for attack, style in MEASURED.items():
            hit = rows[rows["attack"] == attack]
            if len(hit):
                log_loss.errorbar(
                    hit["rho"], hit["mean_log_loss"], Z_95 * hit["log_loss_se"], ls="", **style
                )
                by_cost.plot(hit["rho"], 100 * hit["error"], ls="", **style)
                if attack != "transport":
                    by_size.errorbar(
                        hit["size"], 100 * hit["error"], 100 * Z_95 * hit["se"], ls="", **style
                    )
        if first["certificate"] == "proved":
            # A straight line between two bounds need not be one.
            steps = {"color": BLUE, "marker": ".", "drawstyle": "steps-pre"}
            sized, costed = rows[rows["attack"] == "pgd_l2"], rows.sort_values("rho")
            by_size.plot(sized["size"], 100 * sized["proved_error"], **steps)
            by_cost.plot(costed["rho"], 100 * costed["error_bound"], **steps)
        kind = "proved" if first["certificate"] == "proved" else "an estimate"
        log_loss.set_title(f"{LABELS[method].format(sigma)}: {kind}")
        by_size.set(
            xlabel="Attack size ($\\ell_2$)",
            ylabel="Error (%)",
            ylim=(0, 102),
            title="Each image moves this far",
        )
        by_cost.set(ylabel="Error (%)", ylim=(0, 102), title="Any distribution within this cost")
        for axes in (log_loss, by_cost):
            axes.set_xscale("symlog", linthresh=0.01, linscale=0.5)
            axes.set(
                xlim=(-0.002, 3 * groups["setting"].max().max()), xlabel="Mean squared cost $\\rho$"
            )
    handles = {h.get_label(): h for axes in grid[:, 0] for h in axes.get_legend_handles_labels()[0]}
    figure.legend(handles=list(handles.values()), loc="outside right center")
    plotting.caption(
        figure,
        "An estimate rests on a local ascent, and bounds no error rate. The middle proof is for "
        f"these images; the outer ones are for their distribution, at δ = {first['delta']:g}. "
        "Means of "
        f"{_basis(summary)}. The loss is clipped at b = {first['loss_bound']:g}, and attacks are "
        "white-box.",
    )
    return figure


def _log_loss(axes: Axes, rows: pd.DataFrame) -> None:
    first = rows.iloc[0]
    rho = np.append(0, first["setting"] * np.geomspace(1e-3, 5, 200))
    ceiling = np.log(first["loss_bound"])
    bound = np.log(first["mean_smoothed"] + first["confidence_term"]) + rho / first["setting"]
    label, line = ("Proved bound", "-") if first["certificate"] == "proved" else ("Estimate", "--")
    axes.plot(rho, np.minimum(bound, ceiling), line, color=BLUE, label=label)
    axes.axhline(ceiling, color=GREY, linestyle="-.", linewidth=1, label="Trivial bound: ln $b$")
    axes.set_ylabel("E ln $l$")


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
