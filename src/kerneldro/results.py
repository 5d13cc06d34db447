"""A target's tables and figures, as Python objects."""

from collections.abc import Mapping
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from matplotlib.figure import Figure

import kerneldro
from kerneldro.pipeline.planning import named
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.tables import read_table
from kerneldro.pipeline.target import Plot
from kerneldro.report import display, page, style
from kerneldro.report.labels import listed_in, method_labels
from kerneldro.targets import registry
from kerneldro.targets.configuration import resolved
from kerneldro.targets.study import target as study_target

ROOT = Path(kerneldro.snakefile()).parent


class Results:
    """The tables and figures of one target. Each table is an attribute, such as `summary`.

    Attributes
    ----------
    tables
        Every table by its name, as a DataFrame with the columns of its CSV file.
    figures
        The names that `plot` takes.
    headline
        The main result in a few lines.
    """

    def __init__(
        self,
        name: str,
        tables: Mapping[str, pd.DataFrame],
        plots: list[Plot],
        headline: str,
        look: Settings,
    ) -> None:
        self.name, self.tables, self.headline, self._style = name, dict(tables), headline, look
        self._plots = {
            Path(each.name).name: each for each in plots if set(each.tables) <= set(tables)
        }
        self.figures = list(self._plots)

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in (tables := vars(self).get("tables", {})):
            raise AttributeError(
                f"these results have no {name!r}. Their tables are {', '.join(tables)}."
            )
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def plot(self, name: str, **keys: Any) -> Figure:
        """Draw one of `figures`. The keywords are those of the section `style`, such as `width`."""
        if name not in self._plots:
            raise ValueError(
                f"there is no figure {name!r}. The figures are {', '.join(self.figures)}."
            )
        plot, look = self._plots[name], resolved({"style": self._style | keys}, ROOT)["style"]
        style.check(look)
        tables = {each: self.tables[each] for each in plot.tables}
        with style.drawn(named(plot.function).__wrapped__, look, **tables) as figure:
            figure.draw_without_rendering()  # Ticks take their style when they are first drawn.
        # A notebook shows no figure by itself unless pyplot is in use.
        vars(figure)["_repr_png_"] = partial(_png, figure)
        return figure

    def __repr__(self) -> str:
        known = f"Tables: {', '.join(self.tables)}. Figures: {', '.join(self.figures)}."
        return f"{self.headline}\n{known}"

    def _repr_html_(self) -> str:
        main = list(display.of_study(self.tables).values())[:1] if "chosen" in self.tables else []
        lines = repr(self).splitlines()
        return page.brief(page.sentences(lines) if main else lines, main)


def _png(figure: Figure) -> bytes:
    figure.savefig(file := BytesIO(), format="png", dpi=110)
    return file.getvalue()


def study_plots(name: str, tables: Mapping[str, pd.DataFrame]) -> list[Plot]:
    summary = tables["summary"]
    shifts = summary[listed_in(summary.iloc[0], "test_parameters")].nunique().prod()
    others = summary[summary["method"] != "erm"]
    is_ball = others["bound"].isin(["proved", "estimate"]) & (others["radius"] > 0)
    radii = others["radius"].groupby(method_labels(summary)).nunique()
    has_radii = bool(is_ball.any() or (radii > 1).any())
    return study_target.plots(name, tables, summary["n"].nunique(), int(shifts), has_radii)


def load_results(folder: str | Path) -> Results:
    """Open the results that a run wrote for any target. This runs none of the user's code.

    Parameters
    ----------
    folder
        Such as "results/figure2".

    Returns
    -------
    Results
        With a DataFrame for each CSV file, such as `summary`, and `plot(name)` for each of
        `figures`.

    Raises
    ------
    ValueError
        If the folder has no results, or a table is damaged.

    Examples
    --------
    >>> load_results("results/figure2").plot("figure2a")  # doctest: +SKIP
    """
    path = Path(folder).expanduser()
    if not (files := sorted(path.glob("*.csv"))):
        inside = sorted(str(each.parent) for each in path.glob("**/summary.csv"))[:5]
        raise ValueError(
            f"{path} has no tables of results." + f" Try {', '.join(inside)}." * bool(inside)
        )
    tables = {file.stem: read_table(file) for file in files}
    stored, headline = (
        file.read_text("utf-8") if (file := path / each).is_file() else ""
        for each in ("config.yaml", "headline.txt")
    )
    config = yaml.safe_load(stored) or {}
    name = next((key for key in config if key in registry.PLOTS), path.resolve().name)
    plots = (
        study_plots(name, tables)
        if {"summary", "chosen"} <= set(tables)
        else registry.PLOTS.get(name, [])
    )
    if name == "suite" and "shift" not in tables.get("cases", ["shift"]):
        plots = plots[1:]  # The first release's suite had one shift.
    return Results(name, tables, plots, headline.strip(), config.get("style", {}))
