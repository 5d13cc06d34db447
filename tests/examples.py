"""Small problems that tests in several folders share."""

import cvxpy as cp
import numpy as np
import pandas as pd

DAYS = pd.date_range("2020-01-01", periods=120, name="day")
RETURNS = pd.DataFrame(
    np.random.default_rng(1).normal(0.002, 0.02, (120, 3)), DAYS, [*"ABC"]
).round(5)
DEMANDS = np.random.default_rng(0).uniform(0, 4, (15, 3))
PRICES = np.array([3.0, 5.0, 1.0])


def stock(theta, demand):
    sold = cp.Variable(demand.shape, nonneg=True)
    return 2 * theta[0] - sold @ PRICES, [sold <= demand, cp.sum(sold, axis=1) <= theta[0]]


def at_most(count, size):
    def constraints(theta):
        held = cp.Variable(size, boolean=True)
        return [theta[:size] <= held, cp.sum(held) <= count]

    return constraints
