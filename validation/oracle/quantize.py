import torch

from kernelproof.ops.quantize import Quantize


def quantize(op: Quantize, x: torch.Tensor) -> torch.Tensor:
    """The real values stay; `evaluation` converts between them and codes, in torch."""
    return x
