"""Adversarially Robust Kernel Smoothing (Zhu, Kouridi, Nemmour and Schölkopf, 2022), in PyTorch."""

from kerneldro.inputs.extras import require_torch

require_torch()

from kerneldro.arks.certificates import Certificate, certificate, linear_certificate  # noqa: E402
from kerneldro.arks.lipschitz import LipschitzNetwork  # noqa: E402
from kerneldro.arks.proofs import (  # noqa: E402
    LipschitzCertificate,
    lipschitz_certificate,
    smoothed_bound,
)
from kerneldro.arks.smoothing import smoothed_loss  # noqa: E402

__all__ = [
    "Certificate",
    "LipschitzCertificate",
    "LipschitzNetwork",
    "certificate",
    "linear_certificate",
    "lipschitz_certificate",
    "smoothed_bound",
    "smoothed_loss",
]
