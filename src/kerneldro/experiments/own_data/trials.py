"""Repeated splits, and the final fit."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kerneldro import splitting
from kerneldro.checks import Array
from kerneldro.experiments.own_data.fitting import GROUP, Model, group_means, measures
from kerneldro.runner.settings import Settings
from kerneldro.splitting import Split
from kerneldro.studies.loop import Row, generator, run_trials

LOG = logging.getLogger(__name__)


def _rows(data: pd.DataFrame) -> Array:
    return np.column_stack([data.filter(regex="^x"), data["y"]])


def _groups(data: pd.DataFrame) -> Any:
    return data["group"].to_numpy() if "group" in data else None


def splits_for(rows: int) -> int:
    """With many rows, splits differ little."""
    return 20 if rows <= 500 else 10 if rows <= 2000 else 5


def run(
    *,
    data: pd.DataFrame,
    model: Settings,
    ball: str,
    splits: int | None,
    test_share: float,
    seed: int,
    threads: int,
) -> pd.DataFrame:
    """Each split holds out `test_share`, and tests on that unless test rows are set apart."""
    training, shifted = data[~data["test"]], data[data["test"]]
    fitter, count = Model(training["y"].to_numpy(), **model), splits or splits_for(len(training))
    rows, groups = _rows(training), _groups(training)
    held = max(2, round(test_share * len(training)))
    if fitter.split == "groups":
        count = len(names := np.unique(groups))
        if count < 3:
            raise ValueError(f"own_data.split is groups, which needs three groups; got {count}")
    windows = list(splitting.forward_folds(len(rows), count))
    count = len(windows) if fitter.split == "forward" else count

    def split(index: int, rng: np.random.Generator) -> Split:
        if fitter.split == "forward":
            # Every window fits as many rows: the latest.
            earlier, later = windows[index]
            return earlier[-min(len(windows[0][0]), fitter.most_rows(ball) or len(rows)) :], later
        order = fitter.shuffled(rows, rng)
        is_held = (
            groups[order] == names[index]
            if fitter.split == "groups"
            else np.arange(len(rows)) < held
        )
        return order[~is_held][: fitter.most_rows(ball)], order[is_held]

    def trial(index: int) -> Iterator[Row]:
        fitted, left_out = split(index, rng := generator(seed, index))
        train = training.iloc[fitted]
        tested, pool = (
            (shifted, len(shifted)) if len(shifted) else (training.iloc[left_out], len(training))
        )
        test, groups = _rows(tested), _groups(tested)
        scores = fitter.validation_losses(ball, _rows(train), _groups(train), rng)
        path = fitter.path(ball, _rows(train), _groups(train), rng)
        erm = fitter.losses(path[0], test)
        baseline = measures(erm, groups)
        # On rows that are the same in every split, only the training rows move a measure.
        fixed = shifted if len(shifted) else training
        fixed_baseline = measures(fitter.losses(path[0], _rows(fixed)), _groups(fixed))
        erm_influence = {
            name: _influence(name, erm, groups) for name in ("worst_tenth", "worst_group")
        }
        LOG.info(f"{ball}, seed {seed}: split {index + 1} of {count}")
        for place, fit in enumerate(path):
            losses = fitter.losses(fit, test)
            found = measures(losses, groups)
            row = {
                "radius": fit.solution.radius,
                "l2": fit.l2,
                "chosen": place == scores.argmin(),
                "train_rows": len(train),
                "validation_loss": scores[place],
                "test_loss": losses.mean(),
                "minus_erm": (losses - erm).mean(),
                "error_rate": fitter.error_rate(fit, test),
                # What more splits cannot average away: all draw on the same few rows.
                "test_loss_row_se": losses.std(ddof=1) / np.sqrt(pool),
                "minus_erm_row_se": (losses - erm).std(ddof=1) / np.sqrt(pool),
                "gap": fit.solution.gap,
                "solver": fit.solution.solver,
            }
            on_fixed = measures(fitter.losses(fit, _rows(fixed)), _groups(fixed))
            row |= {"test_split": fitter.split, "table_size": len(training), "test_size": len(test)}
            row |= {"table_test_loss": on_fixed["mean"]}
            row |= {"table_minus_erm": on_fixed["mean"] - fixed_baseline["mean"]}
            for name, of_erm in erm_influence.items():
                row[f"table_{name}_minus_erm"] = on_fixed[name] - fixed_baseline[name]
                change = _influence(name, losses, groups) - of_erm
                row[name], row[f"{name}_minus_erm"] = found[name], found[name] - baseline[name]
                row[f"{name}_minus_erm_row_se"] = change.std(ddof=1) / np.sqrt(pool)
            by_group = {} if groups is None else group_means(losses, groups)
            yield row | {f"{GROUP}{name}": mean for name, mean in by_group.items()}

    return run_trials(trial, count, {"ball": ball, "loss": fitter.loss, "seed": seed}, threads)


def _influence(measure: str, losses: Array, groups: Any) -> Array:
    """Each row's first-order effect on the measure, whose spread gives its standard error."""
    if measure == "worst_tenth":
        return 10 * np.maximum(losses - np.quantile(losses, 0.9), 0)
    if groups is None:
        return np.full(len(losses), np.nan)
    name, mean = max(group_means(losses, groups).items(), key=lambda pair: pair[1])
    return (groups == name) * (losses - mean) / np.mean(groups == name)


def final_fit(
    *, data: pd.DataFrame, features: pd.DataFrame, model: Settings, balls: list[str], seed: int
) -> dict[str, pd.DataFrame]:
    """Each method's model with nothing held out, and the rows that its worst case leans on."""
    training = data[~data["test"]]
    fitter, coefficients, leaning = Model(training["y"].to_numpy(), **model), [], []
    if fitter.split != "forward":
        training = training.iloc[fitter.shuffled(_rows(training), generator(seed))]
    names = features.filter(["class", "feature"])
    for ball in ["ridge", *balls]:
        rng, most = generator(seed), fitter.most_rows(ball) or len(training)
        used = training.tail(most) if fitter.split == "forward" else training.head(most)
        rows = _rows(used)
        scores, path = (
            fitter.validation_losses(ball, rows, _groups(used), rng),
            fitter.path(ball, rows, _groups(used), rng),
        )
        for method, fit in [("erm", path[0])] * (ball == "ridge") + [(ball, path[scores.argmin()])]:
            evidence = {
                "radius": fit.solution.radius,
                "l2": fit.l2,
                "train_rows": len(rows),
                "gap": fit.solution.gap,
            }
            coefficients.append(
                pd.DataFrame({"method": method, **names, "coefficient": fit.theta} | evidence)
            )
        if ball == "ridge":
            continue
        # Radius 0 leans on no row, so this is the best of the others.
        fit = path[1 + scores[1:].argmin()]
        table = pd.DataFrame({"method": ball, "radius": fit.solution.radius, "row": used["row"]})
        table["weight"] = np.nan if fit.row_weights is None else fit.row_weights
        table["times_uniform"] = table["weight"] * len(rows)
        table["loss"] = fitter.losses(fit, rows)
        # MMD puts weight on well-fitted rows too, to stand in for their neighbours.
        table["added"] = table["weight"] * (table["loss"] - table["loss"].mean())
        leaning.append(table.sort_values(["added", "loss"], ascending=False))
    return {"coefficients": pd.concat(coefficients), "worst_rows": pd.concat(leaning)}
