from collections.abc import Sequence

import torch

from kernelproof.ops.matmul import MatMul
from kernelproof.tensors import TensorSpec
from kernelproof.validation.oracle.activation import activated
from kernelproof.validation.oracle.products import biased_product


def matmul(
    op: MatMul, a: torch.Tensor, b: torch.Tensor, *bias: torch.Tensor, specs: Sequence[TensorSpec]
) -> torch.Tensor:
    is_column = b.dim() == 1
    total = biased_product(torch.matmul, (a, b[:, None] if is_column else b, *bias), specs)
    return activated(op.activation, total.squeeze(-1) if is_column else total)
