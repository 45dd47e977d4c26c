import torch

from kernelproof.ops.gather import Gather


def gather(op: Gather, data: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    # torch cannot index every unsigned type, and the bits are all that moves.
    bits = data.view(getattr(torch, f"int{8 * data.element_size()}"))
    picked: tuple[slice | torch.Tensor, ...] = (*[slice(None)] * (op.axis % data.dim()), indices)
    return bits[picked].view(data.dtype)
