# The rules that serve every experiment. Include this file after theirs.


wildcard_constraints:
    job="[^/]+",
    target="|".join(TABLES),
    figure="|".join(PLOTS),


rule trials:
    input:
        unpack(lambda w: JOB_INPUTS.get(w.target, {})),
    output:
        table("{target}", "jobs/{job}"),
    log:
        log_file("{target}", "{job}"),
    conda:
        ENVIRONMENT
    threads: lambda w: job_of(w).threads()
    resources:
        mem_mb=memory(job_of),
        runtime=minutes(job_of),
    params:
        step=lambda w: step(job_of(w)),
    script:
        "../scripts/step.py"


rule plot:
    input:
        unpack(lambda w: {n: table(PLOTS[w.figure].target, n) for n in PLOTS[w.figure].tables}),
    output:
        pdf=f"{FIGURES}/{{figure}}.pdf",
        png=report(
            f"{FIGURES}/{{figure}}.png",
            caption="../report/figure.rst",
            category=lambda wildcards: PLOTS[wildcards.figure].target,
            labels=lambda wildcards: {"result": wildcards.figure.split("/")[-1]},
        ),
    log:
        f"{RESULTS}/logs/{{figure}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=lambda w: step(Job(PLOTS[w.figure].function, {})),
        caption=lambda w: PLOTS[w.figure].caption,
    script:
        "../scripts/step.py"


rule record:
    input:
        lambda w: final_tables(w.target),
    output:
        config=f"{RESULTS}/{{target}}/config.yaml",
        versions=f"{RESULTS}/{{target}}/versions.yaml",
        overview=report(
            f"{RESULTS}/{{target}}/overview.html",
            caption="../report/overview.rst",
            category="{target}",
            labels={"result": "tables, settings, versions"},
        ),
    log:
        log_file("{target}", "record"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=lambda w: step(
            Job("reporting.overview.record", {"target": w.target, "settings": SETTINGS[w.target]})
        ),
    script:
        "../scripts/step.py"
