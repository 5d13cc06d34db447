"""The numbers behind the two pictures: perturbed images, and a smoothed loss."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from kerneldro.arks import smoothed_loss
from kerneldro.targets.arks import attacks, images, networks
from kerneldro.targets.arks.training import loss_of

SHOWN = 8
SIGMAS = [0.02, 0.1, 0.5, 2.0]


def tables(**arguments: Any) -> dict[str, pd.DataFrame]:
    return {"images": _perturbed_images(**arguments), "smoothing": _smoothing()}


def _perturbed_images(
    *, data: list[str], model: list[str], source: list[str], sigma: float, size: float, split: str
) -> pd.DataFrame:
    """Return the split's first images, one a row, with the ARKS model's answer to each."""
    cpu = networks.use_device("cpu")
    x, y = map(torch.from_numpy, images.load(data, split, SHOWN))
    robust, plain = networks.load(model[0], cpu), networks.load(source[0], cpu)
    views = {
        "Clean": x,
        f"ARKS maximiser, σ = {sigma:g}": attacks.transport(loss_of(robust, y), x, sigma),
        f"Transferred FGSM, {size:g}": attacks.fgsm(loss_of(plain, y), x, size),
        f"Transferred PGD, {size:g}": attacks.pgd(loss_of(plain, y), x, size),
        f"White-box PGD, {size:g}": attacks.pgd(loss_of(robust, y), x, size),
    }
    return pd.concat(
        pd.DataFrame({"view": view, "label": y, "predicted": robust(z).argmax(1)}).join(
            pd.DataFrame(z.flatten(1).numpy()).add_prefix("pixel")
        )
        for view, z in views.items()
    )


def _bumpy_loss(z: torch.Tensor) -> torch.Tensor:
    return 0.1 * z**2 + torch.exp(-((z - 1) ** 2) / 0.05) + 0.5 * torch.exp(-((z + 1) ** 2) / 0.3)


def _smoothing() -> pd.DataFrame:
    """Return the supremum over a fine grid, beside the one that local ascent finds."""
    x, z = torch.linspace(-2.5, 2.5, 251).double(), torch.linspace(-5, 5, 5001).double()
    tables = []
    for sigma in SIGMAS:
        products = _bumpy_loss(z) * torch.exp(-((z - x[:, None]) ** 2) / sigma)
        columns = {
            "x": x,
            "loss": _bumpy_loss(x),
            "supremum": products.amax(dim=1),
            "ascent": smoothed_loss(_bumpy_loss, x, sigma),
        }
        tables.append(
            pd.DataFrame({"sigma": sigma} | {k: np.asarray(v) for k, v in columns.items()})
        )
    return pd.concat(tables)
