from kerneldro.experiments.own_data import plan as own_data_plan

with configuration_errors():
    JOBS["own_data"] = own_data_plan.jobs(SETTINGS["own_data"])

FINAL_FIT = own_data_plan.final_fit(SETTINGS["own_data"])
JOB_INPUTS["own_data"] = {"data": table("own_data", "data")}
TABLES["own_data"] = ["notes", "summary", "by_radius", "coefficients", "worst_rows", "trials"]
PLOTS["own_data/test_loss"] = Plot(
    "experiments.own_data.plots.against_radius",
    ["summary", "by_radius", "notes"],
    "Test loss against the radius, and at the radius that each split chose on its training rows.",
)


rule own_data_read:
    output:
        **{name: table("own_data", name) for name in ["data", "features", "notes"]},
    log:
        log_file("own_data", "read"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=step(own_data_plan.reading(SETTINGS["own_data"])),
        contents=lambda _: own_data_plan.fingerprints(SETTINGS["own_data"]),
    script:
        "../scripts/step.py"


rule own_data_fit:
    input:
        data=table("own_data", "data"),
        features=table("own_data", "features"),
    output:
        **{name: table("own_data", name) for name in ["coefficients", "worst_rows"]},
    log:
        log_file("own_data", "fit"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(lambda _: FINAL_FIT),
        runtime=minutes(lambda _: FINAL_FIT),
    params:
        step=step(FINAL_FIT),
    script:
        "../scripts/step.py"


rule own_data_summary:
    input:
        jobs=job_tables("own_data", JOBS["own_data"]),
    output:
        **{name: table("own_data", name) for name in ["summary", "by_radius", "trials"]},
    log:
        log_file("own_data", "summary"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=step(Job("experiments.own_data.summary.summarise", {})),
    script:
        "../scripts/step.py"
