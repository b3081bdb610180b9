"""Muon for convolution kernels and AdamW for the rest."""

import torch
from torch import Tensor

from sparseg.training.network import Conv, UNet

MOMENTUM = 0.9
WEIGHT_DECAY = 0.1


def orthogonalize(matrix: Tensor) -> Tensor:
    """Brings all singular values of a tall matrix near 1, by Newton-Schulz iteration."""
    x = matrix / (matrix.square().sum().sqrt() + 1e-12)
    # The iteration runs on the small Gram matrix, so that the tall matrix is read only twice.
    gram = x.T @ x
    whole = identity = torch.eye(len(gram), device=x.device)
    for _ in range(5):
        step = 3.4445 * identity + 2.0315 * gram @ gram - 4.775 * gram
        gram, whole = step @ gram @ step, whole @ step
    return x @ whole


class Optimizer:
    """Muon and AdamW together.

    PyTorch's Muon is not used, because it takes only matrices and computes in bf16, which is slow
    on most CPUs.
    """

    def __init__(self, network: UNet) -> None:
        self.kernels = [conv.kernel for conv in network.modules() if isinstance(conv, Conv)]
        self.momenta = [torch.zeros_like(kernel) for kernel in self.kernels]
        taken = set(self.kernels)
        others = [parameter for parameter in network.parameters() if parameter not in taken]
        self.adam = torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0.0, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Applies the gradients and clears them."""
        self.adam.param_groups[0]["lr"] = rate / 2
        self.adam.step()
        self.adam.zero_grad()
        for kernel, momentum in zip(self.kernels, self.momenta, strict=True):
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 1 - MOMENTUM)
            update = orthogonalize(kernel.grad.lerp(momentum, MOMENTUM).flatten(0, 1))
            kernel.mul_(1 - rate * WEIGHT_DECAY).sub_(update.view_as(kernel), alpha=2 * rate)
            kernel.grad = None
