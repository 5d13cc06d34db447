import numpy as np

import kerneldro as kd


class Line(kd.Study):
    def loss(self):
        return kd.SquaredError()

    def sample(self, rng, n):
        x = rng.normal(size=(n, 3))
        return np.c_[x, 0.3 * x[:, 0] + rng.normal(size=n)]


class Hellinger(kd.DivergenceBall):
    def phi(self, ratios):
        return (np.sqrt(ratios) - 1) ** 2

    def slope(self, ratios):
        return 1 - ratios**-0.5

    def curvature(self, ratios):
        return ratios**-1.5 / 2

    def ratio(self, slopes):
        return (1 - slopes) ** -2.0


def shrunk(loss, data, radius):
    return (1 - radius) * kd.solve(loss, data).theta
