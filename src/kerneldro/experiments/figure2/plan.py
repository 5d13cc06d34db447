"""Divide the grid into jobs."""

from itertools import product

from kerneldro.runner.planning import MOST_JOBS, Job, pooling, refuse_past
from kerneldro.runner.settings import Settings, number_label
from kerneldro.solvers.cvxpy_bridge import require_backend

MOST_SOLVES = 20_000_000


def jobs(settings: Settings) -> dict[str, Job]:
    """A job's name and settings ignore the other jobs, so that a wider grid reuses it."""
    etas = settings["eta"]
    width = len(etas) if settings["etas_per_job"] == "all" else settings["etas_per_job"]
    groups = [etas[start : start + width] for start in range(0, len(etas), width)]
    axes = [settings[name] for name in ("B", "d", "n", "seed")]
    cells = len(axes[0]) * len(axes[1]) * len(axes[2]) * len(axes[3])
    refuse_past("figure2", "jobs", cells * len(groups), MOST_JOBS)
    refuse_past("figure2", "solves", cells * len(etas) * settings["trials"], MOST_SOLVES)
    plan = {}
    for bound, d, n, seed, group in product(*axes, groups):
        span = "-".join(number_label(eta) for eta in sorted({group[0], group[-1]}))
        radii = "all" if settings["etas_per_job"] == "all" else span
        job = {
            "bound": bound,
            "d": d,
            "n": n,
            "etas": group,
            "seed": seed,
            "trials": settings["trials"],
            "solver": settings["solver"],
        }
        name = f"B{number_label(bound)}_d{d}_n{n}_eta{radii}_seed{seed}"
        plan[name] = Job(
            "experiments.figure2.trials.run", job, _seconds(job), _megabytes(job), parallel=True
        )
    return plan


def summary(plan: dict[str, Job]) -> Job:
    rows = sum(job.settings["trials"] * (len(job.settings["etas"]) + 1) for job in plan.values())
    return pooling("experiments.figure2.summary.summarise", rows)


def check_solver(settings: Settings) -> None:
    if settings["solver"] != "auto":
        require_backend(settings["solver"])


def _seconds(job: Settings) -> float:
    """Three or more times what `benchmarks/job_costs.py` measures."""
    n, radii = job["n"], len(job["etas"])
    if job["solver"] != "auto":
        return float(job["trials"] * radii * (0.02 + (n / 250) ** 2 + (n / 500) ** 3))
    # In few dimensions the Gram matrix is singular, and each radius takes interior-point steps.
    overhead = 0.01 + job["d"] / 2500 if job["d"] > 3 else 0.05 + n / 600
    return float(job["trials"] * max(1, radii / 13) * (overhead + (n / 1000) ** 2))


def _megabytes(job: Settings) -> float:
    matrices = 6 if job["solver"] == "auto" else 40
    gram = 8e-6 * (2 * job["n"]) ** 2
    return float(matrices * gram + 1e-3 * job["trials"] * (len(job["etas"]) + 1))
