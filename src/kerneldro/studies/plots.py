"""A study's four figures. Rows of panels are its settings, and columns are its methods."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kerneldro.reporting import comparison, plotting
from kerneldro.reporting.labels import method_labels, risk_name, setting_labels
from kerneldro.reporting.plotting import ERM_LINE, GREY, RiskAxes, key, literal

MOST_ROWS, MOST_COLUMNS, MOST_LINES = 8, 6, 12
REST = "#dddddd"
BEST: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1}


class Panels:
    """A grid for a table, with the caption that says what had no room."""

    def __init__(self, table: pd.DataFrame, heights: list[float], by_n: bool = False) -> None:
        settings = setting_labels(table, with_n=by_n)
        self.table = table.assign(_setting=settings, _method=method_labels(table))
        methods = self.table["_method"][table["method"] != "erm"].unique()
        self.rows, self.columns = settings.unique()[:MOST_ROWS], methods[:MOST_COLUMNS]
        is_cut = settings.nunique() > MOST_ROWS or len(methods) > MOST_COLUMNS
        self.note = " Only the first settings and methods have room; the tables have all." * is_cut
        self.heights = heights
        #: The axes of each level of each row, which invite comparison.
        self._alike: dict[tuple[int, int], list[Any]] = {}
        self.figure = Figure(
            figsize=(
                max(1.6 + 2.7 * len(self.columns), 5.6),
                0.7 + len(self.rows) * (sum(heights) + 0.6),
            )
        )

    def __iter__(self) -> Iterator[tuple[pd.DataFrame, Any, bool]]:
        """Each panel's rows after ERM's, its stack of axes, and whether it is the leftmost."""
        grid = self.figure.add_gridspec(len(self.rows), len(self.columns))
        for (i, setting), (j, method) in (
            (a, b) for a in enumerate(self.rows) for b in enumerate(self.columns)
        ):
            cell = self.table[self.table["_setting"] == setting]
            own = cell[cell["_method"] == method]
            if own.empty:
                continue
            rows = pd.concat([cell[(cell["method"] == "erm") & cell["n"].isin(own["n"])], own])
            stack = (
                grid[i, j]
                .subgridspec(len(self.heights), 1, height_ratios=self.heights)
                .subplots(sharex=True, squeeze=False)[:, 0]
            )
            for level, axes in enumerate(stack):
                self._alike.setdefault((i, level), []).append(axes)
            marks = [
                f" ({kind})"
                for kind in ("estimate", "unchecked")
                if kind in set(rows.get("bound", []))
            ]
            stack[0].set_title(literal("\n".join(filter(None, [method + "".join(marks), setting]))))
            yield rows, stack, j == 0

    def rows_of_axes(self) -> list[list[Any]]:
        """Without those that are empty, or are only a strip for zeros."""
        rows = self._alike.values()
        return [
            [each for each in row if each.axison and len(each.get_yticks()) > 1] for row in rows
        ]

    def finished(self, keys: list[Any], caption: str) -> Figure:
        for drawn in self.rows_of_axes():
            limits = [limit for axes in drawn for limit in axes.get_ylim()]
            for axes in drawn:
                axes.set_ylim(min(limits), max(limits))
        self.figure.legend(handles=keys, loc="outside right center")
        plotting.caption(self.figure, caption + self.note)
        return self.figure


def on_radius_axis(axes: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """Set the axis, and add each row's place `_x`. ERM is at 0."""
    if rows["radius"].notna().all():
        plotting.log_x(axes, rows["radius"])
        axes.set_xlabel("Radius")
        return rows.assign(_x=rows["radius"])
    axes.set_xticks([0, 1], ["ERM", "The method"])
    axes.set_xlim(-0.5, 1.5)
    return rows.assign(_x=rows["radius"].fillna(1))


def _say_no_value(axes: Any) -> None:
    axes.text(
        0.5, 0.5, "The method gives no value", transform=axes.transAxes, ha="center", color=GREY
    )


def colours_by_size(summary: pd.DataFrame) -> dict[int, Any]:
    sizes = sorted(set(summary["n"]))
    return dict(zip(sizes, plotting.colours(len(sizes)), strict=True))


def _best_risk(rows: pd.DataFrame) -> float | None:
    return (
        float((rows["mean_risk"] - rows["mean_excess_risk"]).iloc[0])
        if "mean_excess_risk" in rows
        else None
    )


