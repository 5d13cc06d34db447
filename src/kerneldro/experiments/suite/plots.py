"""The suite as three tables of colour."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from kerneldro.experiments.suite.problems import PROBLEMS
from kerneldro.reporting import plotting
from kerneldro.reporting.numbers import plain
from kerneldro.reporting.plotting import GREY, literal


def _grid(
    axes: Any, cases: pd.DataFrame, column: str, spelt: Callable[[float], str], **colours: Any
) -> None:
    rows, labels = cases["_row"].unique(), cases["label"].unique()
    values = cases.pivot(index="_row", columns="label", values=column).loc[rows, labels]
    image = axes.imshow(values.to_numpy(float), aspect="auto", **colours)
    for case in cases.to_dict("records"):
        place = list(labels).index(case["label"]), list(rows).index(case["_row"])
        is_real = column == "removed" and case["is_real"]
        if pd.isna(value := case[column]):
            text, colour = "n/a" if pd.notna(case["refusal"]) else "–", GREY
        else:
            text, colour = spelt(value), "white" if sum(image.to_rgba(value)[:3]) < 1.3 else "black"
        axes.text(
            *place,
            text,
            ha="center",
            va="center",
            color=colour,
            size="x-small",
            weight="bold" if is_real else None,
        )
    axes.set_xticks(
        range(len(labels)), map(literal, labels), rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(rows)), rows)
    for edge in np.flatnonzero(np.diff(pd.factorize(cases.drop_duplicates("_row")["problem"])[0])):
        axes.axhline(edge + 0.5, color="white", linewidth=3)
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


@plotting.rendered
def overview(cases: pd.DataFrame) -> Figure:
    places = pd.factorize(cases["problem"])[0]
    cases = cases.iloc[np.lexsort([cases["n"], cases["is_shifted"], places])]
    cases = cases.assign(
        _row=[
            f"{PROBLEMS[problem].label}, n = {n}{', shifted' * is_shifted}"
            for problem, n, is_shifted in cases[["problem", "n", "is_shifted"]].to_numpy()
        ]
    )
    methods = cases["label"].nunique()
    figure = Figure(figsize=(2.4 + methods, 2.2 + 0.21 * cases["_row"].nunique()))
    removed, reliable, seconds = figure.subplots(1, 3, sharey=True)
    whole = "{:.0f}".format
    _grid(
        removed,
        cases[cases["method"] != "erm"],
        "removed",
        lambda v: whole(100 * v),
        cmap="RdBu",
        norm=Normalize(-1, 1),
    )
    _grid(
        reliable,
        cases,
        "reliability",
        lambda v: whole(100 * v),
        cmap="Greens",
        norm=Normalize(0, 1.4),
    )
    _grid(
        seconds,
        cases,
        "median_seconds",
        lambda v: plain(1000 * v, 1),
        cmap="Purples",
        norm=LogNorm(1e-3, 30),
    )
    removed.set_title("ERM's excess risk removed, %")
    reliable.set_title("Reliability, %")
    seconds.set_title("Milliseconds for a fit")
    trials = cases["trials"][cases["trials"] > 0]
    failed = f" {cases['failed'].sum():,} trials failed, and are left out." * bool(
        cases["failed"].any()
    )
    plotting.caption(
        figure,
        "Each radius is chosen by cross-validation, which the time includes. Blue gains on ERM "
        "and red loses; bold is real at the 95% level. n/a: the method does not apply. "
        "Reliability is the share of trials whose value is at least their risk. For the service "
        "level, the risk is the excess over its limit, whatever the stock costs, and reliability "
        f"is how often the limit holds. {trials.min():,} to {trials.max():,} trials.{failed}",
    )
    return figure
