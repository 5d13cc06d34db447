from kerneldro.experiments.arks.sources import CHECKSUMS

with configuration_errors():
    TRAINING = arks_plan.training(SETTINGS["arks"])
    EVALUATION = arks_plan.evaluation(SETTINGS["arks"])

IMAGES = {name: f"{RESULTS}/arks/fashion-mnist/{name}" for name in CHECKSUMS}
MODELS = f"{RESULTS}/arks/models"
TRANSFERRED = f"{RESULTS}/arks/attacks/transferred_seed{{seed}}.pt"
TRANSFER = arks_plan.transfer(SETTINGS["arks"])
GPUS = int(SETTINGS["arks"]["device"] == "cuda")
SHOWN_MODEL, ILLUSTRATIONS = arks_plan.illustrations(SETTINGS["arks"])


rule arks_images:
    output:
        **IMAGES,
    log:
        log_file("arks", "images"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: Job(
            "experiments.arks.sources.gather", {"folder": SETTINGS["arks"]["data"]}
        ).call(),
    script:
        "../scripts/prepare.py"


rule arks_train:
    input:
        data=list(IMAGES.values()),
    output:
        model=f"{MODELS}/{{model}}_seed{{seed}}.pt",
        history=table("arks", "models/{model}_seed{seed}"),
    log:
        *job_logs("arks", "train_{model}_seed{seed}"),
    benchmark:
        timing("arks", "train_{model}_seed{seed}")
    priority: 1
    conda:
        TORCH_ENVIRONMENT
    resources:
        **requests(arks_training_job),
        gpu=GPUS,
    params:
        call=lambda w: arks_training_job(w).call(),
    script:
        "../scripts/trials.py"


rule arks_transfer:
    input:
        data=list(IMAGES.values()),
        source=f"{MODELS}/source_seed{{seed}}.pt",
    output:
        TRANSFERRED,
    log:
        *job_logs("arks", "transfer_seed{seed}"),
    benchmark:
        timing("arks", "transfer_seed{seed}")
    conda:
        TORCH_ENVIRONMENT
    resources:
        **requests(lambda w: TRANSFER),
        gpu=GPUS,
    params:
        call=lambda w: TRANSFER.call(),
    script:
        "../scripts/trials.py"


rule arks_attack:
    input:
        data=list(IMAGES.values()),
        model=f"{MODELS}/{{model}}_seed{{seed}}.pt",
        source=f"{MODELS}/source_seed{{seed}}.pt",
        # It follows from the source, so making it again outdates nothing.
        transferred=ancient(TRANSFERRED),
    output:
        table("arks", "attacks/{model}_seed{seed}"),
    log:
        *job_logs("arks", "attack_{model}_seed{seed}"),
    benchmark:
        timing("arks", "attack_{model}_seed{seed}")
    conda:
        TORCH_ENVIRONMENT
    resources:
        **requests(arks_attack_job),
        gpu=GPUS,
    params:
        call=lambda w: arks_attack_job(w).call(),
    script:
        "../scripts/trials.py"


rule arks_illustrations:
    input:
        data=list(IMAGES.values()),
        model=f"{MODELS}/{SHOWN_MODEL}.pt",
        source=f"{MODELS}/{arks_plan.source_of(SHOWN_MODEL)}.pt",
    output:
        **{name: table("arks", name) for name in ["images", "smoothing"]},
    log:
        log_file("arks", "illustrations"),
    localrule: True
    conda:
        TORCH_ENVIRONMENT
    params:
        call=lambda w: ILLUSTRATIONS.call(),
    script:
        "../scripts/summarise.py"


rule arks_summary:
    input:
        jobs=expand(table("arks", "attacks/{name}"), name=EVALUATION),
    output:
        **{name: table("arks", name) for name in ["headline", "summary", "trials"]},
    log:
        log_file("arks", "summary"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        call=lambda w: Job("experiments.arks.summary.summarise", {}).call(),
    script:
        "../scripts/summarise.py"
