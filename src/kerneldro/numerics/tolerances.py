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

# Columns that are nearly constant or collinear.

#: In units of a column's last bit: up to the first is round-off, and up to the second may be.
NOISE, DOUBT = 4, 16
#: A dropped remainder above this share of its columns' spread could change a fit.
MATERIAL = 1e-10
#: Nearer to collinear than this, no θ in double precision can use the difference.
LEAST_ANGLE = 3e-12
#: The same for a `ConvexLoss`, whose sums are in doubles and must keep six digits.
LEAST_EXPRESSION_ANGLE = 2e-10
#: The same for a `SmoothLoss`, whose Hessian squares the angle.
LEAST_HESSIAN_ANGLE = 1e-8

# The lower bound.

#: A multiplier may leave its domain by this share of itself. The bound is then one for weights
#: that differ by as much, which is 1e-4 of the default tolerance.
MULTIPLIER_SLACK = 1e-12
#: The last move of the multipliers may use this share of their room. The rest covers its round-off.
LAST_MOVE = 0.5
#: A move of this share of the room changes the bound by as small a share, and is not made.
NO_MOVE = 1e-11
#: Columns of unit length that are this near to dependent, on the rows that hold θ, are dependent.
#: A QR factorisation leaves about a tenth of this.
DEPENDENT_ANGLE = 64 * EPS
#: Where the data itself raises a doubt, only this near.
SURELY_DEPENDENT_ANGLE = 4 * EPS
#: Equations with a worse condition number than this are solved in better axes.
WORST_CONDITION = 1e9

# Solvers.

#: The gap that Clarabel allows in an answer that it calls inaccurate.
CLARABEL_INACCURATE = 5e-5
#: Newton's method has found a minimum if its last stage gains less than this share of the losses.
SETTLED_GAIN = 1e-6
#: Where only a generic solver is in play, it may miss the tolerance by this factor.
CONIC_ALLOWANCE = 100
#: The tolerance's scale counts the mean loss up to this many times the typical row's.
MOST_SKEW = 100
#: A value within this many floors of the least possible one is a perfect fit.
PERFECT_FIT = 1e6
