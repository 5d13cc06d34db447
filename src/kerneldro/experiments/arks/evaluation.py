"""Attack one trained model, and estimate its certificate."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kerneldro.arks import certificate
from kerneldro.arks.ascent import squared_distance
from kerneldro.arks.smoothing import RowLoss
from kerneldro.experiments.arks import attacks, images, networks
from kerneldro.experiments.arks.training import loss_of
from kerneldro.studies.loop import Row

LOG = logging.getLogger(__name__)

BATCH = 125
#: The bandwidths of the transport attack, as multiples of the model's own σ.
TRANSPORT = [1 / 64, 1 / 16, 1 / 4, 1, 4]

Attack = Callable[[RowLoss, Tensor], Tensor]


def evaluate(
    *,
    data: list[str],
    model: list[str],
    source: list[str],
    labels: Row,
    split: str,
    test_images: int,
    attack_size: list[float],
    loss_bound: float,
    delta: float,
    device: str,
) -> pd.DataFrame:
    place = networks.use_device(device)
    x, y = (torch.from_numpy(a).to(place) for a in images.load(data, split, test_images))
    target = networks.load(model[0], place)
    attackers = {"transferred": networks.load(source[0], place), "white_box": target}
    batches = list(zip(x.split(BATCH), y.split(BATCH), strict=True))

    def measure(attack: Attack, attacker: nn.Module) -> Row:
        rows = []
        for clean, truth in batches:
            z = attack(loss_of(attacker, truth), clean)
            logits = target(z).double()
            log_loss = networks.cross_entropy(logits, truth).clamp(max=loss_bound).log()
            rows.append(
                torch.stack([logits.argmax(1) != truth, squared_distance(z, clean), log_loss])
            )
        wrong, cost, log_loss = torch.cat(rows, dim=1).cpu().numpy()
        log_loss_se = log_loss.std(ddof=1) / math.sqrt(len(x))
        means = {"error": wrong.mean(), "rho": cost.mean(), "mean_log_loss": log_loss.mean()}
        return means | {"log_loss_se": log_loss_se}

    clean, results = measure(lambda _, z: z, target), []
    for name, attack in [("fgsm", attacks.fgsm), ("pgd", attacks.pgd)]:
        for access, attacker in attackers.items():
            LOG.info(f"attacking {model[0]}: {name}, {access}")
            for size in sorted({0.0, *attack_size}):
                found = measure(partial(attack, size=size), attacker) if size else clean
                results.append({"attack": name, "access": access, "size": size, **found})

    estimate: Row = dict.fromkeys(["mean_smoothed", "confidence_term", "certificate"], np.nan)
    if labels["method"] == "arks":
        sigma = labels["setting"]
        for size in (sigma * multiple for multiple in TRANSPORT):
            found = measure(partial(attacks.transport, sigma=size), target)
            results.append({"attack": "transport", "access": "white_box", "size": size, **found})
        options: Row = {"loss_bound": loss_bound, "delta": delta, "box": attacks.PIXELS}
        parts = [certificate(loss_of(target, b), a, sigma, **options) for a, b in batches]
        mean = sum(part.mean_smoothed * part.rows for part in parts) / len(x)
        whole = replace(parts[0], mean_smoothed=mean, rows=len(x))
        estimate = {
            "mean_smoothed": mean,
            "confidence_term": whole.confidence_term,
            "certificate": "estimate" if whole.is_estimate else "proved",
        }
    shared = {**labels, "split": split, "images": len(x), "loss_bound": loss_bound, "delta": delta}
    return pd.DataFrame([shared | row | estimate for row in results])
