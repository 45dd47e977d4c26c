import torch

from kernelproof.ops.concatenate import Concatenate


def concatenate(op: Concatenate, *inputs: torch.Tensor) -> torch.Tensor:
    parts = [x if op.only in (None, i) else torch.zeros_like(x) for i, x in enumerate(inputs)]
    return torch.cat(parts, dim=op.axis)
