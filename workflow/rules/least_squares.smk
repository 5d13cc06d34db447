from kerneldro.experiments.least_squares import plan as least_squares_plan

JOBS["least_squares"] = least_squares_plan.jobs(SETTINGS["least_squares"])
TABLES["least_squares"] = ["summary", "trials", "picture"]
PLOTS["least_squares/shift"] = Plot(
    "experiments.least_squares.plots.against_shift",
    ["summary"],
    "Uncertain least squares: the test loss of ERM, Kernel DRO and the worst-case solution.",
)
PLOTS["least_squares/majorant"] = Plot(
    "experiments.least_squares.plots.majorant",
    ["picture"],
    "The loss at one Kernel DRO solution, its kernel majorant, and the worst-case weights.",
)


rule least_squares_summary:
    input:
        jobs=job_tables("least_squares", [j for j in JOBS["least_squares"] if j != "picture"]),
        picture=job_tables("least_squares", ["picture"]),
    output:
        **{name: table("least_squares", name) for name in TABLES["least_squares"]},
    log:
        log_file("least_squares", "summary"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=step(Job("experiments.least_squares.summary.summarise", {})),
    script:
        "../scripts/step.py"
