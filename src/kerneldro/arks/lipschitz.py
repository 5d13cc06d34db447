"""A network whose Lipschitz constant is known, and is tight enough to certify with."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from kerneldro.inputs.checks import count


class OrthogonalLinear(nn.Module):
    """A dense layer whose rows, or columns if those are fewer, are orthonormal.

    PyTorch's own parametrisation works on a square of the longer side, and cannot be pickled.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(nn.init.orthogonal_(torch.empty(outputs, inputs)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    @property
    def weight(self) -> Tensor:
        is_tall = len(self.directions) > self.directions.shape[1]
        with torch.autocast(self.directions.device.type, enabled=False):
            rows = self.directions.to(torch.promote_types(self.directions.dtype, torch.float32))
            rows = rows.T if is_tall else rows
            gram = rows @ rows.T
            # A square layer can come near to singular. The shift only shortens its weakest row.
            gram = gram + torch.diag(1e-5 * gram.diagonal().detach())
            rows = torch.linalg.solve_triangular(torch.linalg.cholesky(gram), rows, upper=False)
        return (rows.T if is_tall else rows).to(self.directions.dtype)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


class SortedPairs(nn.Module):
    """Sort each unit with its partner in the other half. It keeps a gradient's norm."""

    def forward(self, x: Tensor) -> Tensor:
        half = x.shape[1] // 2
        first, second, odd = x.split([half, half, x.shape[1] % 2], dim=1)
        swap = (second - first).relu()
        return torch.cat([first + swap, second - swap, odd], dim=1)


class LipschitzNetwork(nn.Sequential):
    """Orthogonal layers with pairwise sorting, then a free linear layer that gives the logits.

    Parameters
    ----------
    sizes
        The numbers of inputs, of units in each hidden layer, and of classes. Each row of the input
        is flattened first.

    Raises
    ------
    ValueError
        For fewer than two sizes, or one below 1.

    Examples
    --------
    >>> LipschitzNetwork([784, 64, 10])(torch.zeros(5, 1, 28, 28)).shape
    torch.Size([5, 10])

    References
    ----------
    Anil, Lucas and Grosse (2019), "Sorting Out Lipschitz Function Approximation".
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        widths = [count("each of sizes", size) for size in sizes]
        if len(widths) < 2:
            raise ValueError(f"sizes needs the inputs and the classes at least; got {widths}")
        hidden = [
            layer
            for pair in pairwise(widths[:-1])
            for layer in (OrthogonalLinear(*pair), SortedPairs())
        ]
        super().__init__(nn.Flatten(), *hidden, nn.Linear(widths[-2], widths[-1]))

    def __getitem__(self, index: Any) -> Any:
        return nn.Sequential(*self)[index]  # A slice would call this class with layers for sizes.
