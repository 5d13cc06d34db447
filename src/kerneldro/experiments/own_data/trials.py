"""Repeated splits, and the final fit."""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd

from kerneldro.checks import Array
from kerneldro.experiments.own_data.fitting import Model
from kerneldro.runner.settings import Settings
from kerneldro.studies.loop import Row, generator, run_trials

LOG = logging.getLogger(__name__)


def _rows(data: pd.DataFrame) -> Array:
    return np.column_stack([data.filter(regex="^x"), data["y"]])


def run(
    *,
    data: pd.DataFrame,
    model: Settings,
    ball: str,
    splits: int,
    test_share: float,
    seed: int,
    threads: int,
) -> pd.DataFrame:
    """Each split holds out `test_share`, and tests on that unless test rows are set apart."""
    fitter, rows, shifted = Model(**model), _rows(data[~data["test"]]), _rows(data[data["test"]])
    held = max(2, round(test_share * len(rows)))

    def trial(index: int) -> Iterator[Row]:
        rng = generator(seed, index)
        mixed = rows[fitter.shuffled(rows, rng)]
        train = mixed[held:][: fitter.most_train_rows]
        test, pool = (shifted, len(shifted)) if len(shifted) else (mixed[:held], len(rows))
        scores = fitter.validation_losses(ball, train, rng)
        path = fitter.path(ball, train, rng)
        erm = fitter.losses(path[0], test)
        LOG.info(f"{ball}, seed {seed}: split {index + 1} of {splits}")
        for place, fit in enumerate(path):
            losses = fitter.losses(fit, test)
            wrong = (test[:, :-1] @ fit.theta[:-1] + fit.theta[-1] > 0) != (test[:, -1] > 0)
            yield {
                "radius": fit.solution.radius,
                "chosen": place == scores.argmin(),
                "train_rows": len(train),
                "validation_loss": scores[place],
                "test_loss": losses.mean(),
                "minus_erm": (losses - erm).mean(),
                "error_rate": wrong.mean() if fitter.classifies else np.nan,
                # What more splits cannot average away: all draw on the same few rows.
                "test_loss_row_se": losses.std(ddof=1) / np.sqrt(pool),
                "minus_erm_row_se": (losses - erm).std(ddof=1) / np.sqrt(pool),
                "gap": fit.solution.gap,
                "solver": fit.solution.solver,
            }

    return run_trials(trial, splits, {"ball": ball, "loss": fitter.loss, "seed": seed}, threads)


def final_fit(
    *, data: pd.DataFrame, features: pd.DataFrame, model: Settings, balls: list[str], seed: int
) -> dict[str, pd.DataFrame]:
    """Each ball's model of all the training rows, and the rows that its worst case leans on."""
    fitter, training = Model(**model), data[~data["test"]]
    used = fitter.shuffled(_rows(training), generator(seed))[: fitter.most_train_rows]
    training = training.iloc[used]
    rows, coefficients, leaning = _rows(training), {}, []
    for ball in balls:
        rng = generator(seed)
        scores, path = fitter.validation_losses(ball, rows, rng), fitter.path(ball, rows, rng)
        for method, fit in [("erm", path[0]), (ball, path[scores.argmin()])]:
            evidence = {"radius": fit.solution.radius, "gap": fit.solution.gap}
            columns = {"method": method, "feature": features["feature"], "coefficient": fit.theta}
            coefficients[method] = pd.DataFrame(columns | evidence)
        # Radius 0 leans on no row, so this is the best of the others.
        fit = path[1 + scores[1:].argmin()]
        table = pd.DataFrame(
            {"method": ball, "radius": fit.solution.radius, "row": training["row"]}
        )
        table["weight"] = np.nan if fit.row_weights is None else fit.row_weights
        table["times_uniform"] = table["weight"] * len(rows)
        table["loss"] = fitter.losses(fit, rows)
        leaning.append(table.sort_values(["weight", "loss"], ascending=False))
    return {"coefficients": pd.concat(coefficients.values()), "worst_rows": pd.concat(leaning)}
