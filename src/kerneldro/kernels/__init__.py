"""Kernels, and the maximum mean discrepancy between two samples."""

from kerneldro.kernels.radial import GaussianKernel, Kernel, LaplaceKernel, MaternKernel, fit_kernel
from kerneldro.kernels.sums import kernel_sum, mmd

__all__ = [
    "GaussianKernel",
    "Kernel",
    "LaplaceKernel",
    "MaternKernel",
    "fit_kernel",
    "kernel_sum",
    "mmd",
]
