"""The small network's first layer, with a fast gradient in the image.

Every attack and every ascent needs that gradient. For one channel on a CPU, PyTorch's own takes a
third of the whole network's pass.
"""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn


class FirstLayer(nn.Conv2d):
    def __init__(self, channels: int) -> None:
        super().__init__(1, channels, kernel_size=4, stride=2, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        if not (input.requires_grad and input.is_cpu):
            return super().forward(input)
        return _ImageGradient.apply(input, super().forward(input.detach()), self.weight.detach())


class _ImageGradient(torch.autograd.Function):
    """Passes the layer's output on, and gives the images their gradient."""

    @staticmethod
    def forward(context: Any, images: Tensor, output: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        return output.view_as(output)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, Tensor, None]:
        (weight,), (count, channels, height, width) = context.saved_tensors, slopes.shape
        by_tap = weight.reshape(channels, 16).T @ slopes.permute(0, 2, 3, 1).reshape(-1, channels).T
        by_tap = by_tap.view(4, 4, count, height, width)
        # Each of the four pixels of a 2 × 2 block is seen by four taps.
        blocks = slopes.new_zeros(2, 2, count, height + 1, width + 1)
        for i, j in product(range(2), repeat=2):
            blocks[..., i : i + height, j : j + width] += by_tap[
                2 * i : 2 * i + 2, 2 * j : 2 * j + 2
            ]
        padded = slopes.new_empty(count, 1, 2 * height + 2, 2 * width + 2)
        for i, j in product(range(2), repeat=2):
            padded[:, 0, i::2, j::2] = blocks[i, j]
        return padded[..., 1:-1, 1:-1].contiguous(), slopes, None
