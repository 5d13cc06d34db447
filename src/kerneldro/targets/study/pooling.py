"""Group a study's trials: by method and candidate, or by the candidate that was chosen."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.report import errors
from kerneldro.report.comparison import MOST_BROKEN
from kerneldro.studies.scoring import BROKEN, HAS_ERM, ON_TABLE, PLACE, ROW_SE

#: The `choose` of rows that have one radius in every trial.
FIXED = "fixed"
#: Starts the name of a column with the value that was chosen for a tuned key.
TUNED = "tuned key: "


class Pool:
    """The rows of a study's jobs, with the names of their columns.

    `options` are the methods' keywords, and `labels` the methods' own names. `tuned` has the values
    of each method's tuned keys but the radius. `shifted` are the parameters that only tests see.
    """

    def __init__(
        self,
        jobs: pd.DataFrame,
        parameters: list[str],
        options: list[str],
        labels: dict[str, str],
        tuned: dict[str, dict[str, list[Any]]] | None = None,
        shifted: Sequence[str] = (),
    ) -> None:
        self.cell, self.options, self._labels = [*parameters, "n"], options, labels
        self.tuned, self._shifted = tuned or {}, list(shifted)
        self.variant = [*self.cell, "method", *options]
        first = [*self.variant, "radius"]
        self.jobs = jobs = jobs[[*first, *(name for name in jobs if name not in first)]]
        #: In a study with a state, a selection method has rows of its own.
        self._is_selection = _marked(jobs, "is_rule", False)
        self._is_erm = (jobs["radius"] == 0) & _marked(jobs, HAS_ERM, True) & ~self._is_selection

    def grouped(self, rows: pd.DataFrame, *more: str) -> Any:
        return rows.groupby([*self.variant, *more], sort=False, dropna=False)

    def _over(self, rows: pd.DataFrame, values: pd.Series, how: Any, *more: str) -> pd.Series:
        """Give each row its group's statistic.

        The values are no column, so they hide no parameter.
        """
        return pd.Series(values.groupby(self.grouped(rows, *more).ngroup()).transform(how))

    def by_radius(self) -> pd.DataFrame:
        """Return the rows of each candidate.

        Every method's job has ERM's rows, which come once here.
        """
        erm = self.jobs[self._is_erm].drop_duplicates([*self.cell, "seed", "trial"])
        erm = erm.assign(method="erm", **dict.fromkeys(self.options, np.nan))
        rows = pd.concat([erm, self.jobs[~self._is_erm & ~self._is_selection]], ignore_index=True)
        cells = rows.groupby(self.cell, sort=False, dropna=False).ngroup()
        return rows.iloc[cells.argsort(kind="stable")]

    def fits(self) -> pd.DataFrame:
        """Return each fit once.

        If none of a ball's rows is marked as chosen in a trial, ERM was chosen.
        """
        rows = pd.concat([self.by_radius(), self.jobs[self._is_selection]], ignore_index=True)
        rows, is_erm = rows.drop(columns=PLACE, errors="ignore"), rows["method"] == "erm"
        return rows.assign(**{flag: _marked(rows, flag, False) & ~is_erm for flag in _flags(rows)})

    def candidates(self) -> pd.DataFrame:
        """Return the methods' rows, with the tuned values apart from the method's name."""
        jobs = self.jobs[self.jobs["method"] != "erm"].copy()
        jobs[PLACE] = jobs.get(PLACE, jobs["radius"]).fillna(jobs["radius"]).fillna(0)
        for column in {column for columns in self.tuned.values() for column in columns}:
            is_tuned = jobs["method"].isin([m for m, own in self.tuned.items() if column in own])
            jobs[TUNED + column] = jobs[column].where(is_tuned)
            jobs[column] = jobs[column].where(~is_tuned)
        return jobs

    def by_selection(self) -> pd.DataFrame:
        """Return each selection method's choices, and the best candidate in hindsight."""
        jobs = self.candidates()
        # A trial counts at all its candidates or at none, so that their means can be compared.
        is_complete = self._over(jobs, jobs["risk"].notna(), "all", "seed", "trial")
        names = [*self.variant, "radius", PLACE, "seed", "trial", *_flags(jobs)]
        jobs = jobs.where(is_complete, jobs[names])
        is_fixed = ~self._is_selection[jobs.index]
        fixed = jobs[is_fixed]
        mean = self._over(fixed, fixed["risk"], "mean", PLACE)
        if BROKEN in jobs:
            often = self._over(fixed, fixed[BROKEN], "mean", PLACE).clip(lower=MOST_BROKEN)
            mean = mean.where(often <= self._over(fixed, often, "min"))
        least = self._over(fixed, mean, "min")
        good = fixed[PLACE].where(mean <= least + 1e-9 * least.abs())
        is_best = jobs[PLACE] == self._over(fixed, good, "min").reindex(jobs.index)
        picks = {"hindsight": is_best & is_fixed}
        picks |= {name.removeprefix("chosen_"): jobs[name].astype(bool) for name in _flags(jobs)}
        return pd.concat([jobs[rows].assign(choose=selection) for selection, rows in picks.items()])

    def every_series(self) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
        """Yield the labels and the rows of each radius, and then of each selection method."""
        fixed, chosen = self.by_radius().assign(choose=FIXED), self.by_selection()
        names = [*self.variant, "choose", "radius"]
        for keys, rows in self.grouped(fixed, "choose", "radius"):
            yield dict(zip(names, keys, strict=True)), rows
        for keys, rows in self.grouped(chosen, "choose"):
            yield dict(zip(names, (*keys, np.nan), strict=True)), rows

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add the columns that say how to name the table's methods and settings."""
        if self._labels:
            table = table.assign(method_label=table["method"].map(self._labels))
        if self.tuned:
            keys = {method: json.dumps(list(own)) for method, own in self.tuned.items()}
            table = table.assign(tune=table["method"].map(keys))
        return table.assign(test_parameters=json.dumps(self._shifted)) if self._shifted else table


def _marked(jobs: pd.DataFrame, column: str, default: bool) -> pd.Series:
    return jobs.get(column, pd.Series(default, jobs.index)).fillna(default).astype(bool)


def _flags(jobs: pd.DataFrame) -> list[str]:
    return [str(name) for name in jobs if str(name).startswith("chosen_")]


def standard_error(rows: pd.DataFrame, column: str) -> float:
    """Return the standard error of the column's mean, over the trials that have it."""
    rows = rows.dropna(subset=column)
    known = rows.get(f"{column}_row_se", rows.get(ROW_SE + column))
    # Jobs that an earlier release stored have no such column for a metric.
    row_variance = 0.0 if known is None else (known**2).mean()
    if "test_split" not in rows or rows.empty:
        return float(np.sqrt(rows[column].sem() ** 2 + row_variance))
    split, n = rows[["test_split", "n"]].iloc[0]
    if split == "fixed":
        return errors.of_fixed_test_rows(rows[column], row_variance)
    if split == "random":
        fixed, pool = rows.get(ON_TABLE + column, rows[column]), rows["table_size"].iloc[0]
        if known is None:
            # The test rows are all but n of the table's, and stray from it as a sample does.
            row_variance = (rows[column] - fixed).var() * (pool - n) / n
        return errors.of_random_splits(rows[column], fixed, row_variance, n, pool)
    # Seeds repeat the same splits.
    tested = rows.groupby("trial")[column].mean()
    if split == "groups":
        return errors.of_groups(tested)
    return errors.of_windows(tested, n / rows["test_horizon"].iloc[0])
