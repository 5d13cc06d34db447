"""The pipeline's ascent beside the authors' 15 AMSGrad steps: time an epoch, and robustness."""

import tempfile
from functools import partial
from pathlib import Path

from measuring import settings, timed, verdict

from kerneldro.targets.arks import evaluation, sources, target, training

SHORT = {"train_images": 20_000, "epochs": 3, "split": "validation", "attack_size": 0.1}
SEEDS = [0, 1]


def train(
    folder: Path, data: list[str], seed: int, kind: str, **given: object
) -> tuple[float, str]:
    jobs = target.training(settings("arks", **SHORT, **given, seed=seed))
    job = next(job for name, job in jobs.items() if name.startswith(kind))
    seconds, trained = timed(partial(training.train, data=data, **job.settings))
    (folder / kind).write_bytes(trained["model"])
    return seconds / job.settings["epochs"], str(folder / kind)


with tempfile.TemporaryDirectory() as name:
    folder, times = Path(name), {"pipeline": 0.0, "authors": 0.0}
    for file, content in sources.gather(None).items():
        (folder / file).write_bytes(content)
    data = [str(folder / file) for file in sources.CHECKSUMS]
    attack = next(iter(target.evaluation(settings("arks", **SHORT)).values()))
    for seed in SEEDS:
        _, source = train(folder, data, seed, "source")
        options = target.transfer(settings("arks", **SHORT)).settings
        (folder / "transferred").write_bytes(
            evaluation.transfer(data=data, source=[source], **options)
        )
        for ascent, given in [("pipeline", {}), ("authors", {"ascent": "amsgrad", "steps": 15})]:
            seconds, model = train(folder, data, seed, "arks", **given)
            table = evaluation.evaluate(
                data=data,
                model=[model],
                transferred=[str(folder / "transferred")],
                **attack.settings,
            )
            errors = 100 * table[table["attack"] == "pgd"]["error"].to_numpy()
            times[ascent] += seconds
            print(
                f"seed {seed}, {ascent}: {seconds:.1f} s an epoch; error {errors[0]:.1f}% clean, "
                f"{errors[1]:.1f}% transferred, {errors[3]:.1f}% white-box"
            )
    verdict("speed-up", times["authors"] / times["pipeline"], 2.5)
