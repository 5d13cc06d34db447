"""How a compiled program's solve ends."""

from enum import Enum
from typing import NamedTuple

from kerneldro.inputs.checks import Array


class SolverStatus(Enum):
    INFEASIBLE = "infeasible"
    #: Or infeasible: a solver need not say which.
    UNBOUNDED = "unbounded"
    FAILED = "failed"


class Optimum(NamedTuple):
    columns: Array
    #: No feasible point costs less, by the solver's account.
    bound: float
    #: From HiGHS, the least cost's derivative in each row's limit. From Clarabel, minus that.
    row_duals: Array | None = None
    #: It was solved in units of this many times the program's own.
    size: float = 1.0
