"""The kernel-smoothed loss."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kerneldro.arks import ascent as ascents
from kerneldro.arks.ascent import InputBounds, per_row, squared_distance
from kerneldro.arks.isolation import bookmark, leaving_no_trace
from kerneldro.inputs.checks import count, one_of, positive

RowLoss = Callable[[Tensor], Tensor]
Cost = Callable[[Tensor, Tensor], Tensor]


def smoothed_loss(
    loss_fn: RowLoss,
    x: Tensor,
    sigma: float,
    *,
    ascent: str = "safeguarded",
    steps: int | None = None,
    box: tuple[Any, Any] | None = None,
    cost: Cost | None = None,
) -> Tensor:
    """Compute f(x) = sup over z of l(z)·exp(−c(z, x)/σ) for each row of `x`, by local ascent.

    The model sees one ordinary forward pass. The ascent leaves its gradients, its buffers and the
    random streams alone.

    Parameters
    ----------
    loss_fn
        Maps a batch shaped like `x` to one non-negative loss a row.
    x
        A batch.
    sigma
        The kernel's bandwidth. The authors' code writes it as 2s².
    ascent
        "safeguarded", or the authors' "amsgrad".
    steps
        The ascent's most steps: by default 12 (200 with your own cost), or the authors' 15.
        Training needs only 2.
    box
        (low, high), as numbers or tensors, which keeps z inside.
    cost
        `cost(z, x)` returns c for each row, 0 at z = x. The default is ‖z − x‖².

    Returns
    -------
    Tensor
        A tensor of shape (len(x),), never below `loss_fn(x)`. It has a gradient in whatever
        `loss_fn` or `x` depend on, with the maximiser held fixed.

    Raises
    ------
    ValueError
        For a loss that is negative, not finite or of the wrong shape, or a bad `box`.

    Examples
    --------
    >>> smoothed_loss(lambda z: z**2, torch.tensor([0.0, 1.0]), sigma=2.0)  # 2/e, 4/√e
    tensor([0.7358, 2.4261])

    References
    ----------
    Zhu, Kouridi, Nemmour and Schölkopf (2022), "Adversarially Robust Kernel Smoothing".
    """
    inner = InnerProblem(loss_fn, x, sigma, box, cost)
    z = inner.maximiser(ascent, steps)
    if x.requires_grad:
        # The maximiser travels with x, but for the coordinates that a wall of the box holds.
        follows = x - x.detach()
        if inner.box is not None:
            follows = follows * ((z == x) | (inner.box.low < z) & (z < inner.box.high))
        z = z + follows
    return inner.never_below_plain(z, x)


class InnerProblem:
    """l(z)·k(z, x) as a function of z, around each row of x."""

    def __init__(
        self,
        loss_fn: RowLoss,
        x: Tensor,
        sigma: float,
        box: tuple[Any, Any] | None = None,
        cost: Cost | None = None,
    ) -> None:
        check_batch(x)
        self.loss_fn, self.x, self.sigma = loss_fn, x.detach(), positive("sigma", sigma)
        self.box, self.own_cost = _checked_box(box, self.x), cost
        self._plain: Tensor | None = None
        if cost is not None and self.cost(self.x, self.x).abs().max() > 1e-3 * self.sigma:
            raise ValueError("cost(z, x) must be 0 at z = x")

    def losses(self, z: Tensor) -> Tensor:
        return checked_rows("loss_fn", self.loss_fn(z), len(z))

    def cost(self, z: Tensor, x: Tensor) -> Tensor:
        if self.own_cost is None:
            return squared_distance(z, x)
        return checked_rows("cost", self.own_cost(z, x), len(z))

    def maximiser(self, ascent: str = "safeguarded", steps: int | None = None) -> Tensor:
        """Return the best point found for each row."""
        is_authors = one_of("ascent", ascent, ("safeguarded", "amsgrad")) == "amsgrad"
        if steps is None:
            steps = 15 if is_authors else 12 if self.own_cost is None else 200
        steps = count("steps", steps, least=0)
        with torch.inference_mode(False), torch.no_grad():
            self.x = self.x.clone()  # An inference tensor can take no part in a gradient.
            height = self._product if is_authors else self._logarithm
            # A slope's square overflows half precision, so the steps are taken in single.
            wide = torch.promote_types(self.x.dtype, torch.float32)
            start = self.x.to(wide)
            box = self.box and InputBounds(*(wall.to(wide) for wall in self.box))

            def oracle(z: Tensor, with_slope: bool) -> tuple[Tensor, Tensor]:
                heights, slope = height(z.to(self.x.dtype), with_slope)
                return heights, slope.to(wide)

            if is_authors:
                return ascents.amsgrad(oracle, start, steps, box).to(self.x.dtype)
            return ascents.safeguarded(oracle, start, self.sigma, steps, box).to(self.x.dtype)

    def never_below_plain(self, z: Tensor, x: Tensor) -> Tensor:
        """Return l·k at z, from the one forward pass that the model may remember."""
        rewind = bookmark(x.device)
        smoothed = self.losses(z) * torch.exp(-self.cost(z, x) / self.sigma)
        if self._plain is not None and (smoothed >= self._plain).all():
            return smoothed
        # Batch normalisation ties the rows together, so their best points need not combine.
        with leaving_no_trace(x.device):
            rewind()
            return torch.maximum(smoothed, self.losses(x))

    def _measure(
        self, z: Tensor, with_slope: bool, weigh: Callable[[Tensor, Tensor], Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the losses and costs at z, and the gradient of `weigh(losses, costs).sum()`."""
        with torch.set_grad_enabled(with_slope), leaving_no_trace(z.device):
            z = z.detach().requires_grad_(with_slope)
            losses, costs = self.losses(z), self.cost(z, self.x)
            if self._plain is None:
                self._plain = losses.detach()
                check_finite("the loss at x", self._plain)
                costs = costs.detach()  # At x the cost is least, and may have no derivative.
            if not with_slope:
                return losses, costs, torch.zeros_like(z)
            if not losses.requires_grad:
                raise ValueError("loss_fn must be differentiable in its argument; it is detached")
            # Retained, since the loss may close over a graph that the caller still needs.
            try:
                (slope,) = torch.autograd.grad(weigh(losses, costs).sum(), z, retain_graph=True)
            except RuntimeError as error:
                if "use_reentrant" not in str(error):
                    raise
                raise ValueError(
                    "reentrant checkpointing gives no gradient in the input alone; pass "
                    "use_reentrant=False"
                ) from error
        return losses.detach(), costs.detach(), slope.nan_to_num(0, 0, 0)

    def _product(self, z: Tensor, with_slope: bool) -> tuple[Tensor, Tensor]:
        def product(losses: Tensor, costs: Tensor) -> Tensor:
            return losses * torch.exp(-costs / self.sigma)

        losses, costs, slope = self._measure(z, with_slope, product)
        return product(losses, costs), slope

    def _logarithm(self, z: Tensor, with_slope: bool) -> tuple[Tensor, Tensor]:
        """Return ln(l·k), whose slope does not fade where the model is confident."""
        floor = torch.finfo(z.dtype).tiny ** (1 if z.dtype == torch.float16 else 0.4)

        def tangent(losses: Tensor, costs: Tensor) -> Tensor:
            return losses / losses.detach().clamp(min=floor) - costs / self.sigma * (losses > floor)

        losses, costs, slope = self._measure(z, with_slope, tangent)
        if (losses <= floor).any():
            slope = torch.where(per_row(losses > floor, z), slope, ascents.steep(slope, self.sigma))
        return (losses.log() - costs / self.sigma).nan_to_num(*[-math.inf] * 3), slope


