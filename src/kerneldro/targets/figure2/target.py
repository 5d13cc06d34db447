"""The target `figure2`: its grid of jobs, its tables and its figures."""

import math
from itertools import product

from kerneldro.numerics.cvxpy_bridge import require_backend
from kerneldro.pipeline.planning import MOST_JOBS, Job, pooling, refuse_past
from kerneldro.pipeline.settings import Settings, number_label
from kerneldro.pipeline.target import Kind, Plot, Rule, Target, pooled, tables

MOST_SOLVES = 20_000_000
# A job solves all the radii of a sample, unless etas_per_job splits them.
TRIALS = Rule.of_trials("figure2_trials", "B{B}_d{d}_n{n}_eta{eta}_seed{seed}")
SUMMARY = Rule("figure2_summary", Kind.SUMMARY, tables("claims", "summary", "trials"), "summary")
PLOTS = [
    Plot(
        "figure2a",
        "targets.figure2.plots.against_n",
        ["summary"],
        "Figure 2(a) of Zeng and Lam (2022): the excess risk of ERM and MMD-DRO against n.",
    ),
    Plot(
        "figure2b",
        "targets.figure2.plots.against_radius",
        ["summary"],
        "Figure 2(b): the excess risk against the radius, and the share of exact zeros.",
    ),
]


def target(settings: Settings) -> Target:
    # The longest go first, so that no core waits for one at the end.
    trials = [
        TRIALS.step("figure2", own, priority=int(n), B=B, d=d, n=n, eta=eta, seed=seed)
        for (B, d, n, seed, eta), own in jobs(settings).items()
    ]
    return Target(
        "figure2",
        {"figure2": settings},
        [*trials, SUMMARY.step("figure2", _summary(settings), pooled(trials))],
        summaries=["claims", "summary"],
        other_tables=["trials"],
        plots=PLOTS,
        headline="targets.figure2.headline.lines",
        references=["zeng2022", "zhu2021"],
        preflight=lambda: _check_solver(settings),
    )


def _groups(settings: Settings) -> dict[str, list[float]]:
    """Return the radii that share a job, by their name in its path."""
    etas, width = settings["eta"], settings["etas_per_job"]
    if width == "all":
        return {"all": etas}
    groups = [etas[start : start + width] for start in range(0, len(etas), width)]
    return {"-".join(number_label(eta) for eta in sorted({g[0], g[-1]})): g for g in groups}


def _grid(settings: Settings) -> dict[str, list[str]]:
    """Return each wildcard's values.

    A job ignores the other jobs, so that a wider grid reuses it.
    """
    axes = {
        name: [number_label(value) for value in settings[name]] for name in ("B", "d", "n", "seed")
    }
    cells, groups = math.prod(map(len, axes.values())), _groups(settings)
    refuse_past("figure2", "jobs", cells * len(groups), MOST_JOBS)
    refuse_past("figure2", "solves", cells * len(settings["eta"]) * settings["trials"], MOST_SOLVES)
    return axes | {"eta": list(groups)}


def job(settings: Settings, B: str, d: str, n: str, eta: str, seed: str) -> Job:
    arguments = {
        "bound": float(B),
        "d": int(d),
        "n": int(n),
        "etas": _groups(settings)[eta],
        "seed": int(seed),
        "trials": settings["trials"],
        "solver": settings["solver"],
    }
    return Job(
        "targets.figure2.trials.run",
        arguments,
        _seconds(arguments),
        _megabytes(arguments),
        parallel=True,
        trials=settings["trials"],
    )


def jobs(settings: Settings) -> dict[tuple[str, ...], Job]:
    """Return the jobs by their wildcards (B, d, n, seed, eta)."""
    axes = _grid(settings)
    return {
        cell: job(settings, **dict(zip(axes, cell, strict=True)))
        for cell in product(*axes.values())
    }


def _summary(settings: Settings) -> Job:
    cells = math.prod(len(settings[name]) for name in ("B", "d", "n", "seed"))
    rows = cells * settings["trials"] * (len(settings["eta"]) + len(_groups(settings)))
    return pooling("targets.figure2.summary.summarise", rows)


def _check_solver(settings: Settings) -> None:
    if settings["solver"] != "auto":
        require_backend(settings["solver"])


def _seconds(job: Settings) -> float:
    """Estimate a job's seconds, at about twice or more what `benchmarks/job_costs.py` measures."""
    n, radii = job["n"], len(job["etas"])
    if job["solver"] != "auto":
        return float(job["trials"] * radii * (0.02 + (n / 250) ** 2 + (n / 500) ** 3))
    # In few dimensions the Gram matrix is singular, and a radius may take interior-point steps.
    overhead = 0.01 + job["d"] / 2500 if job["d"] > 3 else 0.05 + n / 600
    return float(job["trials"] * max(1, radii / 13) * (overhead + (n / 1000) ** 2))


def _megabytes(job: Settings) -> float:
    matrices = 6 if job["solver"] == "auto" else 40
    gram = 8e-6 * (2 * job["n"]) ** 2
    return float(matrices * gram + 1e-3 * job["trials"] * (len(job["etas"]) + 1))
