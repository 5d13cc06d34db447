"""A study's curves. Each panel is one setting, and each method has one colour in every figure."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kerneldro.report import comparison, plotting
from kerneldro.report.labels import how_chosen, listed_in, method_labels, risk_name, setting_labels
from kerneldro.report.panels import Panels
from kerneldro.report.plotting import ERM_LINE, GREY, RiskAxes, key, literal

MOST_LINES = 12
#: More tubes than this would hide each other.
MOST_TUBES = 3
REST = "#dddddd"
BEST: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1}
Styles = dict[str, dict[str, Any]]


def method_styles(table: pd.DataFrame) -> Styles:
    """Return each method's colour and marker by its label, with ERM's first."""
    labels = method_labels(table)[table["method"] != "erm"].unique()
    looks = zip(labels, plotting.colours(len(labels)), cycle("o^DvPX"), strict=False)
    return {"ERM": ERM_LINE | {"linewidth": 1}} | {
        label: {"color": colour, "marker": marker, "markersize": 3.5}
        for label, colour, marker in looks
    }


def legend_keys(styles: Styles) -> list[Any]:
    return [key(literal(label), **style) for label, style in styles.items()]


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    settings = setting_labels(table, with_n=True)
    return table.assign(
        _setting=settings, _method=method_labels(table), _tuning=method_labels(table, True)
    )


def at_best_tuning(table: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """Return labelled rows, with each tuned key but the radius at its best value in hindsight."""
    risks = _labelled(summary).sort_values("mean_risk", kind="stable")
    names = ["_setting", "_method"]
    best = risks.drop_duplicates(names)[[*names, "_tuning"]]
    return _labelled(table).merge(best)


def curves(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Return one setting's rows by method. A method with no radius of its own has NaN there."""
    erm = rows[rows["method"] == "erm"]
    for label, own in rows.groupby("_method", sort=False):
        is_ball = own.get("bound", pd.Series("none")).isin(["proved", "estimate"]).all()
        if own["method"].iloc[0] == "erm":
            yield str(label), own.assign(radius=np.nan)
        else:
            yield str(label), pd.concat([erm, own]) if is_ball and own["radius"].min() > 0 else own


def against_radius(axes: Any, rows: pd.DataFrame, column: str, style: dict[str, Any]) -> None:
    """Draw a column against the radius. A method with no radius is a level line."""
    if rows["radius"].isna().any():
        axes.axhline(rows[column].iloc[0], **style | {"marker": ""})
    else:
        axes.plot(
            rows["radius"], rows[column], **style | ({"marker": ""} if len(rows) > 15 else {})
        )


def radius_axis(axes: Any, rows: pd.DataFrame) -> None:
    plotting.log_x(axes, rows["radius"].dropna())
    axes.set_xlabel("Radius")


def basis(summary: pd.DataFrame) -> str:
    """Return how many trials there were, and how many of them failed."""
    failed = summary.get("failed", pd.Series(0, summary.index))
    text = f"There are {(summary['trials'] + failed).min():,} trials"
    return text + (
        f"; up to {failed.max():,} failed for a method, and are left out." if failed.any() else "."
    )


def tuning_note(table: pd.DataFrame) -> str:
    return " Other tuned keys have their best values in hindsight." * ("tune" in table)


def _basis(summary: pd.DataFrame) -> str:
    text = basis(summary)
    if "test_se" in summary:
        error = summary["test_se"].max()
        text += f" Risks come from one test sample, with a standard error of at most {error:.2g}."
    return text


def _values_note(summary: pd.DataFrame) -> str:
    kinds = {"estimate": "is an estimate, which is not proved", "unchecked": "is its own claim"}
    labels = method_labels(summary)
    return "".join(
        f" The value of {label} {what}."
        for kind, what in kinds.items()
        for label in labels[summary["bound"] == kind].unique()
    )


