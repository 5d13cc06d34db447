"""The smoothed loss and its certificate, against closed forms and brute force."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from kerneldro.arks import certificate, linear_certificate, smoothed_loss

SIGMAS = [1e-3, 0.1, 0.5, 10]
A = torch.tensor([0.5, -1.0, 0.25])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def smoothed_power(distance, power, sigma):
    """The supremum for l = |z|^power, this far from its zero."""
    distance = distance.double().abs()
    z = (distance + (distance**2 + 2 * power * sigma).sqrt()) / 2
    return z**power * torch.exp(-((z - distance) ** 2) / sigma)


def assert_close(found, expected, rel=1e-3):
    assert found.detach().numpy() == pytest.approx(expected.detach().numpy(), rel=rel, abs=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("sigma", SIGMAS)
@pytest.mark.parametrize("power", [1, 2, 4])
def test_a_power_also_at_and_near_its_zero(power, sigma, dtype):
    x = torch.tensor([0, 1e-30, -1e-12, 1e-6, -1e-3, 0.05, -1, 30], dtype=dtype)
    found = smoothed_loss(lambda z: z.abs() ** power, x, sigma)
    assert_close(found, smoothed_power(x, power, sigma))


@pytest.mark.parametrize("sigma", SIGMAS)
def test_an_exponential(sigma):
    x = torch.randn(20, 3)
    assert_close(
        smoothed_loss(lambda z: (z @ A).exp(), x, sigma), (x @ A + sigma * A @ A / 4).exp()
    )


@pytest.mark.parametrize("sigma", [0.1, 2])
def test_the_users_cost(sigma):
    x, prices = torch.randn(20, 3).double(), torch.tensor([0.2, 1, 10]).double()
    found = smoothed_loss(
        lambda z: (z @ A.double()).exp(), x, sigma, cost=lambda z, x: (z - x) ** 2 @ prices
    )
    assert_close(found, (x @ A.double() + sigma * (A**2 / prices).sum() / 4).exp())


def test_a_cost_with_a_kink_at_x():
    x = torch.tensor([0.1, -0.2, 3.0])
    found = smoothed_loss(torch.square, x, 0.5, cost=lambda z, x: (z - x).square().sqrt())
    z = x.abs().clamp(min=1)  # z²·exp(−2z) peaks at 1.
    assert_close(found, z**2 * torch.exp(-2 * (z - x.abs())))


@pytest.mark.parametrize("options", [{}, {"ascent": "amsgrad", "steps": 200}])
def test_a_box(options):
    x, sigma = torch.rand(30, 3), 1.0
    z = (x + sigma * A / 2).clamp(0, 1)
    found = smoothed_loss(lambda z: (z @ A).exp(), x, sigma, box=(0, torch.ones(3)), **options)
    assert_close(found, (z @ A - ((z - x) ** 2).sum(1) / sigma).exp())


def test_the_authors_ascent_takes_15_steps_of_a_hundredth():
    x = torch.zeros(1, dtype=torch.float64)
    found = smoothed_loss(torch.exp, x, 1e6, ascent="amsgrad")
    assert found.log().item() == pytest.approx(0.15, rel=0.01)


def test_gradients_match_the_closed_form():
    a, x, sigma = A.clone().requires_grad_(), torch.randn(5, 3, requires_grad=True), 0.7
    found = smoothed_loss(lambda z: (z @ a).exp(), x, sigma).sum()
    exact = (x @ a + sigma * a @ a / 4).exp().sum()
    for ours, theirs in zip(*(torch.autograd.grad(v, [a, x]) for v in (found, exact)), strict=True):
        assert_close(ours, theirs)


def test_a_flat_zero_gives_no_nan_and_a_nearby_slope_is_found():
    weight = torch.ones(1, requires_grad=True)
    found = smoothed_loss(lambda z: torch.relu(weight * z), torch.tensor([-100, -0.1, 0.0]), 0.5)
    found.sum().backward()
    assert found[0] == 0
    assert found[2].item() == pytest.approx(0.5 * math.exp(-0.5), rel=1e-3)
    assert weight.grad.item() == pytest.approx(found.sum().item())


@pytest.mark.parametrize("ascent", ["safeguarded", "amsgrad"])
@pytest.mark.parametrize("sigma", [1e-4, 0.5])
def test_a_network_sees_one_ordinary_forward_pass(ascent, sigma):
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(64, 3),
    )
    twin, x, y = copy.deepcopy(model), torch.rand(16, 1, 6, 6), torch.randint(3, (16,))
    seen = []

    def loss(z, network=model):
        seen.append(z.detach())
        return nn.functional.cross_entropy(network(z), y, reduction="none")

    torch.manual_seed(1)
    plain, after_one_pass = loss(x, copy.deepcopy(model)), torch.get_rng_state()
    torch.manual_seed(1)
    smoothed = smoothed_loss(loss, x, sigma, ascent=ascent)
    assert (smoothed >= plain).all()
    assert sigma < 0.1 or smoothed.sum() > 1.1 * plain.sum()
    assert torch.equal(torch.get_rng_state(), after_one_pass)
    assert all(p.grad is None for p in model.parameters())
    assert model[1].num_batches_tracked == 1
    statistics = [0.1 * twin[0](z).mean(dim=(0, 2, 3)) for z in seen[-2:]]
    assert any(torch.allclose(model[1].running_mean, each, atol=1e-6) for each in statistics)
    smoothed.mean().backward()
    assert model[0].weight.grad.abs().sum() > 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_evaluates_without_gradients(mode):
    with mode():
        x = torch.tensor([0.3, -2.0])
        assert_close(smoothed_loss(torch.square, x, 0.5), smoothed_power(x, 2, 0.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sigma": 0}, "sigma must be"),
        ({"sigma": math.nan}, "sigma must be"),
        ({"loss_fn": lambda z: z - 1.5}, "loss_fn must be non-negative.*row 0"),
        ({"loss_fn": lambda z: z.mean()}, "reduction='none'"),
        ({"loss_fn": lambda z: z.detach()}, "differentiable"),
        ({"loss_fn": lambda z: (1.5 - z).sqrt()}, "NaN or infinite in row 1"),
        ({"x": torch.tensor([1, math.nan])}, "x is NaN or infinite in row 1"),
        ({"x": torch.tensor([1, 2])}, "floating-point"),
        ({"box": (0, 1.5)}, "x must lie in box; row 1"),
        ({"box": 3}, "box must be"),
        ({"cost": lambda z, x: z}, "must be 0 at z = x"),
        ({"ascent": "newton"}, "ascent must be one of"),
        ({"steps": -1}, "steps must be"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        smoothed_loss(**{"loss_fn": torch.square, "x": torch.tensor([1.0, 2]), "sigma": 1} | change)


LINEAR_LOSSES = {
    "squared": lambda score, y: (score - y) ** 2,
    "logistic": lambda score, y: nn.functional.softplus(-y * score),
    "hinge": lambda score, y: torch.relu(1 - y * score),
}


def linear_problem(rows):
    model = nn.Linear(3, 1).double().requires_grad_(False)
    model.weight[:], model.bias[:] = 3 * A, 0.1
    x = torch.randn(rows, 3).double()
    return model, x, (model(x)[:, 0] + torch.randn(rows)).sign()


@pytest.mark.parametrize("name", LINEAR_LOSSES)
@pytest.mark.parametrize("sigma", [0.05, 2])
def test_the_linear_supremum_is_global(name, sigma):
    (model, x, y), loss = linear_problem(40), LINEAR_LOSSES[name]
    t = torch.linspace(-6, 6, 100_001).double()[:, None] * sigma**0.5
    grid = loss(model(x).T + t * model.weight.norm(), y).clamp(max=8) * torch.exp(-(t**2) / sigma)
    brute = grid.amax(dim=0).mean().item()
    proved = linear_certificate(model, loss, x, y, sigma, loss_bound=8, delta=0.1)
    local = certificate(lambda z: loss(model(z)[:, 0], y), x, sigma, loss_bound=8)
    assert 0.7 * brute < local.mean_smoothed <= proved.mean_smoothed
    assert brute <= proved.mean_smoothed <= brute * (1 + 3e-4)
    assert (proved.is_estimate, local.is_estimate) == (False, True)
    hoeffding = 8 * math.sqrt(math.log(10) / 80)
    assert proved.bound(0.3) == pytest.approx(math.log(brute + hoeffding) + 0.3 / sigma, abs=1e-3)


def test_the_linear_certificate_holds_under_shifts_of_known_cost_and_is_nearly_tight():
    (model, x, y), loss, sigma = linear_problem(20_000), LINEAR_LOSSES["logistic"], 0.5
    bound = linear_certificate(model, loss, x[:5000], y[:5000], sigma, loss_bound=3).bound
    x, y, slack = x[5000:], y[5000:], []
    uphill = -y[:, None] * model.weight / model.weight.norm()
    margins = (y * model(x)[:, 0]).clamp(min=0)[:, None]
    for size in np.linspace(0, 1.5, 16):
        for move in (uphill, uphill * margins / 3, torch.randn_like(x), torch.ones_like(x)):
            rho = float((size * move).square().sum(1).mean())
            measured = loss(model(x + size * move)[:, 0], y).clamp(max=3).log().mean()
            slack.append(bound(rho) - float(measured))
    assert 0 < min(slack) < 1.5


def test_a_linear_certificate_refuses_what_it_cannot_prove():
    model, x, y = linear_problem(10)
    with pytest.raises(ValueError, match="convex"):
        linear_certificate(model, lambda s, y: torch.exp(-(s**2)), x, y, 1, loss_bound=3)
    with pytest.raises(ValueError, match="one output"):
        linear_certificate(nn.Linear(3, 2), LINEAR_LOSSES["hinge"], x, y, 1, loss_bound=3)


def test_a_linear_certificate_is_for_the_function_that_the_model_computes():
    class Tenfold(nn.Linear):
        def forward(self, x):
            return 10 * super().forward(x)

    (model, x, y), loss = linear_problem(10), LINEAR_LOSSES["squared"]
    patched, hooked = copy.deepcopy(model), nn.utils.spectral_norm(copy.deepcopy(model))
    patched.forward = lambda rows: 10 * model(rows)
    for other in (Tenfold(3, 1), patched, hooked):
        with pytest.raises(ValueError, match=r"Tenfold|hook"):
            linear_certificate(other, loss, x, y, 1, loss_bound=3)

    normed = nn.utils.parametrizations.spectral_norm(copy.deepcopy(model))
    model.weight /= model.weight.norm()
    given, plain = (linear_certificate(m, loss, x, y, 1, loss_bound=30) for m in (normed, model))
    assert given.mean_smoothed == pytest.approx(plain.mean_smoothed, rel=1e-9)
