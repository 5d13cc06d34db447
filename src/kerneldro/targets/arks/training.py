"""Train one classifier."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from kerneldro.arks import smoothed_bound, smoothed_loss
from kerneldro.arks.smoothing import RowLoss
from kerneldro.studies.loop import generator
from kerneldro.targets.arks import attacks, images, networks

LOG = logging.getLogger(__name__)

#: (loss, batch, the method's one setting, ascent, steps) → the objective of each row.
OBJECTIVES: dict[str, Callable[[RowLoss, Tensor, float, str, int], Tensor]] = {
    "erm": lambda loss, x, *_: loss(x),
    "arks": lambda loss, x, sigma, ascent, steps: smoothed_loss(
        loss, x, sigma, ascent=ascent, steps=steps, box=attacks.PIXELS
    ),
    "wrm": lambda loss, x, gamma, ascent, steps: loss(attacks.wrm(loss, x, gamma, ascent, steps)),
    "pgd": lambda loss, x, size, _, steps: loss(attacks.training_pgd(loss, x, size, steps)),
}


def loss_of(model: nn.Module, labels: Tensor) -> RowLoss:
    return lambda z: networks.cross_entropy(model(z), labels)


def train(
    *,
    data: list[str],
    method: str,
    setting: float,
    seed: int,
    network: str,
    train_images: int,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    schedule: str,
    device: str,
    ascent: str = "safeguarded",
    steps: int = 0,
) -> dict[str, Any]:
    """Train one model.

    The method "source" is ERM from another start, for attacks to be transferred from.
    """
    place = networks.use_device(device)
    x, y = (torch.from_numpy(a).to(place) for a in images.load(data, "train", train_images))
    # Under one seed, every method starts from the same weights and sees the same batches.
    rng = generator(seed, method == "source")
    torch.manual_seed(int(rng.integers(2**63)))
    model = networks.build(network).to(place)

    def objective(batch: Tensor, labels: Tensor) -> Tensor:
        if method == "lipschitz":
            return smoothed_bound(model, batch, labels, setting)
        return OBJECTIVES["erm" if method == "source" else method](
            loss_of(model, labels), batch, setting, ascent, steps
        )

    optimiser = torch.optim.Adam(model.parameters(), learning_rate, amsgrad=True, fused=True)
    batches = math.ceil(len(x) / batch_size)
    history, started = [], time.monotonic()
    for epoch in range(epochs):
        total = torch.zeros((), device=place)
        order = torch.from_numpy(rng.permutation(len(x))).to(place)
        for index, rows in enumerate(order.split(batch_size)):
            if schedule == "triangle":
                done = (epoch + (index + 0.5) / batches) / epochs
                optimiser.param_groups[0]["lr"] = learning_rate * min(done / 0.2, (1 - done) / 0.8)
            losses = objective(x[rows], y[rows])
            optimiser.zero_grad()
            losses.mean().backward()
            optimiser.step()
            total += losses.detach().sum()
        mean = float(total) / len(x)
        if not math.isfinite(mean):
            raise ValueError(f"{method} diverged in epoch {epoch + 1}; lower arks.learning_rate")
        history.append({"epoch": epoch + 1, "objective": mean})
        LOG.info(
            f"[{time.monotonic() - started:4.0f} s] {method} {setting:g}, seed {seed}: "
            f"epoch {epoch + 1} of {epochs}, objective {mean:.4f}"
        )
    return {"model": networks.to_bytes(model, network), "history": pd.DataFrame(history)}
