import torch

from kernelproof.ops.rope import RoPE


def rope(op: RoPE, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    r = cos.shape[-1]
    turning, rest = x.split([2 * r, x.shape[-1] - 2 * r], -1)
    axis = -1 if op.interleaved else -2
    x1, x2 = turning.unflatten(-1, (r, 2) if op.interleaved else (2, r)).unbind(axis)
    turned = torch.stack([x1 * cos - x2 * sin, x2 * cos + x1 * sin], axis)
    return torch.cat([turned.flatten(-2), rest], -1)
