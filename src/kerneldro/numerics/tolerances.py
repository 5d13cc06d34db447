"""The numbers that decide what counts as round-off, as feasible and as solved."""

import numpy as np

#: The spacing of doubles at 1: one last bit.
EPS = float(np.finfo(float).eps)

# Constraints.

#: A row of constraints holds if it is broken by at most this share of its terms. Bounds are exact.
CONSTRAINT_SLACK = 1e-11
#: Rows of unit length that are nearer to dependent than this say the same.
SAME_CONSTRAINT = 1e-12
#: Solvers see no limit farther off than this, in their units. It would cost them their digits.
FARTHEST_LIMIT = 1e6
