from kerneldro.experiments.figure2 import plan as figure2_plan

with configuration_errors():
    JOBS["figure2"] = figure2_plan.jobs(SETTINGS["figure2"])
    if workflow.is_main_process:
        figure2_plan.check_solver(SETTINGS["figure2"])

FIGURE2_SUMMARY = figure2_plan.summary(JOBS["figure2"])
TABLES["figure2"] = ["claims", "summary", "trials"]
PLOTS["figure2a"] = Plot(
    "experiments.figure2.plots.against_n",
    ["summary"],
    "Figure 2(a) of Zeng and Lam (2022): the excess risk of ERM and MMD-DRO against sample size.",
)
PLOTS["figure2b"] = Plot(
    "experiments.figure2.plots.against_radius",
    ["summary"],
    "Figure 2(b): the excess risk against the radius, and the share of trials at exactly zero.",
)


rule figure2_summary:
    input:
        jobs=job_tables("figure2", JOBS["figure2"]),
    output:
        trials=table("figure2", "trials"),
        summary=table("figure2", "summary"),
        claims=table("figure2", "claims"),
    log:
        log_file("figure2", "summary"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(lambda _: FIGURE2_SUMMARY),
        runtime=minutes(lambda _: FIGURE2_SUMMARY),
    params:
        step=step(FIGURE2_SUMMARY),
    script:
        "../scripts/step.py"
