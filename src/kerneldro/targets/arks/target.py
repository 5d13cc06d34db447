"""The target `arks`: train and attack one model for each method, setting and seed."""

from itertools import product

from kerneldro.pipeline.planning import Job, refuse_past
from kerneldro.pipeline.settings import Settings, number_label
from kerneldro.pipeline.target import FOLDER, Kind, Plot, Rule, Target, pooled, tables
from kerneldro.targets.arks.headline import headline_size
from kerneldro.targets.arks.sources import CHECKSUMS, VALIDATION_START

#: Each method's one setting.
SETTING = {"arks": "sigma", "wrm": "gamma", "pgd": "pgd_size", "lipschitz": "lipschitz_sigma"}
TRAINING = (
    "network", "train_images", "epochs", "batch_size", "learning_rate", "schedule", "device",
)  # fmt: skip
MOST_MODELS = 1000
MEGABYTES = 1200

IMAGES = Rule(
    "arks_images",
    Kind.DATA,
    {name: f"{FOLDER}/fashion-mnist/{name}" for name in CHECKSUMS},
    "images",
    is_local=True,
)
TRAIN = Rule(
    "arks_train",
    Kind.FIT,
    {"model": f"{FOLDER}/models/{{model}}.pt", **tables(history="models/{model}")},
    "train_{model}",
    needs_torch=True,
)
TRANSFER = Rule(
    "arks_transfer",
    Kind.FIT,
    {"transferred": f"{FOLDER}/attacks/transferred_seed{{seed}}.pt"},
    "transfer_seed{seed}",
    needs_torch=True,
)
ATTACK = Rule(
    "arks_attack", Kind.FIT, tables(table="attacks/{model}"), "attack_{model}", needs_torch=True
)
ILLUSTRATE = Rule(
    "arks_illustrations",
    Kind.FIT,
    tables("images", "smoothing"),
    "illustrations",
    is_local=True,
    needs_torch=True,
)
SUMMARY = Rule(
    "arks_summary", Kind.SUMMARY, tables("headline", "summary", "trials"), "summary", is_local=True
)
PLOTS = [
    Plot(f"arks/{name}", f"targets.arks.plots.{name}", [table], caption)
    for name, table, caption in [
        ("errors", "summary", "Error against attack size for each way of training."),
        ("certificate", "summary", "The certificates beside what real attacks reach."),
        ("images", "images", "Held-out images under each perturbation, with the model's answers."),
        ("smoothing", "smoothing", "A one-dimensional loss, smoothed at several bandwidths."),
    ]
]


def target(settings: Settings) -> Target:
    images = IMAGES.step("arks", Job("targets.arks.sources.gather", {"folder": settings["data"]}))
    data = {"data": list(images.outputs.values())}
    trained = {
        name: TRAIN.step("arks", job, data, priority=1, model=name)
        for name, job in training(settings).items()
    }
    sources = {seed: {"source": [trained[f"source_seed{seed}"].path]} for seed in settings["seed"]}
    transfers = {
        seed: TRANSFER.step("arks", transfer(settings), data | source, seed=seed)
        for seed, source in sources.items()
    }
    attacks = []
    for name, job in evaluation(settings).items():
        seed = job.settings["labels"]["seed"]
        inputs = data | trained[name].passing("model") | transfers[seed].passing("transferred")
        attacks.append(ATTACK.step("arks", job, inputs, model=name))
    seed, sigma = settings["seed"][0], settings["sigma"][0]
    shown = trained[f"arks{number_label(sigma)}_seed{seed}"].passing("model") | sources[seed]
    pictures = {
        "sigma": sigma,
        "size": headline_size(settings["attack_size"]),
        "split": settings["split"],
    }
    last = [
        ILLUSTRATE.step("arks", Job("targets.arks.illustrations.tables", pictures), data | shown),
        SUMMARY.step("arks", Job("targets.arks.summary.summarise", {}), pooled(attacks)),
    ]
    return Target(
        "arks",
        {"arks": settings},
        [images, *trained.values(), *transfers.values(), *attacks, *last],
        summaries=["headline", "summary"],
        other_tables=["trials", "images", "smoothing"],
        plots=PLOTS,
        headline="targets.arks.headline.lines",
        references=["zhu2022", "xiao2017", "madry2018"] + ["sinha2018"] * bool(settings["gamma"]),
        is_repeatable=False,
    )


def _job(function: str, arguments: Settings, settings: Settings, passes: float) -> Job:
    """Plan a job that takes this many forward and backward passes of one image."""
    gpus = int(settings["device"] == "cuda")
    seconds = 2e-5 if gpus else 2e-3 if settings["network"] == "authors" else 2e-4
    return Job(f"targets.arks.{function}", arguments, passes * seconds, MEGABYTES, gpus=gpus)


def training(settings: Settings) -> dict[str, Job]:
    """Return the models under test, and each seed's "source" for transferred attacks."""
    if settings["split"] == "validation" and (
        settings["train_images"] > VALIDATION_START or settings["test_images"] > 5000
    ):
        raise ValueError(
            "arks.split = validation uses the last 5000 training images, so arks.train_images must "
            f"be at most {VALIDATION_START} and arks.test_images at most 5000."
        )
    kinds: dict[str, Settings] = {m: {"method": m, "setting": 0.0} for m in ("source", "erm")}
    for method, name in SETTING.items():
        for value in settings[name]:
            own = {"method": method, "setting": value}
            if method == "pgd":
                own["steps"] = settings["pgd_steps"]
            elif method == "lipschitz":
                own |= {
                    "network": "lipschitz",
                    "learning_rate": settings["lipschitz_learning_rate"],
                }
            else:
                own |= {"ascent": settings["ascent"], "steps": settings["steps"]}
            kinds[f"{method}{number_label(value)}"] = own
    refuse_past("arks", "models", len(kinds) * len(settings["seed"]), MOST_MODELS)
    shared, images = {name: settings[name] for name in TRAINING}, settings["train_images"]
    return {
        f"{kind}_seed{seed}": _job(
            "training.train",
            {**shared, **own, "seed": seed},
            settings,
            settings["epochs"] * images * (1 + own.get("steps", 0)),
        )
        for (kind, own), seed in product(kinds.items(), settings["seed"])
    }


def transfer(settings: Settings) -> Job:
    """Return the attacks on one seed's source model, which all its models are then tested on."""
    shared = {name: settings[name] for name in ("split", "test_images", "attack_size", "device")}
    passes = settings["test_images"] * 16 * len(settings["attack_size"])
    return _job("evaluation.transfer", shared, settings, passes)


def evaluation(settings: Settings) -> dict[str, Job]:
    shared = {name: settings[name] for name in ("split", "test_images", "attack_size", "device")}
    passes = 16 * len(settings["attack_size"]) + 30 * len(settings["l2_size"]) + 200
    return {
        name: _job(
            "evaluation.evaluate",
            {
                "labels": {key: job.settings[key] for key in ("method", "setting", "seed")},
                "l2_size": settings["l2_size"],
                "loss_bound": settings["loss_bound"],
                "delta": settings["delta"],
                **shared,
            },
            settings,
            settings["test_images"] * passes,
        )
        for name, job in training(settings).items()
        if job.settings["method"] != "source"
    }
