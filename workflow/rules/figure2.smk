from kerneldro.experiments.figure2 import plan as figure2_plan

with configuration_errors():
    FIGURE2_JOBS = figure2_plan.jobs(SETTINGS["figure2"])
    if workflow.is_main_process:
        figure2_plan.check_solver(SETTINGS["figure2"])

FIGURE2_PANELS = {"a": "against_n", "b": "against_radius"}
FIGURE2_OUTPUTS = [
    expand(f"{FIGURES}/figure2{{panel}}.{{kind}}", panel=FIGURE2_PANELS, kind=["pdf", "png"]),
    f"{RESULTS}/figure2/claims.csv",
    records("figure2"),
]


rule figure2_trials:
    output:
        f"{RESULTS}/figure2/jobs/{{job}}.csv",
    log:
        f"{RESULTS}/figure2/logs/{{job}}.log",
    conda:
        ENVIRONMENT
    threads: lambda w: min(8, math.ceil(figure2_plan.seconds(FIGURE2_JOBS[w.job]) / 30))
    params:
        step=lambda w: step("figure2.trials.run", **FIGURE2_JOBS[w.job]),
    script:
        "../scripts/run_trials.py"


rule figure2_summary:
    input:
        jobs=expand(rules.figure2_trials.output, job=FIGURE2_JOBS),
    output:
        trials=f"{RESULTS}/figure2/trials.csv",
        summary=f"{RESULTS}/figure2/summary.csv",
    log:
        f"{RESULTS}/figure2/logs/summary.log",
    conda:
        ENVIRONMENT
    params:
        step=step("figure2.summary.summarise"),
    script:
        "../scripts/summarise.py"


rule figure2_claims:
    input:
        summary=rules.figure2_summary.output.summary,
    output:
        f"{RESULTS}/figure2/claims.csv",
    log:
        f"{RESULTS}/figure2/logs/claims.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=step("figure2.claims.compare"),
    script:
        "../scripts/summarise.py"


rule figure2_plot:
    input:
        summary=rules.figure2_summary.output.summary,
    output:
        multiext(f"{FIGURES}/figure2{{panel}}", ".pdf", ".png"),
    log:
        f"{RESULTS}/figure2/logs/figure2{{panel}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=lambda w: step(f"figure2.plots.{FIGURE2_PANELS[w.panel]}"),
    script:
        "../scripts/plot.py"