@plotting.rendered
def risk_by_radius(summary: pd.DataFrame) -> Figure:
    table = at_best_tuning(summary, summary)
    styles = method_styles(summary)
    risk = risk_name(summary)
    panels = Panels(table["_setting"].unique(), [2.0, 0.9])
    has_tubes = len(styles) <= 1 + MOST_TUBES
    for setting, (above, below), is_first in panels:
        rows = table[table["_setting"] == setting]
        radius_axis(below, rows)
        for label, line in curves(rows):
            style = styles[label]
            against_radius(above, line, "mean_risk", style)
            if line["reliability"].notna().all():
                against_radius(below, line, "reliability", style)
            if has_tubes and line["radius"].notna().all():
                plotting.band(
                    above, line["radius"], line["risk_q20"], line["risk_q80"], style["color"]
                )
                interval = plotting.wilson_interval(line["reliability"], line["trials"])
                plotting.band(below, line["radius"], *interval, style["color"])
        if "mean_excess_risk" in rows:
            above.axhline((rows["mean_risk"] - rows["mean_excess_risk"]).iloc[0], **BEST)
        above.set(ylabel=risk.capitalize() * is_first)
        below.set(ylabel="Reliability" * is_first, ylim=(-0.08, 1.08))
    tubes = " Shading shows the risk's 20% to 80% quantiles, and the reliability's 95% interval."
    return panels.finished(
        legend_keys(styles) + [key("Best risk", **BEST)] * ("mean_excess_risk" in summary),
        f"The mean {risk} against the radius. The reliability is the share of trials whose value "
        f"is at least their {risk}.{tubes * has_tubes}{tuning_note(summary)} {_basis(summary)}"
        f"{_values_note(summary)}",
    )


def _with_interval(axes: Any, x: Any, middle: pd.Series, line: pd.DataFrame, colour: Any) -> None:
    if line["method"].iloc[0] != "erm":
        plotting.band(axes, x, middle - line["margin"], middle + line["margin"], colour)


@plotting.rendered
def risk_by_n(summary: pd.DataFrame, chosen: pd.DataFrame) -> Figure:
    table = comparison.of_study(summary, chosen).sort_values("n", kind="stable")
    styles = method_styles(summary)
    selections = table["choose"].map(how_chosen).str.removeprefix("the ")
    titles = (table["problem"] + ", ").where(table["problem"] != "", "") + selections
    # A noisy or rounded risk can fall below the best, which a logarithm cannot show.
    is_excess = "mean_excess_risk" in table and bool((table["mean_excess_risk"] >= 0).all())
    order = titles.iloc[pd.factorize(table["problem"])[0].argsort(kind="stable")].unique()
    panels = Panels(order, [2.3, 0.25] if is_excess else [2.5])
    for title, stack, is_first in panels:
        rows, excess = table[titles == title], RiskAxes(*stack) if is_excess else None
        plotting.log_x(stack[-1], rows["n"])
        stack[0].set_ylabel(
            ("Excess risk" if is_excess else risk_name(summary).capitalize()) * is_first
        )
        stack[-1].set_xlabel("Sample size $n$")
        for label, line in rows.groupby("label", sort=False):
            style, mean = styles[str(label)], line["mean_excess_risk" if is_excess else "mean_risk"]
            if excess is None:
                stack[0].plot(line["n"], mean, **style)
            else:
                excess.curve(line["n"], mean, np.nan, **style)
            _with_interval(stack[0], line["n"], mean, line, style["color"])
        if excess is not None:
            excess.finish()
    return panels.finished(
        legend_keys(styles),
        "Means over the trials. A band is the 95% interval of the paired difference from ERM, "
        "which is significant where the band misses ERM's line. Hindsight looks at the "
        f"{risk_name(summary)}, which no learner can. {_basis(summary)}",
    )


