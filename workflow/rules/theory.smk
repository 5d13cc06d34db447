from kerneldro.experiments.theory import plan as theory_plan

with configuration_errors():
    STUDIES = theory_plan.jobs(SETTINGS["theory"])

JOBS["theory"] = {name: job for jobs in STUDIES.values() for name, job in jobs.items()}
TABLES["theory"] = [*STUDIES, *(f"{study}_trials" for study in STUDIES)]
PLOTS["theory/coverage"] = Plot(
    "experiments.theory.plots.coverage",
    ["coverage", "terms"],
    "How often the MMD ball holds the true law, what radius would do, and Theorem 3.1's two terms.",
)
for study, caption in {
    "thesis": "ERM and MMD-DRO as the hypothesis class grows around a fixed best loss.",
    "off_centre": "Where DRO loses: Figure 2(b) with the mean of z moved off zero.",
    "balls": "The three balls against sample size, each beside its bound.",
    "shift": "ERM and DRO as the test law moves, with the radius widened by the shift.",
}.items():
    PLOTS[f"theory/{study}"] = Plot(f"experiments.theory.plots.{study}", [study], caption)


rule theory_summary:
    input:
        jobs=lambda w: job_tables("theory", STUDIES[w.study]),
    output:
        summary=table("theory", "{study}"),
        trials=table("theory", "{study}_trials"),
    log:
        log_file("theory", "summary_{study}"),
    wildcard_constraints:
        study="|".join(STUDIES),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=lambda w: step(Job("experiments.theory.summary.summarise", {"study": w.study})),
    script:
        "../scripts/step.py"
