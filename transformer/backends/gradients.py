"""The gradients of a module's trained weights, in one buffer that is zeroed but never freed."""

import torch
from torch import Tensor, nn

ALIGNMENT = 64  # elements; vectorised kernels want their tensors to start on such a boundary


class Gradients:
    """Makes each trained weight's `grad` a view of the one tensor `flat`."""

    def __init__(self, module: nn.Module) -> None:
        self.weights = [weight for weight in module.parameters() if weight.requires_grad]
        sizes = [weight.numel() + -weight.numel() % ALIGNMENT for weight in self.weights]
        self.flat = self.weights[0].new_zeros(sum(sizes))
        self.views = []
        for weight, part in zip(self.weights, self.flat.split(sizes), strict=True):
            weight.grad = part[: weight.numel()].view_as(weight)
            self.views.append(weight.grad)

    def norm(self) -> Tensor:
        """Return the L2 norm of all gradients together."""
        parts = self.flat
        if self.flat.is_cpu:  # which loses digits in one sum over many millions
            parts = torch.stack(torch._foreach_norm(self.views))
        norm: Tensor = torch.linalg.vector_norm(parts)
        return norm
