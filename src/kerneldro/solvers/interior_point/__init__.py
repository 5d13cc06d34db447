"""One primal-dual interior-point method, for stacks of problems. `method.py` states it."""
