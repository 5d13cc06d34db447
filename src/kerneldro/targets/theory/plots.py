"""One figure for each experiment."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kerneldro.report import plotting
from kerneldro.report.plotting import (
    BALL_COLOURS,
    BALL_NAMES,
    ERM_LINE,
    RiskAxes,
    key,
    trials_with_bands,
)

BOUND: dict[str, Any] = {"linestyle": "-.", "linewidth": 1.1}


def _risk_panels(count: int, width: float) -> tuple[Figure, list[RiskAxes]]:
    figure = Figure(figsize=(width, 3.9))
    columns = figure.add_gridspec(1, count)
    stacks: list[Any] = [
        column.subgridspec(2, 1, height_ratios=[3, 0.3], hspace=0).subplots(sharex=True)
        for column in (columns[i] for i in range(count))
    ]
    stacks[0][0].set_ylabel("Excess risk")
    return figure, [RiskAxes(*stack) for stack in stacks]


@plotting.rendered
def coverage(coverage: pd.DataFrame, terms: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10.5, 3.9))
    often, smaller, split = figure.subplots(1, 3)
    groups = coverage.groupby("n")
    sizes = iter(np.linspace(16, 4, len(groups)))  # Curves that coincide must all show.
    for (n, rows), colour in zip(groups, plotting.colours(len(groups)), strict=True):
        level, style = 1 - rows["delta"], {"color": colour, "marker": ".", "label": f"$n$ = {n}"}
        plotting.share_curve(
            often, level, rows["coverage"], rows["trials"], ms=next(sizes), **style
        )
        smaller.plot(level, rows["needed_eta"] / rows["eta"], **style)
        low, high = rows["needed_low"] / rows["eta"], rows["needed_high"] / rows["eta"]
        plotting.band(smaller, level, low, high.clip(upper=2), colour)
    often.plot([0, 1], [0, 1], color=plotting.GREY, label="Promised: $1-\\delta$", **BOUND)
    often.set(xlabel="$1-\\delta$", ylabel="Share of balls that hold $P$", ylim=(0, 1.04))
    often.set_title("Coverage at Theorem 4.1's radius")
    often.legend(loc="lower right")
    smaller.set(xlabel="$1-\\delta$", ylabel="Radius needed / theorem's", xlim=(0, 1), ylim=(0, 1))
    smaller.set_title("The radius that would just cover")
    _terms(split, terms)
    plotting.caption(
        figure,
        f"{trials_with_bands(coverage)}. P is uniform on a box, and the MMD is exact. Right: ε is "
        "Theorem 4.1's bound, on the growing class of the thesis figure, solved by equation (13).",
    )
    return figure


def _terms(axes: Axes, terms: pd.DataFrame) -> None:
    for share, label, colour, marker in [
        ("first_term", "1st term: $P$ outside the ball", plotting.BLUE, "o"),
        ("second_term", "2nd term: best loss over by $\\varepsilon$", plotting.ORANGE, "^"),
        ("share_above_epsilon", "Excess risk above $\\varepsilon$", "black", "."),
    ]:
        trials = "covered_trials" if share == "second_term" else "trials"
        rows = terms[terms[trials] > 0]
        style = {"color": colour, "marker": marker, "label": label, "markersize": 3.5}
        plotting.share_curve(axes, rows["eta"], rows[share], rows[trials], **style)
    first = terms.iloc[0]
    axes.vlines(first["theorem_eta"], 0, 1, plotting.GREY, label="Theorem 4.1's $\\eta$", **BOUND)
    axes.set(xscale="log", xlabel="Radius $\\eta$", ylabel="Probability", ylim=(-0.03, 1.42))
    axes.set(title=f"Theorem 3.1 at $n$ = {first['n']:g}, $m$ = {first['m']:g}", yticks=[0, 0.5, 1])
    axes.legend(loc="upper left", labelspacing=0.2, borderaxespad=0)


@plotting.rendered
def thesis(thesis: pd.DataFrame) -> Figure:
    figure, (axes,) = _risk_panels(1, 6.6)
    erm, dro = thesis[thesis["method"] == "erm"], thesis[thesis["method"] == "mmd_dro"]
    plotting.log_x(axes.strip, thesis["m"])
    axes.main.plot(erm["m"], erm["erm_expected"], color="black", linewidth=0.9, label="ERM, exact")
    axes.risks(erm, "m", color="black", marker="s", linestyle="none", label="ERM")
    axes.risks(dro, "m", color=plotting.BLUE, marker="o", label="MMD-DRO, equation (13)")
    bound = [dro["bound"].iloc[0]] * 2
    label = "Theorem 4.1's bound"
    axes.main.plot(axes.strip.get_xlim(), bound, color=plotting.BLUE, label=label, **BOUND)
    axes.finish()
    axes.main.set_title(f"$n$ = {dro['n'].iloc[0]}, $\\delta$ = {dro['delta'].iloc[0]:g}")
    axes.strip.set_xlabel("Size $m$ of the hypothesis class")
    figure.legend(loc="outside right center")
    plotting.caption(
        figure,
        f"Means of {trials_with_bands(thesis)}. The best loss is the same for every m. Equation "
        "(13) relaxes MMD-DRO to signed measures; the bound holds for it too.",
    )
    return figure


@plotting.rendered
def off_centre(off_centre: pd.DataFrame) -> Figure:
    figure, (axes,) = _risk_panels(1, 6.6)
    dro = off_centre[off_centre["method"] == "mmd_dro"]
    plotting.log_x(axes.strip, dro["eta"])
    # ERM's error is the sample mean's, whatever μ is.
    erm = off_centre[off_centre["method"] == "erm"].iloc[0]
    axes.level(erm, label="ERM, any $\\mu$", **ERM_LINE)
    groups = dro.groupby("mu")
    for (mu, rows), colour in zip(groups, plotting.colours(len(groups)), strict=True):
        axes.risks(rows, "eta", color=colour, marker="o", label=f"MMD-DRO, $\\mu$ = {mu:g}")
    axes.finish()
    axes.main.set_title(f"$B$ = 1, $d$ = {dro['d'].iloc[0]}, $n$ = {dro['n'].iloc[0]}")
    axes.strip.set_xlabel("Radius $\\eta$")
    figure.legend(loc="outside right center")
    plotting.caption(
        figure,
        f"Means of {trials_with_bands(off_centre)}. Every coordinate of z has mean μ. A wide ball "
        "pulls θ to v, which is the best answer only at μ = 0.",
    )
    return figure


def _beside_bounds(
    summary: pd.DataFrame, x: str, theorems: dict[str, str], note: str
) -> tuple[Figure, list[RiskAxes]]:
    figure, panels = _risk_panels(len(theorems), 1.2 + 3.1 * len(theorems))
    for axes, (ball, theorem) in zip(panels, theorems.items(), strict=True):
        rows, colour = summary[summary["ball"] == ball], BALL_COLOURS[ball]
        dro = rows[rows["method"] == "dro"]
        axes.risks(rows[rows["method"] == "erm"], x, **ERM_LINE)
        axes.risks(dro, x, color=colour, marker="o")
        axes.curve(dro[x], dro["bound"], 0 * dro["bound"], color=colour, marker="D", **BOUND)
        unmet = dro[~dro["condition_met"] & (dro["bound"] > 0)]
        axes.main.plot(unmet[x], unmet["bound"], "D", color=colour, markerfacecolor="white")
        axes.finish()
        calibrated = ", $c_2$ simulated" * (ball == "wasserstein")
        axes.main.set_title(f"{BALL_NAMES[ball]}: Theorem {theorem}{calibrated}")
    keys = [key("ERM", **ERM_LINE), key("DRO", marker="o"), key("Bound", marker="D", **BOUND)]
    if not summary["condition_met"].all():
        keys.append(key("Bound, but its\ncondition on $n$ fails", marker="D", mfc="white", **BOUND))
    figure.legend(handles=keys, loc="outside right center")
    plotting.caption(
        figure,
        f"Means of {trials_with_bands(summary)}. Figure 2's loss on the 8 corners of a cube, at "
        f"each theorem's radius for δ = {summary['delta'].iloc[0]:g}. The paper leaves "
        f"Wasserstein's constants open: c₁ = 1, and c₂ = {summary['calibrated_c2'].max():.3g} is "
        f"calibrated by simulation. {note}",
    )
    return figure, panels


@plotting.rendered
def balls(balls: pd.DataFrame) -> Figure:
    theorems = {"mmd": "4.1", "wasserstein": "5.1", "chi2": "5.2"}
    figure, panels = _beside_bounds(balls, "n", theorems, "χ² is in closed form below η = 1e-7.")
    for axes in panels:
        axes.strip.set(xscale="log", xlabel="Sample size $n$")
    return figure


@plotting.rendered
def shift(shift: pd.DataFrame) -> Figure:
    note = (
        f"n = {shift['n'].iloc[0]:,}. At a shift of −0.3, the best test loss and the bounds are 0."
    )
    figure, panels = _beside_bounds(shift, "shift", {"mmd": "E.2", "wasserstein": "E.3"}, note)
    for axes in panels:
        axes.strip.set_xlabel("Shift of the test distribution's mean")
    return figure


@plotting.rendered
def whole_box(whole_box: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.9, 5.2))
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    counts = np.unique(whole_box["extra_points"])
    on_box = "Box" if (whole_box["bound"] == "proved").all() else "Box\n(estimate)"
    titles = {"theorem": "Theorem 4.1's radius", "bootstrap": "The bootstrap's radius"}
    for (often, share), (rule, title) in zip(grid.T, titles.items(), strict=True):
        groups = whole_box[whole_box["rule"] == rule].groupby("n")
        sizes = np.linspace(12, 5, len(groups))  # Curves that coincide must all show.
        for (n, rows), colour, size in zip(
            groups, plotting.colours(len(groups)), sizes, strict=True
        ):
            x = counts.searchsorted(rows["extra_points"])
            style = {"color": colour, "marker": ".", "ms": size}
            label = f"$n$ = {n}" if rule == "theorem" else None
            plotting.share_curve(
                often, x, rows["reliability"], rows["trials"], label=label, **style
            )
            often.plot(x[-1] + 0.3, rows["coverage"].iloc[-1], "<", color=colour, ms=size / 1.5)
            plotting.curve(share, x, rows["share_of_box_value"], rows["se"], **style)
        often.set(title=title, ylim=(-0.04, 1.06))
        share.set_xticks(range(len(counts)), [*(f"{count:,.0f}" for count in counts[:-1]), on_box])
        share.set_xlabel("Extra points in the support")
    grid[0, 0].plot([], [], "<", color=plotting.GREY, label="The ball holds $P$")
    grid[0, 0].set_ylabel("Share with value ≥ true risk")
    grid[1, 0].set(ylabel="Value / value on the box", ylim=(0, 1.06))
    figure.legend(loc="outside right center")
    plotting.caption(
        figure,
        f"{trials_with_bands(whole_box)}. The squared error on {whole_box['d'].iloc[0]} uniform "
        "columns, with a fixed kernel. Only on the box does a ball that holds P make the value a "
        "bound.",
    )
    return figure
