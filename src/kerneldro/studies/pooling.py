"""Group a study's trials: by method and radius, or by the radius that each rule chose."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.reporting import errors
from kerneldro.reporting.comparison import MOST_BROKEN
from kerneldro.studies.scoring import BROKEN, ON_TABLE

#: The `choose` of rows that have one radius in every trial.
FIXED = "fixed"


class Pool:
    """`options` are the columns of the methods' keywords, and `labels` the methods' own names."""

    def __init__(
        self, jobs: pd.DataFrame, parameters: list[str], options: list[str], labels: dict[str, str]
    ) -> None:
        self.cell, self.options, self._labels = [*parameters, "n"], options, labels
        self.variant = [*self.cell, "method", *options]
        first = [*self.variant, "radius"]
        self.jobs = jobs = jobs[[*first, *(name for name in jobs if name not in first)]]
        #: With trading costs, a rule has rows of its own, since it holds its own shares.
        self._is_rule = _marked(jobs, "is_rule", False)
        self._is_erm = (jobs["radius"] == 0) & _marked(jobs, "is_ball", True) & ~self._is_rule

    def grouped(self, rows: pd.DataFrame, *more: str) -> Any:
        return rows.groupby([*self.variant, *more], sort=False, dropna=False)

    def _over(self, rows: pd.DataFrame, values: pd.Series, how: Any, *more: str) -> pd.Series:
        """For each row, that of its group. The values are no column, so they hide no parameter."""
        return pd.Series(values.groupby(self.grouped(rows, *more).ngroup()).transform(how))

    def by_radius(self) -> pd.DataFrame:
        """Every method sees the same samples, and so solves the same ERM, which comes once."""
        erm = self.jobs[self._is_erm].drop_duplicates([*self.cell, "seed", "trial"])
        erm = erm.assign(method="erm", **dict.fromkeys(self.options, np.nan))
        rows = pd.concat([erm, self.jobs[~self._is_erm & ~self._is_rule]], ignore_index=True)
        cells = rows.groupby(self.cell, sort=False, dropna=False).ngroup()
        return rows.iloc[cells.argsort(kind="stable")]

    def fits(self) -> pd.DataFrame:
        """Each fit once. If a rule chose none of a ball's rows in a trial, it chose ERM."""
        rows = pd.concat([self.by_radius(), self.jobs[self._is_rule]], ignore_index=True)
        is_erm = rows["method"] == "erm"
        return rows.assign(**{flag: _marked(rows, flag, False) & ~is_erm for flag in _flags(rows)})

    def by_rule(self) -> pd.DataFrame:
        """Each rule's choices, and the radius with the least mean risk, which no rule can know."""
        jobs = self.jobs[self.jobs["method"] != "erm"]
        # A trial counts at all its radii or at none, so that their means can be compared.
        is_whole = self._over(jobs, jobs["risk"].notna(), "all", "seed", "trial")
        jobs = jobs.where(is_whole, jobs[[*self.variant, "radius", "seed", "trial", *_flags(jobs)]])
        is_fixed = ~self._is_rule[jobs.index]
        fixed = jobs[is_fixed]
        mean = self._over(fixed, fixed["risk"], "mean", "radius")
        if BROKEN in jobs:
            often = self._over(fixed, fixed[BROKEN], "mean", "radius").clip(lower=MOST_BROKEN)
            mean = mean.where(often <= self._over(fixed, often, "min"))
        least = self._over(fixed, mean, "min")
        good = fixed["radius"].where(mean <= least + 1e-9 * least.abs())
        is_best = jobs["radius"] == self._over(fixed, good, "min").reindex(jobs.index)
        picks = {"hindsight": (is_best | jobs["radius"].isna()) & is_fixed}
        picks |= {name.removeprefix("chosen_"): jobs[name].astype(bool) for name in _flags(jobs)}
        return pd.concat([jobs[rows].assign(choose=rule) for rule, rows in picks.items()])

    def every_series(self) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
        """The rows of each radius and then of each rule, with the columns that name them."""
        fixed, chosen = self.by_radius().assign(choose=FIXED), self.by_rule()
        names = [*self.variant, "choose", "radius"]
        for keys, rows in self.grouped(fixed, "choose", "radius"):
            yield dict(zip(names, keys, strict=True)), rows
        for keys, rows in self.grouped(chosen, "choose"):
            yield dict(zip(names, (*keys, np.nan), strict=True)), rows

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self._labels:
            return table
        return table.assign(method_label=table["method"].map(self._labels))


def _marked(jobs: pd.DataFrame, column: str, default: bool) -> pd.Series:
    return jobs.get(column, pd.Series(default, jobs.index)).fillna(default).astype(bool)


def _flags(jobs: pd.DataFrame) -> list[str]:
    return [str(name) for name in jobs if str(name).startswith("chosen_")]


def standard_error(rows: pd.DataFrame, column: str) -> float:
    """Of the column's mean over the trials that have it."""
    rows = rows.dropna(subset=column)
    if "test_split" not in rows or rows.empty:
        return float(rows[column].sem())
    split, n, pool = rows[["test_split", "n", "table_size"]].iloc[0]
    if split == "random":
        fixed = rows.get(ON_TABLE + column, rows[column])
        if (known := rows.get(f"{column}_row_se")) is not None:
            row_variance = (known**2).mean()
        else:
            # The test rows are all but n of the table's, and stray from it as a sample does.
            row_variance = (rows[column] - fixed).var() * (pool - n) / n
        return errors.of_random_splits(rows[column], fixed, row_variance, n, pool)
    # Seeds repeat the same splits.
    tested = rows.groupby("trial")[column].mean()
    if split == "groups":
        return errors.of_groups(tested)
    return errors.of_windows(tested, n / rows["test_horizon"].iloc[0])