def basis(summary: pd.DataFrame) -> str:
    """How many trials there were, and how many of them failed."""
    failed = summary.get("failed", pd.Series(0, summary.index))
    text = f"{(summary['trials'] + failed).min():,} trials"
    return text + (
        f"; up to {failed.max():,} failed for a method, and are left out." if failed.any() else "."
    )


def _basis(summary: pd.DataFrame) -> str:
    text = basis(summary)
    if "test_se" in summary:
        error = summary["test_se"].max()
        text += f" Risks come from one test sample, with a standard error of at most {error:.2g}."
    if (summary["bound"] == "estimate").any():
        text += " A value marked as an estimate is not proved."
    if (summary["bound"] == "unchecked").any():
        text += " An unchecked value is the method's own claim."
    return text


@plotting.rendered
def risk_by_radius(summary: pd.DataFrame) -> Figure:
    panels, colours = Panels(summary, [2.0, 1.0]), colours_by_size(summary)
    for rows, (risk, reliability), is_first in panels:
        for n, line in on_radius_axis(reliability, rows).groupby("n"):
            style = {"color": colours[n], "marker": "." if len(line) < 15 else None}
            risk.plot(line["_x"], line["mean_risk"], **style)
            plotting.band(risk, line["_x"], line["risk_q20"], line["risk_q80"], colours[n])
            if line["reliability"].notna().all():
                plotting.share_curve(
                    reliability, line["_x"], line["reliability"], line["trials"], **style
                )
        if rows["reliability"].isna().any():
            _say_no_value(reliability)
        if (best := _best_risk(rows)) is not None:
            risk.axhline(best, **BEST)
        risk.set(ylabel=risk_name(summary).capitalize() * is_first)
        reliability.set(ylabel="Reliability" * is_first, ylim=(-0.05, 1.05))
    keys = [key(f"$n$ = {n:,}", color=colour) for n, colour in colours.items()]
    keys += [key("Best risk", **BEST)] * ("mean_excess_risk" in summary)
    return panels.finished(
        keys,
        f"The mean {risk_name(summary)}, in a tube from its 20% to its 80% quantile. Radius 0 is "
        "ERM. The reliability, with its 95% band, is the share of trials whose value is at least "
        f"their {risk_name(summary)}. {_basis(summary)}",
    )


