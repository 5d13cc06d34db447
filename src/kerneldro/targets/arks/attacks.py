"""Perturb images to raise a loss. Pixels stay in [0, 1]."""

import torch
from torch import Tensor, nn

from kerneldro.arks import ascent
from kerneldro.arks.smoothing import InnerProblem, RowLoss

PIXELS = (0.0, 1.0)


def _signed_ascent(
    loss: RowLoss, x: Tensor, z: Tensor, size: float, steps: int, length: float
) -> Tensor:
    low, high = (x - size).clamp(*PIXELS), (x + size).clamp(*PIXELS)
    for _ in range(steps):
        z = z.detach().requires_grad_()
        # The same signs as the loss's own gradient, which underflows where the model is confident.
        (slope,) = torch.autograd.grad(loss(z).clamp(min=1e-30).log().sum(), z)
        z = (z.detach() + length * slope.sign()).clamp(low, high)
    return z


def fgsm(loss: RowLoss, x: Tensor, size: float) -> Tensor:
    return _signed_ascent(loss, x, x, size, 1, size)


def pgd(loss: RowLoss, x: Tensor, size: float) -> Tensor:
    """Run the authors' attack in the maximum norm, which is 15 steps of 0.03."""
    return _signed_ascent(loss, x, x, size, 15, 0.03)


def training_pgd(loss: RowLoss, x: Tensor, size: float, steps: int) -> Tensor:
    """Attack from a random start, with steps that together just cross the ball."""
    start = (x + size * (2 * torch.rand_like(x) - 1)).clamp(*PIXELS)
    return _signed_ascent(loss, x, start, size, steps, size * min(1, 2 / steps))


def pgd_l2(loss: RowLoss, x: Tensor, size: float, steps: int = 10) -> Tensor:
    """Attack in the Euclidean norm, which is the certificate's."""
    z = x
    for _ in range(steps):
        z = z.detach().requires_grad_()
        (slope,) = torch.autograd.grad(loss(z).clamp(min=1e-30).log().sum(), z)
        # Pixels that cannot move must not use up the step.
        slope = slope * torch.where(slope > 0, z < PIXELS[1], z > PIXELS[0])
        slope = nn.functional.normalize(slope.flatten(1), eps=1e-30).view_as(x)
        z = (x + (z.detach() + 2.5 * size / steps * slope - x).renorm(2, 0, size)).clamp(*PIXELS)
    return z


def foolbox_l2(model: nn.Module, labels: Tensor, x: Tensor, size: float) -> Tensor:
    """Run the same kind of attack from Foolbox (Rauber et al., 2020), as an outside check."""
    import foolbox

    attack = foolbox.attacks.L2PGD(rel_stepsize=0.25, steps=10, random_start=False)
    wrapped = foolbox.PyTorchModel(model, bounds=PIXELS, device=x.device)
    return torch.as_tensor(attack(wrapped, x, labels, epsilons=size)[1])


def transport(loss: RowLoss, x: Tensor, sigma: float) -> Tensor:
    """Raise ln l − ‖z − x‖²/σ: the most log loss for its squared cost, as the certificate fears."""
    return InnerProblem(loss, x, sigma, PIXELS).maximiser(steps=15)


def wrm(loss: RowLoss, x: Tensor, gamma: float, method: str, steps: int) -> Tensor:
    """Raise l − γ‖z − x‖² (Sinha, Namkoong and Duchi, 2018), by the same ascents as ARKS."""

    def oracle(z: Tensor, with_slope: bool) -> tuple[Tensor, Tensor]:
        with torch.set_grad_enabled(with_slope):
            z = z.detach().requires_grad_(with_slope)
            height = loss(z) - gamma * ascent.squared_distance(z, x)
            slope = torch.autograd.grad(height.sum(), z)[0] if with_slope else torch.zeros_like(z)
        return height.detach(), slope

    box = ascent.InputBounds(*(x.new_tensor(wall) for wall in PIXELS))
    if method == "amsgrad":
        return ascent.amsgrad(oracle, x, steps, box)
    return ascent.safeguarded(oracle, x, 1 / gamma, steps, box)
