from kerneldro.assembly.targets import THEORY

with configuration_errors():
    THEORY_JOBS = theory_plan.jobs(SETTINGS["theory"])

THEORY_JOB = "{experiment}_{setting}_seed{seed}"


rule theory_trials:
    output:
        table("theory", f"jobs/{THEORY_JOB}"),
    log:
        *job_logs("theory", THEORY_JOB),
    benchmark:
        timing("theory", THEORY_JOB)
    wildcard_constraints:
        experiment="|".join(THEORY),
    conda:
        ENVIRONMENT
    resources:
        **requests(theory_job),
    params:
        call=lambda w: theory_job(w).call(),
    script:
        "../scripts/trials.py"


rule theory_summary:
    input:
        jobs=lambda w: [
            table(
                "theory",
                f"jobs/{THEORY_JOB}".format(experiment=experiment, setting=setting, seed=seed),
            )
            for experiment, setting, seed in THEORY_JOBS
            if experiment == w.experiment
        ],
    output:
        summary=table("theory", "{experiment}"),
        trials=table("theory", "{experiment}_trials"),
    log:
        log_file("theory", "summary_{experiment}"),
    wildcard_constraints:
        experiment="|".join(THEORY),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: Job(
            "experiments.theory.summary.summarise", {"experiment": w.experiment}
        ).call(),
    script:
        "../scripts/summarise.py"
