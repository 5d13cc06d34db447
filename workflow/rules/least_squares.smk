LEAST_SQUARES_JOB = "seed{seed}"


rule least_squares_trials:
    output:
        table("least_squares", f"jobs/{LEAST_SQUARES_JOB}"),
    log:
        *job_logs("least_squares", LEAST_SQUARES_JOB),
    benchmark:
        timing("least_squares", LEAST_SQUARES_JOB)
    conda:
        ENVIRONMENT
    threads: lambda w: least_squares_job(w).threads()
    resources:
        **requests(least_squares_job),
    params:
        call=lambda w: least_squares_job(w).call(),
    script:
        "../scripts/trials.py"


rule least_squares_picture:
    output:
        table("least_squares", "jobs/picture"),
    log:
        *job_logs("least_squares", "picture"),
    conda:
        ENVIRONMENT
    resources:
        **requests(lambda w: least_squares_plan.picture(SETTINGS["least_squares"])),
    params:
        call=lambda w: least_squares_plan.picture(SETTINGS["least_squares"]).call(),
    script:
        "../scripts/trials.py"


rule least_squares_summary:
    input:
        jobs=expand(
            table("least_squares", "jobs/seed{seed}"), seed=SETTINGS["least_squares"]["seed"]
        ),
        picture=table("least_squares", "jobs/picture"),
    output:
        **{name: table("least_squares", name) for name in TARGETS["least_squares"].tables},
    log:
        log_file("least_squares", "summary"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: Job("experiments.least_squares.summary.summarise", {}).call(),
    script:
        "../scripts/summarise.py"
