"""Evaluate a model many times without leaving a trace in it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn


def bookmark(device: torch.device) -> Callable[[], None]:
    """Return a function that winds the random streams of the CPU and of `device` back to now."""
    on_cpu = torch.get_rng_state()
    backend = None if device.type == "cpu" else torch.get_device_module(device)
    on_device = backend and backend.get_rng_state(device)

    def rewind() -> None:
        torch.set_rng_state(on_cpu)
        if backend:
            backend.set_rng_state(on_device, device)

    return rewind


@contextmanager
def leaving_no_trace(device: torch.device) -> Iterator[None]:
    """Undo the block's changes to random streams, and to the buffers of any module it calls.

    So batch normalisation keeps its statistics, and dropout draws the same mask the next time.
    The buffers are swapped for copies, because restoring them in place would break a graph that
    the caller built earlier.
    """
    kept: dict[tuple[nn.Module, str], torch.Tensor] = {}
    thread = threading.get_ident()

    def swap_buffers(module: nn.Module, _: object) -> None:
        if threading.get_ident() != thread:
            return
        for part in module.modules():
            for name, buffer in list(part.named_buffers(recurse=False)):
                if nn.parameter.is_lazy(buffer):
                    raise ValueError(
                        f"{type(part).__name__} has no shape yet; run one batch through the "
                        "model first"
                    )
                if part.training and (part, name) not in kept:
                    kept[part, name] = buffer
                    setattr(part, name, buffer.clone())

    rewind = bookmark(device)
    # A loss function hides its model, so only a global hook can find it.
    with nn.modules.module.register_module_forward_pre_hook(swap_buffers):
        try:
            yield
        finally:
            rewind()
            for (part, name), buffer in kept.items():
                setattr(part, name, buffer)
