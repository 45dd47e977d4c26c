import torch
from torch.nn import functional

from kernelproof.ops.norm import Norm


def norm(
    op: Norm, x: torch.Tensor, weight: torch.Tensor | None = None, bias: torch.Tensor | None = None
) -> torch.Tensor:
    if op.kind == "layer":
        return functional.layer_norm(x, x.shape[-1:], weight, bias, op.epsilon)
    result = functional.rms_norm(x, x.shape[-1:], weight, op.epsilon)
    return result if bias is None else result + bias
