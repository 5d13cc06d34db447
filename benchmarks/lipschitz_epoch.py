"""Training steps on `smoothed_bound`, against cross-entropy on the same network."""

from collections.abc import Callable
from functools import partial

import torch
from measuring import timed, verdict

from kerneldro.arks import LipschitzNetwork, smoothed_bound

torch.set_num_threads(1)
torch.set_flush_denormal(True)
model = LipschitzNetwork([784, 192, 192, 192, 10])
optimiser = torch.optim.Adam(model.parameters(), amsgrad=True, fused=True)
x, labels = torch.rand(128, 784), torch.arange(128) % 10


def steps(objective: Callable[[], torch.Tensor]) -> None:
    for _ in range(10):
        optimiser.zero_grad()
        objective().backward()
        optimiser.step()


plain = partial(steps, lambda: torch.nn.functional.cross_entropy(model(x), labels))
bound = partial(steps, lambda: smoothed_bound(model, x, labels, 1.0).mean())
ratios = sorted(timed(bound)[0] / timed(plain)[0] for _ in range(15))
verdict("time over cross-entropy's", ratios[7], 1.3, at_most=True)
