import signal

import pytest
from cvxpy.atoms.affine.sum import Sum
from hypothesis import settings
from running import Workflow, require
from threadpoolctl import threadpool_limits

from kerneldro.numerics.cvxpy_bridge import quiet_sums
from kerneldro.solvers import routes
from kerneldro.targets.arks.sources import DEBIAN_FOLDER

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
threadpool_limits(1)
# The models that the tests write by hand need it too, or they fail by chance.
Sum.shape_from_args = quiet_sums()(Sum.shape_from_args)


@pytest.fixture
def workflow(tmp_path):
    return Workflow(tmp_path)


@pytest.fixture
def heeding_ctrl_c():
    """A shell's background job ignores it, and so would its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def fashion_mnist():
    require(DEBIAN_FOLDER.is_dir(), "Debian's dataset-fashion-mnist")


@pytest.fixture
def only(monkeypatch):
    """Call it with some solvers' names, to leave no others but CVXPY."""
    every = routes.ROUTES

    def keep(*names):
        monkeypatch.setattr(routes, "ROUTES", [each for each in every if each.solver in names])

    return keep
