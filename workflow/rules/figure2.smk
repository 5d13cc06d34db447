with configuration_errors():
    FIGURE2_GRID = figure2_plan.grid(SETTINGS["figure2"])
    if workflow.is_main_process:
        figure2_plan.check_solver(SETTINGS["figure2"])

# A job solves all the radii of a sample, unless etas_per_job splits them.
FIGURE2_JOB = "B{B}_d{d}_n{n}_eta{eta}_seed{seed}"


rule figure2_trials:
    output:
        table("figure2", f"jobs/{FIGURE2_JOB}"),
    log:
        *job_logs("figure2", FIGURE2_JOB),
    benchmark:
        timing("figure2", FIGURE2_JOB)
    # The longest go first, so that no core waits for one at the end.
    priority: lambda w: int(w.n)
    conda:
        ENVIRONMENT
    threads: lambda w: figure2_job(w).threads()
    resources:
        **requests(figure2_job),
    params:
        call=lambda w: figure2_job(w).call(),
    script:
        "../scripts/trials.py"


rule figure2_summary:
    input:
        jobs=expand(table("figure2", f"jobs/{FIGURE2_JOB}"), **FIGURE2_GRID),
    output:
        **{name: table("figure2", name) for name in TARGETS["figure2"].tables},
    log:
        log_file("figure2", "summary"),
    benchmark:
        timing("figure2", "summary")
    conda:
        ENVIRONMENT
    resources:
        **requests(lambda w: figure2_plan.summary(SETTINGS["figure2"])),
    params:
        call=lambda w: figure2_plan.summary(SETTINGS["figure2"]).call(),
    script:
        "../scripts/summarise.py"
