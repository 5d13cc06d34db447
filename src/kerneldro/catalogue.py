"""The one table of names for balls, losses and kernels: estimators, settings and plots read it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from kerneldro.balls.capped import CVaRBall, TVBall
from kerneldro.balls.chi_square import ChiSquareBall
from kerneldro.balls.group import GroupBall
from kerneldro.balls.kl import KLBall
from kerneldro.balls.mmd import MMDBall
from kerneldro.balls.wasserstein import WassersteinBall
from kerneldro.inputs.checks import one_of
from kerneldro.kernels import GaussianKernel, LaplaceKernel, MaternKernel
from kerneldro.losses.huber import Huber
from kerneldro.losses.kinked import AbsoluteError, Hinge, Pinball
from kerneldro.losses.logistic import Logistic
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.squared import SquaredError


class Entry(NamedTuple):
    #: As figures and tables show it.
    label: str
    build: Callable[..., Any]
    #: The keywords of `build` that a user may set.
    keywords: tuple[str, ...] = ()
    #: The key of its paper in pipeline/references.bib.
    reference: str | None = None

    def with_options(self, **options: Any) -> Any:
        """Build it from those of the options that it takes."""
        return self.build(**{key: options[key] for key in self.keywords if key in options})


BALLS = {
    "mmd": Entry("MMD", MMDBall, ("radius", "kernel", "domain", "extra_support"), "zhu2021"),
    "wasserstein": Entry(
        "Wasserstein",
        WassersteinBall,
        ("radius", "norm", "order", "domain", "extra_support", "cost", "label_cost"),
        "esfahani2018",
    ),
    "chi2": Entry("χ²", ChiSquareBall, ("radius", "form"), "bental2013"),
    "kl": Entry("KL", KLBall, ("radius",), "bental2013"),
    "pearson": Entry(
        "Pearson's χ²", partial(ChiSquareBall, form="pearson"), ("radius",), "bental2013"
    ),
    "cvar": Entry("CVaR", CVaRBall, ("radius",), "rockafellar2000"),
    "tv": Entry("TV", TVBall, ("radius",), "bental2013"),
    "group": Entry("Groups", GroupBall, ("radius",), "sagawa2020"),
}
#: The first of each is the default.
REGRESSION_LOSSES = {
    "squared": Entry("squared", SquaredError, ("bounds", "l2")),
    "absolute": Entry("absolute", AbsoluteError, ("bounds", "l2")),
    "pinball": Entry("pinball", Pinball, ("bounds", "l2", "quantile")),
    "huber": Entry("Huber", Huber, ("bounds", "l2", "delta")),
}
CLASSIFICATION_LOSSES = {
    "logistic": Entry("logistic", Logistic, ("bounds", "l2")),
    "hinge": Entry("hinge", Hinge, ("bounds", "l2")),
    "multinomial": Entry("multinomial", Multinomial, ("bounds", "l2", "classes")),
}
LOSSES = REGRESSION_LOSSES | CLASSIFICATION_LOSSES
KERNELS = {
    "gaussian": Entry("Gaussian", GaussianKernel, ("bandwidth",)),
    "laplace": Entry("Laplace", LaplaceKernel, ("bandwidth",)),
    "matern": Entry("Matérn", MaternKernel, ("bandwidth", "nu")),
}


def named(what: str, name: Any, table: Mapping[str, Entry]) -> Entry:
    return table[one_of(what, name, tuple(table))]
