"""CVXPY constraints as one sparse matrix."""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.cones import Cones
from kerneldro.numerics.cvxpy_bridge import quiet_sums


class StandardForm(NamedTuple):
    """The slacks, limits − matrix·v, are in the cones."""

    matrix: Any
    limits: Array
    cones: Cones
    #: For each column: whether it is a whole number, and whether that is 0 or 1.
    is_integer: Array
    is_binary: Array
    #: The columns of the variables that were asked for, one after another.
    tracked: Index
    #: Gives the CVXPY variables these columns' values, so that their expressions can be evaluated.
    assign: Callable[[Array], None]


@cache
def _reader() -> Any:
    """Return a solver that takes any model, so that CVXPY compiles it. It is never run."""
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

    class Reader(CLARABEL):
        MIP_CAPABLE = True
        # CVXPY then writes a power cone of many entries as ones of three.
        SUPPORTED_CONSTRAINTS = MI_SUPPORTED_CONSTRAINTS = [  # noqa: RUF012
            kind for kind in CLARABEL.SUPPORTED_CONSTRAINTS if kind.__name__ != "PowConeND"
        ]

        def name(self) -> str:
            return "KERNELDRO_READER"

    return Reader()


@quiet_sums()
def standard_form(tracked: list[Any], constraints: list[Any]) -> StandardForm:
    """Compile CVXPY constraints.

    The `tracked` variables are flat, with no attribute such as `nonneg`.
    """
    import cvxpy as cp
    from scipy import sparse

    # In the objective, a variable has columns even if no constraint reads it.
    program = cp.Problem(cp.Minimize(sum(cp.sum(each) for each in tracked)), constraints)
    data, chain, inverse = program.get_problem_data(_reader(), solver_opts={})
    dims, stuffed, matrix = data["dims"], data["param_prob"], sparse.csr_array(data["A"])
    matrix.eliminate_zeros()
    cones = Cones(dims.zero, dims.nonneg, dims.soc, dims.psd, dims.exp, dims.p3d)
    is_integer, is_binary = np.full((2, matrix.shape[1]), False)
    is_binary[np.array(stuffed.x.boolean_idx, dtype=np.intp).ravel()] = True
    is_integer[np.array(stuffed.x.integer_idx, dtype=np.intp).ravel()] = True
    places = [stuffed.var_id_to_col[each.id] + np.arange(each.size) for each in tracked]

    def assign(columns: Array) -> None:
        found = SimpleNamespace(
            status="Solved", x=columns, z=None, obj_val=0.0, solve_time=0.0, iterations=0
        )
        values = chain.invert(found, inverse).primal_vars
        for variable in program.variables():
            variable.save_value(values[variable.id])

    return StandardForm(
        matrix, data["b"], cones, is_integer | is_binary, is_binary, np.concatenate(places), assign
    )


def components(form: StandardForm, ignored: Index) -> tuple[Index, Index]:
    """Number the rows and columns by the connected components of the constraints."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    (height, width), entries = form.matrix.shape, form.matrix.tocoo()
    node = form.cones.owners
    kept = ~np.isin(entries.col, ignored)
    ends = node[entries.row[kept]], height + entries.col[kept]
    graph = sparse.coo_array((np.ones(kept.sum()), ends), (height + width,) * 2)
    labels = connected_components(graph, directed=False)[1]
    return labels[node], labels[height:]
