"""Bound the expected log loss under every distribution near the data's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from kerneldro.arks.layer_bounds import in_double
from kerneldro.arks.smoothing import (
    Cost,
    RowLoss,
    check_batch,
    check_finite,
    checked_rows,
    smoothed_loss,
)
from kerneldro.inputs.checks import fraction, non_negative, positive

#: How far a linear model's certified supremum may lie above the true one, relatively.
SLACK = 1e-4
ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Certificate:
    """With probability 1 − `delta`, E_P ln min(l, `loss_bound`) ≤ `bound(rho)`.

    That holds for all P within an expected transport cost `rho` of the distribution that the
    held-out rows were drawn from. It bounds the log loss, not the error rate.

    Attributes
    ----------
    mean_smoothed, rows
        The mean smoothed loss, and the number of held-out rows.
    sigma, loss_bound, delta
        As they were given.
    is_estimate
        True if `mean_smoothed` comes from a local search. It may then be too low, so nothing is
        proved.

    Examples
    --------
    >>> found = Certificate(0.5, 10_000, 1.0, 5.0, 0.05, is_estimate=True)
    >>> round(found.confidence_term, 3), round(found.bound(rho=0.1), 3)
    (0.061, -0.478)
    """

    mean_smoothed: float
    rows: int
    sigma: float
    loss_bound: float
    delta: float
    is_estimate: bool

    @property
    def confidence_term(self) -> float:
        """Return hoeffding's b·sqrt(ln(1/δ)/(2n))."""
        return self.loss_bound * math.sqrt(math.log(1 / self.delta) / (2 * self.rows))

    def bound(self, rho: float) -> float:
        """Return ln(mean f + confidence term) + ρ/σ.

        The bound says nothing once it passes ln(`loss_bound`).
        """
        spread = non_negative("rho", rho) / self.sigma
        return math.log(self.mean_smoothed + self.confidence_term) + spread


def certificate(
    loss_fn: RowLoss,
    x: Tensor,
    sigma: float,
    *,
    loss_bound: float,
    delta: float = 0.05,
    steps: int = 60,
    box: tuple[Any, Any] | None = None,
    cost: Cost | None = None,
) -> Certificate:
    """Estimate the certificate of any model, in eval mode, on held-out rows `x`.

    Parameters
    ----------
    loss_fn, x, sigma, steps, box, cost
        As in `smoothed_loss`.
    loss_bound, delta
        Where the loss is clipped, and the chance that the bound may fail.

    Returns
    -------
    Certificate
        A `Certificate` whose `is_estimate` is True.

    Raises
    ------
    ValueError
        As in `smoothed_loss`.

    Examples
    --------
    >>> found = certificate(lambda z: z**2, torch.zeros(100), 2.0, loss_bound=5)
    >>> round(found.mean_smoothed, 3), found.is_estimate  # 2/e
    (0.736, True)
    """
    ceiling, delta = positive("loss_bound", loss_bound), fraction("delta", delta)
    # cuDNN gives no gradient of a recurrent layer in eval mode.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=False):
        values = smoothed_loss(
            lambda z: loss_fn(z).clamp(max=ceiling), x, sigma, steps=steps, box=box, cost=cost
        )
    return Certificate(float(values.cpu().double().mean()), len(x), sigma, ceiling, delta, True)


def linear_certificate(
    model: nn.Linear,
    loss: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    y: Tensor,
    sigma: float,
    *,
    loss_bound: float,
    delta: float = 0.05,
) -> Certificate:
    """Prove the certificate of a linear model with one output.

    The cost is ‖z − x‖², and `y` does not move. The supremum lies along the weights, where branch
    and bound encloses it from above.

    Parameters
    ----------
    model
        A `torch.nn.Linear`, which may be parametrised, but has no hook and is no subclass.
    loss
        `loss(predictions, y)` acts entry by entry, and is convex in the prediction.
    x, y
        held-out rows of shape (n, d), and their n targets.
    sigma
        The kernel's bandwidth.
    loss_bound, delta
        Where the loss is clipped, and the chance that the bound may fail.

    Returns
    -------
    Certificate
        A `Certificate` whose `is_estimate` is False.

    Raises
    ------
    ValueError
        For any other model, shapes that do not fit, or a loss found not convex.

    Examples
    --------
    >>> x, y = torch.zeros(9, 2), torch.ones(9)
    >>> squared = nn.MSELoss(reduction="none")
    >>> linear_certificate(nn.Linear(2, 1), squared, x, y, 1.0, loss_bound=5).is_estimate
    False
    """
    if not isinstance(model, nn.Linear) or model.out_features != 1:
        raise ValueError(
            "model must be a torch.nn.Linear with one output; see lipschitz_certificate"
        )
    # A subclass or a hook may compute something else than its weights say, and is refused here.
    layer: Any = in_double(model)[0]
    check_batch(x)
    if x.shape[1:] != (model.in_features,) or y.numel() != len(x):
        raise ValueError(
            f"x must have shape (n, {model.in_features}) and y n entries; got "
            f"{tuple(x.shape)} and {tuple(y.shape)}"
        )
    sigma, ceiling = positive("sigma", sigma), positive("loss_bound", loss_bound)
    delta, weights = fraction("delta", delta), layer.weight.detach()[0]
    scores = x.detach().cpu().double() @ weights + (0 if layer.bias is None else layer.bias.item())
    targets, width = y.detach().cpu().double().flatten(), float(weights.norm()) * math.sqrt(sigma)

    def along_weights(rows: Tensor, distances: Tensor) -> Tensor:
        values = loss(scores[rows] + width * distances, targets[rows])
        return checked_rows("loss", values, len(rows)).clamp(max=ceiling)

    everyone = torch.arange(len(x))
    check_finite("the loss at x", along_weights(everyone, torch.zeros(len(x))))
    total = sum(
        float(_suprema(along_weights, rows, ceiling).sum()) for rows in everyone.split(ROWS_AT_ONCE)
    )
    return Certificate(total / len(x), len(x), sigma, ceiling, delta, False)


def _suprema(loss: Callable[[Tensor, Tensor], Tensor], rows: Tensor, ceiling: float) -> Tensor:
    """Return upper bounds on the sup over t of loss(row, t)·exp(−t²).

    A clipped convex loss is greatest at an end of any interval, and the kernel at the end nearer 0.
    """
    reach = 6.0
    best = torch.zeros(len(rows), dtype=torch.float64)
    upper = best + (tail := ceiling * math.exp(-(reach**2)))
    owner = torch.arange(len(rows)).repeat(2)
    near = torch.zeros(len(owner), dtype=torch.float64)
    far = torch.cat([best - reach, best + reach])
    while len(owner):
        middle = (near + far) / 2
        inner, between, outer = (loss(rows[owner], t) for t in (near, middle, far))
        highest = torch.maximum(inner, outer)
        if not (between <= highest * (1 + 1e-9) + tail).all():
            raise ValueError("loss must be convex in the prediction, and never NaN")
        found = torch.maximum(inner * torch.exp(-(near**2)), outer * torch.exp(-(far**2)))
        best.scatter_reduce_(0, owner, found, "amax")
        possible = highest * torch.exp(-(near**2))
        split = (possible > (1 + SLACK) * best[owner]) & (possible > tail)
        upper.scatter_reduce_(0, owner[~split], possible[~split], "amax")
        owner = owner[split].repeat(2)
        near, far = torch.cat([near[split], middle[split]]), torch.cat([middle[split], far[split]])
    return upper
