from kerneldro.experiments.arks import plan as arks_plan
from kerneldro.experiments.arks.sources import CHECKSUMS

with configuration_errors():
    TRAINING = arks_plan.training(SETTINGS["arks"])
    EVALUATION = arks_plan.evaluation(SETTINGS["arks"])

IMAGES = {name: f"{RESULTS}/arks/fashion-mnist/{name}" for name in CHECKSUMS}
MODEL = f"{RESULTS}/arks/models/{{job}}.pt"
GPUS = int(SETTINGS["arks"]["device"] == "cuda")
SHOWN_MODEL, ILLUSTRATIONS = arks_plan.illustrations(SETTINGS["arks"])
TABLES["arks"] = ["headline", "summary", "trials", "images", "smoothing"]
for name, tables, caption in [
    ("errors", ["summary"], "Error against attack size for ERM, ARKS, WRM and PGD training."),
    ("certificate", ["summary"], "The estimated certificate beside the log loss under attack."),
    ("images", ["images"], "Held-out images under each perturbation."),
    ("smoothing", ["smoothing"], "A one-dimensional loss, smoothed at several bandwidths."),
]:
    PLOTS[f"arks/{name}"] = Plot(f"experiments.arks.plots.{name}", tables, caption)


rule arks_images:
    output:
        **IMAGES,
    log:
        log_file("arks", "images"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=step(Job("experiments.arks.sources.gather", {"folder": SETTINGS["arks"]["data"]})),
    script:
        "../scripts/step.py"


rule arks_train:
    input:
        data=list(IMAGES.values()),
    output:
        model=MODEL,
        history=table("arks", "models/{job}"),
    log:
        log_file("arks", "train_{job}"),
    priority: 1
    conda:
        TORCH_ENVIRONMENT
    resources:
        mem_mb=memory(lambda w: TRAINING[w.job]),
        runtime=minutes(lambda w: TRAINING[w.job]),
        gpu=GPUS,
    params:
        step=lambda w: step(TRAINING[w.job]),
    script:
        "../scripts/step.py"


rule arks_attack:
    input:
        data=list(IMAGES.values()),
        model=MODEL,
        source=lambda w: MODEL.format(job=arks_plan.source_of(w.job)),
    output:
        table("arks", "attacks/{job}"),
    log:
        log_file("arks", "attack_{job}"),
    conda:
        TORCH_ENVIRONMENT
    resources:
        mem_mb=memory(lambda w: EVALUATION[w.job]),
        runtime=minutes(lambda w: EVALUATION[w.job]),
        gpu=GPUS,
    params:
        step=lambda w: step(EVALUATION[w.job]),
    script:
        "../scripts/step.py"


rule arks_illustrations:
    input:
        data=list(IMAGES.values()),
        model=MODEL.format(job=SHOWN_MODEL),
        source=MODEL.format(job=arks_plan.source_of(SHOWN_MODEL)),
    output:
        **{name: table("arks", name) for name in ["images", "smoothing"]},
    log:
        log_file("arks", "illustrations"),
    localrule: True
    conda:
        TORCH_ENVIRONMENT
    params:
        step=step(ILLUSTRATIONS),
    script:
        "../scripts/step.py"


rule arks_summary:
    input:
        jobs=[table("arks", f"attacks/{name}") for name in EVALUATION],
    output:
        **{name: table("arks", name) for name in ["headline", "summary", "trials"]},
    log:
        log_file("arks", "summary"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=step(Job("experiments.arks.summary.summarise", {})),
    script:
        "../scripts/step.py"
