"""The worst weights of given losses, and training with them."""

import numpy as np
import pytest
import torch
from oracles import make_data

import kerneldro as kd
from kerneldro.nn import robust_mean

DATA = make_data("squared", 30)
BALLS = [
    kd.CVaRBall(1),
    kd.TVBall(0.1),
    kd.KLBall(0.1),
    kd.ChiSquareBall(0.1),
    kd.ChiSquareBall(0.1, form="pearson"),
    kd.MMDBall(0.05),
    kd.WassersteinBall(0.1, domain="support"),
    kd.GroupBall(0.3, np.arange(30) % 3),
    kd.ConvexBall(lambda q, p, z, r: [z.T @ (q - p) <= r], 0.1),
    kd.KLBall(0),
]


@pytest.mark.parametrize("ball", BALLS, ids=lambda ball: type(ball).__name__)
def test_it_is_worst_case(ball):
    loss, theta, weights = kd.SquaredError(), [1, 0, 0], np.arange(30) % 4
    found = kd.worst_weights(loss(theta, DATA), ball, DATA, sample_weight=weights)
    assert found.value == pytest.approx(
        kd.worst_case(loss, theta, DATA, ball, sample_weight=weights).value
    )
    assert found.weights @ loss(theta, DATA) == pytest.approx(found.value, rel=1e-6)
    assert kd.worst_weights(np.full(30, -2.0), ball, DATA).value == pytest.approx(-2)


@pytest.mark.parametrize(
    ("ball", "points", "cause"),
    [
        (kd.MMDBall(0.1), None, "give `points`"),
        (BALLS[-2], None, "may need `points`"),
        (kd.MMDBall(0.1), DATA[1:], "30 losses, but 29 points"),
        (kd.WassersteinBall(0.1), DATA, "domain='support'"),
        (kd.KLBall(), None, "no radius"),
    ],
)
def test_refusals(ball, points, cause):
    with pytest.raises(ValueError, match=cause):
        kd.worst_weights(np.arange(30.0), ball, points)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_the_type_stays_and_the_gradient_is_the_weights(dtype):
    losses = torch.arange(8, dtype=dtype)[:, None].requires_grad_()
    images = torch.arange(32.0).reshape(8, 1, 2, 2).requires_grad_()
    (value := robust_mean(losses, kd.MMDBall(0.1), images)).backward()
    weights = kd.worst_weights(np.arange(8), kd.MMDBall(0.1), np.arange(32).reshape(8, 4)).weights
    assert (value.dtype, value.shape, images.grad) == (dtype, (), None)
    assert losses.grad.double().ravel().tolist() == pytest.approx(
        weights, abs=torch.finfo(dtype).eps
    )


@pytest.mark.parametrize(
    ("losses", "cause"),
    [
        ([1.0, np.nan], "NaN in row 1"),
        ([np.inf], "inf in row 0"),
        (1.0, "reduction"),
        ([1], "floats"),
    ],
)
def test_bad_losses(losses, cause):
    with pytest.raises(ValueError, match=cause):
        robust_mean(torch.tensor(losses), kd.KLBall(0.1))


@pytest.mark.parametrize(
    "ball", [kd.KLBall(0.1), kd.MMDBall(0.05), BALLS[-3]], ids=["kl", "mmd", "group"]
)
def test_training_on_whole_batches_reaches_the_solvers_value(ball):
    rows, theta = torch.tensor(DATA), torch.zeros(3, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([theta], max_iter=100, line_search_fn="strong_wolfe")

    def step():
        optimiser.zero_grad()
        value = robust_mean((rows[:, :2] @ theta[:2] + theta[2] - rows[:, 2]) ** 2, ball, rows)
        value.backward()
        return value

    optimiser.step(step)
    assert step().item() == pytest.approx(kd.solve(kd.SquaredError(), DATA, ball).value, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_group_dro_raises_the_rare_groups_accuracy(seed):
    def draw(count):
        # The second feature gives the label away, but in the rare group it says the opposite.
        labels, is_rare = torch.randint(2, (count,)), torch.rand(count) < 0.05
        signs = torch.stack([2 * labels - 1, (2 * labels - 1) * (1 - 2 * is_rare.long())], 1)
        return signs + torch.randn(count, 2) * torch.tensor([0.8, 0.2]), labels, is_rare

    def worst_accuracy(radius):
        torch.manual_seed(seed)
        network = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
        optimiser = torch.optim.Adam(network.parameters(), 0.02)
        for _ in range(200):
            x, labels, groups = draw(256)
            losses = torch.nn.functional.cross_entropy(network(x), labels, reduction="none")
            optimiser.zero_grad()
            robust_mean(losses, kd.GroupBall(radius, groups)).backward()
            optimiser.step()
        x, labels, groups = draw(20_000)
        is_right = (network(x).argmax(1) == labels).double()
        return min(is_right[groups].mean(), is_right[~groups].mean())

    assert worst_accuracy(1) > worst_accuracy(0) + 0.15
