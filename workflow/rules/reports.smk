# What every target leaves for a reader.


rule plot:
    input:
        unpack(
            lambda w: {name: table(PLOTS[w.figure][0], name) for name in PLOTS[w.figure][1].tables}
        ),
    output:
        pdf=f"{FIGURES}/{{figure}}.pdf",
        caption=f"{FIGURES}/{{figure}}.txt",
        png=report(
            f"{FIGURES}/{{figure}}.png",
            caption="../report/figure.rst",
            category=lambda wildcards: PLOTS[wildcards.figure][0],
            labels=lambda wildcards: {"result": wildcards.figure.split("/")[-1]},
        ),
    log:
        f"{RESULTS}/logs/{{figure}}.log",
    wildcard_constraints:
        figure="|".join(PLOTS),
    # A figure takes longer than the jobs that could run beside it.
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: plot_job(w).call(),
        caption=lambda w: PLOTS[w.figure][1].caption,
    script:
        "../scripts/plot.py"


for target, described in TARGETS.items():

    rule:
        # No study has a dot in its name.
        name:
            f"latex.{target}"
        input:
            **{name: table(target, name) for name in described.summaries},
        output:
            **{name: f"{RESULTS}/{target}/{name}.tex" for name in described.latex},
        log:
            log_file(target, "latex"),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            call=latex_call(described.kind),
        script:
            "../scripts/summarise.py"


rule record:
    input:
        table_paths=lambda w: [table(w.target, name) for name in TARGETS[w.target].tables],
        picture_paths=lambda w: [f"{FIGURES}/{name}.png" for name in TARGETS[w.target].plots],
        caption_paths=lambda w: [f"{FIGURES}/{name}.txt" for name in TARGETS[w.target].plots],
    output:
        config=f"{RESULTS}/{{target}}/config.yaml",
        versions=f"{RESULTS}/{{target}}/versions.yaml",
        references=f"{RESULTS}/{{target}}/references.bib",
        headline=f"{RESULTS}/{{target}}/headline.txt",
        overview=report(
            f"{RESULTS}/{{target}}/overview.html",
            caption="../report/overview.rst",
            category="{target}",
            labels={"result": "the page"},
        ),
    log:
        log_file("{target}", "record"),
    wildcard_constraints:
        target="|".join(TARGETS),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: record_job(w).call(),
    script:
        "../scripts/summarise.py"
