with configuration_errors():
    FINAL_FIT = own_data_plan.final_fit(SETTINGS["own_data"])

OWN_DATA_JOB = "{ball}_seed{seed}"


rule own_data_read:
    output:
        **{name: table("own_data", name) for name in ["data", "features", "notes"]},
    log:
        log_file("own_data", "read"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: own_data_plan.reading(SETTINGS["own_data"]).call(),
    script:
        "../scripts/prepare.py"


rule own_data_trials:
    input:
        data=table("own_data", "data"),
    output:
        table("own_data", f"jobs/{OWN_DATA_JOB}"),
    log:
        *job_logs("own_data", OWN_DATA_JOB),
    benchmark:
        timing("own_data", OWN_DATA_JOB)
    conda:
        ENVIRONMENT
    threads: lambda w: own_data_job(w).threads()
    resources:
        **requests(own_data_job),
    params:
        call=lambda w: own_data_job(w).call(),
    script:
        "../scripts/trials.py"


rule own_data_fit:
    input:
        data=table("own_data", "data"),
        features=table("own_data", "features"),
    output:
        **{name: table("own_data", name) for name in ["coefficients", "worst_rows"]},
    log:
        *job_logs("own_data", "fit"),
    benchmark:
        timing("own_data", "fit")
    conda:
        ENVIRONMENT
    resources:
        **requests(lambda w: FINAL_FIT),
    params:
        call=lambda w: FINAL_FIT.call(),
    script:
        "../scripts/trials.py"


rule own_data_summary:
    input:
        jobs=expand(
            table("own_data", f"jobs/{OWN_DATA_JOB}"), **own_data_plan.grid(SETTINGS["own_data"])
        ),
    output:
        **{name: table("own_data", name) for name in ["summary", "by_radius", "groups", "trials"]},
    log:
        log_file("own_data", "summary"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: Job("experiments.own_data.summary.summarise", {}).call(),
    script:
        "../scripts/summarise.py"