def check_batch(x: Tensor) -> None:
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.ndim == 0 or not x.numel():
        found = f"{x.dtype} of shape {tuple(x.shape)}" if isinstance(x, Tensor) else type(x)
        raise ValueError(f"x must be a floating-point tensor with at least one row; got {found}")
    check_finite("x", x)


def check_finite(name: str, values: Tensor) -> None:
    if not values.isfinite().all():
        row = int(values.isfinite().logical_not().nonzero()[0, 0])
        raise ValueError(f"{name} is NaN or infinite in row {row}")


def checked_rows(name: str, values: Tensor, rows: int) -> Tensor:
    if not isinstance(values, Tensor) or values.shape not in [(rows,), (rows, 1)]:
        found = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values)
        raise ValueError(
            f"{name} must return a tensor with one value for each of the {rows} rows, as "
            f"reduction='none' does; got {found}"
        )
    values = values.reshape(rows).to(torch.promote_types(values.dtype, torch.float32))
    if (values < 0).any():
        row = int((values < 0).nonzero()[0])
        raise ValueError(
            f"{name} must be non-negative at and around x; row {row} has {values[row].item():g}"
        )
    return values


def _checked_box(box: tuple[Any, Any] | None, x: Tensor) -> InputBounds | None:
    if box is None:
        return None
    try:
        walls = InputBounds(
            *(torch.as_tensor(w, dtype=x.dtype, device=x.device).expand_as(x) for w in box)
        )
    except (TypeError, RuntimeError):
        raise ValueError("box must be (low, high), as numbers or tensors that fit x") from None
    inside = (walls.low <= x) & (x <= walls.high)
    if not inside.all():
        raise ValueError(
            f"x must lie in box; row {int(inside.logical_not().nonzero()[0, 0])} doesn't"
        )
    return walls
