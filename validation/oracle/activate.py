import torch

from kernelproof.ops.activate import Activate
from kernelproof.validation.oracle.activation import activated


def activate(op: Activate, x: torch.Tensor) -> torch.Tensor:
    return activated(op.activation, x)
