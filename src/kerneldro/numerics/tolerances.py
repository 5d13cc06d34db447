"""The numbers that decide what counts as round-off, as feasible and as solved.

A method's own step lengths and stopping rules stay beside it. They decide only what it proposes.
"""

import numpy as np

#: The spacing of doubles at 1: one last bit.
EPS = float(np.finfo(float).eps)

# The gap.

#: The default relative gap, and that of an MMD ball on a box, whose proof costs far more.
TOL, WHOLE_BOX_TOL = 1e-8, 1e-4
#: The default relative gap with integer variables, where the last digits take most of the search.
INTEGER_TOL = 1e-4
#: Where only a generic solver is in play, it may miss the tolerance by this factor.
CONIC_ALLOWANCE = 100
#: The tolerance's scale counts the mean loss up to this many times the typical row's.
MOST_SKEW = 100
#: A gap of this share of the terms that make a typical loss is round-off: some hundred last bits.
FLOOR = 1e-13
#: The same for `QuadraticLinear`, whose losses are one short sum.
QUADRATIC_FLOOR = 1e-14
#: The user's own loss hides its terms. Its floor is what this share of θ is worth, or failing
#: that, the second share of the loss itself.
OWN_THETA_FLOOR, OWN_LOSS_FLOOR = 4e-15, 1e-11
#: Two decisions are tied if their values differ by this share of themselves, or of their unit.
SAME_VALUE = 1e-13
#: A value within this many floors of the least possible one is a perfect fit.
PERFECT_FIT = 1e6

# Constraints.

#: A row of constraints holds if it is broken by at most this share of its terms. Bounds are exact.
CONSTRAINT_SLACK = 1e-11
#: A curved constraint may be broken by this share of its sides, or of θ: Clarabel's accuracy.
LEEWAY = 1e-7
#: Rows of unit length that are nearer to dependent than this say the same.
SAME_CONSTRAINT = 1e-12
#: Solvers see no limit farther off than this, in their units. It would cost them their digits.
FARTHEST_LIMIT = 1e6
#: From here on, a limit in a CVXPY model counts as none, as it does in most solvers.
NO_LIMIT = 1e20
#: A risk limit that leaves no room inside it may be passed by this share of its losses' size.
LIMIT_SLACK = 1e-9
#: An entry of θ, a row or a kink this near, in the solver's units, may be meant to hold exactly.
NEAR_VERTEX = 1e-7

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
#: The gradient's round-off may be this share of the room, in a move with plain products.
MOST_NOISE = 1e-3
#: A penalty or a bound cancels its entry's gradient alone if that takes this share of its room.
HELD_SHARE = 1e-3
#: A move of this share of the room changes the bound by as small a share, and is not made.
NO_MOVE = 1e-11
#: Columns of unit length that are this near to dependent, on the rows that hold θ, are dependent.
DEPENDENT_ANGLE = 16 * EPS
#: The same, where some columns are sums of others but for the round-off of those sums.
ROUNDED_ANGLE = 64 * EPS
#: The same, where some differ by more than round-off, and yet by too little to use.
DOUBTFUL_ANGLE = 4 * EPS
#: A QR factorisation of any number of rows resolves this angle. Smaller ones are measured again.
FACTORED_ANGLE = 1e-10
#: Equations with a worse condition number than this are solved in better axes.
WORST_CONDITION = 1e9

# Solvers.

#: The gap that Clarabel allows in an answer that it calls inaccurate.
CLARABEL_INACCURATE = 5e-5
#: Newton's method has found a minimum if its last stage gains less than this share of the losses.
SETTLED_GAIN = 1e-6
#: HiGHS's absolute tolerances, which are the least that it takes.
SIMPLEX_TOLERANCE = 1e-10
#: The same for a program that is compiled from CVXPY, and how far from whole a number may be.
MASTER_TOLERANCE, INTEGER_TOLERANCE = 1e-9, 1e-7
#: An integer's coefficient may be this many times the other terms of its row.
LARGEST_M = 1e6

# Whether there is a minimum.

#: A weighted logistic loss below this has faded, and its row no longer holds θ.
FADED_LOSS = 1e-9
#: Rows of unit length that see a direction less than this leave it free.
FREE_ANGLE = 1e-9
#: Along a free direction, some margin must fall this fast to show that the classes are separable.
LEAST_FALL = 1e-7
#: A worst case that falls faster than this share of its scale, far out, is unbounded.
LEAST_SLOPE = 1e-9

# The user's own functions and kernels.

#: A function agrees with the form that was read from it if it is within this share of its terms.
SAME_FUNCTION = 1e-11
#: A row has the same loss in another place if it is this near: a second stage is only solved so.
SAME_ROW = 1e-5
#: A rescaled CVXPY atom must reproduce the original to this share, or it is left as it is.
SAME_ATOM = 1e-9
#: A numerical minimum may miss a direction that some rows see less than this, beside the others.
FAINT = 1e-5
#: The error in an entry of a kernel's matrix, relative to the largest.
KERNEL_NOISE = 1e-15
#: Below this MMD radius, relative to the kernel's size, that error can reach the eighth digit.
RESOLUTION = 1e-5
