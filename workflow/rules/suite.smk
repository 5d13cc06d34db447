with configuration_errors():
    SUITE_JOBS = suite_plan.jobs(SETTINGS["suite"], SETTINGS["suite_variants"])

SUITE_JOB = "{problem}/{method}_seed{seed}"
SUITE_TABLE = f"jobs/{SUITE_JOB}"

# A study of that name takes the suite's place.
if TARGETS["suite"].kind == "suite":

    rule:
        name:
            "suite.all_trials"
        output:
            table("suite", SUITE_TABLE),
        log:
            *job_logs("suite", SUITE_JOB),
        benchmark:
            timing("suite", SUITE_JOB)
        wildcard_constraints:
            problem="[^/]+",
        priority: lambda w: round(suite_job(w).seconds)
        conda:
            ENVIRONMENT
        threads: lambda w: suite_job(w).threads()
        resources:
            **requests(suite_job),
        params:
            call=lambda w: suite_job(w).call(),
        script:
            "../scripts/trials.py"

    rule:
        name:
            "suite.summary"
        input:
            jobs=[
                table("suite", SUITE_TABLE.format(problem=problem, method=name, seed=seed))
                for problem, name, seed in SUITE_JOBS
            ],
        output:
            **{name: table("suite", name) for name in TARGETS["suite"].tables},
        log:
            log_file("suite", "summary"),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            call=lambda w: Job("experiments.suite.summary.summarise", {}).call(),
        script:
            "../scripts/summarise.py"

    rule suite:
        input:
            products("suite"),
        localrule: True
