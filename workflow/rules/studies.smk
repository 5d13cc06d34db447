with configuration_errors():
    STUDY_JOBS = {
        name: studies.jobs(name, study, SETTINGS["inspected"][name])
        for name, study in SETTINGS["studies"].items()
    }

STUDY_JOB = "{parameters}/n{n}_{ball}_seed{seed}"


rule study_trials:
    output:
        table("{study}", f"jobs/{STUDY_JOB}"),
    log:
        *job_logs("{study}", STUDY_JOB),
    benchmark:
        timing("{study}", STUDY_JOB)
    wildcard_constraints:
        study="|".join(STUDY_JOBS),
        parameters="[^/]+",
    conda:
        ENVIRONMENT
    threads: lambda w: study_job(w).threads()
    resources:
        **requests(study_job),
    params:
        call=lambda w: study_job(w).call(),
    script:
        "../scripts/trials.py"


rule study_summary:
    input:
        jobs=study_job_tables,
    output:
        **{name: table("{study}", name) for name in ["summary", "chosen", "decisions", "trials"]},
    log:
        log_file("{study}", "summary"),
    benchmark:
        timing("{study}", "summary")
    wildcard_constraints:
        study="|".join(STUDY_JOBS),
    conda:
        ENVIRONMENT
    resources:
        **requests(study_summary_job),
    params:
        call=lambda w: study_summary_job(w).call(),
    script:
        "../scripts/summarise.py"


for pooled, function in {
    "metrics": "summary.metrics",
    "outcomes": "outcomes.outcomes",
    "backtest": "outcomes.backtest",
}.items():

    rule:
        name:
            f"study.{pooled}"
        input:
            jobs=study_job_tables,
        output:
            table("{study}", pooled),
        log:
            log_file("{study}", pooled),
        wildcard_constraints:
            study="|".join(STUDY_JOBS),
        conda:
            ENVIRONMENT
        resources:
            **requests(study_summary_job),
        params:
            call=study_pooling_call(function),
        script:
            "../scripts/summarise.py"


rule study_claims:
    input:
        **{name: table("{study}", name) for name in ["summary", "chosen", "decisions"]},
    output:
        table("{study}", "claims"),
    log:
        log_file("{study}", "claims"),
    wildcard_constraints:
        study="|".join(STUDY_JOBS),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: Job("experiments.portfolio_claims.compare", {}).call(),
    script:
        "../scripts/summarise.py"
