# One rule for each kind of step. Each target describes its own: see pipeline/target.py.

for described in SCHEDULE.rules.values():

    rule:
        name:
            described.name
        input:
            unpack(of_step(described, SCHEDULE.inputs)),
        output:
            **outputs(described),
        log:
            SCHEDULE.path(f"{described.folder}/logs/{described.stem}.log"),
        benchmark:
            SCHEDULE.path(f"{described.folder}/benchmarks/{described.stem}.tsv")
        wildcard_constraints:
            **SCHEDULE.constraints(described),
        priority: of_step(described, lambda step: step.priority)
        localrule: described.is_local
        conda:
            str(ROOT / "envs" / ("arks.yaml" if described.needs_torch else "kerneldro.yaml"))
        threads: of_step(described, SCHEDULE.threads)
        resources:
            **requests(described),
        params:
            step=of_step(described, SCHEDULE.packed),
            caption=lambda wildcards: CAPTIONS.get(wildcards.get("figure"), ""),
        script:
            "../scripts/job.py"
