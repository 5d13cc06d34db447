"""The figures that only some studies have: their own metrics, and a forward study over time."""

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from kerneldro.report import plotting, style
from kerneldro.report.comparison import leading_selection
from kerneldro.report.labels import how_chosen, method_labels, setting_labels
from kerneldro.report.panels import Panels
from kerneldro.report.plotting import Z_95, literal
from kerneldro.targets.study import plots
from kerneldro.targets.study.pooling import FIXED

MOST_METRICS = 6


@plotting.rendered
def metrics(metrics: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    table = plots.at_best_tuning(
        metrics[metrics["choose"] == FIXED].drop(columns="choose"), summary
    )
    names, styles = table["metric"].unique(), plots.method_styles(summary)
    panels = Panels(table["_setting"].unique(), [1.4] * min(len(names), MOST_METRICS))
    for setting, stack, is_first in panels:
        rows = table[table["_setting"] == setting].dropna(subset="mean_metric")
        plots.radius_axis(stack[-1], rows)
        for name, axes in zip(names, stack, strict=False):
            for label, line in plots.curves(rows[rows["metric"] == name]):
                plots.against_radius(axes, line, "mean_metric", styles[label])
                low, high = (line["mean_metric"] + side * Z_95 * line["se"] for side in (-1, 1))
                plotting.band(axes, line["radius"], low, high, styles[label]["color"])
            axes.set_ylabel(literal(style.wrapped(str(name), 1.1)) * is_first)
    some = f" The first {MOST_METRICS} are shown." * (len(names) > MOST_METRICS)
    return panels.finished(
        plots.legend_keys(styles),
        f"The study's metrics on the test rows, as means with 95% bands.{some}"
        f"{plots.tuning_note(summary)} {plots.basis(summary)}",
    )


@plotting.rendered
def running_total(outcomes: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    return _over_time(outcomes, summary, "total_loss", "Total test loss")


@plotting.rendered
def wealth(outcomes: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    return _over_time(outcomes, summary, "wealth", "Wealth")


def _over_time(outcomes: pd.DataFrame, summary: pd.DataFrame, column: str, name: str) -> Figure:
    """Draw each method at the first selection method's choice, or in hindsight if there is none."""
    selection = leading_selection(outcomes[outcomes["choose"] != FIXED])
    rows = outcomes[(outcomes["choose"] == selection) | (outcomes["method"] == "erm")]
    rows = rows.assign(
        _setting=setting_labels(rows, with_n=True),
        _method=method_labels(outcomes),
        _when=_times(rows["date"]),
    )
    styles = {
        label: look | {"marker": "", "linewidth": 1}
        for label, look in plots.method_styles(summary).items()
    }
    panels = Panels(rows["_setting"].unique(), [2.0, 1.6], most_columns=2)
    for setting, pair, _ in panels:
        own = rows[rows["_setting"] == setting]
        erm = own[own["method"] == "erm"]
        for method, look in styles.items():
            line = own[own["_method"] == method]
            pair[0].plot(line["_when"], line[column], **look)
            # Only the windows that both finished can be compared.
            both = line[line["trial"].isin(erm["trial"])]
            theirs = erm[erm["trial"].isin(line["trial"])]
            if column == "wealth":
                beside = np.cumprod(
                    (1 + both["return"].to_numpy()) / (1 + theirs["return"].to_numpy())
                )
            else:
                beside = np.cumsum(both["loss"].to_numpy() - theirs["loss"].to_numpy())
            pair[1].plot(both["_when"], beside, **look)
        pair[0].set(ylabel=name)
        pair[1].set(ylabel="Ratio to ERM" if column == "wealth" else "Difference\nfrom ERM")
        if rows["_when"].dtype.kind == "M":
            pair[1].xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
            pair[1].xaxis.set_major_formatter(ConciseDateFormatter(locator))
        else:
            pair[1].set_xlabel("Row")
    how = how_chosen(selection) + (
        ", which no learner can know" if selection == "hindsight" else " in each window"
    )
    return panels.finished(
        plots.legend_keys(styles), f"{name} of each method, with {how}. {plots.basis(summary)}"
    )


def _times(dates: pd.Series) -> pd.Series:
    """Return dates or numbers as they are, and any other names by their order."""
    if pd.api.types.is_numeric_dtype(dates):
        return dates
    times = pd.to_datetime(dates, format="ISO8601", errors="coerce", utc=True)
    return (
        times.dt.tz_localize(None)
        if times.notna().all()
        else pd.Series(pd.factorize(dates)[0], dates.index)
    )
