"""Trials that are solved together give what each would give alone."""

import pandas as pd
import pytest

from kerneldro.studies import loop, trials

STUDIES = """
import numpy as np
import kerneldro as kd

class Remembering(kd.Study):
    def loss(self):
        return kd.Newsvendor(1, 3)

    def sample(self, rng, n):
        self.level = rng.uniform(5, 500)
        return self.level + rng.normal(size=(n, 1))

    def risk(self, theta):
        return abs(theta[0] - self.level)

class OnTable(kd.Study):
    def data(self):
        return np.random.default_rng(0).exponential(size=(80, 2))

    def loss(self):
        self.mean = self.data().mean()
        return kd.Newsvendor(1, 3)

    def extra_support(self, rng, n):
        return 2 * self.data()[:3]

    def metrics(self, theta, rows):
        return {"mean": self.mean, "fitted": self.data().sum()}

class Reading(OnTable):
    def loss(self):
        self.mean = self.data().mean()
        pieces = lambda theta, z: [theta[0] - z[:, 0], self.mean * (z[:, 0] - theta[0])]
        return kd.PiecewiseLinear(pieces, 1)
"""


@pytest.mark.parametrize("name", ["Remembering", "OnTable", "Reading"])
@pytest.mark.parametrize("ball", ["kl", "mmd"])
def test_a_study_is_scored_in_the_state_of_its_own_trial(name, ball, tmp_path, monkeypatch):
    (path := tmp_path / "studies.py").write_text(STUDIES)
    rule = {"method": "cv", "folds": 3, "holdout": 0.2, "reliability": 0.9, "resamples": 5}

    def table():
        found = trials.run(
            source=f"{path}:{name}",
            parameters={},
            labels={},
            n=15,
            method={"name": ball, "radii": [0.01, 0.3]},
            options={},
            selections=[rule],
            test_size=50,
            split={"kind": "random"},
            seed=0,
            trials=6,
            threads=1,
        )
        return found.drop(columns="fit_seconds")

    together = table()
    monkeypatch.setattr(loop, "MOST_BEGUN", 1)
    pd.testing.assert_frame_equal(together, table(), check_exact=True)
    assert together.risk.max() < 10
