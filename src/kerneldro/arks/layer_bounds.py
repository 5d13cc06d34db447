"""The layers whose Lipschitz constants in the Euclidean norm are known."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from kerneldro.arks.lipschitz import LipschitzNetwork, OrthogonalLinear, SortedPairs


def _norm(weight: Tensor) -> Tensor:
    return torch.linalg.matrix_norm(
        weight.flatten(1).to(torch.promote_types(weight.dtype, torch.float32)), 2
    )


def _overlap(layer: Any) -> float:
    """Return the root of the most windows that one input lies in."""
    if getattr(layer, "padding_mode", "zeros") != "zeros":
        raise ValueError(f"only padding with zeros has a known Lipschitz constant; got {layer}")
    sizes, strides, dilations = (
        (value, value) if isinstance(value, int) else tuple(value) * (2 // len(value))
        for value in (layer.kernel_size, layer.stride, layer.dilation)
    )
    windows = [
        math.ceil(k / s) if d == 1 else k for k, s, d in zip(sizes, strides, dilations, strict=True)
    ]
    return math.sqrt(math.prod(windows))


def _batch_norm(layer: Any) -> Tensor:
    if layer.training or layer.running_var is None:
        raise ValueError(
            f"{layer} ties the rows together, unless it has running statistics and is in eval mode"
        )
    return (
        ((layer.weight if layer.affine else 1) / (layer.running_var + layer.eps).sqrt()).abs().max()
    )


#: By exact type, since a subclass may compute anything.
CONSTANTS: dict[type, Callable[[Any], Tensor | float]] = {
    **dict.fromkeys(
        [nn.Identity, nn.Flatten, nn.Unflatten, nn.ReLU, nn.Tanh, SortedPairs, OrthogonalLinear],
        lambda _: 1.0,
    ),
    nn.Linear: lambda layer: _norm(layer.weight),
    nn.Conv2d: lambda layer: _norm(layer.weight) * _overlap(layer),
    nn.MaxPool2d: _overlap,
    nn.BatchNorm1d: _batch_norm,
    nn.BatchNorm2d: _batch_norm,
    nn.Dropout: lambda layer: 1 / (1 - layer.p * layer.training),
    nn.LeakyReLU: lambda layer: max(1.0, abs(layer.negative_slope)),
    nn.ELU: lambda layer: max(1.0, abs(layer.alpha)),
    nn.Sigmoid: lambda _: 0.25,
    nn.SiLU: lambda _: 1.1,
    nn.GELU: lambda _: 1.13,
}


def _kind(layer: nn.Module) -> type:
    return parametrize.type_before_parametrizations(layer)


def layers_of(model: nn.Module) -> Iterator[nn.Module]:
    """Yield the layers in the order in which they run. An unknown layer raises ValueError."""
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be a torch.nn.Sequential; got {type(model).__name__}")
    if model._forward_hooks or model._forward_pre_hooks or "forward" in vars(model):
        raise ValueError(f"{type(model).__name__} has a hook, which may change what it computes")
    if isinstance(model, nn.Sequential) and type(model) in (nn.Sequential, LipschitzNetwork):
        for layer in model:
            yield from layers_of(layer)
    elif _kind(model) in CONSTANTS:
        yield model
    else:
        known = ", ".join(sorted(kind.__name__ for kind in CONSTANTS))
        raise ValueError(
            f"no Lipschitz constant is known for {type(model).__name__}. The model must be a "
            f"torch.nn.Sequential of these: {known}."
        )


def in_double(model: nn.Module) -> nn.Sequential:
    """Return a copy in eval mode on the CPU, with the very weights that the model computes with."""
    plain = []
    for given in layers_of(model):
        layer: Any = copy.deepcopy(given).eval()
        if _kind(layer) in (OrthogonalLinear, nn.Linear):
            # As a plain layer its norm is measured, and not taken on trust.
            weight, bias = layer.weight.detach(), layer.bias
            layer = nn.Linear(1, 1, bias=False, device="meta").eval()
            layer.weight = nn.Parameter(weight)
            layer.bias = None if bias is None else nn.Parameter(bias.detach())
        elif parametrize.is_parametrized(layer):
            raise ValueError(f"only a Linear layer may be parametrised; got {type(layer).__name__}")
        plain.append(layer.cpu().double())
    return nn.Sequential(*plain)


def margin_constants(model: nn.Module, logits: Tensor) -> Tensor:
    """Return a matrix whose entry (i, j) is a Lipschitz constant of logit j minus logit i."""
    layers = list(layers_of(model))
    last: Any = layers.pop() if layers and _kind(layers[-1]) is nn.Linear else None
    rows = torch.eye(logits.shape[1]).to(logits) if last is None else last.weight.to(logits)
    constants = torch.linalg.vector_norm(rows[:, None] - rows, dim=2)
    for layer in layers:
        constants = constants * CONSTANTS[_kind(layer)](layer)
    return constants
