import torch

from kernelproof.ops.dequantize import Dequantize


def dequantize(op: Dequantize, x: torch.Tensor) -> torch.Tensor:
    """The real values stay; `evaluation` converts between them and codes, in torch."""
    return x
