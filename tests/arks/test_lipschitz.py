"""The proved certificate for networks. It runs on a GPU too, where there is one."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from kerneldro.arks import (
    LipschitzNetwork,
    certificate,
    lipschitz_certificate,
    smoothed_bound,
    smoothed_loss,
)
from kerneldro.arks.layer_bounds import CONSTANTS


@pytest.fixture(params=["cpu"] + ["cuda"] * torch.cuda.is_available())
def device(request):
    torch.manual_seed(0)
    return request.param


def proof_of(model, x, labels, sigma=1.0):
    return lipschitz_certificate(model, x, labels, sigma, loss_bound=5)


@pytest.mark.parametrize("sigma", [0.01, 1, 50])
@pytest.mark.parametrize("gain", [0.1, 30])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("kind", ["linear", "orthogonal", "plain"])
def test_the_bound_is_never_below_brute_force(kind, d, gain, sigma, device):
    layers = {
        "linear": nn.Sequential(nn.Linear(d, 2)),
        "orthogonal": LipschitzNetwork([d, 7, 4, 3]),
        "plain": nn.Sequential(nn.Linear(d, 8), nn.GELU(), nn.Linear(8, 3)),
    }
    model = layers[kind].double().to(device).requires_grad_(False)
    model[-1].weight *= gain
    x, labels = torch.randn(6, d).double().to(device), torch.arange(6, device=device) % 2
    axis = sigma**0.5 * torch.linspace(-4, 4, 4001 if d == 1 else 161).to(x)
    moves = torch.cartesian_prod(*[axis] * d).reshape(-1, d)
    lengths, bounds, proof = (
        moves.norm(dim=1),
        smoothed_bound(model, x, labels, sigma),
        proof_of(model, x, labels, sigma),
    )
    clipped = 0
    for row, label, bound, radius in zip(x, labels, bounds, proof.radii.tolist(), strict=True):
        logits, kernel = model(row + moves), torch.exp(-(lengths**2) / sigma)
        losses = cross_entropy(logits, label.expand(len(moves)), reduction="none")
        assert (losses * kernel).max() <= bound * (1 + 1e-9) + 1e-15
        assert (logits.argmax(1) == label)[lengths < radius].all()
        clipped += float((losses.clamp(max=5) * kernel).max()) / 6
    assert clipped <= proof.mean_smoothed
    if kind == "linear":  # With two classes, nothing is given away.
        assert proof.mean_smoothed == pytest.approx(clipped, rel=0.02)


def test_scaling_a_layer_changes_the_certificate_as_it_must(device):
    model = nn.Sequential(nn.Linear(3, 6, bias=False), nn.ReLU(), nn.Linear(6, 3, bias=False)).to(
        device
    )
    x = torch.randn(40, 3, device=device)
    labels, first, last = model(x).argmax(1), copy.deepcopy(model), copy.deepcopy(model)
    first[0].weight.data *= 10
    last[2].weight.data *= 10
    before, after = proof_of(model, x, labels), proof_of(first, x, labels)
    # Margins and constants both grow tenfold: as if the inputs and the kernel's width did.
    assert after.radii.tolist() == pytest.approx(before.radii.tolist(), rel=1e-4)
    assert after.mean_smoothed == pytest.approx(
        proof_of(model, 10 * x, labels, 100).mean_smoothed, rel=1e-5
    )
    assert after.mean_smoothed == pytest.approx(proof_of(last, x, labels).mean_smoothed, rel=1e-5)
    assert after.mean_smoothed > 1.5 * before.mean_smoothed


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(2, 4, 3, padding=1),
        nn.Conv2d(2, 2, 2, 2, dilation=2, groups=2),
        nn.MaxPool2d(3, 1),
        nn.BatchNorm2d(2),
        nn.SiLU(),
        nn.GELU(),
        nn.GELU("tanh"),
        nn.Sigmoid(),
        nn.ELU(3),
        nn.LeakyReLU(-2),
    ],
    ids=repr,
)
def test_no_jacobian_is_steeper_than_its_layers_constant(layer):
    layer.eval().requires_grad_(False)
    for weight in layer.parameters():
        weight.fill_(2)  # Equal weights make the overlaps add up.
    spike = torch.zeros(1, 2, 6, 6).index_put_(
        tuple(torch.tensor([[0], [0], [2], [2]])), torch.tensor(9.0)
    )
    for x in (spike, torch.linspace(-4, 4, 72).view(1, 2, 6, 6)):
        jacobian = torch.autograd.functional.jacobian(layer, x).reshape(-1, 72)
        assert torch.linalg.matrix_norm(jacobian, 2) <= CONSTANTS[type(layer)](layer) * (1 + 1e-5)


def test_training_gives_an_error_bound_that_an_exact_attack_respects(device):
    labels = torch.arange(6000, device=device) % 2
    x = torch.randn(6000, 2, device=device) * 0.4 + 2 * labels[:, None] - 1
    model = LipschitzNetwork([2, 2]).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(60):
        optimiser.zero_grad()
        smoothed_bound(model, x[:500], labels[:500], 0.5).mean().backward()
        optimiser.step()
    proof = proof_of(model, x[500:], labels[500:])
    for rho in (0, 0.01, 0.3):
        # For a linear model the radii are exact, and the adversary flips the nearest rows first.
        flipped = float(((proof.radii.sort().values ** 2).cumsum(0) <= rho * 5500).double().mean())
        assert flipped < proof.error_bound(rho) < flipped + 0.04
    assert not proof.is_estimate


def test_it_saves_slices_and_changes_precision_like_any_module(device):
    model, x, stream = (
        LipschitzNetwork([4, 9, 3, 2]).to(device),
        torch.randn(5, 2, 2, device=device),
        io.BytesIO(),
    )
    torch.save(model, stream)
    stream.seek(0)
    assert torch.load(stream, weights_only=False)(x).equal(model[3:](model[:3](x)))
    assert torch.allclose(copy.deepcopy(model).half()(x.half()).float(), model(x), atol=0.02)
    assert torch.linalg.svdvals(model[1].weight).tolist() == pytest.approx([1] * 4, abs=1e-4)


def test_what_is_not_known_is_refused_by_name():
    class Doubled(nn.ReLU):
        def forward(self, x):
            return 2 * x

    hooked, x, labels = nn.Linear(2, 2), torch.ones(3, 2), torch.zeros(3, dtype=torch.long)
    hooked.register_forward_hook(lambda _, __, output: 5 * output)
    for layer, message in [
        (nn.LayerNorm(2), "LayerNorm"),
        (Doubled(), "Doubled"),
        (hooked, "a hook"),
        (nn.Linear(2, 1), "two or more"),
    ]:
        with pytest.raises(ValueError, match=message):
            proof_of(nn.Sequential(layer), x, labels)
    with pytest.raises(ValueError, match="from 0 to 1"):
        proof_of(nn.Linear(2, 2), x, labels - 1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_ascent_works_in_half_precision(dtype, device):
    found = smoothed_loss(lambda z: z**2, torch.tensor([0.0, 1.0], dtype=dtype, device=device), 2.0)
    assert found.tolist() == pytest.approx([0.7358, 2.4261], rel=0.02)


def test_lazy_reentrant_and_recurrent_models(device):
    x, dense = torch.randn(4, 3, device=device), nn.Linear(3, 1).to(device)
    lazy, recurrent = (
        nn.LazyBatchNorm1d().to(device),
        nn.GRU(1, 2, batch_first=True).to(device).eval(),
    )
    with pytest.raises(ValueError, match="run one batch"):
        smoothed_loss(lambda z: lazy(z).square().sum(1), x, 1.0)
    with pytest.raises(ValueError, match="use_reentrant=False"):
        smoothed_loss(lambda z: checkpoint(dense, z, use_reentrant=True).square(), x, 1.0)

    def loss(z):
        return recurrent(z[..., None])[0].square().sum((1, 2))

    assert certificate(loss, x, 1.0, loss_bound=5).mean_smoothed > loss(x).mean()
