"""Name, check and call CVXPY's solvers. CVXPY itself is imported only on first use."""

from functools import cache, partial
from threading import Event
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.progress import attended
from kerneldro.solution import SolverError

#: The solvers that take integer variables with cones, each told to close its own gap.
SEARCH_GAPS: dict[str, dict[str, Any]] = {
    "scip": {"scip_params": {"limits/gap": 0.0, "numerics/feastol": 1e-8}},
    "mosek": {"mosek_params": {"MSK_DPAR_MIO_TOL_REL_GAP": 0.0}},
    "gurobi": {"MIPGap": 0.0},
}


def quiet_sums() -> np.errstate:
    """Hide the overflow that CVXPY can meet by chance, as it adds up uninitialised memory."""
    return np.errstate(over="ignore", invalid="ignore")


def attempts(backend: str) -> list[dict[str, Any]]:
    """Return solver settings to try in turn. The defaults can stop short of a certified 1e-8."""
    if backend == "clarabel":
        tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)
        careful = dict.fromkeys(tight, 1e-12) | {"max_step_fraction": 0.8, "max_iter": 400}
        return [{}, tight, careful, careful | {"equilibrate_enable": False}]
    if backend == "mosek":
        keys = [f"MSK_DPAR_INTPNT_CO_TOL_{name}" for name in ("PFEAS", "DFEAS", "REL_GAP")]
        return [{}, {"mosek_params": dict.fromkeys(keys, 1e-10)}]
    if backend == "scs":
        return [{"eps": 1e-10}]
    return [{}]


def conic_losses(objective: Any, x: Any) -> tuple[Any, list[Any]]:
    """Return the objective's losses over its unit, and all the constraints on x."""
    if not objective.size:
        return objective.values(np.zeros(0)) / objective.unit, []
    (losses, constraints), polyhedron = objective.conic(x), objective.preconditioner.polyhedron
    matrix, limits = polyhedron.matrix, polyhedron.limits
    # A solver's tolerance is relative to the largest limit.
    sizes = np.maximum(np.abs(limits), 1)
    rows = [matrix / sizes[:, None] @ x <= limits / sizes] if len(limits) else []
    return losses, constraints + rows


def _settings(backend: str, options: dict[str, Any], **mosek: Any) -> dict[str, Any]:
    """Return a solver's settings. Trials run side by side, so a solve gets one thread."""
    if backend == "mosek":
        parameters = {"MSK_IPAR_NUM_THREADS": 1, **options.get("mosek_params", {}), **mosek}
        return {"accept_unknown": True, "mosek_params": parameters}
    return {"max_threads": 1, **options} if backend == "clarabel" else options


def run(program: Any, backend: str, options: dict[str, Any]) -> str:
    """Solve, and return CVXPY's status.

    The solver is always named, since the default may be MOSEK.
    """
    import cvxpy as cp
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

    with quiet_sums():
        try:
            settings = _settings(backend, options)
            data, chain, inverse = program.get_problem_data(backend.upper(), solver_opts=settings)
            if backend == "clarabel" and program.variables():
                parts = data["c"], data["A"], data["b"], dims_to_solver_cones(data["dims"])
                found = run_clarabel(*parts, options, data.get("P"))
            else:
                solve = partial(chain.solve_via_data, program, data, solver_opts=dict(settings))
                found = attended(backend, lambda stop: solve())
            # `program.solve` would warn of inaccuracy, which is for the certificate to judge.
            solution = chain.invert(found, inverse)
            if solution.status in cp.settings.ERROR:
                return str(cp.SOLVER_ERROR)
            program.unpack(solution)
        except cp.SolverError:
            return str(cp.SOLVER_ERROR)
        except Exception as error:
            if "contains NaN or Inf" in str(error):  # The coordinates overflowed.
                return str(cp.SOLVER_ERROR)
            if type(error).__module__.split(".")[0] != "mosek":
                raise
            raise SolverError(
                f"MOSEK stopped: {error}. Check its licence, or use solver 'auto'."
            ) from error
    return str(program.status)


def run_clarabel(
    costs: Array,
    matrix: Any,
    limits: Array,
    cones: list[Any],
    options: dict[str, Any],
    squares: Any = None,
) -> Any:
    """Run Clarabel so that it can be stopped, which CVXPY's own call does not allow."""
    import clarabel
    from scipy import sparse

    settings = clarabel.DefaultSettings()
    for name, value in _settings("clarabel", {"verbose": False, **options}).items():
        setattr(settings, name, value)
    squares = sparse.triu(
        sparse.csc_array((len(costs),) * 2) if squares is None else squares, format="csc"
    )

    def solve(stop: Event) -> Any:
        solver = clarabel.DefaultSolver(squares, costs, matrix, limits, cones, settings)
        solver.set_termination_callback(lambda _: stop.is_set())
        return solver.solve()

    return attended("Clarabel", solve)


@cache
def require_backend(backend: str) -> None:
    """Raise ValueError unless this solver is installed, licensed, and handles cone programs."""
    import cvxpy as cp

    if backend.upper() not in cp.installed_solvers():
        if backend == "mosek":
            raise ValueError(
                "solver 'mosek' is not installed: run `pip install mosek` and get a licence "
                "from mosek.com, or use solver 'auto' or 'clarabel'"
            )
        names = ", ".join(name.lower() for name in cp.installed_solvers())
        raise ValueError(f"solver must be 'auto' or one of CVXPY's ({names}); got {backend!r}")
    # The process that only checks must not keep a floating licence from the jobs.
    x, settings = cp.Variable(2), _settings(backend, {}, MSK_IPAR_CACHE_LICENSE=0)
    try:
        cp.Problem(cp.Minimize(cp.norm(x - 1)), [x <= 0]).solve(solver=backend.upper(), **settings)
    except Exception as error:  # Each solver raises its own kind for a missing licence.
        reason = str(error).splitlines()[0]
        cause = (
            "has no valid licence" if "licen" in reason.lower() else "cannot solve cone programs"
        )
        raise ValueError(
            f"solver {backend!r} {cause} ({reason}); use solver 'auto' or 'clarabel'"
        ) from None
