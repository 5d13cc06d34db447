import pytest
from hypothesis import settings
from running import Workflow
from threadpoolctl import threadpool_limits

import kerneldro  # noqa: F401  (loads BLAS, so that the limit below reaches it)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
threadpool_limits(1)


@pytest.fixture
def workflow(tmp_path):
    return Workflow(tmp_path)
