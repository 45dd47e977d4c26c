import torch

from kernelproof.ops.softmax import Softmax


def softmax(op: Softmax, x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, op.axis)
