"""The figures that only some studies have: their own metrics, and a forward study over time."""

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from kerneldro.reporting import plotting
from kerneldro.reporting.labels import method_labels, setting_labels
from kerneldro.reporting.plotting import ERM_LINE, key, literal
from kerneldro.studies.plots import (
    MOST_LINES,
    MOST_ROWS,
    Panels,
    basis,
    colours_by_size,
    on_radius_axis,
)
from kerneldro.studies.pooling import FIXED

MOST_METRICS = 6


@plotting.rendered
def metrics(metrics: pd.DataFrame) -> Figure:
    table = metrics[metrics["choose"] == FIXED].drop(columns="choose")
    names, colours = table["metric"].unique(), colours_by_size(table)
    panels = Panels(table, [1.5] * min(len(names), MOST_METRICS))
    for rows, stack, is_first in panels:
        placed = on_radius_axis(stack[-1], rows)
        for name, axes in zip(names, stack, strict=False):
            for n, line in placed[placed["metric"] == name].groupby("n"):
                plotting.curve(
                    axes, line["_x"], line["mean_metric"], line["se"], color=colours[n], marker="."
                )
            axes.set_ylabel(literal(str(name)) * is_first)
    keys = [key(f"$n$ = {n:,}", color=colour) for n, colour in colours.items()]
    some = f" The first {MOST_METRICS} are shown." * (len(names) > MOST_METRICS)
    return panels.finished(
        keys,
        f"The study's metrics on the test rows, as means with 95% bands. Radius 0 is ERM.{some} "
        + basis(table),
    )


@plotting.rendered
def running_total(outcomes: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    return _over_time(outcomes, summary, "total_loss", "Running total of the test loss")


@plotting.rendered
def wealth(outcomes: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    return _over_time(outcomes, summary, "wealth", "Wealth")


def _over_time(outcomes: pd.DataFrame, summary: pd.DataFrame, column: str, name: str) -> Figure:
    """Each method at the first rule's choice; or if the study has no rule, in hindsight."""
    rule = [each for each in outcomes["choose"].unique() if each != FIXED][:2][-1]
    rows = outcomes[(outcomes["choose"] == rule) | (outcomes["method"] == "erm")]
    rows = rows.assign(
        _setting=setting_labels(rows, with_n=True),
        _method=method_labels(rows),
        _when=_times(rows["date"]),
    )
    settings, methods = rows["_setting"].unique(), rows["_method"][rows["method"] != "erm"].unique()
    is_cut = len(settings) > MOST_ROWS or len(methods) > MOST_LINES
    settings, methods = settings[:MOST_ROWS], methods[:MOST_LINES]
    colours = zip(methods, plotting.colours(len(methods)), strict=True)
    styles = {"ERM": ERM_LINE} | {method: {"color": colour} for method, colour in colours}
    figure = Figure(figsize=(9.0, 0.7 + 2.8 * len(settings)))
    for setting, pair in zip(
        settings, figure.subplots(len(settings), 2, squeeze=False), strict=True
    ):
        own = rows[rows["_setting"] == setting]
        erm = own[own["method"] == "erm"]
        for method, style in styles.items():
            line = own[own["_method"] == method]
            pair[0].plot(line["_when"], line[column], linewidth=1, **style)
            # Only the windows that both finished can be compared.
            both, theirs = (
                line[line["trial"].isin(erm["trial"])],
                erm[erm["trial"].isin(line["trial"])],
            )
            if column == "wealth":
                beside = np.cumprod(
                    (1 + both["return"].to_numpy()) / (1 + theirs["return"].to_numpy())
                )
            else:
                beside = np.cumsum(both["loss"].to_numpy() - theirs["loss"].to_numpy())
            pair[1].plot(both["_when"], beside, linewidth=1, **style)
        pair[0].set(ylabel=name, title=literal(setting))
        pair[1].set(ylabel="Over ERM's" if column == "wealth" else "Less ERM's")
        for axes in pair:
            if rows["_when"].dtype.kind == "M":
                axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
                axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
            else:
                axes.set_xlabel("Row")
    figure.legend(
        handles=[key(literal(m), **style) for m, style in styles.items()],
        loc="outside right center",
    )
    how = (
        "at its best radius in hindsight, which no learner can know"
        if rule == "hindsight"
        else f"with the radius that {rule} chose in each window"
    )
    cut = " Only the first settings and methods have room; the table has all." * is_cut
    plotting.caption(figure, f"{name}, for each method {how}. {basis(summary)}{cut}")
    return figure


def _times(dates: pd.Series) -> pd.Series:
    """Dates or numbers as they are, and any other names by their order."""
    if pd.api.types.is_numeric_dtype(dates):
        return dates
    times = pd.to_datetime(dates, format="ISO8601", errors="coerce", utc=True)
    return (
        times.dt.tz_localize(None)
        if times.notna().all()
        else pd.Series(pd.factorize(dates)[0], dates.index)
    )