@plotting.rendered
def risk_by_shift(summary: pd.DataFrame, chosen: pd.DataFrame) -> Figure:
    """Draw against the test parameter with the most values. Any others get panels of their own."""
    every = comparison.of_study(summary, chosen)
    styles = method_styles(summary)
    risk = risk_name(summary)
    table = comparison.at_leading_selection(every)
    shift = max(listed_in(table.iloc[0], "test_parameters"), key=lambda each: table[each].nunique())
    settings, values = setting_labels(table.drop(columns=shift), with_n=True), table[shift].unique()
    is_number = table[shift].dtype.kind in "fi"
    places = table[shift] if is_number else table[shift].map(list(values).index)
    panels, shown = Panels(settings.unique(), [1.8, 1.5]), {}
    for setting, (above, below), is_first in panels:
        for label, line in table[settings == setting].groupby("label", sort=False):
            x = places[line.index]
            shown[str(label)] = style = styles[str(label).removesuffix(", in hindsight")]
            above.plot(x, line["mean_risk"], **style)
            below.plot(x, line["minus_erm"], **style)
            _with_interval(below, x, line["minus_erm"], line, style["color"])
        if not is_number:
            below.set_xticks(range(len(values)), [literal(str(each)) for each in values])
        above.set(ylabel=risk.capitalize() * is_first)
        below.set(
            ylabel="Difference\nfrom ERM" * is_first,
            xlabel=literal(f"{shift.removeprefix('test_')} in the test"),
        )
    return panels.finished(
        legend_keys(shown),
        f"The mean {risk} under each shift, with "
        f"{how_chosen(comparison.leading_selection(every))}. "
        "Each decision is fitted once. Below is its paired difference from ERM, with a 95% band. "
        + _basis(summary),
    )


@plotting.rendered
def value_by_risk(summary: pd.DataFrame) -> Figure:
    table = at_best_tuning(summary, summary).dropna(subset="mean_value")
    panels, styles = Panels(table["_setting"].unique(), [2.4]), method_styles(summary)
    styles["ERM"] = {"color": "black", "marker": "s", "linestyle": "none", "zorder": 3}
    for setting, (axes,), is_first in panels:
        for label, line in curves(table[table["_setting"] == setting]):
            # Past the first radius that is always reliable, the value only runs away.
            shown = line[
                (line["reliability"] == 1).cumsum().shift(fill_value=0).eq(0)
                | (np.arange(len(line)) < 2)
            ]
            axes.plot(shown["mean_risk"], shown["mean_value"], **styles[label])
        axes.set(xlabel=f"Mean {risk_name(summary)}", ylabel="Mean value" * is_first)
        axes.locator_params(axis="x", nbins=3)
        axes.axline((corner := axes.get_xlim()[0],) * 2, slope=1, **BEST)
        axes.set_xlim(left=corner)
    keys = legend_keys({label: styles[label] for label in table["_method"].unique()})
    return panels.finished(
        [*keys, key("They are equal", **BEST)],
        "Each curve follows the radii, up to the first that is reliable in every trial. Below the "
        f"dotted line the value promises too much.{tuning_note(summary)} {_basis(summary)}"
        f"{_values_note(summary)}",
    )


@plotting.rendered
def decision_by_radius(decisions: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    table = at_best_tuning(decisions, summary)
    # The decisions are the same under every shift.
    shifted = listed_in(summary.iloc[0], "test_parameters")
    table = table[table[shifted].eq(summary[shifted].iloc[0]).all(axis=1)].drop(columns=shifted)
    settings, lines = setting_labels(table, with_n=True), {}
    for setting, rows in table.groupby(settings, sort=False):
        erm = rows[rows["method"] == "erm"]
        for label, own in (
            rows.drop(erm.index).dropna(subset="radius").groupby("_method", sort=False)
        ):
            lines[f"{label}, {setting}"] = pd.concat([erm, own]) if own["radius"].min() > 0 else own
    sizes = decisions["mean_entry"].abs().groupby(decisions["entry"], sort=False).mean()
    # Many like lines cannot be told apart, and amounts that add up read better in a stack.
    is_stacked = len(sizes) > len(plotting.PALETTE) and not (decisions["mean_entry"] < 0).any()
    entries = sizes.index[sizes.index.isin(sizes.nlargest(MOST_LINES).index)]
    colours = dict(zip(entries, plotting.colours(len(entries)), strict=True))
    panels = Panels(list(lines), [1.7])
    for title, (axes,), is_first in panels:
        radius_axis(axes, rows := lines[title])
        means = rows.pivot_table("mean_entry", "radius", "entry").reindex(columns=sizes.index)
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
    keys += [key("The others", color=REST, linewidth=width)] * (is_cut and is_stacked)
    some = (
        " The entries are stacked." * is_stacked + f" The {MOST_LINES} largest are named." * is_cut
    )
    return panels.finished(
        keys,
        "The decision, as a mean over the trials. A curve with no radius 0 of its own starts at "
        f"ERM's.{some}{tuning_note(summary)}",
    )
