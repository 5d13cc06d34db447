"""The classifiers, their loss, and how their weights are stored."""

import io
import pickle

import torch
from torch import Tensor, nn

from kerneldro.arks import LipschitzNetwork
from kerneldro.pipeline.files import damaged
from kerneldro.pipeline.tables import FORMAT_VERSION, check_version
from kerneldro.targets.arks.first_layer import FirstLayer


def use_device(name: str) -> torch.device:
    """Set PyTorch up so that the same job gives the same bits, whatever --cores is."""
    if name == "cuda" and not torch.cuda.is_available():
        raise ValueError("arks.device is cuda, but PyTorch finds no GPU here; set it to cpu")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # A confident model's gradients underflow, which is very slow.
    torch.backends.cudnn.deterministic = True
    return torch.device(name)


def build(network: str) -> nn.Module:
    if network == "lipschitz":
        return LipschitzNetwork([784, 192, 192, 192, 10])
    features: list[nn.Module]
    if network == "authors":
        features = [nn.Conv2d(1, 32, 3, padding=1), nn.ELU(), nn.MaxPool2d(2)]
        features += [nn.Conv2d(32, 64, 3, padding=1), nn.ELU(), nn.MaxPool2d(2)]
        head = [nn.Linear(64 * 7 * 7, 128), nn.ELU(), nn.Linear(128, 10)]
    else:
        features = [FirstLayer(16), nn.SiLU(), nn.Conv2d(16, 32, 4, 2, 1)]
        # After the flattening, this activation and its gradient have one layout, which is faster.
        head = [nn.SiLU(), nn.Linear(32 * 7 * 7, 128), nn.SiLU(), nn.Linear(128, 10)]
    model = nn.Sequential(*features, nn.Flatten(), *head)
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each row's loss.

    PyTorch's own rounds one below 1e-7 to 0, and ARKS needs its logarithm.
    """
    true = labels[:, None]
    rivals = logits.scatter(1, true, -torch.inf).logsumexp(dim=1)
    return nn.functional.softplus(rivals - logits.gather(1, true)[:, 0])


def to_bytes(model: nn.Module, network: str) -> bytes:
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    stream = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, "network": network, "weights": weights}, stream)
    return stream.getvalue()


def load(path: str, device: torch.device) -> nn.Module:
    try:
        stored = torch.load(path, weights_only=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
        raise damaged(path) from None
    check_version(path, stored["format_version"])
    model = build(stored["network"])
    model.load_state_dict(stored["weights"])
    return model.to(device).eval().requires_grad_(False)
