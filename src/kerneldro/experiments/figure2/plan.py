"""Divide the grid into jobs."""

from itertools import product

from kerneldro.cvxpy_bridge import require_backend
from kerneldro.experiments.config import Settings, number_label

MOST_JOBS = 50_000
MOST_SOLVES = 20_000_000


def jobs(settings: Settings) -> dict[str, Settings]:
    """Map each job's name to its arguments. A job's name and arguments ignore the other jobs."""
    etas = settings["eta"]
    width = len(etas) if settings["etas_per_job"] == "all" else settings["etas_per_job"]
    groups = [etas[start : start + width] for start in range(0, len(etas), width)]
    axes = [settings[name] for name in ("B", "d", "n", "seed")]
    cells = len(axes[0]) * len(axes[1]) * len(axes[2]) * len(axes[3])
    for size, most, what in [
        (cells * len(groups), MOST_JOBS, "jobs"),
        (cells * len(etas) * settings["trials"], MOST_SOLVES, "solves"),
    ]:
        if size > most:
            raise ValueError(
                f"figure2 asks for {size:,} {what}, and the limit is {most:,}. "
                "Split the grid over several outdirs."
            )
    plan = {}
    for bound, d, n, seed, group in product(*axes, groups):
        span = "-".join(number_label(eta) for eta in sorted({group[0], group[-1]}))
        radii = "all" if settings["etas_per_job"] == "all" else span
        plan[f"B{number_label(bound)}_d{d}_n{n}_eta{radii}_seed{seed}"] = {
            "bound": bound,
            "d": d,
            "n": n,
            "etas": group,
            "seed": seed,
            "trials": settings["trials"],
            "solver": settings["solver"],
        }
    return plan


def check_solver(settings: Settings) -> None:
    if settings["solver"] != "auto":
        require_backend(settings["solver"])


def seconds(job: Settings) -> float:
    """A generous estimate of a job's run time on one core."""
    n, radii = job["n"], len(job["etas"])
    if job["solver"] != "auto":
        return float(job["trials"] * radii * (0.02 + (n / 250) ** 2 + (n / 500) ** 3))
    # In few dimensions the Gram matrix is singular, and each radius takes interior-point steps.
    effort = 1 if job["d"] > 3 else 10
    return float(job["trials"] * effort * (0.005 + (n / 1500) ** 2 + (n / 900) ** 3))


def megabytes(job: Settings) -> int:
    """A generous estimate of one worker's peak memory."""
    matrices = 6 if job["solver"] == "auto" else 40
    gram = 8e-6 * (2 * job["n"]) ** 2
    return int(300 + matrices * gram + 1e-3 * job["trials"] * (len(job["etas"]) + 1))
