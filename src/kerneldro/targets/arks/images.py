"""Fashion-MNIST's images and labels as arrays."""

from pathlib import Path

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.pipeline.files import damaged
from kerneldro.targets.arks.sources import VALIDATION_START, is_genuine

CLASSES = (
    "T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Boot",
)  # fmt: skip


def load(files: list[str], split: str, count: int) -> tuple[Array, Array]:
    """Return the first images of a split, shaped (count, 1, 28, 28) in [0, 1], and their labels."""
    paths, start = {Path(file).name: file for file in files}, 0
    if split == "validation":
        start = VALIDATION_START

    def unpack(name: str, header: int) -> Array:
        content = Path(paths[name]).read_bytes()
        if not is_genuine(name, content):
            raise damaged(paths[name])
        return np.frombuffer(content, np.uint8, offset=header)

    part = "t10k" if split == "test" else "train"
    pixels = unpack(f"{part}-images-idx3-ubyte", 16).reshape(-1, 1, 28, 28)[start : start + count]
    labels = unpack(f"{part}-labels-idx1-ubyte", 8)[start : start + count]
    return pixels / np.float32(255), labels.astype(np.int64)
