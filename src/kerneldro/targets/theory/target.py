"""The target `theory`: each theorem's experiment, divided into jobs."""

from itertools import product

from kerneldro.pipeline.planning import MOST_JOBS, Job, refuse_past
from kerneldro.pipeline.settings import Settings, number_label
from kerneldro.pipeline.target import Kind, Plot, Rule, Target, cited, pooled, tables

#: The hypothesis class on which Theorem 3.1's terms are shown.
TERMS_FEATURES = 1000
EXPERIMENTS = ["coverage", "terms", "thesis", "off_centre", "balls", "shift", "whole_box"]
TRIALS = Rule.of_trials("theory_trials", "{experiment}_{setting}_seed{seed}")
SUMMARY = Rule(
    "theory_summary",
    Kind.SUMMARY,
    tables(summary="{experiment}", trials="{experiment}_trials"),
    "summary_{experiment}",
    is_local=True,
)
CAPTIONS = {
    "coverage": "How often the MMD ball holds the true distribution, and Theorem 3.1's two terms.",
    "thesis": "ERM and MMD-DRO as the hypothesis class grows around a fixed best loss.",
    "off_centre": "Where DRO loses: Figure 2(b) with the mean of z moved off zero.",
    "balls": "The three balls against sample size, each beside its bound.",
    "shift": "ERM and DRO as the test distribution moves, with the radius widened by the shift.",
    "whole_box": "How often the value bounds the risk, on sampled points and on the whole box.",
}
PLOTS = [
    Plot(
        f"theory/{name}",
        f"targets.theory.plots.{name}",
        [name] + ["terms"] * (name == "coverage"),
        caption,
    )
    for name, caption in CAPTIONS.items()
]


def target(settings: Settings) -> Target:
    steps, planned = [], jobs(settings)
    for name in EXPERIMENTS:
        trials = [
            TRIALS.step("theory", job, experiment=name, setting=setting, seed=seed)
            for (experiment, setting, seed), job in planned.items()
            if experiment == name
        ]
        summary = Job("targets.theory.summary.summarise", {"experiment": name})
        steps += [*trials, SUMMARY.step("theory", summary, pooled(trials), experiment=name)]
    return Target(
        "theory",
        {"theory": settings},
        steps,
        summaries=EXPERIMENTS,
        other_tables=[f"{name}_trials" for name in EXPERIMENTS],
        plots=PLOTS,
        headline="targets.theory.headline.lines",
        references=["zeng2022", *cited(["mmd", "wasserstein", "chi2"])],
    )


def jobs(settings: Settings) -> dict[tuple[str, ...], Job]:
    """Return the jobs by (experiment, setting, seed), as their paths spell them."""
    trials, delta, n = settings["trials"], settings["delta"], settings["n"]
    box = {"d": settings["d"], "bandwidth": settings["bandwidth"]}
    kernel_class = {**box, "n": n, "delta": delta, "norm": settings["norm"]}
    # Each part is (name, arguments, seconds a trial, megabytes).
    parts: dict[str, list[tuple[str, Settings, float, float]]] = {
        "coverage": [
            (f"n{size}", {**box, "n": size}, 1e-3 + 2e-8 * size**2, 50)
            for size in settings["coverage_n"]
        ],
        "terms": [("all", {**kernel_class, "m": TERMS_FEATURES}, 0.05, 50)],
        "thesis": [
            (
                f"m{m}",
                {**kernel_class, "m": m},
                3e-3 + 1e-8 * m**2 + 1e-9 * m**3 / trials,
                5e-5 * m**2,
            )
            for m in settings["thesis_m"]
        ],
        "off_centre": [
            (
                f"mu{number_label(mu)}",
                {"d": settings["d"], "n": n, "mu": mu, "etas": settings["off_centre_eta"]},
                0.1 + (n / 500) ** 3,
                2e-4 * n**2,
            )
            for mu in settings["off_centre_mu"]
        ],
        "balls": [
            (ball, {"ball": ball, "sizes": sizes, "delta": delta}, 0.05 * len(sizes), 0)
            for ball, sizes in [
                ("mmd", settings["balls_n"]),
                ("wasserstein", settings["balls_n"]),
                ("chi2", sorted({*settings["balls_n"], *settings["chi2_n"]})),
            ]
        ],
        "whole_box": [
            (
                f"n{size}",
                {
                    **box,
                    "d": settings["whole_box_d"],
                    "n": size,
                    "extra": settings["whole_box_extra"],
                    "delta": delta,
                    "trials": min(trials, settings["whole_box_trials"]),
                },
                4.0 ** (min(settings["whole_box_d"], 5) - 2)
                * min(1, settings["whole_box_trials"] / trials),
                300,
            )
            for size in settings["whole_box_n"]
        ],
        "shift": [
            (
                "all",
                {"n": settings["shift_n"], "shifts": settings["shift"], "delta": delta},
                0.02 * len(settings["shift"]),
                0,
            )
        ],
    }
    refuse_past("theory", "jobs", len(settings["seed"]) * sum(map(len, parts.values())), MOST_JOBS)
    return {
        (experiment, name, str(seed)): Job(
            f"targets.theory.{experiment}.run",
            {"trials": trials, **job, "seed": seed},
            cost * trials,
            memory,
            trials=job.get("trials", trials),
        )
        for experiment, listed in parts.items()
        for (name, job, cost, memory), seed in product(listed, settings["seed"])
    }
