"""The `backtest` target on skfolio's 20 stocks: its time, and its returns beside skfolio's.

It needs `pip install skfolio`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import verdict
from skfolio import RiskMeasure
from skfolio.datasets import load_sp500_dataset
from skfolio.model_selection import WalkForward, cross_val_predict
from skfolio.optimization import DistributionallyRobustCVaR, MeanRisk, ObjectiveFunction
from skfolio.preprocessing import prices_to_returns

import kerneldro as kd

WINDOW, MONTH, MONTHS = 250, 21, 120
TIGHT = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
prices = load_sp500_dataset().iloc[-(WINDOW + MONTHS * MONTH + 1) :]

with tempfile.TemporaryDirectory() as folder:
    prices.to_csv(Path(folder) / "prices.csv")
    command = [sys.executable, "-m", "snakemake", "backtest", "-s", kd.snakefile(), "--cores", "2"]
    command += ["--config", "studies={backtest: {parameters: {path: prices.csv}}}"]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True)
    verdict("seconds for ten years", time.perf_counter() - start, 120, at_most=True)
    outcomes = pd.read_csv(Path(folder) / "results/backtest/outcomes.csv", low_memory=False)

erm = MeanRisk(ObjectiveFunction.MAXIMIZE_UTILITY, RiskMeasure.CVAR, solver_params=TIGHT)
robust = DistributionallyRobustCVaR(wasserstein_ball_radius=0.001, solver_params=TIGHT)
# skfolio's robust model takes seconds a window.
for rows, model, months in [
    ("method == 'erm'", erm, MONTHS),
    ("method == 'wasserstein' and radius == 0.001", robust, 6),
]:
    returns = prices_to_returns(prices).iloc[: WINDOW + months * MONTH]
    theirs = np.zeros(0)
    # skfolio restores the weights daily, so its weights are left to drift here.
    for window in cross_val_predict(model, returns, cv=WalkForward(MONTH, WINDOW)):
        wealth = np.cumprod(1 + np.asarray(window.X), axis=0) @ window.weights
        theirs = np.append(theirs, wealth / np.append(1, wealth[:-1]) - 1)
    ours = outcomes.query(f"{rows} and choose == 'fixed'")["return"].to_numpy()[: months * MONTH]
    verdict(f"{rows}, largest difference in a day", np.abs(ours - theirs).max(), 1e-6, at_most=True)
