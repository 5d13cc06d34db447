"""Attack one trained model, and prove or estimate its certificate."""

import io
import logging
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kerneldro.arks import Certificate, certificate, lipschitz_certificate
from kerneldro.arks.ascent import squared_distance
from kerneldro.arks.smoothing import RowLoss
from kerneldro.studies.loop import Row
from kerneldro.targets.arks import attacks, images, networks
from kerneldro.targets.arks.training import loss_of

LOG = logging.getLogger(__name__)

BATCH = 125
#: The bandwidths of the transport attack, as multiples of the model's own σ.
TRANSPORT = [1 / 64, 1 / 16, 1 / 4, 1, 4]

MAXIMUM_NORM = {"fgsm": attacks.fgsm, "pgd": attacks.pgd}

Attack = Callable[[RowLoss, Tensor], Tensor]


def _attacked(attack: Attack, model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    batches = zip(x.split(BATCH), y.split(BATCH), strict=True)
    return torch.cat([attack(loss_of(model, truth), clean) for clean, truth in batches])


def transfer(
    *,
    data: list[str],
    source: list[str],
    split: str,
    test_images: int,
    attack_size: list[float],
    device: str,
) -> bytes:
    place = networks.use_device(device)
    x, y = (torch.from_numpy(a).to(place) for a in images.load(data, split, test_images))
    model, stream = networks.load(source[0], place), io.BytesIO()
    found = {
        (name, size): _attacked(partial(attack, size=size), model, x, y).cpu()
        for name, attack in MAXIMUM_NORM.items()
        for size in attack_size
        if size
    }
    torch.save(found, stream)
    return stream.getvalue()


def evaluate(
    *,
    data: list[str],
    model: list[str],
    transferred: list[str],
    labels: Row,
    split: str,
    test_images: int,
    attack_size: list[float],
    l2_size: list[float],
    loss_bound: float,
    delta: float,
    device: str,
) -> pd.DataFrame:
    place = networks.use_device(device)
    x, y = (torch.from_numpy(a).to(place) for a in images.load(data, split, test_images))
    target, sigma, results = networks.load(model[0], place), labels["setting"], []
    proof = None
    if labels["method"] == "lipschitz":
        proof = lipschitz_certificate(target, x, y, sigma, loss_bound=loss_bound, delta=delta)

    def measure(attack: str, access: str, size: float, z: Tensor) -> None:
        logits = torch.cat([target(part) for part in z.to(place).split(BATCH)]).double()
        wrong, cost = (logits.argmax(1) != y).cpu(), squared_distance(z.to(place), x).cpu().double()
        log_loss = networks.cross_entropy(logits, y).clamp(max=loss_bound).log()
        row = {
            "attack": attack,
            "access": access,
            "size": size,
            "error": float(wrong.double().mean()),
        }
        row |= {"rho": float(cost.mean()), "mean_log_loss": float(log_loss.mean())}
        row["log_loss_se"] = float(log_loss.std()) / math.sqrt(len(x))
        if proof is not None:
            # The attacked model computes in single precision, and the proof is for exact
            # arithmetic.
            if (wrong & (cost.sqrt() < proof.radii - 1e-4)).any():
                raise RuntimeError(
                    f"{attack} of size {size:g} flipped a row inside its proved radius"
                )
            row["error_bound"] = proof.error_bound(float(cost.mean()))
            if attack.endswith("l2"):
                row["proved_error"] = float((proof.radii <= size).double().mean())
        results.append(row)

    stored = torch.load(transferred[0], weights_only=True, mmap=True)
    for name, attack in MAXIMUM_NORM.items():
        LOG.info(f"attacking {model[0]}: {name}")
        for size in sorted({0.0, *attack_size}):
            measure(name, "transferred", size, stored[name, size] if size else x)
            measure(
                name,
                "white_box",
                size,
                _attacked(partial(attack, size=size), target, x, y) if size else x,
            )

    found: Certificate | None = proof
    if labels["method"] in ("arks", "lipschitz"):
        for size in (sigma * multiple for multiple in TRANSPORT):
            measure(
                "transport",
                "white_box",
                size,
                _attacked(partial(attacks.transport, sigma=size), target, x, y),
            )
        for size in sorted({0.0, *l2_size}):
            measure(
                "pgd_l2",
                "white_box",
                size,
                _attacked(partial(attacks.pgd_l2, size=size), target, x, y) if size else x,
            )
            if size and proof is not None and find_spec("foolbox"):
                measure("foolbox_l2", "white_box", size, attacks.foolbox_l2(target, y, x, size))
    if proof is not None and not find_spec("foolbox"):
        warnings.warn(
            "Foolbox is not installed, so its attack is left out: pip install foolbox", stacklevel=1
        )
    if labels["method"] == "arks":
        options: Row = {"loss_bound": loss_bound, "delta": delta, "box": attacks.PIXELS}
        batches = zip(x.split(BATCH), y.split(BATCH), strict=True)
        parts = [certificate(loss_of(target, b), a, sigma, **options) for a, b in batches]
        found = replace(
            parts[0],
            mean_smoothed=sum(part.mean_smoothed * part.rows for part in parts) / len(x),
            rows=len(x),
        )
    bound: Row = dict.fromkeys(["mean_smoothed", "confidence_term", "certificate"], np.nan)
    if found is not None:
        bound = {
            "mean_smoothed": found.mean_smoothed,
            "confidence_term": found.confidence_term,
            "certificate": "estimate" if found.is_estimate else "proved",
        }
    shared = {**labels, "split": split, "images": len(x), "loss_bound": loss_bound, "delta": delta}
    return pd.DataFrame([shared | row | bound for row in results])
