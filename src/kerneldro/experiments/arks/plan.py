"""One training job, and one evaluation job, for each method, setting and seed."""

from collections.abc import Iterable
from itertools import product

from kerneldro.experiments.arks.sources import VALIDATION_START
from kerneldro.runner.planning import Job, refuse_past
from kerneldro.runner.settings import Settings, number_label

#: Each method's one setting.
SETTING = {"arks": "sigma", "wrm": "gamma", "pgd": "pgd_size", "lipschitz": "lipschitz_sigma"}
TRAINING = (
    "network", "train_images", "epochs", "batch_size", "learning_rate", "schedule", "device",
)  # fmt: skip
MOST_MODELS = 1000
MEGABYTES = 1200


def _seconds(settings: Settings, passes: float) -> float:
    """For this many forward and backward passes of one image."""
    if settings["device"] == "cuda":
        return 2e-5 * passes
    return passes * (2e-3 if settings["network"] == "authors" else 2e-4)


def training(settings: Settings) -> dict[str, Job]:
    """The models under test, and for each seed the "source" that attacks are transferred from."""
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
        f"{kind}_seed{seed}": Job(
            "experiments.arks.training.train",
            {**shared, **own, "seed": seed},
            _seconds(settings, settings["epochs"] * images * (1 + own.get("steps", 0))),
            MEGABYTES,
        )
        for (kind, own), seed in product(kinds.items(), settings["seed"])
    }


def transfer(settings: Settings) -> Job:
    """The attacks on one seed's source model, which all its models are then tested on."""
    shared = {name: settings[name] for name in ("split", "test_images", "attack_size", "device")}
    seconds = _seconds(settings, settings["test_images"] * 16 * len(settings["attack_size"]))
    return Job("experiments.arks.evaluation.transfer", shared, seconds, MEGABYTES)


def evaluation(settings: Settings) -> dict[str, Job]:
    shared = {name: settings[name] for name in ("split", "test_images", "attack_size", "device")}
    seconds = _seconds(
        settings,
        settings["test_images"]
        * (16 * len(settings["attack_size"]) + 30 * len(settings["l2_size"]) + 200),
    )
    return {
        name: Job(
            "experiments.arks.evaluation.evaluate",
            {
                "labels": {key: job.settings[key] for key in ("method", "setting", "seed")},
                "l2_size": settings["l2_size"],
                "loss_bound": settings["loss_bound"],
                "delta": settings["delta"],
                **shared,
            },
            seconds,
            MEGABYTES,
        )
        for name, job in training(settings).items()
        if job.settings["method"] != "source"
    }


def headline_size(sizes: Iterable[float]) -> float:
    return min(sizes, key=lambda size: abs(size - 0.1))


def source_of(model: str) -> str:
    return f"source_{model.partition('_')[2]}"


def illustrations(settings: Settings) -> tuple[str, Job]:
    """The model whose images are shown, and the job that draws them."""
    sigma = settings["sigma"][0]
    size = headline_size(settings["attack_size"])
    job = Job(
        "experiments.arks.illustrations.tables",
        {"sigma": sigma, "size": size, "split": settings["split"]},
    )
    return f"arks{number_label(sigma)}_seed{settings['seed'][0]}", job