def rule_styles(rules: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The same in each figure. Hindsight is hollow, since no learner has it."""
    usable = (rule for rule in rules if rule != "hindsight")
    return {"hindsight": {"color": plotting.PURPLE, "marker": "o", "markerfacecolor": "white"}} | {
        rule: {"color": colour, "marker": marker}
        for rule, colour, marker in zip(usable, plotting.PALETTE, "o^D", strict=False)
    }


@plotting.rendered
def risk_by_n(summary: pd.DataFrame, chosen: pd.DataFrame) -> Figure:
    erm = summary[summary["method"] == "erm"].assign(choose="erm")
    table = pd.concat(
        [chosen, erm.reindex(columns=[c for c in chosen if c in erm])], ignore_index=True
    )
    margins = comparison.margins(summary, comparison.with_whole_errors(table))
    table = table.assign(_margin=margins.where(table["method"] != "erm"))
    # A noisy or rounded risk can fall below the best, which a logarithm cannot show.
    is_excess = "mean_excess_risk" in table and bool((table["mean_excess_risk"] >= 0).all())
    panels, rules = Panels(table, [2.3, 0.25] if is_excess else [2.5]), chosen["choose"].unique()
    styles = {"erm": {"marker": "s", **ERM_LINE}} | rule_styles(rules)
    for rows, stack, is_first in panels:
        plotting.log_x(stack[-1], rows["n"])
        excess = RiskAxes(*stack) if is_excess else None
        stack[0].set_ylabel(
            ("Excess risk" if is_excess else risk_name(summary).capitalize()) * is_first
        )
        stack[-1].set_xlabel("Sample size $n$")
        for place, (rule, line) in enumerate(rows.sort_values("n").groupby("choose")):
            if rows["n"].nunique() == 1:  # Side by side, since their bars would hide each other.
                line = line.assign(n=line["n"] * 1.06 ** (place - len(rules) / 2))
            style, mean = styles[str(rule)], line["mean_excess_risk" if is_excess else "mean_risk"]
            if excess is None:
                stack[0].plot(line["n"], mean, **style)
            else:
                excess.curve(line["n"], mean, np.nan, **style)
            low, high = mean - line["_margin"], mean + line["_margin"]
            plotting.band(stack[0], line["n"], low, high, style["color"])
        if excess is not None:
            excess.finish()
    names = {"erm": "ERM", "hindsight": "Best radius\nin hindsight", "cv": "Cross-validation"}
    keys = [key(names.get(rule, rule.capitalize()), **style) for rule, style in styles.items()]
    return panels.finished(
        keys,
        "Means, by how the radius was chosen. A band is the 95% interval of the paired difference "
        "from ERM, which is real where the band misses ERM's line. Hindsight looks at the "
        f"{risk_name(summary)}, which no learner can. {_basis(summary)}",
    )


@plotting.rendered
def value_by_risk(summary: pd.DataFrame) -> Figure:
    panels, colours = Panels(summary, [2.5]), colours_by_size(summary)
    for rows, (axes,), is_first in panels:
        if rows["mean_value"].isna().any():
            axes.set_axis_off()
            _say_no_value(axes)
            continue
        for n, line in rows.groupby("n"):
            # Past the first radius that is always reliable, the value only runs away.
            shown = line[
                (line["reliability"] == 1).cumsum().shift(fill_value=0)
                <= (line["radius"] == line["radius"].iloc[1])
            ]
            axes.plot(shown["mean_risk"], shown["mean_value"], color=colours[n], marker=".")
            axes.plot(line["mean_risk"].iloc[0], line["mean_value"].iloc[0], "s", color=colours[n])
        axes.set(xlabel=f"Mean {risk_name(summary)}", ylabel="Mean value" * is_first)
        axes.locator_params(axis="x", nbins=4)
    for alike in panels.rows_of_axes():
        limits = [limit for axes in alike for limit in axes.get_xlim()]
        for axes in alike:
            axes.set_xlim(min(limits), max(limits))
            axes.axline((limits[0], limits[0]), slope=1, **BEST)
    keys = [key(f"$n$ = {n:,}", color=colour, marker=".") for n, colour in colours.items()]
    keys += [key("ERM", marker="s", linestyle="none"), key("They are equal", **BEST)]
    return panels.finished(
        keys,
        "Each curve starts at ERM and follows the radii, up to the first that is reliable in every "
        f"trial. Below the dotted line the value promises too much. {_basis(summary)}",
    )


@plotting.rendered
def decision_by_radius(decisions: pd.DataFrame) -> Figure:
    panels = Panels(decisions, [1.7], by_n=True)
    sizes = decisions.groupby("entry", sort=False)["mean_entry"].apply(
        lambda each: each.abs().mean()
    )
    # Many like lines cannot be told apart, and amounts that add up read better in a stack.
    is_stacked = len(sizes) > len(plotting.PALETTE) and not (decisions["mean_entry"] < 0).any()
    entries = sizes.index[sizes.index.isin(sizes.nlargest(MOST_LINES).index)]
    colours = dict(zip(entries, plotting.colours(len(entries)), strict=True))
    for rows, (axes,), is_first in panels:
        placed = on_radius_axis(axes, rows)
        means = placed.pivot_table("mean_entry", "_x", "entry").reindex(columns=sizes.index)
        if is_stacked:
            layers = [
                *means[entries].fillna(0).to_numpy().T,
                means.drop(columns=entries).sum(axis=1),
            ]
            axes.stackplot(
                means.index,
                layers,
                colors=[*colours.values(), REST],
                edgecolor="white",
                linewidth=0.3,
            )
        for entry, colour in {} if is_stacked else colours.items():
            axes.plot(
                means.index, means[entry], color=colour, marker="." if len(means) < 15 else None
            )
        axes.set(ylabel="Mean decision" * is_first)
        if not is_stacked and np.ptp(rows["mean_entry"]) < 1e-6 * rows["mean_entry"].abs().max():
            axes.set_ylim(
                sorted([0.9 * rows["mean_entry"].mean(), 1.1 * rows["mean_entry"].mean()])
            )
    width, is_cut = 6 if is_stacked else None, len(sizes) > MOST_LINES
    keys = [
        key(literal(str(name)), color=colour, linewidth=width) for name, colour in colours.items()
    ]
    if is_stacked:
        keys = [key("The others", color=REST, linewidth=width)] * is_cut + keys[::-1]
    some = (
        " The entries are stacked." * is_stacked + f" The {MOST_LINES} largest are named." * is_cut
    )
    return panels.finished(
        keys,
        f"The decision, as a mean over the trials. Radius 0 is ERM.{some}",
    )
