"""Search around each row of a batch for the point where a height is greatest."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

#: (points, whether the slope is wanted) → each row's height, and its gradient or zeros.
Oracle = Callable[[Tensor, bool], tuple[Tensor, Tensor]]


class InputBounds(NamedTuple):
    low: Tensor
    high: Tensor


def per_row(values: Tensor, like: Tensor) -> Tensor:
    """Reshape a vector with one value for each row, so that it broadcasts against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def row_sums(values: Tensor) -> Tensor:
    return values.reshape(len(values), -1).sum(dim=1)


def squared_distance(z: Tensor, x: Tensor) -> Tensor:
    return row_sums((z - x).square())


def steep(direction: Tensor, sigma: float) -> Tensor:
    """Return a slope along `direction` that makes the next step as long as it may be."""
    largest = direction.reshape(len(direction), -1).abs().amax(dim=1)
    return direction / per_row(largest.where(largest > 0, 1), direction) * (1e3 / math.sqrt(sigma))


def safeguarded(
    oracle: Oracle, x: Tensor, sigma: float, steps: int, box: InputBounds | None
) -> Tensor:
    """Run gradient ascent with secant step sizes in a trust region, both kept for each row.

    A step that does not gain is undone. The height's cost term has curvature 2/σ, which sets the
    first step size, and √σ is the kernel's width, which caps the first step.
    """
    z, (height, slope) = x, oracle(x, True)
    flat = row_sums(slope.abs()) == 0
    if flat.any():
        # The bottom of a valley has no slope, though every direction leads up.
        guess = torch.randn(x.shape[1:], generator=torch.Generator().manual_seed(0)).to(x)
        slope = torch.where(per_row(flat, x), steep(guess.expand_as(x), sigma), slope)
    width = math.sqrt(sigma)
    rate, reach = torch.full_like(height, sigma / 2), torch.full_like(height, width)
    for step in range(steps):
        free = slope
        if box is not None:
            free = slope * torch.where(slope > 0, z < box.high, z > box.low)
        steepness = row_sums(free.square()).sqrt()
        length = torch.minimum(rate * steepness, reach)
        lost = height == -math.inf
        if not (lost | (steepness * width > 2e-3) & (reach > 1e-4 * width)).any():
            break
        trial = z + per_row((length / steepness).nan_to_num(0).to(z), z) * free
        if box is not None:
            trial = trial.clamp(*box)
        new_height, new_slope = oracle(trial, step < steps - 1)
        gained = new_height > height
        moved = trial - z
        z = torch.where(per_row(gained, z), trial, z)
        if step == steps - 1:
            break
        bend = row_sums((slope - new_slope) * moved)
        secant = torch.where(bend > 0, row_sums(moved.square()) / bend, math.inf)
        rate = torch.where(gained, secant.clamp(rate / 4, 4 * rate), rate)
        back = (secant * steepness).nan_to_num(0).clamp(length / 4, length / 2)
        reach = torch.where(gained, torch.maximum(reach, 3 * length), back)
        slope = torch.where(per_row(gained, z), new_slope, slope)
        lost &= ~gained
        if lost.any():
            # The loss is zero on both ends of this step, so look farther, on the other side.
            reach = torch.where(lost, width * 1.2**step, reach)
            slope = torch.where(per_row(lost, z), -slope, slope)
        height = torch.where(gained, new_height, height)
    return z


def amsgrad(oracle: Oracle, x: Tensor, steps: int, box: InputBounds | None) -> Tensor:
    """Run the authors' ascent, which is AMSGrad with steps of 0.01.

    Each row keeps its best iterate.
    """
    z, best = x.clone(), x
    optimiser = torch.optim.Adam([z], lr=0.01, amsgrad=True, maximize=True)
    best_height, z.grad = oracle(z, True)
    for step in range(steps):
        optimiser.step()
        if box is not None:
            z.clamp_(*box)
        height, z.grad = oracle(z, step < steps - 1)
        gained = height > best_height
        best = torch.where(per_row(gained, z), z, best)
        best_height = torch.where(gained, height, best_height)
    return best
