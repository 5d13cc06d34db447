"""A robust mean of a batch's losses, for PyTorch."""

from typing import Any

from kerneldro.api import worst_weights
from kerneldro.balls.base import Ball
from kerneldro.inputs.extras import require_torch

require_torch()

import torch  # noqa: E402

__all__ = ["robust_mean"]


def robust_mean(losses: torch.Tensor, ball: Ball, points: Any = None) -> torch.Tensor:
    """Return the largest mean of `losses` over the ball.

    Its gradient in them is the worst weights. A batch's worst case is a biased estimate of the
    whole sample's: for CVaR and the divergences it is too low, the more so with a small batch or a
    large radius.

    Parameters
    ----------
    losses
        One for each row, as from `reduction="none"`.
    ball
        Any on a finite support. Its weights are found on the CPU, in double precision.
    points
        The rows, which MMD and Wasserstein need, as a tensor or an array. Each is flattened, and no
        gradient reaches them.

    Returns
    -------
    torch.Tensor
        A scalar tensor, with the device and the type of `losses`.

    Raises
    ------
    ValueError
        For a loss that is not finite, or as `kerneldro.worst_weights` does.

    Examples
    --------
    >>> import kerneldro as kd
    >>> losses = torch.tensor([1.0, 4.0, 2.0, 3.0], requires_grad=True)
    >>> robust_mean(losses, kd.CVaRBall(1)).backward()
    >>> losses.grad
    tensor([0.0000, 0.5000, 0.0000, 0.5000])
    """
    if not isinstance(losses, torch.Tensor) or not losses.is_floating_point():
        kind = getattr(losses, "dtype", type(losses).__name__)
        raise ValueError(f"losses must be a tensor of floats; got {kind}")
    if losses.ndim == 0 or losses.numel() != len(losses):
        raise ValueError(
            f"losses must have one entry for each row, as from reduction='none'; got shape "
            f"{tuple(losses.shape)}"
        )
    if isinstance(points, torch.Tensor):
        points = _on_cpu(points)
    if getattr(points, "ndim", 0) > 2:
        points = points.reshape(len(points), -1)
    weights = worst_weights(_on_cpu(losses).ravel(), ball, points).weights
    # Half precision would round the weights of a large batch away.
    wide = losses.reshape(-1).to(torch.promote_types(losses.dtype, torch.float32))
    return (wide.new_tensor(weights) * wide).sum().to(losses.dtype)


def _on_cpu(tensor: torch.Tensor) -> Any:
    return tensor.detach().cpu().double().numpy()
